//! File I/O whose errors include the path, and atomic file creation.

use std::{io, path::PathBuf};

use crate::{
    disk::{Disk, DiskFile, OpenMode, map_directory_error},
    error::Error,
};

/// A new file has this name until its contents are synced.
const TEMPORARY_FILE_NAME: &str = "preparing.tmp";

/// An open file and its path.
pub struct NamedFile {
    pub path: PathBuf,
    file: Box<dyn DiskFile>,
}

impl NamedFile {
    /// Opens the file `name` on `disk`. Returns [`Error::Missing`] if it does not exist.
    pub fn open(disk: &dyn Disk, name: &str, mode: OpenMode) -> Result<NamedFile, Error> {
        let path = disk.path().join(name);
        match disk.open(name, mode) {
            Ok(file) => Ok(NamedFile { path, file }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(Error::Missing { path }),
            Err(cause) => Err(Error::Io { action: "open".into(), path, cause }),
        }
    }

    /// Creates the file `name` on `disk`. After any crash, the file either does not exist or has
    /// everything that `write_contents` wrote.
    pub fn write_atomically(
        disk: &dyn Disk,
        name: &str,
        write_contents: impl FnOnce(&NamedFile) -> Result<(), Error>,
    ) -> Result<NamedFile, Error> {
        let mut file = NamedFile::open(disk, TEMPORARY_FILE_NAME, OpenMode::Create)?;
        if let Err(error) = write_contents(&file).and_then(|()| file.sync()) {
            // Free the space. If the removal fails too, the next attempt overwrites the file.
            let _ = disk.remove(TEMPORARY_FILE_NAME);
            return Err(error);
        }
        disk.rename(TEMPORARY_FILE_NAME, name)
            .map_err(|cause| file.build_io_error("rename".into(), cause))?;
        disk.sync().map_err(map_directory_error(disk, "sync"))?;
        file.path = disk.path().join(name);
        Ok(file)
    }

    /// Returns the length of the file in bytes.
    pub fn read_size(&self) -> Result<u64, Error> {
        self.file.read_size().map_err(|cause| self.build_io_error("get the size of".into(), cause))
    }

    /// Fills `buffer` with the bytes at `offset`.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        self.file
            .read_exact_at(buffer, offset)
            .map_err(|cause| self.build_io_error(format!("read at offset {offset} of"), cause))
    }

    /// Writes all of `bytes` at `offset`.
    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<(), Error> {
        self.file
            .write_all_at(bytes, offset)
            .map_err(|cause| self.build_io_error(format!("write at offset {offset} of"), cause))
    }

    /// Makes all earlier writes durable.
    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync().map_err(|cause| self.build_io_error("sync".into(), cause))
    }

    /// Returns an [`Error::Corrupt`] with `reason` for `offset` of this file.
    pub fn build_corruption_error(&self, offset: u64, reason: String) -> Error {
        Error::Corrupt { path: self.path.clone(), offset, reason }
    }

    fn build_io_error(&self, action: String, cause: io::Error) -> Error {
        Error::Io { action, path: self.path.clone(), cause }
    }
}
