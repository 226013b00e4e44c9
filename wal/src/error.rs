//! The errors of the log. A message names the affected file and the operator's next step.

use std::{io, path::PathBuf};

use rustix::io::Errno;

use crate::{
    format::{FORMAT_VERSION, MAX_RECORD_BYTES},
    record::Lsn,
};

/// A failure to open, read or write a log.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A system call failed. `action` is a verb phrase whose object is `path`.
    #[error("cannot {action} {path}: {cause}. Check the disk and its permissions, then restart")]
    Io { action: String, path: PathBuf, cause: io::Error },

    /// Another process holds the directory lock.
    #[error("{path} is in use by another process. Stop that process, or use another directory")]
    Locked { path: PathBuf },

    /// The bytes at `offset` are invalid, and a torn write cannot be the cause.
    #[error(
        "{}. Nothing was changed. Replace the file with an intact copy, restore the directory from \
         a backup, or run docket wal repair to list the records that a repair would discard",
        self.format_summary()
    )]
    Corrupt { path: PathBuf, offset: u64, reason: String },

    /// A segment or the metadata file does not exist.
    #[error(
        "{}. Nothing was changed. Restore the file, or restore the directory from a backup",
        self.format_summary()
    )]
    Missing { path: PathBuf },

    /// A segment's header has the id of a different log.
    #[error("{}. Nothing was changed. Replace it with this log's file", self.format_summary())]
    LogIdMismatch { path: PathBuf },

    /// A header has a format version other than [`FORMAT_VERSION`].
    #[error(
        "{path} has format version {version}, and this build reads version {FORMAT_VERSION}. \
         Nothing was changed. Run the release that wrote it, or a later one"
    )]
    UnsupportedVersion { path: PathBuf, version: u32 },

    /// A record has a valid checksum, but the caller could not decode its payload.
    #[error(
        "cannot replay record {lsn} in {path}: {reason}. Run the release that wrote it, or a later \
         one"
    )]
    UndecodableRecord { path: PathBuf, lsn: Lsn, reason: String },

    /// `requested_lsn` is after the last committed record.
    #[error(
        "{}. Nothing was changed. Restore the newer segments, or restore the directory from a \
         backup",
        self.format_summary()
    )]
    LsnBeyondEnd { path: PathBuf, last_lsn: Lsn, requested_lsn: Lsn },

    /// `requested_lsn` was in a segment that has been deleted.
    #[error(
        "the log in {path} begins at record {first_lsn}, and no longer has record {requested_lsn}"
    )]
    LsnDeleted { path: PathBuf, first_lsn: Lsn, requested_lsn: Lsn },

    /// The segment that a scanner was following was replaced.
    #[error("{path} has been replaced, for example by a repair. Run the command again")]
    Replaced { path: PathBuf },

    /// The destination of a copy has segments that the source no longer has.
    #[error(
        "{path} is a copy of this log from before it was repaired: segment {segment_index} differs. Specify a new directory"
    )]
    Diverged { path: PathBuf, segment_index: u64 },
}

impl Error {
    /// Returns the message without the recovery instructions for a corrupt or incomplete log.
    pub fn format_summary(&self) -> String {
        match self {
            Error::Corrupt { path, offset, reason } => {
                format!("{} is corrupt at offset {offset}: {reason}", path.display())
            }
            Error::Missing { path } => format!("{} is missing", path.display()),
            Error::LogIdMismatch { path } => format!("{} belongs to another log", path.display()),
            Error::LsnBeyondEnd { path, last_lsn, requested_lsn } => format!(
                "the log in {} ends at record {last_lsn}, but a checkpoint, cursor or manifest \
                 requires record {requested_lsn}",
                path.display()
            ),
            _ => self.to_string(),
        }
    }

    /// Returns the exhausted resource, if this is an I/O error that a later retry may not hit.
    pub(crate) fn to_resource_exhaustion(&self) -> Option<ResourceExhaustion> {
        let Error::Io { cause, .. } = self else { return None };
        match Errno::from_io_error(cause)? {
            Errno::NOSPC | Errno::DQUOT => Some(ResourceExhaustion::DiskSpace),
            Errno::MFILE | Errno::NFILE => Some(ResourceExhaustion::FileDescriptors),
            _ => None,
        }
    }
}

/// An operating system resource that is temporarily exhausted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ResourceExhaustion {
    DiskSpace,
    FileDescriptors,
}

/// A record exceeded [`MAX_RECORD_BYTES`]. It was not appended, and the log is unchanged.
#[derive(Debug, thiserror::Error)]
#[error("a record of {bytes} bytes exceeds the log's limit of {MAX_RECORD_BYTES} bytes")]
pub struct RecordTooLarge {
    /// The size of the record.
    pub bytes: usize,
}
