//! Deletes expired data: guests' carts, idempotency keys, old orders and old log segments. It also
//! runs the archive's other maintenance.
//!
//! Each round does a bounded amount of each job. A job that fails for lack of disk space is retried
//! in the next round.

use std::rc::Rc;

use tokio::sync::{Notify, mpsc};

use super::{LogRetention, PaymentReuseChecker};
use crate::{
    engine::{
        Settings, Shared,
        actors::{CartMessage, CartRegistry, OrderRegistry},
        archive_pool::ArchivePool,
        checkpoint_status::CheckpointStatus,
        log_appender::LogAppender,
        retention_clock::RetentionClock,
    },
    storage::StateMachine,
};

const ROWS_PER_ROUND: u32 = 5000;

pub struct RetentionTask {
    pub state: Shared<StateMachine>,
    pub log: Rc<LogAppender>,
    pub archive: Rc<ArchivePool>,
    pub checkpoints: Rc<CheckpointStatus>,
    pub retention_clock: Rc<RetentionClock>,
    pub orders: Rc<OrderRegistry>,
    pub carts: Rc<CartRegistry>,
    pub log_retention: LogRetention,
    pub payment_checker: PaymentReuseChecker,
    /// Starts a round.
    pub signal: Rc<Notify>,
    pub settings: Settings,
}

impl RetentionTask {
    pub async fn run(mut self) {
        // Where the scan for old orders continues, or `None` to start from the first order.
        let mut order_scan_row = None;
        loop {
            self.signal.notified().await;
            let mut has_more = self.log_retention.delete_oldest_segment().await;
            has_more |=
                self.archive.run_write(|writer| writer.rebuild_bloom_filters()).await == Ok(true);
            has_more |= self.expire_carts().await;
            has_more |= self.payment_checker.check_payments(ROWS_PER_ROUND).await;
            has_more |= self.delete_expired_keys().await;
            order_scan_row = self.delete_old_orders(order_scan_row).await;
            has_more |= order_scan_row.is_some();
            if self.log.is_low_on_space() {
                has_more |=
                    self.archive.run_write(|writer| writer.reclaim_space()).await == Ok(true);
            }
            if has_more {
                self.signal.notify_one();
            }
        }
    }

    /// Sends `CheckExpiry` to the carts that the archive lists as due. Returns whether there may be
    /// more.
    async fn expire_carts(&self) -> bool {
        let longest_ttl = self.settings.get_longest_cart_ttl();
        let Some(cutoff) = self.retention_clock.get_cutoff(longest_ttl) else { return false };
        let scan = self.archive.run_scan(move |archive| {
            let mut cart_ids =
                archive.list_due_carts(cutoff.before + longest_ttl, ROWS_PER_ROUND)?;
            if let Some(future_limit) = cutoff.get_future_limit() {
                let after = future_limit + longest_ttl;
                let expired_lsn = cutoff.get_expired_lsn();
                cart_ids.extend(archive.list_carts_due_after(
                    after,
                    expired_lsn,
                    ROWS_PER_ROUND,
                )?);
            }
            Ok(cart_ids)
        });
        let cart_ids = scan.await;
        let (completion_sender, mut completion_receiver) = mpsc::channel(1);
        for cart_id in &cart_ids {
            self.carts.send(cart_id, CartMessage::CheckExpiry(completion_sender.clone()));
        }
        drop(completion_sender);
        completion_receiver.recv().await;
        // The archive lists these carts as due until a checkpoint saves their new state.
        cart_ids.len() >= ROWS_PER_ROUND as usize
            && self.checkpoints.save_through(self.log.get_last_lsn()).await.is_ok()
    }

    /// Deletes stores' expired idempotency keys. Returns whether there may be more.
    async fn delete_expired_keys(&self) -> bool {
        let Some(cutoff) = self.retention_clock.get_key_cutoff() else { return false };
        let limit = ROWS_PER_ROUND as usize;
        self.archive.run_write(move |writer| writer.delete_expired_keys(cutoff, limit)).await
            == Ok(true)
    }

    /// Deletes the expired orders among a batch of those after `after_row`. Returns the row at which
    /// to continue, if there may be more.
    async fn delete_old_orders(&self, after_row: Option<i64>) -> Option<i64> {
        let cutoff = self.retention_clock.get_cutoff(self.settings.retention.orders?)?;
        let checkpoint_lsn = self.state.borrow().checkpoint_lsn;
        let after_row = after_row.unwrap_or(0);
        let scan =
            self.archive.run_scan(move |archive| archive.list_expired_orders(cutoff, after_row));
        let (mut order_ids, next_row) = scan.await;
        order_ids.retain(|order_id| {
            let state = self.state.borrow();
            // After another checkpoint, an order may have changed and been evicted again.
            state.checkpoint_lsn == checkpoint_lsn
                && !state.orders.contains_key(order_id)
                && !self.orders.is_active(order_id)
        });
        if !order_ids.is_empty() {
            self.archive.delete_orders(order_ids, cutoff).await.ok()?;
        }
        next_row
    }
}
