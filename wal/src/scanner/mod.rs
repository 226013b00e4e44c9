//! A reader for forensics that reports corruption and continues after it. It never modifies the
//! log, and is safe to use while another process writes.

mod scanned_segment;

use std::sync::Arc;

use crate::{
    disk::{Disk, OpenMode},
    error::Error,
    format::{ALIGNMENT, BatchHeader, BatchKind},
    metadata::LogMetadata,
    record::{Entry, Lsn},
    segment::{Segment, read_segment_header},
    segment_reader::{FIRST_BATCH_OFFSET, Position, SegmentReader},
};
use scanned_segment::{OpenOutcome, ScannedSegment};

/// Reads every intact batch of a log in order, and reports each corrupt range between them.
pub struct LogScanner {
    disk: Arc<dyn Disk>,
    metadata: LogMetadata,
    /// The segment at `position`, or `None` if it has not been opened yet.
    segment: Option<ScannedSegment>,
    /// The position of the next batch.
    position: Position,
    /// The LSN at which the next batch should start.
    expected_lsn: Lsn,
    /// The first error since the last intact batch. It is reported once its extent is known.
    pending_error: Option<Error>,
    /// After the end has been reached once, the scanner only polls `position` for new batches.
    has_reached_end: bool,
}

/// The result of [`LogScanner::scan_next`].
pub enum ScanStep {
    /// An intact batch, which occupies `bytes` on disk.
    Batch {
        record_count: usize,
        bytes: u64,
    },
    Corruption(Corruption),
    /// The current end of the log. `incomplete_bytes` belong to a write that is in progress or was
    /// torn by a crash. That write was never acknowledged.
    End {
        incomplete_bytes: u64,
    },
}

/// A part of the log that a server cannot recover past.
#[derive(Debug)]
pub struct Corruption {
    pub error: Error,
    /// The last record before the corruption.
    pub last_intact_lsn: Lsn,
    /// The first record after the corruption. `None` if no intact batch follows, in which case the
    /// number of lost records is unknown.
    pub resume_lsn: Option<Lsn>,
}

impl Corruption {
    /// Returns true if a record after `lsn` is lost or may be lost.
    pub fn loses_records_after(&self, lsn: Lsn) -> bool {
        self.resume_lsn.is_none_or(|resume_lsn| resume_lsn > self.last_intact_lsn.max(lsn).next())
    }
}

/// The state of the segments after a segment that has no seal.
enum LaterSegments {
    /// A later segment contains data, so the unsealed segment is corrupt.
    Written,
    /// No later segment contains data. `error` is the first defect of those segments, if any.
    Empty { error: Option<Error> },
}

impl LogScanner {
    /// Opens the log on `disk` at its first record. If the metadata file is missing or corrupt, the
    /// metadata is inferred from the segments and the error is reported as a [`Corruption`].
    pub fn open(disk: Arc<dyn Disk>) -> Result<LogScanner, Error> {
        let (metadata, pending_error) = match LogMetadata::read(&*disk) {
            Ok(metadata) => (metadata, None),
            Err(error @ (Error::Corrupt { .. } | Error::Missing { .. })) => {
                match infer_metadata(&*disk)? {
                    Some(metadata) => (metadata, Some(error)),
                    None => return Err(error),
                }
            }
            Err(error) => return Err(error),
        };
        Ok(LogScanner {
            disk,
            metadata,
            segment: None,
            position: metadata.get_first_batch_location().position,
            expected_lsn: metadata.first_lsn,
            pending_error,
            has_reached_end: false,
        })
    }

    /// Returns the id of the log.
    pub fn log_id(&self) -> u128 {
        self.metadata.log_id
    }

    /// Returns the LSN up to which all records have been read or skipped.
    pub fn cursor(&self) -> Lsn {
        self.expected_lsn.previous()
    }

