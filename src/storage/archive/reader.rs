//! A connection to the archive, and its lookups of orders, carts, stores and idempotency keys.

use docket_wal::Lsn;
use foldhash::HashMap;
use rusqlite::Connection;

use super::{
    bloom_filter::BloomFilters,
    error::ArchiveError,
    index::{CARTS, IndexQuery, KEYS, ORDERS},
    metadata::ArchiveMetadata,
    snapshot_rows::{query_snapshot, query_snapshots},
    terms::Term,
};
use crate::{
    domain::{OrderId, OrderRow, StoreId, Timestamp, cart::CartId},
    storage::{
        CachedOrder, CartState, IdempotencyTable, OrderState, ScopedKey, SnapshotKind,
        StoreKeyEntry, StoreReceipt, StoreState, format::SnapshotType,
    },
};

/// An open connection to the archive. Its methods block on disk I/O.
pub struct Archive {
    pub(super) connection: Connection,
    pub(super) bloom_filters: BloomFilters,
}

impl Archive {
    /// Runs `read` in one transaction, so that all of its queries see the same committed state.
    pub fn in_read_transaction<T>(
        &self,
        read: impl FnOnce(&Archive) -> Result<T, ArchiveError>,
    ) -> Result<T, ArchiveError> {
        self.connection.prepare_cached("BEGIN")?.execute([])?;
        let read_result = read(self);
        // The transaction must end even if `read` failed.
        let commit_result =
            self.connection.prepare_cached("COMMIT").and_then(|mut commit| commit.execute([]));
        let value = read_result?;
        commit_result?;
        Ok(value)
    }

    /// Returns every snapshot of `kind` in table `state`.
    pub(in crate::storage) fn read_snapshots<T: SnapshotType>(
        &self,
        kind: SnapshotKind,
    ) -> Result<Vec<T>, ArchiveError> {
        query_snapshots(&self.connection, "SELECT image FROM state WHERE kind = ?", [kind as u8])
    }

    pub fn read_metadata(&self) -> Result<ArchiveMetadata, ArchiveError> {
        let metadata = self.read_snapshots(SnapshotKind::Metadata)?.pop();
        metadata.ok_or_else(|| ArchiveError::Corrupt("table state has no metadata row".into()))
    }

    pub fn read_store(&self, store_id: &StoreId) -> Result<Option<StoreState>, ArchiveError> {
        let sql = "SELECT image FROM state WHERE kind = ? AND id = ?";
        query_snapshot(&self.connection, sql, (SnapshotKind::Store as u8, &**store_id))
    }

    pub fn get_bloom_filters(&self) -> &BloomFilters {
        &self.bloom_filters
    }

    /// Returns the order with `order_id`. An id determines the order's row except for the epoch,
    /// so this tries each epoch, newest first, and needs no index.
    pub fn find_order(&self, order_id: OrderId) -> Result<Option<Box<OrderState>>, ArchiveError> {
        let mut statement =
            self.connection.prepare_cached("SELECT ifnull(max(row), 0) FROM orders")?;
        let last_row = OrderRow(statement.query_row([], |row| row.get(0))?);
        for epoch in (0..=last_row.get_epoch()).rev() {
            if let Some(state) = self.read_order(order_id.get_row(epoch))?
                && state.order.details.order_id == order_id
            {
                return Ok(Some(state));
            }
        }
        Ok(None)
    }

    pub(super) fn read_order(
        &self,
        row: OrderRow,
    ) -> Result<Option<Box<OrderState>>, ArchiveError> {
        query_snapshot(&self.connection, ORDERS.select_row_sql, [row.0])
    }

    /// Returns every open order, and checks their number against the metadata.
    pub(in crate::storage) fn load_open_orders(
        &self,
    ) -> Result<HashMap<OrderId, CachedOrder>, ArchiveError> {
        let metadata = self.read_metadata()?;
        let mut open_orders = HashMap::default();
        let insert_if_open = |_, state: Box<OrderState>| {
            if !state.order.is_closed() {
                open_orders.insert(state.order.details.order_id, CachedOrder::Decoded(state));
            }
            true
        };
        let query = IndexQuery::new(&Term::Open);
        ORDERS.scan_term(&self.connection, &metadata.orders, query, insert_if_open)?;
        check_open_order_count(&metadata, open_orders.len())?;
        Ok(open_orders)
    }

