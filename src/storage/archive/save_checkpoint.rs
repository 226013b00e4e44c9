//! Saves a checkpoint in transactions of about 1 MiB, and merges index generations between them. A
//! disk performs one sync at a time, so a larger transaction would delay the log's syncs.
//!
//! Each snapshot stores the LSN of its last record, so a partly saved checkpoint is safe to replay
//! over. Only the last transaction advances `checkpoint_lsn`, where replay starts.

use std::time::{Duration, Instant};

use super::{
    error::ArchiveError,
    generations::TableMetadata,
    index::{
        BlockKey, CARTS, ENTRY_BYTES, IndexEntry, IndexedTable, KEYS, NO_TAG, ORDERS,
        build_order_entries,
    },
    ledger::TotalsDelta,
    metadata::ArchiveMetadata,
    snapshot_rows::{append_checksum, write_state_row},
    terms::Term,
    writer::{ArchiveWriter, PartialCheckpoint, WriteTransaction},
};
use crate::{
    domain::{StoreId, Timestamp, order::Order},
    storage::{
        Checkpoint, OrderState, ScopedKey, Snapshot, SnapshotKind, StoreReceipt,
        checkpoint::CartSnapshot, codec,
    },
};

const TRANSACTION_BYTES: usize = 1 << 20;
/// The estimated size of a row in addition to its snapshot, and of one idempotency key.
const ROW_OVERHEAD_BYTES: usize = 128;
/// Updating an existing cart dirties one page, which a few other updated carts may share.
const CART_UPDATE_BYTES: usize = 4 << 10;
const MERGE_RETRY_INTERVAL: Duration = Duration::from_mins(5);
const KEYS_PER_ROW: usize = 16;

/// Returns one table's part of the archive's metadata.
type TableMetadataAccessor = fn(&mut ArchiveMetadata) -> &mut TableMetadata;

const TABLES: [(IndexedTable, TableMetadataAccessor); 3] = [
    (ORDERS, |metadata| &mut metadata.orders),
    (CARTS, |metadata| &mut metadata.carts),
    (KEYS, |metadata| &mut metadata.keys),
];

/// Serializes to the same bytes as a [`StoreKeyEntry`](crate::storage::StoreKeyEntry).
type StoreKeyEntryRef<'a> = (&'a StoreId, &'a ScopedKey, &'a (u64, StoreReceipt));

impl ArchiveWriter {
    /// Saves `checkpoint`, and returns the new metadata. The log must be committed through
    /// `checkpoint.max_snapshot_lsn`. After a failure, a call with the same checkpoint resumes at
    /// the transaction that failed.
    pub fn save_checkpoint(
        &mut self,
        checkpoint: &Checkpoint,
    ) -> Result<&ArchiveMetadata, ArchiveError> {
        let mut snapshots = Vec::from_iter(&checkpoint.snapshots);
        // Orders come first, by ascending row, because a generation is a contiguous range of rows.
        snapshots.sort_by_cached_key(|snapshot| match snapshot {
            Snapshot::Order(bytes) => OrderState::decode_row(bytes).0,
            _ => i64::MAX,
        });
        let mut saved_count = match self.partial_checkpoint {
            Some(partial) if partial.lsn == checkpoint.lsn => partial.saved_count,
            _ => 0,
        };
        loop {
            self.partial_checkpoint = Some(PartialCheckpoint { lsn: checkpoint.lsn, saved_count });
            self.run_due_merges()?;
            let batch = self.select_batch(&snapshots[saved_count..]);
            saved_count += batch.len();
            let is_last_batch = saved_count == snapshots.len();
            self.in_write_transaction(|transaction| {
                transaction.save_snapshots(batch, checkpoint.at)?;
                let metadata = &mut transaction.metadata;
                metadata.max_snapshot_lsn =
                    metadata.max_snapshot_lsn.max(checkpoint.max_snapshot_lsn);
                if is_last_batch {
                    metadata.checkpoint_lsn = checkpoint.lsn;
                    metadata.checkpoint_time = Some(checkpoint.at);
                    let connection = &transaction.archive.connection;
                    write_state_row(connection, SnapshotKind::Feeds, "", &checkpoint.feed_heads)?;
                }
                Ok(())
            })?;
            if is_last_batch {
                self.partial_checkpoint = None;
                return Ok(&self.metadata);
            }
        }
    }

