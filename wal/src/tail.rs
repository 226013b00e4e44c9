//! Sequential reading of a live log, up to its commit watermark.

use crate::{
    error::Error,
    format::BatchKind,
    log_reader::LogReader,
    record::{Entry, Lsn},
    segment_reader::{FIRST_BATCH_OFFSET, SegmentReader},
};

/// Yields each committed record after its cursor once, in order, without blocking the writer.
pub struct Tail {
    log: LogReader,
    reader: SegmentReader,
    /// The offset of the next batch in `reader`.
    offset: u64,
    /// The LSN at which the next batch must start.
    expected_lsn: Lsn,
    cursor: Lsn,
}

impl LogReader {
    /// Returns a sequential reader of the records after `cursor`, which must be committed.
    pub fn open_tail(&self, cursor: Lsn) -> Result<Tail, Error> {
        self.check_committed(cursor)?;
        let batch = self.create_lookup().locate_batch(cursor.next())?;
        Ok(Tail {
            log: self.clone(),
            reader: self.open_segment(batch.position.segment_index)?,
            offset: batch.position.offset,
            expected_lsn: batch.first_lsn,
            cursor,
        })
    }
}

impl Tail {
    /// Returns the LSN of the last record that was yielded, or else the initial cursor.
    pub fn cursor(&self) -> Lsn {
        self.cursor
    }

    /// Returns the error for record `lsn` of the last batch, which failed to decode for `reason`.
    pub fn build_decode_error(&self, lsn: Lsn, reason: String) -> Error {
        Error::UndecodableRecord { path: self.reader.segment.file.path.clone(), lsn, reason }
    }

    /// Reads up to the first batch with a record after the cursor, and calls `on_record` for each
    /// such record. Returns false, without blocking, if no record after the cursor is committed.
    pub fn read_next_batch(&mut self, mut on_record: impl FnMut(Entry<'_>)) -> Result<bool, Error> {
        let initial_cursor = self.cursor;
        let mut is_refreshed = false;
        // A batch commits atomically, so the batch that contains the next record is synced.
        while self.cursor == initial_cursor && self.cursor < self.log.committed_lsn() {
            let Some(batch) = self.reader.read_batch(self.offset)? else {
                if is_refreshed {
                    return Err(self.reader.build_checksum_error(self.offset));
                }
                // The read-ahead buffer may be older than the batch.
                self.reader.refresh()?;
                is_refreshed = true;
                continue;
            };
            let header = batch.header;
            if header.first_lsn != self.expected_lsn {
                return Err(self.reader.build_sequence_error(
                    self.offset,
                    header.first_lsn,
                    self.expected_lsn,
                ));
            }
            for entry in batch.entries() {
                self.expected_lsn = entry.lsn.next();
                if entry.lsn > self.cursor {
                    self.cursor = entry.lsn;
                    on_record(entry);
                }
            }
            if header.kind == BatchKind::Seal {
                self.reader = self.log.open_segment(self.reader.segment_index() + 1)?;
                self.offset = FIRST_BATCH_OFFSET;
            } else {
                self.offset += batch.padded_len();
            }
            is_refreshed = false;
        }
        Ok(self.cursor > initial_cursor)
    }
}
