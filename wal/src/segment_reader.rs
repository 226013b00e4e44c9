//! Buffered reading of the batches in one segment.

use std::ops::Range;

use crate::{
    disk::{Disk, OpenMode},
    error::Error,
    format::{ALIGNMENT, BATCH_HEADER_BYTES, Batch, BatchHeader, SEGMENT_HEADER_BYTES},
    record::Lsn,
    segment::Segment,
};

pub const FIRST_BATCH_OFFSET: u64 = SEGMENT_HEADER_BYTES as u64;
/// The read-ahead starts at this size and doubles with each read. Following a live log then reads
/// little more than the new data, and replay uses large reads.
const MIN_READ_AHEAD_BYTES: usize = 4 << 10;
const MAX_READ_AHEAD_BYTES: usize = 1 << 20;

/// A byte position in the log, ordered by segment and then by offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub segment_index: u64,
    pub offset: u64,
}

impl Position {
    /// Returns the position of the first batch in segment `segment_index`.
    pub fn at_segment_start(segment_index: u64) -> Position {
        Position { segment_index, offset: FIRST_BATCH_OFFSET }
    }
}

/// The position of a batch and the LSN at which the batch starts.
#[derive(Clone, Copy)]
pub struct BatchLocation {
    pub first_lsn: Lsn,
    pub position: Position,
}

/// A segment with a read-ahead buffer.
pub struct SegmentReader {
    pub segment: Segment,
    /// The size of the file when it was opened or last refreshed.
    pub file_size: u64,
    buffer: Vec<u8>,
    /// The file offset of `buffer[0]`.
    buffer_offset: u64,
    read_ahead_bytes: usize,
}

impl SegmentReader {
    /// Opens segment `index` of the log `log_id` on `disk`, read-only.
    pub fn open(disk: &dyn Disk, log_id: u128, index: u64) -> Result<SegmentReader, Error> {
        SegmentReader::new(Segment::open(disk, log_id, index, OpenMode::Read)?)
    }

    pub fn new(segment: Segment) -> Result<SegmentReader, Error> {
        Ok(SegmentReader {
            file_size: segment.file.read_size()?,
            segment,
            buffer: Vec::new(),
            buffer_offset: 0,
            read_ahead_bytes: MIN_READ_AHEAD_BYTES,
        })
    }

    pub fn segment_index(&self) -> u64 {
        self.segment.header.index
    }

    pub fn salt(&self) -> u32 {
        self.segment.header.salt
    }

    /// Discards the buffer and rereads the file size, because the writer may have changed both.
    pub fn refresh(&mut self) -> Result<(), Error> {
        self.buffer.clear();
        self.read_ahead_bytes = MIN_READ_AHEAD_BYTES;
        self.file_size = self.segment.file.read_size()?;
        Ok(())
    }

    /// Returns `length` bytes at `offset`, or `None` if the range extends past the end of the file.
    pub fn read_bytes(&mut self, offset: u64, length: usize) -> Result<Option<&[u8]>, Error> {
        let end = offset + length as u64;
        if end > self.file_size {
            return Ok(None);
        }
        if offset < self.buffer_offset || end > self.buffer_offset + self.buffer.len() as u64 {
            let remaining_bytes = (self.file_size - offset) as usize;
            let read_length = length.max(self.read_ahead_bytes).min(remaining_bytes);
            self.read_ahead_bytes = MAX_READ_AHEAD_BYTES.min(self.read_ahead_bytes * 2);
            self.buffer.resize(read_length, 0);
            self.buffer_offset = offset;
            if let Err(error) = self.segment.file.read(&mut self.buffer, offset) {
                self.buffer.clear();
                return Err(error);
            }
        }
        Ok(Some(&self.buffer[(offset - self.buffer_offset) as usize..][..length]))
    }

    /// Returns the unverified length of the batch at `offset`, or `None` if no header is there.
    pub fn peek_batch_length(&mut self, offset: u64) -> Result<Option<usize>, Error> {
        let salt = self.salt();
        let header = self.read_bytes(offset, BATCH_HEADER_BYTES)?;
        Ok(header.and_then(|header| BatchHeader::peek_length(salt, header)))
    }

    /// Returns the batch at `offset`, or `None` if no intact batch starts there.
    pub fn read_batch(&mut self, offset: u64) -> Result<Option<Batch<'_>>, Error> {
        let salt = self.salt();
        let Some(length) = self.peek_batch_length(offset)? else { return Ok(None) };
        let Some(frame) = self.read_bytes(offset, length)? else { return Ok(None) };
        Ok(BatchHeader::verify_and_decode(salt, frame).map(|header| Batch { header, frame }))
    }

    /// Returns the LSN at which the segment starts, or `None` if its first batch is not intact.
    pub fn read_first_lsn(&mut self) -> Result<Option<Lsn>, Error> {
        Ok(self.read_batch(FIRST_BATCH_OFFSET)?.map(|batch| batch.header.first_lsn))
    }

    /// Returns the first batch whose header starts in `range`. Does not verify its checksum.
    pub fn find_next_header(&mut self, range: Range<u64>) -> Result<Option<BatchLocation>, Error> {
        let salt = self.salt();
        for offset in range.step_by(ALIGNMENT) {
            let Some(bytes) = self.read_bytes(offset, BATCH_HEADER_BYTES)? else { break };
            if let Some(first_lsn) = BatchHeader::peek_first_lsn(salt, offset, bytes) {
                let position = Position { segment_index: self.segment_index(), offset };
                return Ok(Some(BatchLocation { first_lsn, position }));
            }
        }
        Ok(None)
    }

    /// Returns the offset after the last nonzero byte, or `None` if all bytes from `offset` are 0.
    pub fn find_written_end(&mut self, mut offset: u64) -> Result<Option<u64>, Error> {
        let mut written_end = None;
        while offset < self.file_size {
            let length = MAX_READ_AHEAD_BYTES.min((self.file_size - offset) as usize);
            let bytes = self.read_bytes(offset, length)?.expect("the range is within the file");
            // Unlike `any`, the fold has no early exit, so the compiler vectorizes it.
            if bytes.iter().fold(0, |bits, byte| bits | byte) != 0 {
                let last_nonzero_index = bytes.iter().rposition(|byte| *byte != 0);
                written_end = last_nonzero_index.map(|index| offset + index as u64 + 1);
            }
            offset += length as u64;
        }
        Ok(written_end)
    }

    /// Returns true if an intact batch in `range` was written after `range.start` had been synced.
    pub fn has_later_synced_batch(&mut self, range: Range<u64>) -> Result<bool, Error> {
        for offset in range.clone().step_by(ALIGNMENT) {
            if let Some(batch) = self.read_batch(offset)?
                && batch.header.synced_offset > range.start
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the error for a committed batch at `offset` that is not intact.
    pub fn build_checksum_error(&self, offset: u64) -> Error {
        let reason = "checksum mismatch in a committed batch".into();
        self.segment.file.build_corruption_error(offset, reason)
    }

    /// Returns the error for a batch at `offset` that starts at `actual_lsn`, not `expected_lsn`.
    pub fn build_sequence_error(&self, offset: u64, actual_lsn: Lsn, expected_lsn: Lsn) -> Error {
        let reason = format!("the batch starts at record {actual_lsn}, expected {expected_lsn}");
        self.segment.file.build_corruption_error(offset, reason)
    }
}
