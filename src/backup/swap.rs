//! Replaces files in a data directory with repaired files, and keeps the originals.
//!
//! The new files are in a staging directory, which is renamed at each stage. An interrupted swap
//! can therefore be resumed, and a server refuses to start until the swap is finished.

use std::{
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use docket_wal::OsDisk;

use crate::storage::{archive::ArchiveFile, files};

/// Stage 1: the new files are being written. A server ignores this directory.
const BUILDING_DIRECTORY: &str = "repair.tmp";
/// Stage 2: the new files are complete, and the originals are being moved out.
const READY_DIRECTORY: &str = "repair.ready";
/// Stage 3: the new files are being moved into the data directory.
const INSTALLING_DIRECTORY: &str = "repair.placing";

/// Returns whether a swap in `data_dir` was interrupted, and needs [`finish_swap`].
pub fn is_unfinished(data_dir: &Path) -> bool {
    [READY_DIRECTORY, INSTALLING_DIRECTORY].iter().any(|stage| data_dir.join(stage).exists())
}

/// Returns the directory to which the next swap in `data_dir` will move the originals.
pub fn find_next_originals_directory(data_dir: &Path) -> PathBuf {
    list_originals_directories(data_dir)
        .find(|directory| !directory.exists())
        .expect("the sequence of directory names is infinite")
}

/// Calls `write_files` with an empty directory, and moves the entries that it writes into
/// `data_dir`. Returns the directory that contains the replaced originals.
pub fn swap_files(
    data_dir: &Path,
    write_files: impl FnOnce(&Path) -> anyhow::Result<()>,
) -> anyhow::Result<PathBuf> {
    let building_directory = data_dir.join(BUILDING_DIRECTORY);
    if building_directory.exists() {
        fs::remove_dir_all(&building_directory)?;
    }
    OsDisk::create(&building_directory)?;
    if let Err(error) = write_files(&building_directory) {
        // Best effort: the next swap deletes the directory too.
        let _ = fs::remove_dir_all(&building_directory);
        return Err(error);
    }
    files::sync_directory(&building_directory)?;
    OsDisk::create(&find_next_originals_directory(data_dir))?;
    rename_durably(&building_directory, &data_dir.join(READY_DIRECTORY))?;
    Ok(finish_swap(data_dir)?)
}

/// Runs the remaining stages of the swap in `data_dir`. Returns the directory that contains the
/// replaced originals.
pub fn finish_swap(data_dir: &Path) -> io::Result<PathBuf> {
    let originals_directory = list_originals_directories(data_dir)
        .take_while(|directory| directory.exists())
        .last()
        .ok_or(io::ErrorKind::NotFound)?;
    let ready_directory = data_dir.join(READY_DIRECTORY);
    let installing_directory = data_dir.join(INSTALLING_DIRECTORY);
    if ready_directory.exists() {
        for name in list_replaced_names(&ready_directory)? {
            let original_path = data_dir.join(&name);
            if original_path.exists() {
                rename_durably(&original_path, &originals_directory.join(&name))?;
            }
        }
        rename_durably(&ready_directory, &installing_directory)?;
    }
    for name in list_entry_names(&installing_directory)? {
        rename_durably(&installing_directory.join(&name), &data_dir.join(&name))?;
    }
    fs::remove_dir(installing_directory)?;
    files::sync_directory(data_dir)?;
    Ok(originals_directory)
}

/// Returns the infinite sequence of directories for the originals of successive repairs.
fn list_originals_directories(data_dir: &Path) -> impl Iterator<Item = PathBuf> {
    (1..).map(|repair_number| data_dir.join(format!("before-repair-{repair_number}")))
}

/// Returns the names of the originals that the entries of `ready_directory` replace. A new archive
/// also replaces all auxiliary files of the old archive.
fn list_replaced_names(ready_directory: &Path) -> io::Result<Vec<OsString>> {
    let mut names = list_entry_names(ready_directory)?;
    let archive_file = ArchiveFile::in_directory(ready_directory);
    if archive_file.path().exists() {
        for path in archive_file.list_paths() {
            names.extend(path.file_name().map(OsString::from));
        }
    }
    Ok(names)
}

fn list_entry_names(directory: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Renames `old_path` to `new_path`, and syncs both parent directories.
fn rename_durably(old_path: &Path, new_path: &Path) -> io::Result<()> {
    fs::rename(old_path, new_path)?;
    [new_path, old_path].iter().filter_map(|path| path.parent()).try_for_each(files::sync_directory)
}
