//! The orders that have changed since the last saved checkpoint, as an overlay for lists.
//!
//! A command only queues its order's id. The overlay is brought up to date when a list needs it, so
//! each change is copied at most once, however many lists run.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    sync::Arc,
};

use docket_wal::Lsn;

use crate::{
    domain::OrderId,
    storage::{StateMachine, archive::OrderOverlay},
};

/// The number of queued changes that are read between two yields. It exceeds the number of commands
/// in one iteration of the event loop, so that a list catches up.
const REFRESH_BATCH_SIZE: usize = 4096;

pub struct UnsavedOrders {
    /// The changes that `overlay` does not include yet, by ascending LSN.
    changes: RefCell<VecDeque<(Lsn, OrderId)>>,
    /// Copied on write while a list is reading it on another thread.
    overlay: RefCell<Arc<OrderOverlay>>,
    /// The last record that changed any order.
    last_lsn: Cell<Lsn>,
}

impl UnsavedOrders {
    /// Finds the unsaved orders in the recovered `state`.
    pub fn new(state: &StateMachine) -> UnsavedOrders {
        let mut changes = Vec::from_iter(
            state.orders.iter().map(|(order_id, order)| (order.get_last_lsn(), *order_id)),
        );
        changes.retain(|(lsn, _)| *lsn > state.checkpoint_lsn);
        changes.sort_unstable();
        let last_lsn = changes.last().map_or(state.checkpoint_lsn, |(lsn, _)| *lsn);
        UnsavedOrders {
            changes: RefCell::new(changes.into()),
            overlay: RefCell::default(),
            last_lsn: Cell::new(last_lsn),
        }
    }

    /// Notes that the record at `lsn` changed the order with `order_id`.
    pub fn record_change(&self, lsn: Lsn, order_id: OrderId) {
        self.changes.borrow_mut().push_back((lsn, order_id));
        self.last_lsn.set(lsn);
    }

    /// Returns the last record that changed any order.
    pub fn get_last_lsn(&self) -> Lsn {
        self.last_lsn.get()
    }

    /// Returns every unsaved order in `state`, as of [`UnsavedOrders::get_last_lsn`].
    pub async fn build_overlay(&self, state: &RefCell<StateMachine>) -> Arc<OrderOverlay> {
        loop {
            self.apply_change_batch(&state.borrow());
            if self.changes.borrow().is_empty() {
                return self.overlay.borrow().clone();
            }
            tokio::task::yield_now().await;
        }
    }

    fn apply_change_batch(&self, state: &StateMachine) {
        let mut changes = self.changes.borrow_mut();
        let mut overlay = self.overlay.borrow_mut();
        let batch_size = changes.len().min(REFRESH_BATCH_SIZE);
        for (lsn, order_id) in changes.drain(..batch_size) {
            // If the order has changed again, a later entry copies it.
            if let Some(order) = state.orders.get(&order_id)
                && order.get_last_lsn() == lsn
            {
                Arc::make_mut(&mut overlay).insert_order(lsn, order.to_bytes());
            }
        }
    }

    /// Removes the changes that a checkpoint through `checkpoint_lsn` has saved.
    pub fn remove_saved(&self, checkpoint_lsn: Lsn) {
        let mut changes = self.changes.borrow_mut();
        let saved_count = changes.partition_point(|(lsn, _)| *lsn <= checkpoint_lsn);
        changes.drain(..saved_count);
        Arc::make_mut(&mut self.overlay.borrow_mut()).remove_saved(checkpoint_lsn);
    }
}
