//! The active alerts, and the results of the operator commands that resolve them.

use std::collections::BTreeMap;

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::{
    domain::{
        Label, OrderId,
        alert::{AlertKind, Alerts},
    },
    storage::{
        AlertsUpdate, ClockReset, IdempotencyTable, Record, SinkAction, Snapshot, SnapshotKind,
        codec,
    },
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AlertsState {
    pub alerts: Alerts,
    /// The idempotency keys of `alert.clear`.
    pub keys: IdempotencyTable<()>,
    /// The last time that an admin cleared `clock_jump`.
    pub clock_reset: Option<ClockReset>,
    /// Each sink that has had a `sink.retry` or a `sink.discard`, by name.
    pub sinks: BTreeMap<Label, SinkState>,
    pub last_lsn: Lsn,
}

/// The logged commands of one sink.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SinkState {
    /// The number of events that each keyed command retried or discarded.
    pub keys: IdempotencyTable<usize>,
    /// The sink applies this command at startup if its cursor file is older than the LSN.
    pub last_command: Option<(Lsn, SinkAction)>,
}

impl AlertsState {
    /// Returns whether refunds and sinks are held after a restore, until `restore.release`.
    pub fn is_restore_hold_active(&self) -> bool {
        self.alerts.0.contains_key(&AlertKind::Restored)
    }

    pub fn has_clock_jump(&self) -> bool {
        self.alerts.get(&AlertKind::ClockJump.to_server_alert_id()).is_some()
    }

    /// Returns whether the order with `order_id` has an active `timeout_held` alert.
    pub fn is_timeout_held(&self, order_id: OrderId) -> bool {
        let Some(held_orders) = self.alerts.0.get(&AlertKind::TimeoutHeld) else { return false };
        held_orders.contains_key(&order_id.to_string().as_str().into())
    }
}

impl Aggregate for AlertsState {
    type Id = ();
    type Update<'a> = AlertsUpdate<'a>;

    fn get_last_lsn(&self) -> Lsn {
        self.last_lsn
    }

    fn apply(&mut self, update: AlertsUpdate<'_>, lsn: Lsn, record: &Record) {
        for change in &record.alerts {
            self.alerts.apply(change, record.at);
        }
        match update {
            AlertsUpdate::SideEffects => {}
            AlertsUpdate::Changed => record.store_result(&mut self.keys, || ()),
            AlertsUpdate::ClockReset { last_order_row } => {
                self.clock_reset = Some(ClockReset { lsn, at: record.at, last_order_row });
                record.store_result(&mut self.keys, || ());
            }
            AlertsUpdate::Sink(command) => {
                let sink = self.sinks.entry(command.name.clone()).or_default();
                sink.last_command = Some((lsn, command.action.clone()));
                record.store_result(&mut sink.keys, || command.event_count);
            }
        }
        self.last_lsn = lsn;
    }

    fn build_snapshot(&mut self, (): &()) -> Snapshot {
        Snapshot::Other(SnapshotKind::Alerts, String::new(), codec::encode_snapshot(self))
    }
}