    /// Returns the shortest prefix of `snapshots` that fills a transaction, or all of them.
    fn select_batch<'a>(&self, snapshots: &'a [&'a Snapshot]) -> &'a [&'a Snapshot] {
        let mut batch_size = 0;
        let mut batch_bytes = 0;
        while batch_size < snapshots.len() && batch_bytes < TRANSACTION_BYTES {
            batch_bytes += self.estimate_write_bytes(snapshots[batch_size]);
            batch_size += 1;
        }
        &snapshots[..batch_size]
    }

    fn estimate_write_bytes(&self, snapshot: &Snapshot) -> usize {
        let content_bytes = match snapshot {
            Snapshot::Order(bytes) => bytes.len(),
            Snapshot::Cart(cart) if self.bloom_filters.may_have_cart(&cart.id) => CART_UPDATE_BYTES,
            Snapshot::Cart(cart) => cart.bytes.as_ref().map_or(0, |bytes| bytes.len()),
            Snapshot::Store(_, bytes, keys) => bytes.len() + keys.key_count() * ROW_OVERHEAD_BYTES,
            Snapshot::Other(.., bytes) => bytes.len(),
        };
        ROW_OVERHEAD_BYTES + content_bytes
    }

    /// Runs each table's merge, if it is due. A merge needs more disk space than a checkpoint and
    /// can be postponed, so a transient failure only schedules a retry.
    fn run_due_merges(&mut self) -> Result<(), ArchiveError> {
        if Instant::now() < self.next_merge_time {
            return Ok(());
        }
        for (table, get_table_metadata) in TABLES {
            match self.merge_if_due(&table, get_table_metadata) {
                Err(ArchiveError::Unavailable(_)) => {
                    self.next_merge_time = Instant::now() + MERGE_RETRY_INTERVAL;
                    break;
                }
                result => result?,
            }
        }
        Ok(())
    }

    /// Merges the newest generations of `table`, in several transactions. Readers do not see the
    /// merged generation until the last transaction commits. If the merge is interrupted, the next
    /// checkpoint transaction deletes its partial output.
    fn merge_if_due(
        &mut self,
        table: &IndexedTable,
        get_table_metadata: TableMetadataAccessor,
    ) -> Result<(), ArchiveError> {
        let table_metadata = get_table_metadata(&mut self.metadata);
        if table_metadata.pending_merge_id.is_some()
            || self.cart_and_key_filter.is_rebuilding()
            || self.order_filter.is_rebuilding()
        {
            return Ok(());
        }
        let Some(start_index) = table_metadata.find_merge_start() else { return Ok(()) };
        let input_generations = table_metadata.get_generations()[start_index..].to_vec();
        let entries = table.read_entries(&self.connection, &input_generations)?;
        let merged_id = self.in_write_transaction(|transaction| {
            Ok(get_table_metadata(&mut transaction.metadata).begin_merge())
        })?;
        for batch in entries.chunks(TRANSACTION_BYTES / ENTRY_BYTES) {
            let upper_bound = batch[batch.len() - 1].get_key();
            let block_key = BlockKey { generation_id: merged_id, upper_bound };
            self.in_write_transaction(|transaction| {
                table.write_blocks(&transaction.archive.connection, block_key, batch)
            })?;
        }
        self.in_write_transaction(|transaction| {
            get_table_metadata(&mut transaction.metadata).complete_merge(start_index, merged_id);
            let input_ids = input_generations[0].id..merged_id;
            table.delete_generations(&transaction.archive.connection, input_ids)
        })
    }
}

impl WriteTransaction<'_> {
    fn save_snapshots(
        &mut self,
        snapshots: &[&Snapshot],
        checkpoint_time: Timestamp,
    ) -> Result<(), ArchiveError> {
        let connection = &self.archive.connection;
        for (table, get_table_metadata) in TABLES {
            let table_metadata = get_table_metadata(&mut self.metadata);
            if let Some(abandoned_id) = table_metadata.pending_merge_id.take() {
                table.delete_generations(connection, abandoned_id..abandoned_id + 1)?;
            }
            table_metadata.ensure_open_generation();
        }
        let mut orders = Vec::new();
        let mut carts = Vec::new();
        let mut keys = Vec::new();
        for snapshot in snapshots {
            match snapshot {
                Snapshot::Order(bytes) => orders.push(&**bytes),
                Snapshot::Cart(cart) => carts.push(cart),
                Snapshot::Store(store_id, bytes, store_keys) => {
                    write_state_row(connection, SnapshotKind::Store, store_id, bytes)?;
                    keys.extend(store_keys.0.iter().map(|(key, entry)| (store_id, key, entry)));
                }
                Snapshot::Other(kind, id, bytes) => write_state_row(connection, *kind, id, bytes)?,
            }
        }
        self.save_orders(&orders)?;
        self.save_carts(&carts)?;
        self.save_keys(&keys, checkpoint_time)
    }

