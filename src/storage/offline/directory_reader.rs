//! Opens a directory's log and archive without modifying them, and determines the log's bounds.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{anyhow, bail, ensure};
use docket_wal::{Corruption, LogReader, LogScanner, Lsn, OsDisk, ScanStep};

use super::{
    position::{LogPosition, LsnOrTime},
    record_scanner::{RecordScanner, ScanItem, ScanRange},
};
use crate::{
    domain::Timestamp,
    progress::ProgressReporter,
    storage::{
        archive::{Archive, ArchiveError, ArchiveFile, ArchiveMetadata},
        files, format,
        manifest::Manifest,
    },
};

/// A read-only view of a data directory or a backup. It tolerates a corrupt log.
pub struct DataDirectoryReader {
    pub directory: PathBuf,
    pub archive_file: ArchiveFile,
    pub log_id: u128,
    /// The log starts at the record after this LSN.
    pub last_deleted_lsn: Lsn,
    /// The last readable record when the bounds were refreshed. Scans ignore records that a running
    /// server appended later.
    pub last_lsn: Lsn,
    /// The highest LSN that the archive, a backup's manifest or a sink's cursor proves was written.
    pub min_last_lsn: Lsn,
    /// Receives the progress of every operation on this directory.
    pub progress: Arc<dyn ProgressReporter>,
    /// In ascending order. Segments whose first record is unreadable are omitted.
    segment_starts: Vec<SegmentStart>,
    disk: Arc<OsDisk>,
}

struct SegmentStart {
    segment_index: u64,
    first_record: LogPosition,
}

impl DataDirectoryReader {
    /// Opens `directory`. Later scans report to `progress`.
    pub fn open(
        directory: &Path,
        progress: impl ProgressReporter + 'static,
    ) -> anyhow::Result<DataDirectoryReader> {
        let log_directory = files::get_log_directory(directory);
        // If the existence check itself fails, opening the directory reports the error.
        ensure!(
            log_directory.try_exists().unwrap_or(true),
            "{} has no wal directory, so it is not a data directory or a backup",
            directory.display()
        );
        let mut reader = DataDirectoryReader {
            directory: directory.into(),
            archive_file: ArchiveFile::in_directory(directory),
            log_id: 0,
            last_deleted_lsn: Lsn::default(),
            last_lsn: Lsn::default(),
            min_last_lsn: Lsn::default(),
            progress: Arc::new(progress),
            segment_starts: Vec::new(),
            disk: Arc::new(OsDisk::open_existing(&log_directory)?),
        };
        reader.refresh_bounds()?;
        // The archive and the manifest are read here only to raise `min_last_lsn`. Their errors are
        // reported by the commands that need their contents.
        let _ = reader.open_archive()?;
        if let Ok(Some(Manifest { range: Some(range), .. })) = Manifest::read(directory) {
            reader.require_lsn(range.to.lsn)?;
        }
        Ok(reader)
    }

    /// Reads the log's bounds again, to include the records that a running server has appended.
    pub fn refresh_bounds(&mut self) -> Result<(), docket_wal::Error> {
        let scanner = LogScanner::open(self.disk.clone())?;
        self.log_id = scanner.log_id();
        self.last_deleted_lsn = scanner.cursor();
        self.segment_starts.clear();
        scanner.for_each_segment_start(|segment_index, entry| {
            let previous_start = self.segment_starts.last();
            if previous_start.is_none_or(|start| start.first_record.lsn < entry.lsn)
                && let Ok(record) = format::decode_record(entry.bytes)
            {
                let first_record = LogPosition { lsn: entry.lsn, time: record.at };
                self.segment_starts.push(SegmentStart { segment_index, first_record });
            }
        })?;
        let mut last_segment_scanner = self.open_scanner(Lsn(u64::MAX))?;
        while !matches!(last_segment_scanner.scan_next(|_| ())?, ScanStep::End { .. }) {}
        self.last_lsn = last_segment_scanner.cursor();
        Ok(())
    }

    /// Declares that the record at `lsn` is known to have been written. If the log ends before
    /// `lsn`, a scan to the end reports the missing records as corruption.
    pub fn require_lsn(&mut self, lsn: Lsn) -> Result<(), docket_wal::Error> {
        if lsn > self.last_lsn.max(self.min_last_lsn) {
            self.refresh_bounds()?;
        }
        self.min_last_lsn = self.min_last_lsn.max(lsn);
        Ok(())
    }

    /// Returns whether the log starts at record 1.
    pub fn has_full_history(&self) -> bool {
        self.last_deleted_lsn == Lsn(0)
    }

    /// Returns the number of segments whose first record is readable.
    pub fn segment_count(&self) -> usize {
        self.segment_starts.len()
    }

    /// Opens the log for random access. Fails if the end of the log is corrupt.
    pub fn open_log_reader(&self) -> Result<LogReader, docket_wal::Error> {
        LogReader::open_read_only(self.disk.clone())
    }

