//! Rebuilds the complete state at a past position, with the same replay as startup.

use std::path::Path;

use anyhow::{Context, bail};

use super::{DataDirectoryReader, DecodedRecord, LogPosition, LsnOrTime, ScanItem};
use crate::{
    domain::Timestamp,
    storage::{
        StateMachine,
        archive::{ArchiveFile, ArchiveMetadata, ArchiveWriter},
    },
};

impl DataDirectoryReader {
    /// Returns the position of the newest record in the archive that has `metadata`. The archive
    /// cannot give the state at any earlier position.
    pub fn get_archive_position(&self, metadata: &ArchiveMetadata) -> LogPosition {
        let lsn = metadata.max_snapshot_lsn;
        let time = self.read_record_time(lsn).or(metadata.checkpoint_time);
        LogPosition { lsn, time: time.unwrap_or(Timestamp(0)) }
    }

    /// Calls `apply` with each record after the checkpoint of `base`, and stops before the first
    /// record that is later than `until`. Returns the position of the last record applied. Fails if
    /// a record in that range is lost.
    pub fn replay_records(
        &self,
        base: &ArchiveMetadata,
        until: LsnOrTime,
        mut apply: impl FnMut(DecodedRecord) -> anyhow::Result<()>,
    ) -> anyhow::Result<LogPosition> {
        let is_end_reached = |lsn| matches!(until, LsnOrTime::Lsn(end_lsn) if end_lsn <= lsn);
        let mut last_position = self.get_archive_position(base);
        if is_end_reached(base.checkpoint_lsn) {
            return Ok(last_position);
        }
        let scan_end = self.find_scan_end(until).max(base.max_snapshot_lsn);
        for item in self.scan_records(base.checkpoint_lsn, scan_end)?.prefetch_records() {
            match item? {
                ScanItem::Record(record) => {
                    if record.lsn > base.max_snapshot_lsn && until < record.get_position() {
                        break;
                    }
                    last_position = record.get_position();
                    apply(record)?;
                }
                ScanItem::Corruption(corruption) => {
                    if is_end_reached(corruption.last_intact_lsn) {
                        break;
                    }
                    if corruption.loses_records_after(base.checkpoint_lsn) {
                        bail!(
                            "the log is intact only through record {}: {}",
                            corruption.last_intact_lsn,
                            corruption.error.format_summary()
                        );
                    }
                }
            }
        }
        Ok(last_position)
    }

    /// Creates an archive in `output_directory` with the state at `until`. Also returns the position
    /// of the last record in it.
    pub fn rebuild_archive(
        &mut self,
        until: LsnOrTime,
        output_directory: &Path,
    ) -> anyhow::Result<(ArchiveWriter, LogPosition)> {
        let file = ArchiveFile::in_directory(output_directory);
        let source_path = self.archive_file.path().to_owned();
        let describe_error = || format!("cannot use {}", source_path.display());
        let source = self.open_archive()?.with_context(describe_error);
        let copy = source.and_then(|(archive, metadata)| {
            let position = self.get_archive_position(&metadata);
            if until < position {
                return Err(self.build_missing_history_error(format_args!(
                    "the complete state is known only from {position} on"
                )));
            }
            file.copy_from(&archive, &self.progress)
                .and_then(|()| file.open_writer())
                .with_context(describe_error)
        });
        let mut archive = match copy {
            // A log with every record can replace an archive that is too new or corrupt.
            Err(_) if self.has_full_history() => file.replace_with_empty(self.log_id)?,
            copy => copy?,
        };
        let mut state_machine = StateMachine::load(&archive)?;
        let base = archive.read_metadata()?;
        let position = self.replay_records(&base, until, |decoded| {
            let DecodedRecord { lsn, record, size_bytes } = decoded;
            Ok(state_machine.replay_record(lsn, &record, size_bytes, &mut archive)?)
        })?;
        archive.save_checkpoint(&state_machine.take_checkpoint(position.lsn, position.time))?;
        Ok((archive, position))
    }
}
