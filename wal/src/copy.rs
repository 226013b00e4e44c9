//! Incremental copying of a log to another directory. The zeros after the last batch of a segment
//! are not copied.

use crate::{
    disk::{Disk, OpenMode},
    end_scan::EndScan,
    error::Error,
    format::{BatchKind, SegmentHeader},
    log_reader::LogReader,
    metadata::LogMetadata,
    named_file::NamedFile,
    segment::Segment,
    segment_reader::{Position, SegmentReader},
};

/// Batches are buffered up to this size between writes to the destination.
const COPY_BUFFER_BYTES: usize = 4 << 20;

impl LogReader {
    /// Copies the committed batches that `destination` does not have yet, and verifies the checksum
    /// of each. An interrupted copy is resumed. Calls `on_progress` with the size of each write.
    pub fn copy_to(
        &self,
        destination: &dyn Disk,
        mut on_progress: impl FnMut(u64),
    ) -> Result<(), Error> {
        let metadata = self.metadata();
        let source_end = self.end_position();
        let resume_position = match Segment::list_indexes(destination)?.last() {
            Some(&last_index) => find_copy_end(destination, last_index)?,
            None => {
                metadata.write_atomically(destination)?;
                self.create_segment_copy(destination, metadata.first_index)?;
                metadata.get_first_batch_location().position
            }
        };
        self.check_not_diverged(destination, resume_position.segment_index)?;
        for index in resume_position.segment_index..=source_end.segment_index {
            let segment_start = resume_position.max(Position::at_segment_start(index));
            self.copy_segment(destination, segment_start, source_end, &mut on_progress)?;
        }
        Ok(())
    }

    /// Returns [`Error::Diverged`] unless segment `index` has the same salt here and in
    /// `destination`. A repair writes new segments, which have new salts.
    fn check_not_diverged(&self, destination: &dyn Disk, index: u64) -> Result<(), Error> {
        let copy_salt = SegmentReader::open(destination, self.log_id(), index)?.salt();
        match self.open_segment(index) {
            Ok(source) if source.salt() == copy_salt => Ok(()),
            Ok(_) | Err(Error::Missing { .. }) => {
                Err(Error::Diverged { path: destination.path().into(), segment_index: index })
            }
            Err(error) => Err(error),
        }
    }

    /// Copies batches from `start` until the `Seal` batch that ends its segment, or until `end`.
    fn copy_segment(
        &self,
        destination: &dyn Disk,
        start: Position,
        end: Position,
        on_progress: &mut impl FnMut(u64),
    ) -> Result<(), Error> {
        let Position { segment_index, offset: mut write_offset } = start;
        let mut source = self.open_segment(segment_index)?;
        let file_name = Segment::format_file_name(segment_index);
        let destination_file = NamedFile::open(destination, &file_name, OpenMode::Write)?;
        // A seal implies that the next segment exists, so create that segment first.
        if segment_index < end.segment_index {
            self.create_segment_copy(destination, segment_index + 1)?;
        }
        let mut buffer = Vec::new();
        let mut is_sealed = false;
        loop {
            let read_offset = write_offset + buffer.len() as u64;
            let is_complete = is_sealed || Position { segment_index, offset: read_offset } >= end;
            if is_complete || buffer.len() >= COPY_BUFFER_BYTES {
                destination_file.write(&buffer, write_offset)?;
                destination_file.sync()?;
                on_progress(buffer.len() as u64);
                write_offset = read_offset;
                buffer.clear();
            }
            if is_complete {
                return Ok(());
            }
            let Some(batch) = source.read_batch(read_offset)? else {
                return Err(source.build_checksum_error(read_offset));
            };
            let padded_length = buffer.len() + batch.padded_len() as usize;
            buffer.extend_from_slice(batch.frame);
            buffer.resize(padded_length, 0);
            is_sealed = batch.header.kind == BatchKind::Seal;
        }
    }

    /// Creates segment `index` in `destination`, with a header and no preallocated space.
    fn create_segment_copy(&self, destination: &dyn Disk, index: u64) -> Result<(), Error> {
        let source_header = self.open_segment(index)?.segment.header;
        let header = SegmentHeader { preallocated_bytes: 0, ..source_header };
        let file_name = Segment::format_file_name(index);
        NamedFile::write_atomically(destination, &file_name, |file| {
            file.write(&header.encode(), 0)
        })?;
        Ok(())
    }
}

/// Returns the position at which copying resumes: after the last intact batch in `copy`, or at the
/// start of the next segment if that batch is a seal. `last_index` is the last segment in `copy`.
fn find_copy_end(destination: &dyn Disk, last_index: u64) -> Result<Position, Error> {
    let metadata = LogMetadata::read(destination)?;
    Ok(EndScan::scan_last_segment(destination, &metadata, last_index)?.position())
}