    /// Calls `on_segment` with the index and first record of each segment, if that is readable.
    pub fn for_each_segment_start(
        &self,
        mut on_segment: impl FnMut(u64, Entry<'_>),
    ) -> Result<(), Error> {
        for index in self.list_segments_from(self.metadata.first_index)? {
            let OpenOutcome::Readable { mut segment, .. } = self.open_segment(index)? else {
                continue;
            };
            let mut offset = FIRST_BATCH_OFFSET;
            while let Some(batch) = segment.reader.read_batch(offset)? {
                offset += batch.padded_len();
                if let Some(entry) = batch.entries().next() {
                    on_segment(index, entry);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Continues at segment `segment_index` without checking earlier segments. `first_lsn` is its
    /// first record, as reported by [`LogScanner::for_each_segment_start`].
    pub fn skip_to(&mut self, segment_index: u64, first_lsn: Lsn) {
        self.seek_to_segment(segment_index);
        self.expected_lsn = first_lsn;
        self.pending_error = None;
    }

    /// Returns the corruption for record `lsn` of the last batch, which failed to decode for
    /// `reason`.
    pub fn build_decode_corruption(&self, lsn: Lsn, reason: String) -> Corruption {
        let path = Segment::build_path(&*self.disk, self.position.segment_index);
        Corruption {
            error: Error::UndecodableRecord { path, lsn, reason },
            last_intact_lsn: lsn.previous(),
            resume_lsn: Some(lsn.next()),
        }
    }

    /// Advances by one step. If the step is a batch, calls `on_record` for each of its records,
    /// which are durable by the time this function returns.
    pub fn scan_next(&mut self, mut on_record: impl FnMut(Entry<'_>)) -> Result<ScanStep, Error> {
        loop {
            let Position { segment_index, offset } = self.position;
            let Some(segment) = &mut self.segment else {
                match self.open_current_segment()? {
                    Some(final_step) => return Ok(final_step),
                    None => continue,
                }
            };
            let is_synced = segment.has_header_after_batch(offset)?;
            let Some(batch) = segment.reader.read_batch(offset)? else {
                match self.skip_invalid_bytes()? {
                    Some(final_step) => return Ok(final_step),
                    None => continue,
                }
            };
            let BatchHeader { kind, first_lsn, .. } = batch.header;
            let batch_bytes = batch.padded_len();
            let mut record_count = 0;
            if first_lsn == self.expected_lsn && self.pending_error.is_none() {
                for entry in batch.entries() {
                    on_record(entry);
                    record_count += 1;
                }
                self.expected_lsn.0 += record_count as u64;
            } else if first_lsn >= self.expected_lsn {
                // This batch ends a corrupt range. The next call reads the batch again.
                let error = self.pending_error.take().unwrap_or_else(|| {
                    segment.reader.build_sequence_error(offset, first_lsn, self.expected_lsn)
                });
                let last_intact_lsn = self.cursor();
                self.expected_lsn = first_lsn;
                let resume_lsn = Some(first_lsn);
                return Ok(ScanStep::Corruption(Corruption { error, last_intact_lsn, resume_lsn }));
            } else {
                // This batch repeats earlier LSNs, so its records are skipped.
                self.pending_error.get_or_insert_with(|| {
                    segment.reader.build_sequence_error(offset, first_lsn, self.expected_lsn)
                });
            }
            if record_count > 0 && !is_synced {
                segment.sync_if_writable()?;
            }
            self.position.offset += batch_bytes;
            if kind == BatchKind::Seal {
                self.pending_error = self.pending_error.take().or(segment.truncation_error.take());
                self.seek_to_segment(segment_index + 1);
            }
            return Ok(ScanStep::Batch { record_count, bytes: batch_bytes });
        }
    }

    fn seek_to_segment(&mut self, index: u64) {
        self.position = Position::at_segment_start(index);
        self.segment = None;
    }

    fn list_segments_from(&self, first_index: u64) -> Result<Vec<u64>, Error> {
        let mut indexes = Segment::list_indexes(&*self.disk)?;
        indexes.retain(|index| *index >= first_index);
        Ok(indexes)
    }

    fn open_segment(&self, index: u64) -> Result<OpenOutcome, Error> {
        ScannedSegment::open(&*self.disk, self.log_id(), index)
    }

    /// Opens the segment at `position`, or seeks to the next segment if that one is unreadable.
    /// Returns the final step if no segment remains.
    fn open_current_segment(&mut self) -> Result<Option<ScanStep>, Error> {
        let index = self.position.segment_index;
        let error = match self.open_segment(index)? {
            OpenOutcome::Readable { segment, header_error } => {
                self.segment = Some(segment);
                self.pending_error = self.pending_error.take().or(header_error);
                return Ok(None);
            }
            OpenOutcome::Unreadable(error) => error,
        };
        // Retention in another process may have deleted the segment.
        if let Ok(current_metadata) = LogMetadata::read(&*self.disk)
            && current_metadata.first_index > index
        {
            return Err(Error::LsnDeleted {
                path: self.disk.path().into(),
                first_lsn: current_metadata.first_lsn,
                requested_lsn: self.expected_lsn,
            });
        }
        if !self.has_reached_end {
            self.pending_error.get_or_insert(error);
        }
        let Some(&next_index) = self.list_segments_from(index + 1)?.first() else {
            return Ok(Some(self.finish_scan(0, None)));
        };
        self.seek_to_segment(next_index);
        Ok(None)
    }

    /// Handles a `position` that has no intact batch. Seeks to the next intact batch, or returns
    /// the final step if there is none.
    fn skip_invalid_bytes(&mut self) -> Result<Option<ScanStep>, Error> {
        let Position { segment_index, offset } = self.position;
        let mut segment = self.segment.take().expect("scan_next has opened the segment");
        segment.reader.refresh()?;
        let mut next_batch_offset = None;
        let mut later_segments = LaterSegments::Empty { error: None };
        if !self.has_reached_end {
            next_batch_offset = segment.find_next_batch(offset)?;
            later_segments = self.inspect_later_segments()?;
            // If a concurrent writer wrote that later data, it has also completed this batch.
            segment.reader.refresh()?;
        }
        if segment.reader.read_batch(offset)?.is_some() {
            self.segment = Some(segment);
            return Ok(None);
        }
        if self.has_reached_end && self.is_segment_replaced(&segment)? {
            return Err(Error::Replaced { path: self.disk.path().into() });
        }
        let ScannedSegment { reader, truncation_error, written_end } = self.segment.insert(segment);
        if next_batch_offset.is_none()
            && let LaterSegments::Empty { error: later_error } = later_segments
        {
            let incomplete_bytes = written_end.saturating_sub(offset);
            let ends_with_zeros =
                incomplete_bytes == 0 && reader.file_size >= offset + ALIGNMENT as u64;
            // A truncation that leaves zeros after the last batch has removed no record.
            let lossless_error = truncation_error.take_if(|_| ends_with_zeros).or(later_error);
            self.pending_error = self.pending_error.take().or(truncation_error.take());
            return Ok(Some(self.finish_scan(incomplete_bytes, lossless_error)));
        }
        let error = truncation_error
            .take_if(|_| next_batch_offset.is_none())
            .unwrap_or_else(|| reader.build_checksum_error(offset));
        self.pending_error.get_or_insert(error);
        match next_batch_offset {
            Some(next_offset) => self.position.offset = next_offset,
            None => self.seek_to_segment(segment_index + 1),
        }
        Ok(None)
    }

    /// Returns true if the name of `segment` no longer refers to a file with the same salt.
    fn is_segment_replaced(&self, segment: &ScannedSegment) -> Result<bool, Error> {
        Ok(match self.open_segment(segment.reader.segment_index())? {
            OpenOutcome::Readable { segment: current_segment, .. } => {
                current_segment.reader.salt() != segment.reader.salt()
            }
            OpenOutcome::Unreadable(_) => true,
        })
    }

    fn inspect_later_segments(&self) -> Result<LaterSegments, Error> {
        let next_index = self.position.segment_index + 1;
        let mut first_error = None;
        for (expected_index, index) in (next_index..).zip(self.list_segments_from(next_index)?) {
            let gap_error = (index != expected_index)
                .then(|| Error::Missing { path: Segment::build_path(&*self.disk, expected_index) });
            let segment_error = match self.open_segment(index)? {
                OpenOutcome::Readable { mut segment, header_error } => {
                    if segment.has_data()? {
                        return Ok(LaterSegments::Written);
                    }
                    header_error.or(segment.truncation_error)
                }
                OpenOutcome::Unreadable(error) => Some(error),
            };
            first_error = first_error.or(gap_error).or(segment_error);
        }
        Ok(LaterSegments::Empty { error: first_error })
    }

    /// Returns the step for the end of the log: the pending error, or else `lossless_error`, which
    /// affects only space that held no record, or else [`ScanStep::End`] with `incomplete_bytes`.
    fn finish_scan(&mut self, incomplete_bytes: u64, lossless_error: Option<Error>) -> ScanStep {
        self.has_reached_end = true;
        let (error, resume_lsn) = match (self.pending_error.take(), lossless_error) {
            (Some(error), _) => (error, None),
            (None, Some(error)) => (error, Some(self.expected_lsn)),
            (None, None) => return ScanStep::End { incomplete_bytes },
        };
        ScanStep::Corruption(Corruption { error, last_intact_lsn: self.cursor(), resume_lsn })
    }
}

/// Derives the metadata from the first segment on `disk` whose header and first batch are intact.
fn infer_metadata(disk: &dyn Disk) -> Result<Option<LogMetadata>, Error> {
    for first_index in Segment::list_indexes(disk)? {
        let file = Segment::open_file(disk, first_index, OpenMode::Read)?;
        let Ok(header) = read_segment_header(&file, 0) else { continue };
        if let Some(first_lsn) = SegmentReader::new(Segment { header, file })?.read_first_lsn()? {
            return Ok(Some(LogMetadata { log_id: header.log_id, first_index, first_lsn }));
        }
    }
    Ok(None)
}
