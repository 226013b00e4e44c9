//! Recovery at startup: loads the archive's checkpoint, then replays the log after it.
//!
//! A corrupt or missing archive is rebuilt if the log still has its first record. Otherwise startup
//! fails, because part of the history would be missing.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use docket_wal::{Disk, Log, LogReader, Lsn, Options};

use super::{
    StateMachine,
    archive::{ArchiveError, ArchiveFile, ArchiveWriter},
    format,
};

const RESTORE_HINT: &str =
    "Restore from a backup: docket restore --from BACKUP --data-dir NEW_DIRECTORY";
const PROGRESS_LOG_INTERVAL: Duration = Duration::from_secs(1);

/// An open log and archive, and the state after the log's last record.
pub struct Recovery {
    pub log: Log,
    pub archive: ArchiveWriter,
    pub state_machine: StateMachine,
}

/// Returns the upper half of `log_id`, which a restore preserves.
pub fn get_lineage_id(log_id: u128) -> u64 {
    (log_id >> 64) as u64
}

/// Formats `log_id` as it appears in cursors, manifests and reports.
pub fn format_log_id(log_id: u128) -> String {
    format!("{log_id:032x}")
}

/// Opens the log on `disk` and the archive in `data_dir`. `options` and `on_commit` are passed to
/// [`Log::open`].
pub fn recover_state(
    disk: Arc<dyn Disk>,
    options: Options,
    data_dir: &Path,
    on_commit: impl Fn(Option<Duration>) + Send + 'static,
) -> anyhow::Result<Recovery> {
    let file = ArchiveFile::in_directory(data_dir);
    let path = file.path().display();
    let metadata = file.read_metadata();
    if !matches!(metadata, Err(ArchiveError::Missing)) && disk.list_files()?.is_empty() {
        bail!("{} is empty, so the log is lost. {RESTORE_HINT}", disk.path().display());
    }
    let min_last_lsn = metadata.as_ref().map(|metadata| metadata.max_snapshot_lsn);
    let options = Options { min_last_lsn: min_last_lsn.unwrap_or_default(), ..options };
    let log = Log::open(disk, options, on_commit)?;
    let reader = log.reader();
    let mut result = metadata.map_err(anyhow::Error::from).and_then(|metadata| {
        ensure!(
            metadata.log_id == reader.log_id(),
            "the archive belongs to another log: its log id is {}, expected {}. Nothing was changed",
            format_log_id(metadata.log_id),
            format_log_id(reader.log_id())
        );
        replay_log(file.open_writer(), reader)
    });
    if let Err(error) = &result
        && let Some(error @ (ArchiveError::Corrupt(_) | ArchiveError::Missing)) =
            error.downcast_ref()
    {
        ensure!(
            reader.last_deleted_lsn() == Lsn::default(),
            "cannot use {path}: {error}. The archive cannot be rebuilt, because the log's records \
             through {} were deleted. {RESTORE_HINT}",
            reader.last_deleted_lsn()
        );
        if reader.committed_lsn() > Lsn::default() {
            tracing::warn!(%path, %error, "rebuilding the archive from the log");
        }
        result = replay_log(file.replace_with_empty(reader.log_id()), reader);
    }
    let (archive, state_machine) = result.with_context(|| format!("cannot recover from {path}"))?;
    Ok(Recovery { log, archive, state_machine })
}

/// Loads the checkpoint in `archive`, and applies the records of `log` after it.
fn replay_log(
    archive: Result<ArchiveWriter, ArchiveError>,
    log: &LogReader,
) -> anyhow::Result<(ArchiveWriter, StateMachine)> {
    let mut archive = archive?;
    let mut state_machine = StateMachine::load(&archive)?;
    let start_lsn = state_machine.checkpoint_lsn;
    if start_lsn < log.last_deleted_lsn() {
        bail!(ArchiveError::from_stale_checkpoint(start_lsn));
    }
    let mut tail = log.open_tail(start_lsn)?;
    let mut batch = Vec::new();
    let mut last_report_time = Instant::now();
    while tail.read_next_batch(|entry| {
        batch.push((entry.lsn, format::decode_record(entry.bytes), entry.bytes.len()));
    })? {
        for (lsn, record, size_bytes) in batch.drain(..) {
            let record = record.map_err(|reason| tail.build_decode_error(lsn, reason))?;
            state_machine.replay_record(lsn, &record, size_bytes, &mut archive)?;
        }
        if last_report_time.elapsed() >= PROGRESS_LOG_INTERVAL {
            let replayed_count = tail.cursor().0 - start_lsn.0;
            let record_count = log.committed_lsn().0 - start_lsn.0;
            let percent = 100 * replayed_count / record_count;
            tracing::info!(done = replayed_count, records = record_count, percent, "replaying");
            last_report_time = Instant::now();
        }
    }
    Ok((archive, state_machine))
}
