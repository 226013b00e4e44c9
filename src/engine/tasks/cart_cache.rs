//! Keeps saved carts in memory for a while, because their shoppers are likely to use them again.

use std::{collections::VecDeque, rc::Rc, time::Duration};

use foldhash::HashSet;

use super::yield_budget::YieldBudget;
use crate::{
    domain::cart::CartId,
    engine::{Shared, actors::CartRegistry},
    storage::StateMachine,
};

/// Above either limit, the oldest carts are evicted early.
const MAX_CART_COUNT: usize = 250_000;
const MAX_RECORD_BYTES: usize = 128 << 20;

pub struct CartCache {
    state: Shared<StateMachine>,
    carts: Rc<CartRegistry>,
    ttl: Duration,
    /// Oldest first.
    batches: VecDeque<SavedBatch>,
}

/// The carts that one checkpoint saved.
struct SavedBatch {
    cart_ids: HashSet<CartId>,
    /// The size of the checkpoint's records, as an upper bound for the size of the carts.
    record_bytes: usize,
    expiry_uptime: Duration,
}

impl CartCache {
    /// A cart is evicted from `state` when it has been unused for `ttl`.
    pub fn new(state: Shared<StateMachine>, carts: Rc<CartRegistry>, ttl: Duration) -> CartCache {
        CartCache { state, carts, ttl, batches: VecDeque::new() }
    }

    /// Adds the carts that a checkpoint of `record_bytes` has saved at `uptime`.
    pub fn add_batch(&mut self, cart_ids: HashSet<CartId>, record_bytes: usize, uptime: Duration) {
        if !cart_ids.is_empty() {
            let expiry_uptime = uptime + self.ttl;
            self.batches.push_back(SavedBatch { cart_ids, record_bytes, expiry_uptime });
        }
    }

    /// Evicts the carts that have expired at `uptime`, or that exceed the limits.
    pub async fn evict_expired(&mut self, uptime: Duration) {
        // A cart that has an actor is evicted when the actor stops.
        self.carts.deactivate_idle(uptime, self.ttl);
        let mut budget = YieldBudget::default();
        while let Some(batch) = self.pop_expired_batch(uptime) {
            for cart_id in batch.cart_ids {
                if !self.carts.is_active(&cart_id) {
                    self.state.borrow_mut().evict_cart(&cart_id);
                }
                budget.consume(1).await;
            }
        }
    }

    fn pop_expired_batch(&mut self, uptime: Duration) -> Option<SavedBatch> {
        let cart_count: usize = self.batches.iter().map(|batch| batch.cart_ids.len()).sum();
        let record_bytes: usize = self.batches.iter().map(|batch| batch.record_bytes).sum();
        let is_full = cart_count > MAX_CART_COUNT || record_bytes > MAX_RECORD_BYTES;
        self.batches.pop_front_if(|batch| is_full || uptime >= batch.expiry_uptime)
    }
}