    /// Stores the order `snapshots`, and updates the index and the ledger's totals.
    fn save_orders(&mut self, snapshots: &[&[u8]]) -> Result<(), ArchiveError> {
        let archive = self.archive;
        let mut upsert =
            archive.connection.prepare_cached("INSERT OR REPLACE INTO orders VALUES (?, ?)")?;
        let mut added_entries = Vec::new();
        let mut removed_entries = Vec::new();
        let mut totals_delta = TotalsDelta::default();
        for snapshot in snapshots {
            let order = OrderState::decode_order(snapshot);
            let row = order.details.get_row();
            let may_exist = row.0 <= self.metadata.orders.last_row;
            let old_state = if may_exist { archive.read_order(row)? } else { None };
            let mut term_hashes = Term::compute_order_hashes(&order);
            if let Some(old_state) = old_state {
                let old_hashes = Term::compute_order_hashes(&old_state.order);
                let removed_hashes =
                    old_hashes.iter().filter(|hash| term_hashes.binary_search(hash).is_err());
                removed_entries.extend(build_order_entries(&order, removed_hashes.copied()));
                term_hashes.retain(|hash| old_hashes.binary_search(hash).is_err());
                self.metadata.open_order_count -= usize::from(!old_state.order.is_closed());
                totals_delta.subtract_order(&old_state.order);
            } else {
                self.metadata.orders.add_item(row.0);
            }
            self.register_order_terms(&order, &term_hashes)?;
            added_entries.extend(build_order_entries(&order, term_hashes));
            self.metadata.open_order_count += usize::from(!order.is_closed());
            self.update_id_lead(&order);
            totals_delta.add_order(&order);
            upsert.execute((row.0, append_checksum(snapshot)))?;
        }
        let table_metadata = &self.metadata.orders;
        ORDERS.update_index(
            &archive.connection,
            table_metadata,
            &added_entries,
            &removed_entries,
        )?;
        totals_delta.write_to_archive(archive)
    }

    /// Inserts the guest id and the new payment ids of `order` into the Bloom filter, and queues a
    /// reuse check for each payment id that the filter may already contain. `added_hashes` is the
    /// sorted list of the order's terms that are not indexed yet.
    fn register_order_terms(
        &mut self,
        order: &Order,
        added_hashes: &[i64],
    ) -> Result<(), ArchiveError> {
        for payment_id in order.list_service_payment_ids() {
            let term_hash = Term::Payment(payment_id).compute_hash();
            if added_hashes.binary_search(&term_hash).is_ok() {
                if self.archive.bloom_filters.orders.may_contain(term_hash) {
                    self.archive.queue_payment_check(order.details.get_row(), payment_id)?;
                }
                self.order_filter.insert([term_hash]);
            }
        }
        if let Some(guest_id) = order.details.customer.guest_id {
            self.order_filter.insert([Term::Guest(guest_id).compute_hash()]);
        }
        Ok(())
    }

