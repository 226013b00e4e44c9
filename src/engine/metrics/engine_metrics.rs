//! The metrics that are derived from records: orders, carts and circuit breakers.

use std::{collections::BTreeMap, sync::LazyLock};

use foldhash::HashMap;

use super::{
    histogram::{DWELL_SCALE, Histogram, LINE_COUNT_SCALE},
    order_metrics::{MilestoneCounts, OPEN_STATUSES, OrderMetrics, find_open_status_index},
    series::TimeSeries,
};
use crate::{
    domain::{
        StoreId, Timestamp,
        alert::AlertKind,
        order::{Order, Status},
    },
    protocol::stats::{CartTotals, Distribution, Milestone},
    storage::CartUpdate,
};

pub struct EngineMetrics {
    pub start_time: Timestamp,
    /// The time from which the last hour and `series` are complete. Backfill moves it back.
    pub first_event_time: Timestamp,
    /// The orders of all stores.
    pub chain: OrderMetrics,
    stores: HashMap<StoreId, Box<OrderMetrics>>,
    /// The milestones since startup.
    pub totals: MilestoneCounts,
    /// How long orders stayed in each of `OPEN_STATUSES`.
    dwell_times: [Histogram; OPEN_STATUSES.len()],
    pub cart_totals: CartTotals,
    pub lines_at_checkout: Histogram,
    pub breaker_trip_count: u64,
    pub series: TimeSeries,
}

impl EngineMetrics {
    pub fn new(start_time: Timestamp) -> EngineMetrics {
        EngineMetrics {
            start_time,
            first_event_time: start_time,
            chain: OrderMetrics::default(),
            stores: HashMap::default(),
            totals: MilestoneCounts::default(),
            dwell_times: OPEN_STATUSES.map(|_| Histogram::new(&DWELL_SCALE)),
            cart_totals: CartTotals::default(),
            lines_at_checkout: Histogram::new(&LINE_COUNT_SCALE),
            breaker_trip_count: 0,
            series: TimeSeries::new(start_time),
        }
    }

    pub fn get_store_metrics(&self, store_id: &StoreId) -> &OrderMetrics {
        static NO_ORDERS: LazyLock<OrderMetrics> = LazyLock::new(OrderMetrics::default);
        self.stores.get(store_id).map_or(&NO_ORDERS, |metrics| metrics)
    }

    /// Returns how long orders stayed in each open status, in seconds.
    pub fn build_dwell_distributions(&self) -> BTreeMap<Status, Distribution> {
        let distributions = self.dwell_times.iter().map(Histogram::build_distribution);
        OPEN_STATUSES.into_iter().zip(distributions).collect()
    }

    pub fn record_cart_update(&mut self, update: CartUpdate<'_>) {
        if update.get_change().is_some_and(|change| change.from_version == 0 && !change.is_empty())
        {
            self.cart_totals.created += 1;
        }
        match update {
            CartUpdate::MergeSource(merge) if !merge.guest.is_empty() => {
                self.cart_totals.merged += 1
            }
            CartUpdate::Expired { .. } => self.cart_totals.expired += 1,
            CartUpdate::CheckedOut(change, _) => {
                self.cart_totals.checked_out += 1;
                self.lines_at_checkout.record_value(change.removed.len() as u64);
            }
            _ => {}
        }
    }

    pub fn record_raised_alert(&mut self, kind: AlertKind) {
        self.breaker_trip_count += u64::from(kind == AlertKind::BreakerOpen);
    }

    /// Counts the status of an `order` that startup has recovered.
    pub fn record_recovered_order(&mut self, order: &Order) {
        self.update_order_metrics(order, |metrics| {
            metrics.record_transition(Status::Draft, order.status);
        });
    }

    /// Counts the timeline entries of `order` after `previous_version`, which is 0 for a new order.
    pub fn record_order_change(&mut self, order: &Order, previous_version: u32) {
        let first_index = previous_version as usize;
        let Some(first_entry) = order.timeline.get(first_index) else { return };
        self.update_order_metrics(order, |metrics| {
            metrics.record_transition(first_entry.from, order.status);
        });
        for index in first_index..order.timeline.len() {
            self.record_entry(order, index, true);
        }
    }

    /// Counts the timeline entries of `order` from `since` until startup.
    ///
    /// The totals exclude those entries, because Prometheus has already scraped them. If the server
    /// `is_read_only`, it serves a past state, so every entry from `since` counts everywhere.
    pub fn backfill_order(&mut self, order: &Order, since: Timestamp, is_read_only: bool) {
        for (index, entry) in order.timeline.iter().enumerate() {
            if entry.at >= since && (is_read_only || entry.at < self.start_time) {
                self.first_event_time = self.first_event_time.min(entry.at);
                self.record_entry(order, index, is_read_only);
            }
        }
    }

    /// Counts `order.timeline[index]` in the windows, and in the totals if `should_add_to_totals`.
    fn record_entry(&mut self, order: &Order, index: usize, should_add_to_totals: bool) {
        let entry = &order.timeline[index];
        let milestone = Milestone::from_entry(entry);
        if let Some(milestone) = milestone {
            self.update_order_metrics(order, |metrics| {
                metrics.record_milestone(milestone, entry.at)
            });
            self.series.record_milestone(milestone, entry.at);
        }
        if !should_add_to_totals {
            return;
        }
        if let Some(milestone) = milestone {
            self.totals.increment(milestone);
        }
        if entry.from != entry.to
            && let Some(status_index) = find_open_status_index(entry.from)
            && let Some(previous_transition) =
                order.timeline[..index].iter().rfind(|previous| previous.from != previous.to)
        {
            let dwell_time = entry.at.duration_since(previous_transition.at);
            self.dwell_times[status_index].record_value(dwell_time.as_millis() as u64);
        }
    }

    /// Calls `update` on the metrics of the chain, and on those of the store of `order`.
    fn update_order_metrics(&mut self, order: &Order, update: impl Fn(&mut OrderMetrics)) {
        update(&mut self.chain);
        update(self.stores.entry(order.details.store_id.clone()).or_default());
    }
}