    pub fn find_cart(&self, cart_id: &CartId) -> Result<Option<Box<CartState>>, ArchiveError> {
        if !self.bloom_filters.may_have_cart(cart_id) {
            return Ok(None);
        }
        Ok(self.find_cart_row(cart_id, &self.read_metadata()?)?.map(|(_, state)| state))
    }

    /// Returns the row number and the state of the cart with `cart_id`. `metadata` must be the
    /// metadata that this connection currently sees. The Bloom filter is not consulted.
    pub fn find_cart_row(
        &self,
        cart_id: &CartId,
        metadata: &ArchiveMetadata,
    ) -> Result<Option<(i64, Box<CartState>)>, ArchiveError> {
        let match_cart = |row, snapshot: (CartId, CartState)| {
            let (stored_id, state) = snapshot;
            (stored_id == *cart_id).then(|| (row, Box::new(state)))
        };
        CARTS.find_by_term(&self.connection, &metadata.carts, &Term::Cart(cart_id), match_cart)
    }

    /// Returns up to `limit` carts whose expiry or deletion deadline is at or before `now`.
    pub fn list_due_carts(&self, now: Timestamp, limit: u32) -> Result<Vec<CartId>, ArchiveError> {
        let sql = "SELECT image FROM carts WHERE at <= ? ORDER BY at LIMIT ?";
        let carts: Vec<(CartId, CartState)> =
            query_snapshots(&self.connection, sql, (now.0, limit))?;
        Ok(carts.into_iter().map(|(cart_id, _)| cart_id).collect())
    }

    /// Returns up to `limit` carts whose deadline is after `time`, and whose last record is at or
    /// before `last_lsn`.
    pub fn list_carts_due_after(
        &self,
        time: Timestamp,
        last_lsn: Lsn,
        limit: u32,
    ) -> Result<Vec<CartId>, ArchiveError> {
        let sql = "SELECT image FROM carts WHERE at > ? ORDER BY at DESC LIMIT ?";
        let carts: Vec<(CartId, CartState)> =
            query_snapshots(&self.connection, sql, (time.0, limit))?;
        let unchanged_carts = carts.into_iter().filter(|(_, state)| state.last_lsn <= last_lsn);
        Ok(unchanged_carts.map(|(cart_id, _)| cart_id).collect())
    }

    /// Returns the stored result of each of `scoped_keys` that was sent to `store_id`.
    pub fn find_keys(
        &self,
        store_id: &StoreId,
        scoped_keys: &[ScopedKey],
    ) -> Result<IdempotencyTable<StoreReceipt>, ArchiveError> {
        let metadata = self.read_metadata()?;
        let mut results = IdempotencyTable::default();
        for scoped_key in scoped_keys {
            let find_in_row = |_, stored_keys: Vec<StoreKeyEntry>| {
                stored_keys.into_iter().find_map(|(stored_store_id, stored_key, entry)| {
                    (stored_store_id == *store_id && stored_key == *scoped_key).then_some(entry)
                })
            };
            let term = Term::Key(store_id, scoped_key);
            if let Some(entry) =
                KEYS.find_by_term(&self.connection, &metadata.keys, &term, find_in_row)?
            {
                results.0.insert(*scoped_key, entry);
            }
        }
        Ok(results)
    }
}

/// Fails unless `actual_count` equals the number of open orders in `metadata`.
pub fn check_open_order_count(
    metadata: &ArchiveMetadata,
    actual_count: usize,
) -> Result<(), ArchiveError> {
    let expected_count = metadata.open_order_count;
    (actual_count == expected_count).ok_or_else(|| {
        ArchiveError::Corrupt(format!(
            "expected {expected_count} open orders, found {actual_count}"
        ))
    })
}
