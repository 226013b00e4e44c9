//! The archive that an audit compares with the log.

use crate::storage::archive::{Archive, ArchiveMetadata};

/// A consistent read-only view of the archive.
pub struct ArchiveSnapshot {
    pub archive: Archive,
    pub metadata: ArchiveMetadata,
}