    /// Opens the archive in its current state, and refreshes the log's bounds to cover every record
    /// that the archive includes. The outer error is a failure to read the log. The inner error
    /// means that the archive is unusable.
    pub fn open_archive(
        &mut self,
    ) -> anyhow::Result<Result<(Archive, ArchiveMetadata), ArchiveError>> {
        let (archive, metadata) = match self.archive_file.open_read_only() {
            Ok(archive_and_metadata) => archive_and_metadata,
            Err(error) => return Ok(Err(error)),
        };
        if metadata.log_id != self.log_id {
            return Ok(Err(ArchiveError::Unavailable(format!(
                "the archive belongs to another log: its log id is {:032x}, expected {:032x}",
                metadata.log_id, self.log_id
            ))));
        }
        self.require_lsn(metadata.max_snapshot_lsn)?;
        if metadata.checkpoint_lsn < self.last_deleted_lsn {
            return Ok(Err(ArchiveError::from_stale_checkpoint(metadata.checkpoint_lsn)));
        }
        Ok(Ok((archive, metadata)))
    }

    /// Returns a scanner at the start of the segment that contains the record after `after_lsn`.
    pub fn open_scanner(&self, after_lsn: Lsn) -> Result<LogScanner, docket_wal::Error> {
        let mut scanner = LogScanner::open(self.disk.clone())?;
        let mut starts = self.segment_starts.iter();
        if let Some(start) = starts.rfind(|start| start.first_record.lsn.previous() <= after_lsn)
            && start.first_record.lsn > scanner.cursor().next()
        {
            scanner.skip_to(start.segment_index, start.first_record.lsn);
        }
        Ok(scanner)
    }

    /// Scans the records after `after_lsn`, up to and including `through_lsn`. Both are clamped to
    /// the log's bounds.
    pub fn scan_records(
        &self,
        after_lsn: Lsn,
        through_lsn: Lsn,
    ) -> Result<RecordScanner, docket_wal::Error> {
        let after_lsn = after_lsn.max(self.last_deleted_lsn);
        let through_lsn = through_lsn.min(self.last_lsn);
        self.progress.set_message("Reading the log");
        self.progress.inc_length(through_lsn.0.saturating_sub(after_lsn.0));
        let includes_end = through_lsn == self.last_lsn;
        let missing_tail = if includes_end { self.find_missing_tail() } else { None };
        let range = ScanRange { after_lsn, through_lsn, includes_end };
        let log_scanner = self.open_scanner(after_lsn)?;
        Ok(RecordScanner::new(log_scanner, range, missing_tail, self.progress.clone()))
    }

    /// Returns the position of the first record, or `None` if the log is empty.
    pub fn get_first_position(&self) -> Option<LogPosition> {
        self.iter_segment_positions().next()
    }

    /// Returns the time of the record at `lsn`, or `None` if the record cannot be read.
    pub fn read_record_time(&self, lsn: Lsn) -> Option<Timestamp> {
        let previous_lsn = Lsn(lsn.0.checked_sub(1)?);
        self.scan_records(previous_lsn, lsn).ok()?.find_map(|item| match item {
            Ok(ScanItem::Record(decoded)) => Some(decoded.record.at),
            _ => None,
        })
    }

    /// Returns an `after_lsn` for a scan that includes every record at or after `start`. The result
    /// is a segment boundary, chosen by the first record of each segment.
    pub fn find_scan_start(&self, start: LsnOrTime) -> Lsn {
        let earlier_positions =
            self.iter_segment_positions().take_while(|position| start > *position);
        earlier_positions.last().map_or(self.last_deleted_lsn, |position| position.lsn.previous())
    }

    /// Returns a `through_lsn` for a scan that includes every record at or before `end`. The result
    /// is a segment boundary, chosen by the first record of each segment.
    pub fn find_scan_end(&self, end: LsnOrTime) -> Lsn {
        let later_positions =
            self.iter_segment_positions().rev().take_while(|position| end < *position);
        later_positions.last().map_or(self.last_lsn, |position| position.lsn.previous())
    }

    /// Fails if `target` is an LSN after the last record.
    pub fn check_not_past_end(&self, target: LsnOrTime) -> anyhow::Result<()> {
        if let LsnOrTime::Lsn(lsn) = target
            && lsn > self.last_lsn
        {
            bail!("record {lsn} does not exist: the log ends at record {}", self.last_lsn);
        }
        Ok(())
    }

    /// Builds the error for an operation that needs deleted records. `reason` starts the message.
    pub fn build_missing_history_error(&self, reason: impl Display) -> anyhow::Error {
        let log_start = match self.get_first_position() {
            Some(position) => format!("the log begins at {position}"),
            None => "the log is empty".into(),
        };
        anyhow!("{reason}, and {log_start}. Set --data-dir to a backup that contains older records")
    }

    /// Returns the position of the first record of each segment.
    fn iter_segment_positions(&self) -> impl DoubleEndedIterator<Item = LogPosition> {
        self.segment_starts.iter().map(|start| start.first_record)
    }

    /// Returns the corruption to report if the log ends before `min_last_lsn`.
    fn find_missing_tail(&self) -> Option<Corruption> {
        (self.min_last_lsn > self.last_lsn).then(|| Corruption {
            error: docket_wal::Error::LsnBeyondEnd {
                path: files::get_log_directory(&self.directory),
                last_lsn: self.last_lsn,
                requested_lsn: self.min_last_lsn,
            },
            last_intact_lsn: self.last_lsn,
            resume_lsn: None,
        })
    }
}
