//! Checks, locks and prepares the directories that a backup or a restore reads and writes.

use std::{ffi::OsStr, fs, io, path::Path};

use anyhow::{Context, ensure};
use docket_wal::{Disk, OsDisk};

use super::swap;
use crate::{
    outbox::sinks::cursor,
    storage::{
        files::{self, IfExists, write_atomically},
        manifest,
        secrets::{ADMIN_TOKEN, GUEST_KEY, SecretFile},
    },
};

/// This file exists in a data directory until the restore into it is complete.
pub const RESTORE_MARKER_FILE: &str = "restoring";

/// Fails if `data_dir` is a backup, or if a restore or a repair of it is unfinished.
pub fn check_data_directory_usable(data_dir: &Path) -> anyhow::Result<()> {
    let path = data_dir.display();
    ensure!(
        !data_dir.join(manifest::FILE_NAME).exists(),
        "{path} is a backup. Use docket restore to create a data directory from it"
    );
    ensure!(
        !data_dir.join(RESTORE_MARKER_FILE).exists(),
        "a restore into {path} did not finish. Run the restore again"
    );
    ensure!(
        !swap::is_unfinished(data_dir),
        "a repair of {path} did not finish. Run the repair again"
    );
    Ok(())
}

/// Creates `directory` if necessary, and locks it until the returned guard is dropped.
pub fn lock_directory(directory: &Path) -> anyhow::Result<impl Sized> {
    let lock = OsDisk::create(directory)?.lock()?;
    lock.with_context(|| format!("another backup or restore is using {}", directory.display()))
}

/// Returns whether `directory` is empty, apart from entries that [`is_ignorable_entry`] accepts.
pub fn is_empty_directory(directory: &Path) -> io::Result<bool> {
    Ok(fs::read_dir(directory)?.flatten().all(|entry| is_ignorable_entry(&entry.file_name())))
}

/// Returns whether `name` is a file system's `lost+found`, or a temporary file left by a crash.
fn is_ignorable_entry(name: &OsStr) -> bool {
    name == "lost+found" || name.as_encoded_bytes().starts_with(b".tmp")
}

/// Deletes the log, the archive and the sinks' state that an interrupted run wrote to `directory`.
/// `marker_name` must exist there, as proof that a backup or a restore created those files.
pub fn remove_partial_output(directory: &Path, marker_name: &str) -> io::Result<()> {
    assert!(
        directory.join(marker_name).exists(),
        "cannot delete files in {}: the marker file {marker_name} does not exist",
        directory.display()
    );
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == files::LOG_DIRECTORY || name == cursor::DIRECTORY {
            fs::remove_dir_all(entry.path())?;
        } else if name.as_encoded_bytes().starts_with(b"archive.") {
            fs::remove_file(entry.path())?;
        }
    }
    files::sync_directory(directory)
}

/// Copies each secret file that exists in `source_directory` to `target_directory`.
pub fn copy_secrets(source_directory: &Path, target_directory: &Path) -> anyhow::Result<()> {
    for SecretFile(name) in [ADMIN_TOKEN, GUEST_KEY] {
        let source_path = source_directory.join(name);
        if !source_path.exists() {
            continue;
        }
        let secret = fs::read(&source_path)
            .with_context(|| format!("cannot read {}", source_path.display()))?;
        let target_path = target_directory.join(name);
        write_atomically(&target_path, &secret, IfExists::Replace)
            .with_context(|| format!("cannot write {}", target_path.display()))?;
    }
    Ok(())
}
