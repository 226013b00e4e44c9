//! A backlog: a read-only log of the records from before a restore that sinks may still need.
//!
//! It is the directory `sinks/backlog-LAST-NEXT`, which holds a `wal`. Its records keep their LSNs
//! and end at `LAST`. The log that the restore created begins after `NEXT`. A backlog is created
//! and deleted by a rename, so it is either complete or absent.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};
use docket_wal::{LogReader, Lsn, OsDisk};

use super::cursor::{DIRECTORY, list_directory};
use crate::storage::files;

const NAME_PREFIX: &str = "backlog-";
/// The extension of a backlog that is being copied or deleted.
const TEMPORARY_EXTENSION: &str = "tmp";

pub struct Backlog {
    path: PathBuf,
    pub log: LogReader,
    /// The next log begins after this LSN. No record exists between the two logs.
    pub resumes_after: Lsn,
}

impl Backlog {
    /// Returns the path in `data_dir` of a backlog that ends at `last_lsn`.
    pub fn build_path(data_dir: &Path, last_lsn: Lsn, resumes_after: Lsn) -> PathBuf {
        data_dir.join(DIRECTORY).join(format!("{NAME_PREFIX}{last_lsn}-{resumes_after}"))
    }

    /// Opens the backlogs in `data_dir`, oldest first. Skips any that is deleted concurrently.
    pub fn open_all(data_dir: &Path) -> anyhow::Result<Vec<Backlog>> {
        let mut backlogs = Vec::new();
        for path in list_directory(data_dir)? {
            let Some((last_lsn, resumes_after)) = parse_name(&path) else { continue };
            if let Some(log) = ignore_if_deleted(&path, open_log(&path, last_lsn))? {
                backlogs.push(Backlog { path, log, resumes_after });
            }
        }
        backlogs.sort_by_key(|backlog| backlog.resumes_after);
        Ok(backlogs)
    }

    /// Returns the suffix of `backlogs` that leads, with no record missing, to a log that begins
    /// after `last_deleted_lsn`.
    pub fn select_contiguous(backlogs: &[Backlog], mut last_deleted_lsn: Lsn) -> &[Backlog] {
        let mut first_index = backlogs.len();
        while first_index > 0 && backlogs[first_index - 1].resumes_after == last_deleted_lsn {
            first_index -= 1;
            last_deleted_lsn = backlogs[first_index].log.last_deleted_lsn();
        }
        &backlogs[first_index..]
    }

    /// Reads every record, which verifies its checksum.
    pub fn verify_checksums(&self) -> anyhow::Result<()> {
        let read_all = || {
            let mut tail = self.log.open_tail(self.log.last_deleted_lsn())?;
            while tail.read_next_batch(|_| ())? {}
            Ok(())
        };
        ignore_if_deleted(&self.path, read_all()).map(drop)
    }

    /// Copies the backlog into `data_dir`, unless it exists there. Returns the number of bytes copied.
    pub fn copy_to(&self, data_dir: &Path) -> anyhow::Result<u64> {
        let destination =
            Backlog::build_path(data_dir, self.log.committed_lsn(), self.resumes_after);
        if destination.exists() {
            return Ok(0);
        }
        let temporary_path = destination.with_extension(TEMPORARY_EXTENSION);
        let disk = OsDisk::create(&files::get_log_directory(&temporary_path))?;
        let mut copied_bytes = 0;
        match self.log.copy_to(&disk, |written_bytes| copied_bytes += written_bytes) {
            Ok(()) => fs::rename(&temporary_path, &destination)?,
            Err(_) if !self.path.exists() => fs::remove_dir_all(&temporary_path)?,
            Err(error) => return Err(error.into()),
        }
        files::sync_directory(&data_dir.join(DIRECTORY))?;
        Ok(copied_bytes)
    }

    /// Deletes the backlog's files. After a failure, the next startup tries again.
    pub(super) fn delete(self) {
        let temporary_path = self.path.with_extension(TEMPORARY_EXTENSION);
        let result = fs::rename(&self.path, &temporary_path)
            .and_then(|()| {
                files::sync_directory(
                    self.path.parent().expect("a backlog's path has a parent directory"),
                )
            })
            .and_then(|()| fs::remove_dir_all(&temporary_path));
        if let Err(error) = result {
            tracing::warn!(path = %self.path.display(), %error, "cannot delete a sink backlog");
        }
    }

    /// Finishes the deletions in `data_dir` that a crash interrupted.
    pub(super) fn delete_temporary(data_dir: &Path) -> anyhow::Result<()> {
        for path in list_directory(data_dir)? {
            let is_temporary = path.extension() == Some(TEMPORARY_EXTENSION.as_ref());
            if is_temporary && parse_name(&path.with_extension("")).is_some() {
                fs::remove_dir_all(&path)
                    .with_context(|| format!("cannot delete {}", path.display()))?;
            }
        }
        Ok(())
    }
}

/// Returns `LAST` and `NEXT`, if `path` names a backlog.
fn parse_name(path: &Path) -> Option<(Lsn, Lsn)> {
    let name = path.file_name()?.to_str()?;
    let (last_lsn, resumes_after) = name.strip_prefix(NAME_PREFIX)?.split_once('-')?;
    Some((Lsn(last_lsn.parse().ok()?), Lsn(resumes_after.parse().ok()?)))
}

fn open_log(path: &Path, expected_last_lsn: Lsn) -> anyhow::Result<LogReader> {
    let log = LogReader::open_read_only(Arc::new(OsDisk::open_existing(
        &files::get_log_directory(path),
    )?))?;
    let last_lsn = log.committed_lsn();
    ensure!(
        last_lsn == expected_last_lsn,
        "the backlog ends at record {last_lsn}, expected {expected_last_lsn}"
    );
    Ok(log)
}

/// Returns `None` if reading the backlog at `path` failed because it has been deleted.
fn ignore_if_deleted<T>(path: &Path, result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(_) if !path.exists() => Ok(None),
        result => result.map(Some).with_context(|| {
            let path = path.display();
            format!("cannot use {path}. Delete it, and each sink reports its events as a gap")
        }),
    }
}
