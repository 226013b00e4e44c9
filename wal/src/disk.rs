//! The storage interface of the log, a flat directory of files, and its file system implementation.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use crate::error::Error;

/// A directory. Creating, renaming or removing a file is durable only after [`Disk::sync`].
pub trait Disk: Send + Sync {
    /// Returns the path of the directory, for error messages.
    fn path(&self) -> &Path;
    /// Locks the directory exclusively until the returned guard is dropped. Returns `None` if the
    /// directory is already locked.
    fn lock(&self) -> io::Result<Option<Box<dyn Send>>>;
    /// Returns the names of all files, in any order.
    fn list_files(&self) -> io::Result<Vec<String>>;
    /// Opens or creates the file `name`, according to `mode`.
    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>>;
    /// Atomically renames `old_name` to `new_name`, replacing any file of that name.
    fn rename(&self, old_name: &str, new_name: &str) -> io::Result<()>;
    /// Deletes the file `name`.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes all earlier changes to directory entries durable.
    fn sync(&self) -> io::Result<()>;
    /// Returns the space that is available to this process.
    fn free_bytes(&self) -> io::Result<u64>;
}

/// An open file. A write is durable only after [`DiskFile::sync`].
pub trait DiskFile: Send {
    /// Returns the length of the file in bytes.
    fn read_size(&self) -> io::Result<u64>;
    /// Fills `buffer` with the bytes at `offset`. Fails if the file ends first.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes `bytes` at `offset`, extending the file if necessary.
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Makes all earlier writes durable.
    fn sync(&self) -> io::Result<()>;
}

/// How [`Disk::open`] opens a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenMode {
    /// Opens an existing file for reading.
    Read,
    /// Opens an existing file for reading and writing.
    Write,
    /// Creates an empty file, replacing any file of the same name.
    Create,
}

/// A directory in the operating system's file system. Only the owner can access what it creates.
pub struct OsDisk {
    path: PathBuf,
    /// Stays open so that syncing the directory never needs a free file descriptor.
    directory: File,
}

impl OsDisk {
    /// Opens the directory at `path`. Creates and syncs it and its ancestors if they are missing.
    pub fn create(path: &Path) -> Result<OsDisk, Error> {
        std::path::absolute(path)
            .and_then(|absolute_path| create_directory_durably(&absolute_path))
            .map_err(|cause| Error::Io { action: "create".into(), path: path.into(), cause })?;
        OsDisk::open_existing(path)
    }

    /// Opens the directory at `path`, which must exist.
    pub fn open_existing(path: &Path) -> Result<OsDisk, Error> {
        match File::open(path) {
            Ok(directory) => Ok(OsDisk { path: path.into(), directory }),
            Err(cause) => Err(Error::Io { action: "open".into(), path: path.into(), cause }),
        }
    }
}

fn create_directory_durably(path: &Path) -> io::Result<()> {
    if !path.is_dir()
        && let Some(parent) = path.parent()
    {
        create_directory_durably(parent)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        File::open(parent)?.sync_all()?;
    }
    Ok(())
}

impl Disk for OsDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    /// Locks the directory itself, because a lock file could be deleted while it is locked.
    fn lock(&self) -> io::Result<Option<Box<dyn Send>>> {
        let directory = File::open(&self.path)?;
        match directory.try_lock() {
            Ok(()) => Ok(Some(Box::new(directory))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn list_files(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.path)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        let file = File::options()
            .read(true)
            .write(mode != OpenMode::Read)
            .create(mode == OpenMode::Create)
            .truncate(mode == OpenMode::Create)
            .mode(0o600)
            .open(self.path.join(name))?;
        Ok(Box::new(file))
    }

    fn rename(&self, old_name: &str, new_name: &str) -> io::Result<()> {
        fs::rename(self.path.join(old_name), self.path.join(new_name))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.directory.sync_all()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let stats = rustix::fs::fstatvfs(&self.directory)?;
        Ok(stats.f_bavail.saturating_mul(stats.f_frsize))
    }
}

impl DiskFile for File {
    fn read_size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Returns a `map_err` callback that reports a failure of `action` on the directory of `disk`.
pub fn map_directory_error(disk: &dyn Disk, action: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action: action.into(), path: disk.path().into(), cause }
}
