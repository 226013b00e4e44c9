//! The archive's error type, and the classification of SQLite and I/O errors.

use std::io;

use docket_wal::Lsn;
use rusqlite::ErrorCode;

/// A failure to read or write the archive. The caller adds the file's path to the message.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the archive is missing")]
    Missing,
    #[error("the archive is corrupt: {0}")]
    Corrupt(String),
    #[error("the archive has format version {0}. Run the release that wrote it, or a later one")]
    UnsupportedVersion(u32),
    /// A failure that does not indicate corruption and may be transient, such as a full disk.
    #[error("{0}")]
    Unavailable(String),
}

impl ArchiveError {
    /// Reports that the records that follow `checkpoint_lsn` have been deleted from the log.
    pub(in crate::storage) fn from_stale_checkpoint(checkpoint_lsn: Lsn) -> ArchiveError {
        ArchiveError::Corrupt(format!(
            "its checkpoint is at record {checkpoint_lsn}, before the start of the log"
        ))
    }
}

impl From<rusqlite::Error> for ArchiveError {
    fn from(error: rusqlite::Error) -> ArchiveError {
        use ErrorCode::{
            ConstraintViolation, DatabaseCorrupt, NotADatabase, TypeMismatch, Unknown,
        };
        // The statements are fixed, so a constraint, type or schema error means a corrupt file.
        match error.sqlite_error_code() {
            None
            | Some(DatabaseCorrupt | NotADatabase | ConstraintViolation | TypeMismatch | Unknown) => {
                ArchiveError::Corrupt(error.to_string())
            }
            Some(_) => ArchiveError::Unavailable(error.to_string()),
        }
    }
}

impl From<io::Error> for ArchiveError {
    fn from(error: io::Error) -> ArchiveError {
        ArchiveError::Unavailable(error.to_string())
    }
}
