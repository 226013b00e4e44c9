//! The periodic tick, which drives everything that no record or request triggers.

use std::{rc::Rc, time::Duration};

use tokio::sync::Notify;

use super::HealthMonitor;
use crate::{
    engine::{
        Clock, Shared,
        actors::{StoreMessage, StoreRegistry, should_await_terminal},
        checkpoint_status::CheckpointStatus,
        metrics::{CommandMetrics, EngineMetrics, SyncMetrics},
    },
    outbox::feeds::Feeds,
    storage::StateMachine,
};

const TICK_INTERVAL: Duration = Duration::from_millis(500);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(5);

pub struct PeriodicTask {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub feeds: Shared<Feeds>,
    pub stores: Rc<StoreRegistry>,
    pub metrics: Shared<EngineMetrics>,
    pub command_metrics: Shared<CommandMetrics>,
    pub sync_metrics: SyncMetrics,
    pub health: HealthMonitor,
    pub checkpoints: Rc<CheckpointStatus>,
    /// Starts a round of the retention task.
    pub retention_signal: Rc<Notify>,
    pub is_read_only: bool,
}

impl PeriodicTask {
    pub async fn run(self) {
        let mut next_checkpoint_uptime = Duration::ZERO;
        loop {
            let uptime = self.clock.get_uptime();
            self.feeds.borrow_mut().remove_closed_subscribers(uptime);
            if !self.is_read_only {
                self.close_metrics_interval();
                self.health.update_alerts();
                self.check_terminals();
                if uptime >= next_checkpoint_uptime {
                    next_checkpoint_uptime = uptime + CHECKPOINT_INTERVAL;
                    self.checkpoints.request_checkpoint();
                }
                self.retention_signal.notify_one();
            }
            self.clock.sleep(TICK_INTERVAL).await;
        }
    }

    fn close_metrics_interval(&self) {
        let series = &mut self.metrics.borrow_mut().series;
        let commands = &mut self.command_metrics.borrow_mut();
        series.close_interval(self.clock.now(), commands, &self.sync_metrics);
    }

    /// Notifies each store whose pause for `require_terminal` should begin or end.
    fn check_terminals(&self) {
        let state = self.state.borrow();
        let feeds = self.feeds.borrow();
        let outdated_stores = state.stores.values().filter(|store| {
            should_await_terminal(store, &feeds, &*self.clock) != store.store.is_awaiting_terminal
        });
        let mut store_ids = Vec::from_iter(outdated_stores.map(|store| &store.id));
        store_ids.sort_unstable();
        for store_id in store_ids {
            self.stores.send(store_id, StoreMessage::CheckTerminal);
        }
    }
}