    /// Raises [`ArchiveMetadata::max_id_skews_ms`] to cover `order`.
    fn update_id_lead(&mut self, order: &Order) {
        let row = order.details.get_row();
        let epoch = usize::from(row.get_epoch());
        let max_id_skews_ms = &mut self.metadata.max_id_skews_ms;
        if max_id_skews_ms.len() <= epoch {
            max_id_skews_ms.resize(epoch + 1, 0);
        }
        max_id_skews_ms[epoch] =
            max_id_skews_ms[epoch].max(row.get_time().0 - order.details.placed_at.0);
    }

    /// Inserts, updates or deletes each of `carts`, and updates the index.
    fn save_carts(&mut self, carts: &[&CartSnapshot]) -> Result<(), ArchiveError> {
        let archive = self.archive;
        let connection = &archive.connection;
        let initial_metadata = self.metadata.clone();
        let table_metadata = &mut self.metadata.carts;
        // With OR FAIL, SQLite needs no statement journal.
        let mut insert = connection.prepare_cached("INSERT OR FAIL INTO carts VALUES (?, ?, ?)")?;
        let mut update = connection
            .prepare_cached("UPDATE OR FAIL carts SET at = ?2, image = ?3 WHERE row = ?1")?;
        let mut delete = connection.prepare_cached("DELETE FROM carts WHERE row = ?")?;
        let mut added_entries = Vec::new();
        let mut removed_entries = Vec::new();
        for cart in carts {
            let term_hash = Term::Cart(&cart.id).compute_hash();
            let existing_row = if archive.bloom_filters.carts_and_keys.may_contain(term_hash) {
                archive.find_cart_row(&cart.id, &initial_metadata)?.map(|(row, _)| row)
            } else {
                None
            };
            let deadline_ms = cart.deadline.map(|deadline| deadline.0);
            match (existing_row, &cart.bytes) {
                (None, None) => {}
                (None, Some(bytes)) => {
                    let row = table_metadata.last_row + 1;
                    table_metadata.add_item(row);
                    added_entries.push(IndexEntry { term_hash, row, tag: NO_TAG });
                    insert.execute((row, deadline_ms, append_checksum(bytes)))?;
                }
                (Some(row), Some(bytes)) => {
                    update.execute((row, deadline_ms, append_checksum(bytes)))?;
                }
                (Some(row), None) => {
                    table_metadata.item_count -= delete.execute([row])? as u64;
                    removed_entries.push(IndexEntry { term_hash, row, tag: NO_TAG });
                }
            }
        }
        self.cart_and_key_filter.insert(added_entries.iter().map(|entry| entry.term_hash));
        CARTS.update_index(connection, table_metadata, &added_entries, &removed_entries)
    }

    /// Appends the stores' idempotency `keys`. Their retention period starts at `checkpoint_time`.
    fn save_keys(
        &mut self,
        keys: &[StoreKeyEntryRef<'_>],
        checkpoint_time: Timestamp,
    ) -> Result<(), ArchiveError> {
        let connection = &self.archive.connection;
        let table_metadata = &mut self.metadata.keys;
        let mut insert = connection.prepare_cached("INSERT INTO keys VALUES (?, ?, ?)")?;
        let mut added_entries = Vec::new();
        for row_keys in keys.chunks(KEYS_PER_ROW) {
            let row = table_metadata.last_row + 1;
            for (store_id, scoped_key, _) in row_keys {
                table_metadata.add_item(row);
                let term_hash = Term::Key(store_id, scoped_key).compute_hash();
                added_entries.push(IndexEntry { term_hash, row, tag: NO_TAG });
            }
            let snapshot = codec::encode_snapshot(&row_keys);
            insert.execute((row, checkpoint_time.0, append_checksum(&snapshot)))?;
        }
        self.cart_and_key_filter.insert(added_entries.iter().map(|entry| entry.term_hash));
        KEYS.update_index(connection, table_metadata, &added_entries, &[])
    }
}
