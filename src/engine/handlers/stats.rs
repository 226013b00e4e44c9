//! `stats.get`, which also supplies the Prometheus metrics.

use std::{cmp::Reverse, rc::Rc};

use crate::{
    domain::{CommandError, Timestamp},
    engine::{
        Clock, Shared,
        actors::{CartRegistry, OrderRegistry},
        checkpoint_status::CheckpointStatus,
        log_appender::LogAppender,
        metrics::{CommandMetrics, EngineMetrics, SyncMetrics},
    },
    protocol::stats::{CartStats, CartTotals, GetStats, Milestone, Stats, StoreStats},
    storage::{StateMachine, StoreState},
};

const DEFAULT_STORE_LIMIT: usize = 100;

pub struct StatsHandler {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub log: Rc<LogAppender>,
    pub checkpoints: Rc<CheckpointStatus>,
    pub metrics: Shared<EngineMetrics>,
    pub command_metrics: Shared<CommandMetrics>,
    pub sync_metrics: SyncMetrics,
    pub orders: Rc<OrderRegistry>,
    pub carts: Rc<CartRegistry>,
}

impl StatsHandler {
    /// Reads every metric at one instant. `query` selects the stores to list.
    pub fn get_stats(&self, query: GetStats) -> Result<Stats, CommandError> {
        let now = self.clock.now();
        let state = self.state.borrow();
        let metrics = self.metrics.borrow();
        let command_metrics = self.command_metrics.borrow();
        let stores = match &query.store_id {
            Some(store_id) => vec![state.get_store(store_id)?],
            None => {
                let limit = query.limit.map_or(DEFAULT_STORE_LIMIT, |limit| limit.0.into());
                rank_stores(&state, &metrics, limit, now)
            }
        };
        let last_lsn = self.log.get_last_lsn();
        let sold_out_at_checkout = command_metrics.sold_out_checkout_count;
        Ok(Stats {
            at: now,
            started_at: metrics.start_time,
            since: metrics.first_event_time,
            chain: metrics.chain.build_stats(now),
            totals: metrics.totals.to_map(),
            dwell_seconds: metrics.build_dwell_distributions(),
            command_seconds: command_metrics.build_distributions(),
            sync_seconds: self.sync_metrics.build_distribution(),
            refusals: command_metrics.error_counts.clone(),
            carts: CartStats {
                stored: self.checkpoints.get_stored_cart_count(),
                totals: CartTotals { sold_out_at_checkout, ..metrics.cart_totals },
                lines_at_checkout: metrics.lines_at_checkout.build_distribution(),
            },
            order_lookups: self.orders.build_lookup_stats(state.orders.len()),
            cart_lookups: self.carts.build_lookup_stats(state.carts.len()),
            breaker_trips: metrics.breaker_trip_count,
            alerts: state.alerts.alerts.count_by_kind(),
            last_record: last_lsn.0,
            records_since_checkpoint: last_lsn.0 - state.checkpoint_lsn.0,
            series: metrics.series.list_intervals(metrics.first_event_time, now),
            store_count: state.stores.len(),
            stores: stores.iter().map(|store| build_store_stats(store, &metrics, now)).collect(),
        })
    }
}

/// Returns the first `limit` stores, by the most orders lost and then the most placed in the last
/// hour.
fn rank_stores<'a>(
    state: &'a StateMachine,
    metrics: &EngineMetrics,
    limit: usize,
    now: Timestamp,
) -> Vec<&'a StoreState> {
    if limit == 0 {
        return Vec::new();
    }
    let mut stores = Vec::from_iter(state.stores.values());
    stores.sort_by_cached_key(|store| {
        let counts = metrics.get_store_metrics(&store.id).sum_last_hour(now);
        (Reverse((counts.sum_lost(), counts.get_count(Milestone::Placed))), store.id.clone())
    });
    stores.truncate(limit);
    stores
}

fn build_store_stats(store: &StoreState, metrics: &EngineMetrics, now: Timestamp) -> StoreStats {
    let status = store.store.get_status(now);
    StoreStats {
        store_id: store.id.clone(),
        name: store.store.config.name.clone(),
        paused: status.paused,
        breaker_open: status.breaker_open,
        orders: metrics.get_store_metrics(&store.id).build_stats(now),
    }
}
