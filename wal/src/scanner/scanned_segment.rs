//! Reads one segment for the scanner, tolerating a corrupt header and a truncated file.

use std::io::ErrorKind;

use crate::{
    disk::{Disk, OpenMode},
    error::Error,
    format::{ALIGNMENT, BATCH_HEADER_BYTES, BatchHeader, SegmentHeader},
    segment::{Segment, read_segment_header},
    segment_reader::{FIRST_BATCH_OFFSET, SegmentReader},
};

const SALT_BYTES: usize = size_of::<u32>();

/// An open segment that may be corrupt.
pub struct ScannedSegment {
    pub reader: SegmentReader,
    /// Set if the file is smaller than its preallocated size. Whether that loses records is known
    /// only after the last batch has been read.
    pub truncation_error: Option<Error>,
    /// The offset after the last nonzero byte, as of the last search for it. Initially 0.
    pub written_end: u64,
}

/// The result of [`ScannedSegment::open`].
#[expect(clippy::large_enum_variant, reason = "a return value that is never stored")]
pub enum OpenOutcome {
    /// The batches can be read. `header_error` is set if the segment header is corrupt.
    Readable { segment: ScannedSegment, header_error: Option<Error> },
    /// The file is missing, is a different segment, or is too short to contain a batch.
    Unreadable(Error),
}

impl ScannedSegment {
    /// Opens segment `index` of the log `log_id` on `disk`. Returns `Err` only for an I/O error or
    /// an unsupported format version.
    pub fn open(disk: &dyn Disk, log_id: u128, index: u64) -> Result<OpenOutcome, Error> {
        let error = match Segment::open(disk, log_id, index, OpenMode::Read) {
            Ok(segment) => {
                let segment = ScannedSegment::new(segment, None)?;
                return Ok(OpenOutcome::Readable { segment, header_error: None });
            }
            Err(error @ (Error::Missing { .. } | Error::LogIdMismatch { .. })) => {
                return Ok(OpenOutcome::Unreadable(error));
            }
            Err(error @ Error::Corrupt { .. }) => error,
            Err(error) => return Err(error),
        };
        let file = Segment::open_file(disk, index, OpenMode::Read)?;
        match read_segment_header(&file, 0) {
            // The header is valid, so `error` reports a truncation.
            Ok(header) if header.index == index => {
                let segment = ScannedSegment::new(Segment { header, file }, Some(error))?;
                Ok(OpenOutcome::Readable { segment, header_error: None })
            }
            // Each batch starts with the salt, so the header can be rebuilt from the first batch.
            Err(_) if file.read_size()? >= FIRST_BATCH_OFFSET + SALT_BYTES as u64 => {
                let mut salt_bytes = [0; SALT_BYTES];
                file.read(&mut salt_bytes, FIRST_BATCH_OFFSET)?;
                let salt = u32::from_le_bytes(salt_bytes);
                let header = SegmentHeader { salt, log_id, index, preallocated_bytes: 0 };
                let segment = ScannedSegment::new(Segment { header, file }, None)?;
                Ok(OpenOutcome::Readable { segment, header_error: Some(error) })
            }
            _ => Ok(OpenOutcome::Unreadable(error)),
        }
    }

    fn new(segment: Segment, truncation_error: Option<Error>) -> Result<ScannedSegment, Error> {
        let reader = SegmentReader::new(segment)?;
        Ok(ScannedSegment { reader, truncation_error, written_end: 0 })
    }

    /// Returns true if any byte after the segment header is nonzero.
    pub fn has_data(&mut self) -> Result<bool, Error> {
        // An intact first batch avoids reading the whole file.
        Ok(self.reader.read_batch(FIRST_BATCH_OFFSET)?.is_some()
            || self.reader.find_written_end(FIRST_BATCH_OFFSET)?.is_some())
    }

    /// Returns the offset of the first intact batch that starts after `offset`.
    pub fn find_next_batch(&mut self, mut offset: u64) -> Result<Option<u64>, Error> {
        if self.written_end <= offset {
            self.written_end = self.reader.find_written_end(offset)?.unwrap_or(offset);
        }
        while let Some(candidate) =
            self.reader.find_next_header(offset + ALIGNMENT as u64..self.written_end)?
        {
            offset = candidate.position.offset;
            if self.reader.read_batch(offset)?.is_some() {
                return Ok(Some(offset));
            }
        }
        Ok(None)
    }

    /// Returns true if another batch header follows the batch at `offset`, which proves that the
    /// batch at `offset` was synced.
    pub fn has_header_after_batch(&mut self, offset: u64) -> Result<bool, Error> {
        let salt = self.reader.salt();
        let Some(length) = self.reader.peek_batch_length(offset)? else { return Ok(false) };
        let padded_length = length.next_multiple_of(ALIGNMENT);
        // Reading from `offset` keeps the batch in the buffer for the caller's next read.
        let Some(bytes) = self.reader.read_bytes(offset, padded_length + BATCH_HEADER_BYTES)?
        else {
            return Ok(false);
        };
        let next_offset = offset + padded_length as u64;
        Ok(BatchHeader::peek_first_lsn(salt, next_offset, &bytes[padded_length..]).is_some())
    }

    /// Syncs the file. Ignores the errors of a read-only file system, which has nothing to sync.
    pub fn sync_if_writable(&self) -> Result<(), Error> {
        match self.reader.segment.file.sync() {
            Err(Error::Io { cause, .. })
                if matches!(
                    cause.kind(),
                    ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem
                ) =>
            {
                Ok(())
            }
            result => result,
        }
    }
}
