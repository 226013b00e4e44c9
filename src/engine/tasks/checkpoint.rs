//! Takes checkpoints while requests continue.
//!
//! A checkpoint takes the dirty set, serializes each aggregate in it, waits until the log has
//! committed every record in those snapshots, and saves them. Closed orders and idle carts that have
//! not changed again are then evicted.

use std::{rc::Rc, sync::Arc, time::Duration};

use super::{CartCache, yield_budget::YieldBudget};
use crate::{
    engine::{
        Clock, Shared,
        actors::OrderRegistry,
        archive_pool::ArchivePool,
        checkpoint_status::{CheckpointProgress, CheckpointStatus},
        log_appender::LogAppender,
        retention_clock::RetentionClock,
        unsaved_orders::UnsavedOrders,
    },
    storage::{AggregateId, Checkpoint, DirtySet, StateMachine},
};

/// The cost of serializing a resident aggregate, relative to an order. A store's snapshot includes
/// all of its stock counts.
const RESIDENT_SNAPSHOT_COST: usize = 64;
const SAVE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct CheckpointTask {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub log: Rc<LogAppender>,
    pub archive: Rc<ArchivePool>,
    pub status: Rc<CheckpointStatus>,
    pub retention_clock: Rc<RetentionClock>,
    pub unsaved_orders: Rc<UnsavedOrders>,
    pub orders: Rc<OrderRegistry>,
    pub cart_cache: CartCache,
}

impl CheckpointTask {
    pub async fn run(mut self) {
        loop {
            self.status.wait_for_request().await;
            if self.log.get_last_lsn() > self.state.borrow().checkpoint_lsn {
                self.take_checkpoint().await;
            }
            self.cart_cache.evict_expired(self.clock.get_uptime()).await;
        }
    }

    async fn take_checkpoint(&mut self) {
        let lsn = self.log.get_last_lsn();
        let (mut checkpoint, dirty_set) =
            self.state.borrow_mut().begin_checkpoint(lsn, self.clock.now());
        self.status.report_start();
        self.collect_snapshots(&dirty_set, &mut checkpoint).await;
        self.update_threshold(checkpoint.compute_overhead_bytes());
        checkpoint.max_snapshot_lsn = self.log.get_last_lsn();
        // The archive must never include a record that a crash could remove from the log.
        self.log.wait_for_commit(checkpoint.max_snapshot_lsn).await;

        let progress = self.save_with_retry(Arc::new(checkpoint)).await;
        self.state.borrow_mut().finish_checkpoint(lsn);
        self.unsaved_orders.remove_saved(lsn);
        self.status.report_success(progress);

        let mut budget = YieldBudget::default();
        for order_id in dirty_set.orders {
            // An order that has an actor is evicted when the actor stops.
            if !self.orders.is_active(&order_id) {
                self.state.borrow_mut().evict_order(order_id);
            }
            budget.consume(1).await;
        }
        self.cart_cache.add_batch(dirty_set.carts, dirty_set.record_bytes, self.clock.get_uptime());
    }

    /// Adds a snapshot of each aggregate in `dirty_set` to `checkpoint`.
    async fn collect_snapshots(&self, dirty_set: &DirtySet, checkpoint: &mut Checkpoint) {
        let key_cutoff = self.retention_clock.get_key_cutoff();
        let mut budget = YieldBudget::default();
        for id in dirty_set.iter() {
            if let AggregateId::Cart(cart_id) = &id
                && let Some(key_cutoff) = key_cutoff
                && let Some(cart) = self.state.borrow_mut().carts.get_mut(cart_id)
            {
                cart.delete_expired_keys(key_cutoff);
            }
            checkpoint.snapshots.extend(self.state.borrow_mut().build_snapshot(&id));
            let is_resident = !matches!(id, AggregateId::Order(_) | AggregateId::Cart(_));
            budget.consume(if is_resident { RESIDENT_SNAPSHOT_COST } else { 1 }).await;
        }
    }

    /// Scales the checkpoint threshold to `overhead_bytes`. That may make the next checkpoint due.
    fn update_threshold(&self, overhead_bytes: usize) {
        let dirty_set = &mut self.state.borrow_mut().dirty_set;
        dirty_set.overhead_bytes = overhead_bytes;
        if dirty_set.get_backlog_in_checkpoints() > 0 {
            self.status.request_checkpoint();
        }
    }

    async fn save_with_retry(&self, checkpoint: Arc<Checkpoint>) -> CheckpointProgress {
        loop {
            let checkpoint = checkpoint.clone();
            let save = self.archive.run_write(move |writer| {
                writer.save_checkpoint(&checkpoint).map(CheckpointProgress::from_metadata)
            });
            match save.await {
                Ok(progress) => return progress,
                Err(message) => self.status.report_failure(message),
            }
            tokio::time::sleep(SAVE_RETRY_INTERVAL).await;
        }
    }
}
