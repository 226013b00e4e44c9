//! The aggregates that have changed since the last checkpoint began.

use std::mem;

use docket_wal::Lsn;
use foldhash::HashSet;

use super::{AggregateId, OrderUpdate, Participant};
use crate::domain::{OrderId, cart::CartId};

/// The bounds of the number of dirty orders and carts that triggers a checkpoint.
const MIN_THRESHOLD: usize = 8000;
const MAX_THRESHOLD: usize = 50_000;
/// The threshold is one aggregate for this many bytes of `overhead_bytes`.
const OVERHEAD_BYTES_PER_AGGREGATE: usize = 128;
/// This many bytes of records count as one dirty aggregate.
const RECORD_BYTES_PER_AGGREGATE: usize = 2048;

#[derive(Debug, Default)]
pub struct DirtySet {
    /// May contain duplicates until [`DirtySet::take`]. A vector is cheaper to add to than a set.
    pub orders: Vec<OrderId>,
    pub carts: HashSet<CartId>,
    /// Every other kind of aggregate. These always stay in memory.
    pub resident: HashSet<AggregateId>,
    /// The first record since the last checkpoint began.
    first_lsn: Option<Lsn>,
    /// The total size of the records since the last checkpoint began.
    pub record_bytes: usize,
    /// The size of the resident aggregates in the last checkpoint. The next checkpoint will
    /// probably write them again.
    pub overhead_bytes: usize,
}

impl DirtySet {
    /// Adds `participant` of the record at `lsn`.
    pub fn mark_dirty(&mut self, participant: Participant<'_>, lsn: Lsn) {
        let first_lsn = *self.first_lsn.get_or_insert(lsn);
        if let Participant::Order(_, OrderUpdate::Changed { previous_lsn, .. }) = participant
            && previous_lsn >= first_lsn
        {
            // The order's previous record has already added it.
            return;
        }
        match participant.to_aggregate_id() {
            AggregateId::Order(order_id) => self.orders.push(order_id),
            AggregateId::Cart(cart_id) => {
                self.carts.insert(cart_id);
            }
            aggregate_id => {
                self.resident.insert(aggregate_id);
            }
        }
    }

    /// Empties the set and returns its contents, with the orders sorted by id and deduplicated.
    pub fn take(&mut self) -> DirtySet {
        self.orders.sort_by_key(|order_id| order_id.0.as_u128());
        self.orders.dedup();
        mem::replace(self, DirtySet { overhead_bytes: self.overhead_bytes, ..DirtySet::default() })
    }

    pub fn iter(&self) -> impl Iterator<Item = AggregateId> {
        let orders = self.orders.iter().copied().map(AggregateId::Order);
        let carts = self.carts.iter().cloned().map(AggregateId::Cart);
        orders.chain(carts).chain(self.resident.iter().cloned())
    }

    /// Returns the set's size divided by the checkpoint threshold.
    ///
    /// The threshold bounds both memory and replay time. It grows with `overhead_bytes`, so that
    /// the fixed cost of a checkpoint is spread over more orders.
    pub fn get_backlog_in_checkpoints(&self) -> usize {
        let threshold = (self.overhead_bytes / OVERHEAD_BYTES_PER_AGGREGATE)
            .clamp(MIN_THRESHOLD, MAX_THRESHOLD);
        let aggregate_count = self.orders.len() + self.carts.len();
        aggregate_count.max(self.record_bytes / RECORD_BYTES_PER_AGGREGATE) / threshold
    }
}
