//! Order counts, for one store or for the whole chain.

use std::collections::BTreeMap;

use strum::{EnumCount, VariantArray};

use super::window::Window;
use crate::{
    domain::{Timestamp, order::Status},
    protocol::stats::{Milestone, OrderStats, Rates},
};

/// The statuses that an order is expected to leave.
pub const OPEN_STATUSES: [Status; 6] = [
    Status::PendingPayment,
    Status::PendingStoreAccept,
    Status::Accepted,
    Status::InPreparation,
    Status::ReadyForPickup,
    Status::RefundInProgress,
];

/// Returns the index of `status` in [`OPEN_STATUSES`].
pub fn find_open_status_index(status: Status) -> Option<usize> {
    OPEN_STATUSES.iter().position(|open_status| *open_status == status)
}

/// The last hour, in intervals of five minutes.
pub type HourWindow = Window<MilestoneCounts, 12, 300_000>;

#[derive(Default)]
pub struct OrderMetrics {
    /// The number of orders in each of [`OPEN_STATUSES`].
    open_counts: [u64; OPEN_STATUSES.len()],
    last_hour: HourWindow,
}

impl OrderMetrics {
    /// Records that an order has left the status `from` and entered the status `to`.
    pub fn record_transition(&mut self, from: Status, to: Status) {
        if let Some(index) = find_open_status_index(from) {
            self.open_counts[index] -= 1;
        }
        if let Some(index) = find_open_status_index(to) {
            self.open_counts[index] += 1;
        }
    }

    pub fn record_milestone(&mut self, milestone: Milestone, time: Timestamp) {
        self.last_hour.get_value_mut(time).increment(milestone);
    }

    /// Returns the counts of the hour that ends at `now`.
    pub fn sum_last_hour(&self, now: Timestamp) -> MilestoneCounts {
        let mut totals = MilestoneCounts::default();
        for (_, counts) in self.last_hour.iter_intervals(now) {
            totals.0.iter_mut().zip(counts.0).for_each(|(total, count)| *total += count);
        }
        totals
    }

    pub fn build_stats(&self, now: Timestamp) -> OrderStats {
        let last_hour = self.sum_last_hour(now);
        OrderStats {
            open: OPEN_STATUSES.into_iter().zip(self.open_counts).collect(),
            last_hour: last_hour.to_map(),
            rates: last_hour.compute_rates(),
        }
    }
}

/// The number of orders that have reached each milestone.
#[derive(Clone, Copy, Default)]
pub struct MilestoneCounts([u64; Milestone::COUNT]);

impl MilestoneCounts {
    pub fn increment(&mut self, milestone: Milestone) {
        self.0[milestone as usize] += 1;
    }

    pub fn get_count(&self, milestone: Milestone) -> u64 {
        self.0[milestone as usize]
    }

    /// Returns the number of orders that failed payment, were rejected, timed out or were no-shows.
    pub fn sum_lost(&self) -> u64 {
        use Milestone::*;
        self.sum_counts(&[PaymentFailed, Rejected, TimedOut, NoShow])
    }

    pub fn to_map(self) -> BTreeMap<Milestone, u64> {
        Milestone::VARIANTS.iter().copied().zip(self.0).collect()
    }

    fn sum_counts(&self, milestones: &[Milestone]) -> u64 {
        milestones.iter().map(|milestone| self.get_count(*milestone)).sum()
    }

    fn compute_rates(&self) -> Rates {
        use Milestone::*;
        let compute_rate = |milestone, alternatives: &[Milestone]| {
            let total = self.sum_counts(alternatives);
            (total > 0).then(|| self.get_count(milestone) as f64 / total as f64)
        };
        Rates {
            payment_failure: compute_rate(PaymentFailed, &[Paid, PaymentFailed]),
            rejection: compute_rate(Rejected, &[Accepted, Rejected, TimedOut]),
            timeout: compute_rate(TimedOut, &[Accepted, Rejected, TimedOut]),
            no_show: compute_rate(NoShow, &[Completed, NoShow]),
        }
    }
}
