//! Finds and deletes expired orders and idempotency keys, and reclaims their disk space.

use super::{
    error::ArchiveError,
    index::{IndexEntry, KEYS, NO_TAG, ORDERS, build_order_entries},
    reader::Archive,
    search::MAX_SCANNED_ORDERS,
    snapshot_rows::verify_and_decode,
    terms::Term,
    writer::{ArchiveWriter, WriteTransaction},
};
use crate::{
    domain::{OrderId, OrderRow, Timestamp},
    storage::{OrderState, RetentionCutoff, StoreKeyEntry},
};

/// The number of free pages that one call of [`ArchiveWriter::reclaim_space`] releases.
const VACUUM_PAGE_COUNT: u32 = 1024;

impl Archive {
    /// Scans one batch of the orders after `after_row`. Returns those that are settled and were
    /// last changed before `cutoff`, and the `after_row` of the next batch, if there may be one.
    pub fn list_expired_orders(
        &self,
        cutoff: RetentionCutoff,
        after_row: i64,
    ) -> Result<(Vec<OrderId>, Option<i64>), ArchiveError> {
        let epoch = OrderRow(after_row).get_epoch();
        let epoch_end_row = OrderRow::from_time(epoch, Timestamp(i64::MAX)).0;
        let end_row = if cutoff.is_epoch_expired(epoch) {
            epoch_end_row
        } else {
            OrderRow::from_time(epoch, cutoff.before).0
        };
        let batch = self.read_orders_between(after_row, end_row, MAX_SCANNED_ORDERS)?;
        let expired_states = batch.iter().filter(|OrderState { order, last_lsn, .. }| {
            let is_expired = *last_lsn <= cutoff.get_expired_lsn()
                || order.timeline.iter().all(|entry| cutoff.is_expired(entry.at));
            is_expired && order.is_settled()
        });
        let order_ids = expired_states.map(|state| state.order.details.order_id).collect();
        let next_after_row = match batch.get(MAX_SCANNED_ORDERS - 1) {
            Some(last_state) => Some(last_state.order.details.get_row().0),
            None => {
                let has_later_epoch = epoch_end_row < self.read_metadata()?.orders.last_row;
                has_later_epoch.then(|| epoch_end_row + 1)
            }
        };
        Ok((order_ids, next_after_row))
    }

    /// Returns the index entries of the oldest idempotency keys that are older than `cutoff`. It
    /// reads complete rows until it has at least `limit` entries.
    fn list_expired_key_entries(
        &self,
        cutoff: RetentionCutoff,
        limit: usize,
    ) -> Result<Vec<IndexEntry>, ArchiveError> {
        let mut entries = Vec::new();
        let mut statement =
            self.connection.prepare_cached("SELECT image, row, at FROM keys ORDER BY row")?;
        let mut result_rows = statement.query([])?;
        while entries.len() < limit
            && let Some(result_row) = result_rows.next()?
            && cutoff.is_expired(Timestamp(result_row.get(2)?))
        {
            let row = result_row.get(1)?;
            for (store_id, scoped_key, _) in verify_and_decode::<Vec<StoreKeyEntry>>(result_row)? {
                let term_hash = Term::Key(&store_id, &scoped_key).compute_hash();
                entries.push(IndexEntry { term_hash, row, tag: NO_TAG });
            }
        }
        Ok(entries)
    }
}

impl ArchiveWriter {
    /// Deletes the orders with `order_ids`, which must be closed and older than `cutoff`, and
    /// records `cutoff` in the metadata. The ledger's daily totals are kept.
    pub fn delete_orders(
        &mut self,
        order_ids: &[OrderId],
        cutoff: RetentionCutoff,
    ) -> Result<(), ArchiveError> {
        self.in_write_transaction(|WriteTransaction { archive, metadata, .. }| {
            let connection = &archive.connection;
            metadata.deleted_before = metadata.deleted_before.max(Some(cutoff.before));
            metadata.deleted_through_lsn =
                metadata.deleted_through_lsn.max(cutoff.get_expired_lsn());
            let mut delete = connection.prepare_cached("DELETE FROM orders WHERE row = ?")?;
            let mut removed_entries = Vec::new();
            for &order_id in order_ids {
                let Some(state) = archive.find_order(order_id)? else { continue };
                let order = &state.order;
                removed_entries
                    .extend(build_order_entries(order, Term::compute_order_hashes(order)));
                metadata.orders.item_count -= delete.execute([order.details.get_row().0])? as u64;
            }
            ORDERS.update_index(connection, &metadata.orders, &[], &removed_entries)?;
            let first_row: Option<i64> =
                connection.query_row("SELECT min(row) FROM orders", [], |row| row.get(0))?;
            if let Some(first_row) = first_row {
                metadata.orders.remove_generations_before(first_row);
            }
            Ok(())
        })
    }

    /// Deletes up to about `limit` idempotency keys that are older than `cutoff`, oldest first.
    /// Returns whether it reached `limit`, in which case more expired keys may remain.
    pub fn delete_expired_keys(
        &mut self,
        cutoff: RetentionCutoff,
        limit: usize,
    ) -> Result<bool, ArchiveError> {
        let removed_entries = self.list_expired_key_entries(cutoff, limit)?;
        let Some(&IndexEntry { row: last_row, .. }) = removed_entries.last() else {
            return Ok(false);
        };
        self.in_write_transaction(|WriteTransaction { archive, metadata, .. }| {
            KEYS.update_index(&archive.connection, &metadata.keys, &[], &removed_entries)?;
            archive.connection.execute("DELETE FROM keys WHERE row <= ?", [last_row])?;
            metadata.keys.item_count -= removed_entries.len() as u64;
            metadata.keys.remove_generations_before(last_row + 1);
            Ok(removed_entries.len() >= limit)
        })
    }

    /// Releases one batch of free pages to the file system. Returns whether any page was free.
    pub fn reclaim_space(&mut self) -> Result<bool, ArchiveError> {
        let free_page_count: i64 =
            self.connection.pragma_query_value(None, "freelist_count", |row| row.get(0))?;
        self.connection.pragma(None, "incremental_vacuum", VACUUM_PAGE_COUNT, |_| Ok(()))?;
        self.truncate_journal()?;
        Ok(free_page_count > 0)
    }
}
