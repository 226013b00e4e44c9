//! The cursor file `sinks/NAME.json`, which stores a sink's position in the log. After a crash it
//! may be a second out of date, so some events are delivered again.

use std::{
    fs, io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use docket_wal::{LogReader, Lsn};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::gap::Gap;
use crate::{
    outbox::Sequence,
    storage::{
        files::{IfExists, parse_versioned_json, sync_directory, write_atomically},
        recovery::format_log_id,
    },
};

const FORMAT_VERSION: u64 = 1;
/// The subdirectory of the data directory that contains cursor files and backlogs.
pub const DIRECTORY: &str = "sinks";

/// The cursor file of a running sink.
pub(super) struct CursorFile {
    path: PathBuf,
    stored: StoredCursor,
    /// Written by the next save, as is `last_command_lsn`.
    pub gaps: Vec<Gap>,
    /// The LSN of the last `sink.retry` or `sink.discard` that the sink has applied.
    pub last_command_lsn: Lsn,
}

/// The contents of a cursor file.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct StoredCursor {
    version: u64,
    pub log_id: String,
    pub kind: String,
    /// The position at which the sink first started.
    pub start: Sequence,
    /// Every event up to this sequence has been read.
    pub position: Sequence,
    /// The delivery strategy's state, or null before the first save.
    #[serde(rename = "memory")]
    pub state: Value,
    /// Every event up to this sequence has been delivered or discarded.
    pub done: Sequence,
    pub gaps: Vec<Gap>,
    /// Absent from cursor files of release 0.1.0.
    #[serde(default)]
    last_command_lsn: Lsn,
}

impl StoredCursor {
    pub fn parse(bytes: &[u8]) -> anyhow::Result<StoredCursor> {
        parse_versioned_json(bytes, FORMAT_VERSION)
    }

    /// Parses `bytes`, and checks that the cursor belongs to the log with `log_id`.
    fn parse_for_log(bytes: &[u8], log_id: u128) -> anyhow::Result<StoredCursor> {
        let cursor = StoredCursor::parse(bytes)?;
        let expected_log_id = format_log_id(log_id);
        ensure!(
            cursor.log_id == expected_log_id,
            "the cursor belongs to another log: its log_id is {}, expected {expected_log_id}",
            cursor.log_id
        );
        Ok(cursor)
    }

    /// Checks that a sink of `kind` can resume reading `log` from this cursor.
    fn check_resumable(&self, kind: &str, log: &LogReader) -> anyhow::Result<()> {
        ensure!(self.kind == kind, "the cursor belongs to a {} sink, expected {kind}", self.kind);
        let cursor_lsn = self.position.lsn();
        let last_lsn = log.committed_lsn();
        ensure!(
            cursor_lsn <= last_lsn,
            "the cursor is at record {cursor_lsn}, and the log ends at {last_lsn}"
        );
        Ok(())
    }

    /// Returns the LSN up to which the sink needs no record.
    pub fn get_done_lsn(&self) -> Lsn {
        self.done.get_last_complete_lsn()
    }

    /// Atomically replaces the file at `path`.
    pub fn write_to(&self, path: &Path) -> anyhow::Result<()> {
        write_atomically(path, &serde_json::to_vec(self)?, IfExists::Replace)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl CursorFile {
    /// Opens the cursor of the sink called `name`, and passes its saved state to `restore_state`.
    /// If `data_dir` has no such file, creates one at position `start`.
    pub fn open(
        data_dir: &Path,
        name: &str,
        kind: &str,
        log: &LogReader,
        start: Sequence,
        restore_state: impl FnOnce(&Value) -> serde_json::Result<()>,
    ) -> anyhow::Result<CursorFile> {
        let path = build_path(data_dir, name);
        let load_cursor = |read_result: io::Result<Vec<u8>>| {
            let cursor = StoredCursor::parse_for_log(&read_result?, log.log_id())?;
            cursor.check_resumable(kind, log)?;
            if !cursor.state.is_null() {
                restore_state(&cursor.state)?;
            }
            anyhow::Ok(cursor)
        };
        let stored = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                create_cursor(data_dir, name, kind, log, start)?
            }
            read_result => load_cursor(read_result).with_context(|| {
                format!(
                    "cannot use {}. Delete it to reset the sink, which then skips its undelivered \
                     events unless its start is \"beginning\"",
                    path.display()
                )
            })?,
        };
        let gaps = stored.gaps.clone();
        let last_command_lsn = stored.last_command_lsn;
        Ok(CursorFile { path, stored, gaps, last_command_lsn })
    }

