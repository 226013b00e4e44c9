//! The committed range of a log: its bounds, and the deletion of its oldest segments.
//!
//! The `tail`, `lookup` and `copy` modules add the methods that read records.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

use crate::{
    disk::Disk,
    end_scan::{EndScan, find_last_segment_index},
    error::Error,
    metadata::LogMetadata,
    record::Lsn,
    segment::Segment,
    segment_reader::{FIRST_BATCH_OFFSET, Position, SegmentReader},
};

/// A cloneable handle that reads committed records from any thread, without blocking the writer.
#[derive(Clone)]
pub struct LogReader(Arc<SharedState>);

struct SharedState {
    disk: Arc<dyn Disk>,
    metadata: Mutex<LogMetadata>,
    committed_lsn: AtomicU64,
    /// The position after the last committed batch.
    end_position: Mutex<Position>,
}

impl LogReader {
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        metadata: LogMetadata,
        committed_lsn: Lsn,
        end_position: Position,
    ) -> LogReader {
        LogReader(Arc::new(SharedState {
            disk,
            metadata: Mutex::new(metadata),
            committed_lsn: AtomicU64::new(committed_lsn.0),
            end_position: Mutex::new(end_position),
        }))
    }

    /// Opens the log on `disk` without locking or modifying it, so another process may be writing
    /// to it. Syncs the last segment, and treats every batch that is complete now as committed.
    pub fn open_read_only(disk: Arc<dyn Disk>) -> Result<LogReader, Error> {
        let metadata = LogMetadata::read(&*disk)?;
        let last_index = find_last_segment_index(&*disk, &metadata)?;
        let scan = EndScan::scan_last_segment(&*disk, &metadata, last_index)?;
        scan.reader.segment.file.sync()?;
        Ok(LogReader::new(disk, metadata, scan.next_lsn.previous(), scan.position()))
    }

    /// Returns the id that every segment of this log stores in its header.
    pub fn log_id(&self) -> u128 {
        self.metadata().log_id
    }

    /// Returns the LSN before the oldest retained record. Every later committed record is readable.
    pub fn last_deleted_lsn(&self) -> Lsn {
        self.metadata().first_lsn.previous()
    }

    /// Returns the commit watermark. This record and all earlier records survive any crash.
    pub fn committed_lsn(&self) -> Lsn {
        Lsn(self.0.committed_lsn.load(Ordering::Acquire))
    }

    /// Deletes the oldest segment if a later segment has a committed batch and `can_delete` returns
    /// true for the oldest segment's last LSN. Returns true if the segment was deleted.
    ///
    /// Must not be called from two threads concurrently.
    pub fn delete_oldest_segment(
        &self,
        can_delete: impl FnOnce(Lsn) -> bool,
    ) -> Result<bool, Error> {
        let old_metadata = self.metadata();
        let first_index = old_metadata.first_index + 1;
        if self.end_position() <= Position::at_segment_start(first_index) {
            return Ok(false);
        }
        let mut next_segment = self.open_segment(first_index)?;
        let Some(first_lsn) = next_segment.read_first_lsn()? else {
            return Err(next_segment.build_checksum_error(FIRST_BATCH_OFFSET));
        };
        if !can_delete(first_lsn.previous()) {
            return Ok(false);
        }
        let new_metadata = LogMetadata { first_index, first_lsn, ..old_metadata };
        new_metadata.overwrite(self.disk())?;
        *self.0.metadata.lock() = new_metadata;
        // The directory is not synced. If a crash restores the file, recovery deletes it again.
        Segment::delete(self.disk(), old_metadata.first_index)?;
        Ok(true)
    }

    /// Publishes `lsn` as committed. `end_position` is the position after the batch that holds it.
    pub(crate) fn advance_commit_watermark(&self, lsn: Lsn, end_position: Position) {
        *self.0.end_position.lock() = end_position;
        self.0.committed_lsn.store(lsn.0, Ordering::Release);
    }

    pub(crate) fn disk(&self) -> &dyn Disk {
        &*self.0.disk
    }

    pub(crate) fn metadata(&self) -> LogMetadata {
        *self.0.metadata.lock()
    }

    pub(crate) fn end_position(&self) -> Position {
        *self.0.end_position.lock()
    }

    pub(crate) fn open_segment(&self, index: u64) -> Result<SegmentReader, Error> {
        SegmentReader::open(self.disk(), self.log_id(), index)
    }

    /// Returns [`Error::LsnBeyondEnd`] if `requested_lsn` is above the commit watermark.
    pub(crate) fn check_committed(&self, requested_lsn: Lsn) -> Result<(), Error> {
        let last_lsn = self.committed_lsn();
        if requested_lsn > last_lsn {
            let path = self.disk().path().into();
            return Err(Error::LsnBeyondEnd { path, last_lsn, requested_lsn });
        }
        Ok(())
    }
}
