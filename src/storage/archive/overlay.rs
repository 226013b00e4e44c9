//! Orders whose current state may be newer than the archive's. A query reads an order from the overlay
//! in place of its archived row.

use std::{
    collections::BTreeMap,
    iter::Peekable,
    sync::{Arc, OnceLock},
};

use docket_wal::Lsn;

use crate::{domain::order::Order, storage::OrderState};

/// Maps each order's row to the order. A clone shares the orders.
#[derive(Clone, Default)]
pub struct OrderOverlay(BTreeMap<i64, Arc<OverlayEntry>>);

struct OverlayEntry {
    last_lsn: Lsn,
    bytes: Arc<[u8]>,
    /// Deserialized by the first query that reads it, on that query's thread.
    order: OnceLock<Order>,
}

impl OrderOverlay {
    /// Adds or replaces an order as of `last_lsn`. `bytes` is the output of [`OrderState::encode`].
    pub fn insert_order(&mut self, last_lsn: Lsn, bytes: Arc<[u8]>) {
        let row = OrderState::decode_row(&bytes).0;
        self.0.insert(row, Arc::new(OverlayEntry { last_lsn, bytes, order: OnceLock::new() }));
    }

    /// Removes the orders that a checkpoint through `checkpoint_lsn` has saved.
    pub fn remove_saved(&mut self, checkpoint_lsn: Lsn) {
        self.0.retain(|_, entry| entry.last_lsn > checkpoint_lsn);
    }

    /// Returns each order below `end_row` with its row, newest first.
    pub(super) fn iter_orders(&self, end_row: i64) -> impl Iterator<Item = (i64, &Order)> {
        self.0.range(..end_row).rev().map(|(row, entry)| {
            (*row, entry.order.get_or_init(|| OrderState::decode_order(&entry.bytes)))
        })
    }

    /// Returns a merger of `overlay_orders`, a subset of this overlay by descending row, into a scan
    /// of the archive. It calls `visit` with each order, newest first, until `visit` returns false.
    pub(super) fn merge_into_scan<'a, I, V>(
        &'a self,
        overlay_orders: I,
        visit: V,
    ) -> ScanMerger<'a, I, V>
    where
        I: Iterator<Item = (i64, &'a Order)>,
    {
        ScanMerger {
            overlay: self,
            overlay_orders: overlay_orders.peekable(),
            visit,
            is_done: false,
        }
    }
}

/// See [`OrderOverlay::merge_into_scan`].
pub(super) struct ScanMerger<'a, I: Iterator, V> {
    overlay: &'a OrderOverlay,
    overlay_orders: Peekable<I>,
    visit: V,
    /// Whether `visit` has returned false.
    is_done: bool,
}

impl<'a, I, V> ScanMerger<'a, I, V>
where
    I: Iterator<Item = (i64, &'a Order)>,
    V: FnMut(i64, Order) -> bool,
{
    /// Takes the next order of the archive's scan. Returns whether the scan should continue.
    pub fn add_archived_order(&mut self, row: i64, state: OrderState) -> bool {
        self.visit_overlay_from(row);
        if !self.is_done && !self.overlay.0.contains_key(&row) {
            self.is_done = !(self.visit)(row, state.order);
        }
        !self.is_done
    }

    /// Visits the overlay's orders that are older than every archived order.
    pub fn finish(mut self) {
        self.visit_overlay_from(i64::MIN);
    }

    fn visit_overlay_from(&mut self, min_row: i64) {
        while !self.is_done
            && let Some((row, order)) = self.overlay_orders.next_if(|(row, _)| *row >= min_row)
        {
            self.is_done = !(self.visit)(row, order.clone());
        }
    }
}
