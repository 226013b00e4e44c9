//! Random access to records by LSN.
//!
//! The log has no index. Batches are ordered and a batch header is recognizable at any offset, so a
//! lookup is a binary search, first over the segments and then within one segment.

use std::{collections::BTreeMap, ops::Range};

use crate::{
    error::Error,
    format::ALIGNMENT,
    log_reader::LogReader,
    record::Lsn,
    segment_reader::{BatchLocation, FIRST_BATCH_OFFSET, Position, SegmentReader},
};

/// The binary search stops at a range of this size, where a linear scan is equally fast.
const LINEAR_SCAN_BYTES: u64 = 4 << 10;
const MAX_CACHED_POSITIONS: usize = 1 << 16;

/// Reads committed records in any order.
pub struct RecordLookup {
    log: LogReader,
    /// The reader of the most recently used segment.
    reader: Option<SegmentReader>,
    /// The first LSN and position of batches that earlier searches probed. Narrows later searches.
    position_cache: BTreeMap<Lsn, Position>,
    cached_batch: CachedBatch,
}

impl LogReader {
    /// Returns a reader for random access by LSN.
    pub fn create_lookup(&self) -> RecordLookup {
        RecordLookup {
            log: self.clone(),
            reader: None,
            position_cache: BTreeMap::new(),
            cached_batch: CachedBatch::default(),
        }
    }
}

impl RecordLookup {
    /// Returns the payload of record `lsn`, which must be committed and not deleted.
    pub fn read_record(&mut self, lsn: Lsn) -> Result<&[u8], Error> {
        let range = match self.cached_batch.find_record(lsn) {
            Some(range) => range,
            None => self.load_batch(lsn)?,
        };
        Ok(&self.cached_batch.payloads[range])
    }

    /// Caches the batch that contains `lsn`, and returns the range of that record's payload.
    fn load_batch(&mut self, lsn: Lsn) -> Result<Range<usize>, Error> {
        self.log.check_committed(lsn)?;
        let Position { segment_index, mut offset } = self.locate_batch(lsn)?.position;
        let reader = reuse_or_open_reader(&mut self.reader, &self.log, segment_index)?;
        loop {
            let Some(batch) = reader.read_batch(offset)? else {
                return Err(reader.build_checksum_error(offset));
            };
            let payloads = batch.entries().map(|entry| entry.bytes);
            self.cached_batch.replace(batch.header.first_lsn, payloads);
            if let Some(range) = self.cached_batch.find_record(lsn) {
                return Ok(range);
            }
            offset += batch.padded_len();
        }
    }

    /// Returns the batch that contains `lsn`, or a batch shortly before it in the same segment.
    pub(crate) fn locate_batch(&mut self, lsn: Lsn) -> Result<BatchLocation, Error> {
        if self.position_cache.len() > MAX_CACHED_POSITIONS {
            self.position_cache.clear();
        }
        // Invariant: the batch that contains `lsn` starts at or after `low`, and before `high`.
        let mut low = self.find_lower_bound(lsn)?;
        let mut high = match self.position_cache.range(lsn.next()..).next() {
            Some((_, position)) => *position,
            None => self.log.end_position(),
        };
        loop {
            let low_index = low.position.segment_index;
            let last_index = high.segment_index - u64::from(high.offset == FIRST_BATCH_OFFSET);
            let (segment_index, probe_range) = if low_index < last_index {
                // Several segments remain: probe the first batch of the middle one.
                ((low_index + 1).midpoint(last_index), FIRST_BATCH_OFFSET..FIRST_BATCH_OFFSET + 1)
            } else {
                if high.segment_index != low_index {
                    let reader = reuse_or_open_reader(&mut self.reader, &self.log, low_index)?;
                    high = Position { segment_index: low_index, offset: reader.file_size };
                }
                if high.offset <= low.position.offset + LINEAR_SCAN_BYTES {
                    return Ok(low);
                }
                let midpoint = low.position.offset.midpoint(high.offset);
                (low_index, midpoint.next_multiple_of(ALIGNMENT as u64)..high.offset)
            };
            let probe_start = Position { segment_index, offset: probe_range.start };
            let reader = reuse_or_open_reader(&mut self.reader, &self.log, segment_index)?;
            match reader.find_next_header(probe_range)? {
                None if probe_start.offset == FIRST_BATCH_OFFSET => {
                    return Err(reader.build_checksum_error(FIRST_BATCH_OFFSET));
                }
                None => high = probe_start,
                Some(batch) => {
                    self.position_cache.insert(batch.first_lsn, batch.position);
                    if batch.first_lsn <= lsn {
                        low = batch;
                    } else {
                        high = probe_start;
                    }
                }
            }
        }
    }

    /// Returns the last cached batch that starts at or before `lsn` and has not been deleted, or
    /// else the first batch of the log.
    fn find_lower_bound(&self, lsn: Lsn) -> Result<BatchLocation, Error> {
        let first_batch = self.log.metadata().get_first_batch_location();
        if lsn < first_batch.first_lsn {
            return Err(Error::LsnDeleted {
                path: self.log.disk().path().into(),
                first_lsn: first_batch.first_lsn,
                requested_lsn: lsn,
            });
        }
        Ok(match self.position_cache.range(..=lsn).next_back() {
            Some((&first_lsn, &position)) if position >= first_batch.position => {
                BatchLocation { first_lsn, position }
            }
            _ => first_batch,
        })
    }
}

/// The records of the most recently read batch.
#[derive(Default)]
struct CachedBatch {
    first_lsn: Lsn,
    /// The payloads of all records, concatenated.
    payloads: Vec<u8>,
    /// The range of each record in `payloads`.
    record_ranges: Vec<Range<usize>>,
}

impl CachedBatch {
    fn find_record(&self, lsn: Lsn) -> Option<Range<usize>> {
        let index = lsn.0.checked_sub(self.first_lsn.0)?;
        self.record_ranges.get(index as usize).cloned()
    }

    fn replace<'a>(&mut self, first_lsn: Lsn, payloads: impl Iterator<Item = &'a [u8]>) {
        self.first_lsn = first_lsn;
        self.payloads.clear();
        self.record_ranges.clear();
        for payload in payloads {
            let start = self.payloads.len();
            self.payloads.extend_from_slice(payload);
            self.record_ranges.push(start..self.payloads.len());
        }
    }
}

/// Returns a reader of segment `index` and stores it in `cached_reader`. A cached reader of the
/// same segment is refreshed and reused.
fn reuse_or_open_reader<'a>(
    cached_reader: &'a mut Option<SegmentReader>,
    log: &LogReader,
    index: u64,
) -> Result<&'a mut SegmentReader, Error> {
    let reader = match cached_reader.take().filter(|reader| reader.segment_index() == index) {
        Some(mut reader) => {
            reader.refresh()?;
            reader
        }
        None => log.open_segment(index)?,
    };
    Ok(cached_reader.insert(reader))
}
