//! The refunds that are pending now, shared between the engine's thread and the sinks.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::{
    domain::{
        RefundId, Timestamp,
        order::{Order, RefundStatus},
    },
    outbox::events::Event,
};

/// A `refund.requested` younger than this is always delivered, so that a receiver that only records
/// events does not miss a refund that another service settled immediately.
const MIN_OBSOLETE_AGE: Duration = Duration::from_mins(1);

/// The ids of the pending refunds. The set may reflect uncommitted changes; if a crash undoes such
/// a change, the refund is requested again.
#[derive(Clone, Default)]
pub struct PendingRefunds(Arc<Mutex<HashSet<RefundId>>>);

impl PendingRefunds {
    /// Records the current status of each refund of `order`.
    pub fn track_order(&self, order: &Order) {
        if order.refunds.is_empty() {
            return;
        }
        let mut ids = self.0.lock();
        for refund in &order.refunds {
            if refund.status == RefundStatus::Pending {
                ids.insert(refund.refund_id);
            } else {
                ids.remove(&refund.refund_id);
            }
        }
    }

    /// Returns whether `event` is a delayed request for a refund that has since been paid or
    /// replaced, so that its receiver would pay twice.
    pub(super) fn is_obsolete_request(&self, event: &Event<'_>, now: Timestamp) -> bool {
        event.get_requested_refund_id().is_some_and(|refund_id| {
            now.duration_since(event.time) >= MIN_OBSOLETE_AGE
                && !self.0.lock().contains(&refund_id)
        })
    }
}
