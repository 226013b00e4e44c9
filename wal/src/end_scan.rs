//! Finds the end of a log, and distinguishes a torn write there from corruption. Read-only.

use std::ops::Range;

use crate::{
    disk::Disk,
    error::Error,
    format::{BatchKind, SegmentHeader},
    metadata::LogMetadata,
    record::Lsn,
    segment::Segment,
    segment_reader::{FIRST_BATCH_OFFSET, Position, SegmentReader},
};

/// The end of the contiguous sequence of intact batches.
pub struct EndScan {
    /// The segment in which the sequence ends.
    pub reader: SegmentReader,
    /// The offset after the last intact batch in that segment.
    pub offset: u64,
    pub next_lsn: Lsn,
    /// `None` if the log has no batches.
    pub last_batch: Option<LastBatch>,
}

/// The last intact batch of a log.
pub struct LastBatch {
    pub segment_index: u64,
    pub kind: BatchKind,
    pub term: u64,
    /// The byte range that no header proves to be synced. It may be only in the page cache.
    pub unconfirmed_range: Range<u64>,
}

impl EndScan {
    /// Like [`EndScan::scan_to_end`], but starts at the last segment that contains a batch.
    pub fn scan_last_segment(
        disk: &dyn Disk,
        metadata: &LogMetadata,
        last_index: u64,
    ) -> Result<EndScan, Error> {
        EndScan::scan_to_end(disk, metadata, last_index, 0)
    }

    /// Verifies batches up to the end of the log. Starts at the newest segment that contains a
    /// batch and begins at least `min_bytes` before the end of segment `last_index`, or else at the
    /// first segment.
    pub fn scan_to_end(
        disk: &dyn Disk,
        metadata: &LogMetadata,
        last_index: u64,
        min_bytes: u64,
    ) -> Result<EndScan, Error> {
        let log_id = metadata.log_id;
        let mut segment_index = last_index;
        let mut covered_bytes = 0;
        let (mut reader, mut next_lsn) = loop {
            let mut reader = SegmentReader::open(disk, log_id, segment_index)?;
            covered_bytes += reader.file_size;
            match reader.read_first_lsn()? {
                _ if segment_index <= metadata.first_index => break (reader, metadata.first_lsn),
                Some(first_lsn) if covered_bytes >= min_bytes => break (reader, first_lsn),
                _ => segment_index -= 1,
            }
        };
        let mut offset = FIRST_BATCH_OFFSET;
        let mut last_batch = None;
        while let Some(batch) = reader.read_batch(offset)? {
            let header = batch.header;
            if header.first_lsn != next_lsn {
                return Err(reader.build_sequence_error(offset, header.first_lsn, next_lsn));
            }
            let end_offset = offset + batch.padded_len();
            next_lsn.0 += batch.entries().count() as u64;
            last_batch = Some(LastBatch {
                segment_index,
                kind: header.kind,
                term: header.term,
                unconfirmed_range: header.synced_offset.min(offset)..end_offset,
            });
            offset = end_offset;
            if header.kind == BatchKind::Seal {
                segment_index += 1;
                reader = SegmentReader::open(disk, log_id, segment_index)?;
                offset = FIRST_BATCH_OFFSET;
            }
        }
        Ok(EndScan { reader, offset, next_lsn, last_batch })
    }

    /// Returns the position after the last intact batch.
    pub fn position(&self) -> Position {
        Position { segment_index: self.reader.segment_index(), offset: self.offset }
    }

    /// Returns the range of nonzero bytes after the last intact batch, if there are any. Returns
    /// [`Error::Corrupt`] if a write in a segment up to `last_index` proves that they were synced.
    ///
    /// The sectors of one write reach the disk in any order, so valid bytes after invalid bytes do
    /// not prove corruption. Only a batch written after the invalid offset was synced proves it.
    pub fn find_torn_tail(
        &mut self,
        disk: &dyn Disk,
        last_index: u64,
    ) -> Result<Option<Range<u64>>, Error> {
        let SegmentHeader { log_id, index, .. } = self.reader.segment.header;
        let torn_range = self.reader.find_written_end(self.offset)?.map(|end| self.offset..end);
        let mut was_synced = match &torn_range {
            Some(range) => self.reader.has_later_synced_batch(range.clone())?,
            None => false,
        };
        // A segment receives its first batch only after the previous segment is sealed and synced.
        for later_index in index + 1..=last_index {
            let mut later_segment = SegmentReader::open(disk, log_id, later_index)?;
            was_synced |= later_segment.find_written_end(FIRST_BATCH_OFFSET)?.is_some();
        }
        if was_synced {
            let reason = format!(
                "checksum mismatch in the batch after record {}, which later writes prove was synced",
                self.next_lsn.previous()
            );
            return Err(self.reader.segment.file.build_corruption_error(self.offset, reason));
        }
        Ok(torn_range)
    }
}

/// Returns the highest segment index on `disk`, or `metadata.first_index` if there is no segment.
/// Returns [`Error::Missing`] if the indexes from `metadata.first_index` have a gap.
pub fn find_last_segment_index(disk: &dyn Disk, metadata: &LogMetadata) -> Result<u64, Error> {
    let mut indexes = Segment::list_indexes(disk)?;
    indexes.retain(|index| *index >= metadata.first_index);
    for (expected_index, actual_index) in (metadata.first_index..).zip(&indexes) {
        if *actual_index != expected_index {
            return Err(Error::Missing { path: Segment::build_path(disk, expected_index) });
        }
    }
    Ok(indexes.pop().unwrap_or(metadata.first_index))
}
