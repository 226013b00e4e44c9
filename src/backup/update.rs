//! Creates a backup, or extends it with the records that were written since its last run.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Context, bail, ensure};
use docket_wal::{Disk, LogReader, Lsn, OsDisk};
use indicatif::{HumanBytes, ProgressBar};

use super::directory::{
    check_data_directory_usable, copy_secrets, is_empty_directory, lock_directory,
    remove_partial_output,
};
use crate::{
    domain::Timestamp,
    outbox::sinks::{Backlog, cursor},
    storage::{
        RecordReader,
        archive::ArchiveFile,
        files::{self, IfExists, write_atomically},
        manifest::{self, Manifest, RestorableRange},
        offline::LogPosition,
        recovery::format_log_id,
    },
};

/// Creates or updates the backup of `data_dir` in `backup_dir`, whether or not a server is running,
/// and reports to `progress`. Returns the new restorable range and the number of bytes copied.
pub fn update_backup(
    data_dir: &Path,
    backup_dir: &Path,
    progress: &ProgressBar,
) -> anyhow::Result<(RestorableRange, u64)> {
    check_data_directory_usable(data_dir)?;
    let source_disk = Arc::new(OsDisk::open_existing(&files::get_log_directory(data_dir))?);
    let log_id = format_log_id(LogReader::open_read_only(source_disk.clone())?.log_id());
    let _lock = lock_directory(backup_dir)?;
    let previous_range = read_or_create_manifest(backup_dir, &log_id)?.range;

    let mut copied_bytes = 0;
    if previous_range.is_none() {
        remove_partial_output(backup_dir, manifest::FILE_NAME)?;
        copied_bytes += copy_archive(data_dir, backup_dir, progress)?;
    }
    // The log is opened after the archive is copied, so that the copied log contains every record
    // that the archive's snapshots include.
    let copy_time = Timestamp::from(jiff::Timestamp::now());
    let source_log = LogReader::open_read_only(source_disk)?;
    let backup_disk = Arc::new(OsDisk::create(&files::get_log_directory(backup_dir))?);
    if let Some(range) = previous_range {
        check_log_continues_backup(&source_log, backup_dir, range.to.lsn)?;
    }
    progress.unset_length();
    source_log.copy_to(&*backup_disk, |written_bytes| {
        copied_bytes += written_bytes;
        progress.set_message(format!("Copying the log: {}", HumanBytes(copied_bytes)));
    })?;
    copy_secrets(data_dir, backup_dir)?;
    // Backlogs are copied before cursors, because a server deletes a backlog only after every
    // cursor has passed it.
    for backlog in Backlog::open_all(data_dir)? {
        copied_bytes += backlog.copy_to(backup_dir)?;
    }
    copy_cursors(data_dir, backup_dir)?;

    let backup_log = LogReader::open_read_only(backup_disk)?;
    let range = compute_restorable_range(backup_dir, &backup_log, previous_range, copy_time)?;
    Manifest::new(&log_id, Some(range)).write(backup_dir)?;
    Ok((range, copied_bytes))
}

/// Returns the manifest in `backup_dir`, which must belong to `log_id`. If the directory is empty,
/// writes a manifest without a range.
fn read_or_create_manifest(backup_dir: &Path, log_id: &str) -> anyhow::Result<Manifest> {
    let path = backup_dir.display();
    match Manifest::read(backup_dir)? {
        Some(manifest) if manifest.log_id == log_id => Ok(manifest),
        Some(manifest) => bail!(
            "{path} contains a backup of another log, or of this log before a restore: its log id \
             is {}, expected {log_id}. Specify a new directory",
            manifest.log_id
        ),
        None if is_empty_directory(backup_dir)? => {
            let manifest = Manifest::new(log_id, None);
            manifest.write(backup_dir)?;
            Ok(manifest)
        }
        None => bail!("{path} is not empty, and is not a backup. Specify a new directory"),
    }
}

/// Fails unless `source_log` contains `backup_last_lsn`, the last record in `backup_dir`.
fn check_log_continues_backup(
    source_log: &LogReader,
    backup_dir: &Path,
    backup_last_lsn: Lsn,
) -> anyhow::Result<()> {
    let backup_path = backup_dir.display();
    ensure!(
        backup_last_lsn <= source_log.committed_lsn(),
        "the log ends at record {}, before record {backup_last_lsn}, where the backup in \
         {backup_path} ends. Specify a new directory",
        source_log.committed_lsn()
    );
    // An empty backup can be continued by a log that starts at record 1.
    ensure!(
        source_log.last_deleted_lsn() < backup_last_lsn.max(Lsn(1)),
        "the log starts at record {}, after record {backup_last_lsn}, where the backup in \
         {backup_path} ends. Specify a new directory",
        source_log.last_deleted_lsn().next()
    );
    Ok(())
}

/// Returns the range that `backup_log` and the archive in `backup_dir` can restore. It starts where
/// `previous_range` starts, if there is one. `copy_time` is when copying of the log began.
fn compute_restorable_range(
    backup_dir: &Path,
    backup_log: &LogReader,
    previous_range: Option<RestorableRange>,
    copy_time: Timestamp,
) -> anyhow::Result<RestorableRange> {
    let archive_file = ArchiveFile::in_directory(backup_dir);
    let metadata = archive_file
        .read_metadata()
        .with_context(|| format!("cannot read {}", archive_file.path().display()))?;
    let last_deleted_lsn = backup_log.last_deleted_lsn();
    ensure!(
        last_deleted_lsn <= metadata.checkpoint_lsn,
        "records through {last_deleted_lsn} were deleted during the backup, and the copied \
         checkpoint is at record {}. Run the backup again",
        metadata.checkpoint_lsn
    );
    let read_record_time =
        |lsn| RecordReader::new(backup_log).read_record_time(lsn).unwrap_or(copy_time);
    let last_lsn = backup_log.committed_lsn();
    // A complete log can restore any record without the archive.
    let has_full_history = last_deleted_lsn == Lsn(0);
    let first_lsn = if has_full_history { Lsn(1).min(last_lsn) } else { metadata.max_snapshot_lsn };
    let from = match previous_range {
        Some(range) => range.from,
        None => LogPosition { lsn: first_lsn, time: read_record_time(first_lsn) },
    };
    let to = LogPosition { lsn: last_lsn, time: copy_time.max(read_record_time(last_lsn)) };
    Ok(RestorableRange { from, to })
}

/// Copies the archive from `data_dir` to `backup_dir`, checks the copy, and returns its size.
fn copy_archive(data_dir: &Path, backup_dir: &Path, progress: &ProgressBar) -> anyhow::Result<u64> {
    let source_file = ArchiveFile::in_directory(data_dir);
    let target_file = ArchiveFile::in_directory(backup_dir);
    source_file
        .open_read_only()
        .and_then(|(archive, _)| target_file.copy_from(&archive, progress))
        .with_context(|| format!("cannot copy {}", source_file.path().display()))?;
    Ok(target_file.path().metadata()?.len())
}

fn copy_cursors(data_dir: &Path, backup_dir: &Path) -> anyhow::Result<()> {
    for source_path in cursor::list_cursor_paths(data_dir)? {
        let cursor_directory = OsDisk::create(&backup_dir.join(cursor::DIRECTORY))?;
        let file_name = source_path.file_name().expect("a cursor path has a file name");
        let target_path = cursor_directory.path().join(file_name);
        fs::read(&source_path)
            .and_then(|bytes| write_atomically(&target_path, &bytes, IfExists::Replace))
            .with_context(|| format!("cannot copy {}", source_path.display()))?;
    }
    Ok(())
}