    /// Returns the contents of the file on disk.
    pub fn get_stored(&self) -> &StoredCursor {
        &self.stored
    }

    /// Saves `position`, `done` and `state`. Skips the write if nothing has changed.
    pub fn save_progress(
        &mut self,
        position: Sequence,
        done: Sequence,
        state: Value,
    ) -> anyhow::Result<()> {
        let cursor = StoredCursor {
            version: FORMAT_VERSION,
            log_id: self.stored.log_id.clone(),
            kind: self.stored.kind.clone(),
            start: self.stored.start,
            position,
            state,
            done,
            gaps: self.gaps.clone(),
            last_command_lsn: self.last_command_lsn,
        };
        if cursor != self.stored {
            cursor.write_to(&self.path)?;
            self.stored = cursor;
        }
        Ok(())
    }
}

/// Writes the first cursor file of the sink called `name`, at position `start`.
fn create_cursor(
    data_dir: &Path,
    name: &str,
    kind: &str,
    log: &LogReader,
    start: Sequence,
) -> anyhow::Result<StoredCursor> {
    let directory = data_dir.join(DIRECTORY);
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&directory)
        .and_then(|()| sync_directory(data_dir))
        .with_context(|| format!("cannot create {}", directory.display()))?;
    let cursor = StoredCursor {
        version: FORMAT_VERSION,
        log_id: format_log_id(log.log_id()),
        kind: kind.into(),
        start,
        position: start,
        state: Value::Null,
        done: start,
        gaps: Vec::new(),
        last_command_lsn: Lsn::default(),
    };
    cursor.write_to(&build_path(data_dir, name))?;
    if start > Sequence::from_record_end(log.last_deleted_lsn()) {
        tracing::warn!(sink = name, %start, "a sink has no cursor, and skips earlier events");
    }
    Ok(cursor)
}

/// Returns the path of the cursor of the sink called `name`.
pub(super) fn build_path(data_dir: &Path, name: &str) -> PathBuf {
    data_dir.join(DIRECTORY).join(format!("{name}.json"))
}

/// Returns the name of the sink whose cursor is at `path`.
pub fn get_sink_name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns the path of every entry in the `sinks` directory of `data_dir`.
pub(super) fn list_directory(data_dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let directory = data_dir.join(DIRECTORY);
    let paths: io::Result<Vec<_>> = match fs::read_dir(&directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    paths.with_context(|| format!("cannot list {}", directory.display()))
}

/// Returns the sorted paths of the cursor files in `data_dir`.
pub fn list_cursor_paths(data_dir: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths = list_directory(data_dir)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths.sort();
    Ok(paths)
}

/// A cursor's positions as LSNs.
pub struct CursorProgress {
    /// The last record that the sink has read.
    pub read_lsn: Lsn,
    /// The LSN up to which the sink needs no record.
    pub done_lsn: Lsn,
}

/// Reads the cursor file at `path`, which must belong to the log with `log_id`.
pub fn read_progress(path: &Path, log_id: u128) -> anyhow::Result<CursorProgress> {
    let cursor = StoredCursor::parse_for_log(&fs::read(path)?, log_id)?;
    Ok(CursorProgress { read_lsn: cursor.position.lsn(), done_lsn: cursor.get_done_lsn() })
}
