//! Raises and clears the alerts about the server itself: its disk, archive, clock and sinks.

use std::rc::Rc;

use crate::{
    domain::alert::{AlertChange, AlertKind, Alerts},
    engine::{
        Clock, RequestContext, Shared, checkpoint_status::CheckpointStatus,
        log_appender::LogAppender, record_writer::RecordWriter, retention_clock::RetentionClock,
    },
    outbox::sinks::{Shipper, SinkStatus},
    storage::StateMachine,
};

pub struct HealthMonitor {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub log: Rc<LogAppender>,
    pub checkpoints: Rc<CheckpointStatus>,
    pub retention_clock: Rc<RetentionClock>,
    pub shipper: Shared<Shipper>,
}

impl HealthMonitor {
    /// Appends a record for each alert that has changed. Also holds or releases the sinks, as the
    /// committed `restored` alert requires.
    pub fn update_alerts(&self) {
        let state = self.state.borrow();
        let shipper = self.shipper.borrow();
        if self.log.is_committed(state.alerts.last_lsn) {
            shipper.set_held(state.alerts.is_restore_hold_active());
        }
        let mut changes = shipper.take_gap_alerts();
        changes.extend(self.list_server_alerts());
        let sinks = shipper.list_sinks(self.clock.now()).sinks;
        changes.extend(sinks.iter().flat_map(SinkStatus::build_alert_changes));
        changes.extend(list_removed_sink_alerts(&state.alerts.alerts, &sinks));
        changes.retain(|change| state.alerts.alerts.changes_state(change));
        drop(state);
        for change in changes {
            self.writer.append_alert_change(RequestContext::new_system(), change);
        }
    }

    /// Returns the current state of `low_disk` and `archive_failing`, and any new `clock_jump`.
    fn list_server_alerts(&self) -> Vec<AlertChange> {
        let build_change =
            |kind: AlertKind, detail| AlertChange { alert: kind.to_server_alert_id(), detail };
        let low_disk = self.log.is_low_on_space().then(|| "free disk is below log.reserve".into());
        let mut changes = vec![
            build_change(AlertKind::LowDisk, low_disk),
            build_change(AlertKind::ArchiveFailing, self.checkpoints.get_failure()),
        ];
        if let Some(jump) = self.retention_clock.detect_jump() {
            changes.push(build_change(AlertKind::ClockJump, Some(jump)));
        }
        changes
    }
}

/// Returns the changes that clear the `alerts` of every sink that is not among `sinks`.
fn list_removed_sink_alerts(alerts: &Alerts, sinks: &[SinkStatus]) -> Vec<AlertChange> {
    let mut changes = Vec::new();
    for kind in SinkStatus::ALERT_KINDS {
        let names = alerts.0.get(&kind).into_iter().flat_map(|by_subject| by_subject.keys());
        let removed_names = names.filter(|name| sinks.iter().all(|sink| sink.name != **name));
        changes.extend(removed_names.map(|name| kind.build_change(name, None)));
    }
    changes
}
