//! Iterates over a range of the log, and yields decoded records and corruption in log order.

use std::{collections::VecDeque, sync::Arc};

use docket_wal::{Corruption, Error, LogScanner, Lsn, ScanStep};
use memchr::memmem;

use super::{position::LogPosition, prefetch::prefetch_items};
use crate::{
    progress::ProgressReporter,
    storage::{Record, format},
};

/// Progress is reported after this many records.
const PROGRESS_BATCH_SIZE: u64 = 1024;
/// The size that prefetching assumes for a corruption or an error.
const ESTIMATED_ERROR_BYTES: usize = 1024;

/// An iterator that continues past corruption, and ends after its first `Err`.
pub struct RecordScanner {
    log_scanner: LogScanner,
    range: ScanRange,
    /// Yielded at the end of the log, if later records are known to have been written.
    missing_tail: Option<Corruption>,
    byte_filter: Option<memmem::Finder<'static>>,
    skip_decoding_through: Option<Lsn>,
    pending_items: VecDeque<ScanItem>,
    has_ended: bool,
    progress: Arc<dyn ProgressReporter>,
    /// The last LSN that was reported to `progress`.
    reported_lsn: Lsn,
    /// The number of records read so far that are in the range and have a valid checksum.
    pub record_count: u64,
    /// The number of non-empty batches read so far.
    pub batch_count: u64,
    pub scanned_bytes: u64,
    /// The size of an incomplete write at the end of the log. Such a write was never acknowledged.
    pub torn_tail_bytes: u64,
}

/// The records after `after_lsn`, up to and including `through_lsn`.
pub(super) struct ScanRange {
    pub after_lsn: Lsn,
    pub through_lsn: Lsn,
    /// Whether `through_lsn` is the last record. The scan then also reads the bytes after that
    /// record, to detect corruption at the end of the log.
    pub includes_end: bool,
}

/// An item of a [`RecordScanner`].
pub enum ScanItem {
    Record(DecodedRecord),
    Corruption(Corruption),
}

pub struct DecodedRecord {
    pub lsn: Lsn,
    pub record: Box<Record>,
    /// The encoded size of `record`.
    pub size_bytes: usize,
}

impl DecodedRecord {
    pub fn get_position(&self) -> LogPosition {
        LogPosition { lsn: self.lsn, time: self.record.at }
    }
}

impl RecordScanner {
    pub(super) fn new(
        log_scanner: LogScanner,
        range: ScanRange,
        missing_tail: Option<Corruption>,
        progress: Arc<dyn ProgressReporter>,
    ) -> RecordScanner {
        RecordScanner {
            log_scanner,
            reported_lsn: range.after_lsn,
            range,
            missing_tail,
            byte_filter: None,
            skip_decoding_through: None,
            pending_items: VecDeque::new(),
            has_ended: false,
            progress,
            record_count: 0,
            batch_count: 0,
            scanned_bytes: 0,
            torn_tail_bytes: 0,
        }
    }

    /// Decodes and yields only the records whose bytes contain `needle`. The search is many times
    /// faster than decoding.
    pub fn with_byte_filter(mut self, needle: &[u8]) -> RecordScanner {
        self.byte_filter = Some(memmem::Finder::new(needle).into_owned());
        self
    }

    /// Verifies and counts the records up to and including `lsn`, without decoding or yielding
    /// them.
    pub fn without_decoding_through(mut self, lsn: Lsn) -> RecordScanner {
        self.skip_decoding_through = Some(lsn);
        self
    }

    /// Removes the range's upper bound, to follow a running server. After `next` returns `None`, a
    /// later call may return newly appended records.
    pub fn without_end(mut self) -> RecordScanner {
        self.range.through_lsn = Lsn(u64::MAX);
        self
    }

    /// Runs the scan on a background thread.
    pub fn prefetch_records(self) -> impl Iterator<Item = Result<ScanItem, Error>> {
        prefetch_items(self, |item| match item {
            Ok(ScanItem::Record(decoded)) => decoded.size_bytes,
            _ => ESTIMATED_ERROR_BYTES,
        })
    }

    /// Queues the items of the next batch. Returns false at the current end of the log.
    fn read_batch(&mut self) -> Result<bool, Error> {
        let ScanRange { after_lsn, through_lsn, includes_end } = self.range;
        match self.decode_next_batch()? {
            ScanStep::Batch { record_count, bytes } => {
                self.batch_count += u64::from(record_count > 0);
                self.scanned_bytes += bytes;
            }
            ScanStep::Corruption(corruption) => {
                let affects_range = corruption.last_intact_lsn >= after_lsn
                    || corruption.loses_records_after(after_lsn);
                if affects_range {
                    // Corruption that extends to the end of the log explains the missing records.
                    if corruption.resume_lsn.is_none() {
                        self.missing_tail = None;
                    }
                    self.pending_items.push_back(ScanItem::Corruption(corruption));
                }
            }
            ScanStep::End { incomplete_bytes } => {
                self.torn_tail_bytes = incomplete_bytes;
                self.pending_items.extend(self.missing_tail.take().map(ScanItem::Corruption));
                return Ok(false);
            }
        }
        let cursor = self.log_scanner.cursor();
        self.has_ended = if includes_end { cursor > through_lsn } else { cursor >= through_lsn };
        if cursor.0 >= self.reported_lsn.0 + PROGRESS_BATCH_SIZE {
            self.progress.inc(cursor.0 - self.reported_lsn.0);
            self.reported_lsn = cursor;
        }
        Ok(true)
    }

    /// Advances the log scanner by one step, and queues the records that pass the filters. A record
    /// that cannot be decoded is queued as corruption.
    fn decode_next_batch(&mut self) -> Result<ScanStep, Error> {
        // Building a `Corruption` needs the log scanner, which is borrowed during the step.
        let mut decode_failures = Vec::new();
        let step = self.log_scanner.scan_next(|entry| {
            if entry.lsn <= self.range.after_lsn || entry.lsn > self.range.through_lsn {
                return;
            }
            self.record_count += 1;
            let should_decode = self.skip_decoding_through.is_none_or(|lsn| entry.lsn > lsn)
                && self
                    .byte_filter
                    .as_ref()
                    .is_none_or(|filter| filter.find(entry.bytes).is_some());
            if !should_decode {
                return;
            }
            match format::decode_record(entry.bytes) {
                Ok(record) => self.pending_items.push_back(ScanItem::Record(DecodedRecord {
                    lsn: entry.lsn,
                    record: Box::new(record),
                    size_bytes: entry.bytes.len(),
                })),
                Err(reason) => {
                    let item_index = self.pending_items.len() + decode_failures.len();
                    decode_failures.push((item_index, entry.lsn, reason));
                }
            }
        })?;
        for (item_index, lsn, reason) in decode_failures {
            let corruption = self.log_scanner.build_decode_corruption(lsn, reason);
            self.pending_items.insert(item_index, ScanItem::Corruption(corruption));
        }
        Ok(step)
    }
}

impl Iterator for RecordScanner {
    type Item = Result<ScanItem, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.pending_items.is_empty() && !self.has_ended {
            match self.read_batch() {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    self.has_ended = true;
                    self.pending_items.clear();
                    return Some(Err(error));
                }
            }
        }
        self.pending_items.pop_front().map(Ok)
    }
}
