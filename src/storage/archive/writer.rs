//! The archive's only writing connection, and its transactions.

use std::{
    ops::Deref,
    time::{Duration, Instant},
};

use docket_wal::Lsn;
use rusqlite::{Connection, Transaction, TransactionBehavior};

use super::{
    bloom_filter::BloomFilterBuilder,
    error::ArchiveError,
    index::{CARTS, KEYS, ORDERS},
    metadata::ArchiveMetadata,
    reader::Archive,
    snapshot_rows::write_state_row,
};
use crate::{
    domain::Timestamp,
    storage::{SnapshotKind, codec},
};

/// A Bloom filter rebuild pauses after this long, so that it does not delay a checkpoint.
const REBUILD_TIME_SLICE: Duration = Duration::from_millis(20);

/// A connection that can write. It dereferences to [`Archive`] for reads.
pub struct ArchiveWriter {
    archive: Archive,
    /// The metadata as of the last committed transaction.
    pub(super) metadata: ArchiveMetadata,
    pub(super) cart_and_key_filter: BloomFilterBuilder,
    pub(super) order_filter: BloomFilterBuilder,
    pub(super) partial_checkpoint: Option<PartialCheckpoint>,
    /// No index merge starts before this time.
    pub(super) next_merge_time: Instant,
}

/// The progress of a checkpoint that is being saved, from which a retry resumes.
#[derive(Clone, Copy)]
pub(super) struct PartialCheckpoint {
    pub lsn: Lsn,
    /// The number of the checkpoint's snapshots that are committed.
    pub saved_count: usize,
}

/// The state that a write transaction can access. Changes to `metadata` take effect only if the
/// transaction commits.
pub(super) struct WriteTransaction<'a> {
    pub archive: &'a Archive,
    pub metadata: ArchiveMetadata,
    pub cart_and_key_filter: &'a mut BloomFilterBuilder,
    pub order_filter: &'a mut BloomFilterBuilder,
}

impl ArchiveWriter {
    pub(super) fn new(archive: Archive) -> Result<ArchiveWriter, ArchiveError> {
        let mut writer = ArchiveWriter {
            metadata: archive.read_metadata()?,
            cart_and_key_filter: BloomFilterBuilder::new(&archive.bloom_filters.carts_and_keys),
            order_filter: BloomFilterBuilder::new(&archive.bloom_filters.orders),
            archive,
            partial_checkpoint: None,
            next_merge_time: Instant::now(),
        };
        writer.rebuild_bloom_filters()?;
        Ok(writer)
    }

    /// Works for one time slice on the Bloom filters that need a rebuild. Returns whether work
    /// remains.
    pub fn rebuild_bloom_filters(&mut self) -> Result<bool, ArchiveError> {
        let start_time = Instant::now();
        let connection = &self.archive.connection;
        let cart_and_key_tables = [(&CARTS, &self.metadata.carts), (&KEYS, &self.metadata.keys)];
        let order_tables = [(&ORDERS, &self.metadata.orders)];
        while self.cart_and_key_filter.advance_rebuild(connection, &cart_and_key_tables)?
            || self.order_filter.advance_rebuild(connection, &order_tables)?
        {
            if start_time.elapsed() >= REBUILD_TIME_SLICE {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Assigns the archive to the new log `log_id`, whose first record follows `checkpoint_lsn`.
    /// `now` becomes the checkpoint's time.
    pub fn set_log_id(
        &mut self,
        log_id: u128,
        checkpoint_lsn: Lsn,
        now: Timestamp,
    ) -> Result<(), ArchiveError> {
        self.in_write_transaction(|WriteTransaction { metadata, .. }| {
            metadata.log_id = log_id;
            metadata.checkpoint_lsn = checkpoint_lsn;
            metadata.max_snapshot_lsn = checkpoint_lsn;
            metadata.checkpoint_time = Some(now);
            Ok(())
        })
    }

    /// Runs `write` in a transaction, and commits its changes together with the updated metadata.
    pub(super) fn in_write_transaction<T>(
        &mut self,
        write: impl FnOnce(&mut WriteTransaction<'_>) -> Result<T, ArchiveError>,
    ) -> Result<T, ArchiveError> {
        let sqlite_transaction =
            Transaction::new_unchecked(&self.archive.connection, TransactionBehavior::Immediate)?;
        let mut transaction = WriteTransaction {
            archive: &self.archive,
            metadata: self.metadata.clone(),
            cart_and_key_filter: &mut self.cart_and_key_filter,
            order_filter: &mut self.order_filter,
        };
        let result = write(&mut transaction)?;
        write_metadata(&sqlite_transaction, &transaction.metadata)?;
        sqlite_transaction.commit()?;
        self.metadata = transaction.metadata;
        Ok(result)
    }

    /// Copies SQLite's journal, `archive.db-wal`, into the database file and truncates the journal.
    pub(super) fn truncate_journal(&self) -> Result<(), ArchiveError> {
        Ok(self.archive.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

impl Deref for ArchiveWriter {
    type Target = Archive;

    fn deref(&self) -> &Archive {
        &self.archive
    }
}

impl Drop for ArchiveWriter {
    fn drop(&mut self) {
        // Best effort: if this fails, the next connection reads the data from the journal.
        let _ = self.truncate_journal();
    }
}

pub(super) fn write_metadata(
    connection: &Connection,
    metadata: &ArchiveMetadata,
) -> Result<(), ArchiveError> {
    write_state_row(connection, SnapshotKind::Metadata, "", &codec::encode_snapshot(metadata))
}
