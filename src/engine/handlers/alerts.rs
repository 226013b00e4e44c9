//! `alert.list` and `alert.clear`, and the alert for an invalid report that names no order.

use std::rc::Rc;

use docket_wal::Lsn;

use crate::{
    domain::{
        CommandError, OrderId,
        alert::{AlertChange, AlertId, AlertKind, ClearAlert},
    },
    engine::{
        Clock, InvalidReport, RequestContext, Shared,
        actors::{StoreMessage, StoreRegistry},
        id_generator::IdGenerator,
        order_timers::TimerDeadline,
        record_writer::RecordWriter,
        retention_clock::RetentionClock,
        timer_queue::TimerQueue,
    },
    protocol::{
        WriteResult,
        alert::{self, AlertList},
    },
    storage::{Record, RecordPayload, StateMachine},
};

pub struct AlertHandler {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub retention_clock: Rc<RetentionClock>,
    pub ids: Rc<IdGenerator>,
    pub timers: Rc<TimerQueue>,
    pub stores: Rc<StoreRegistry>,
}

impl AlertHandler {
    /// Returns the last record that changed an alert.
    pub fn get_last_lsn(&self) -> Lsn {
        self.state.borrow().alerts.last_lsn
    }

    pub fn list_alerts(&self) -> AlertList {
        alert::build_list(&self.state.borrow().alerts.alerts)
    }

    /// Raises the alert for `report`, and returns the error for its caller.
    pub fn raise_invalid_report(
        &self,
        context: RequestContext,
        report: InvalidReport,
    ) -> CommandError {
        let (alert, error) = report.into_alert_and_error(None, &self.state.borrow().alerts.alerts);
        self.writer.append_alert_change(context, alert);
        error
    }

    /// Clears the alert that `request` names, and resumes whatever that alert was holding.
    pub fn clear_alert(
        &self,
        context: RequestContext,
        request: ClearAlert,
    ) -> Result<WriteResult<AlertId>, CommandError> {
        let alert_id = AlertId { kind: request.kind, subject: request.subject };
        let AlertId { kind, subject } = &alert_id;
        let state = self.state.borrow();
        if context.find_cached_result(&state.alerts.keys)?.is_some() {
            return Ok(WriteResult::new_replayed(alert_id));
        }
        let Some(raised_at) = state.alerts.alerts.get(&alert_id).map(|alert| alert.raised_at)
        else {
            return Err(CommandError::not_found("alert", format_args!("{kind} {subject}")));
        };
        drop(state);
        if request.raised_at.is_some_and(|expected| expected != raised_at) {
            return Err(CommandError::AlertChanged { raised_at });
        }
        let change = AlertChange { alert: alert_id.clone(), detail: None };
        match kind {
            AlertKind::BreakerOpen => {
                let message = "`breaker_open` cannot be cleared; call `store.resume`";
                return Err(CommandError::invalid_request("kind", message));
            }
            AlertKind::ClockJump => self.reset_clock(context, change),
            _ => {
                self.writer.append_alert_change(context, change);
            }
        }
        if *kind == AlertKind::TimeoutHeld
            && let Ok(order_id) = subject.parse().map(OrderId)
        {
            let now = TimerDeadline::from_uptime(self.clock.get_uptime());
            self.timers.update_timers(order_id, |timers| timers.resume_timeout(now));
        }
        Ok(WriteResult::new(alert_id))
    }

    /// Accepts the wall clock as correct, and resets to it each time that otherwise only moves
    /// forward. `change` clears `clock_jump`.
    fn reset_clock(&self, context: RequestContext, change: AlertChange) {
        self.retention_clock.confirm_wall_clock();
        let now = self.clock.now();
        let last_order_row = self.ids.reset_order_rows(now);
        let record = context.into_record(now, RecordPayload::ClockReset { last_order_row });
        self.writer.append_small_record(Record { alerts: vec![change], ..record });
        let mut store_ids = Vec::from_iter(self.state.borrow().stores.keys().cloned());
        store_ids.sort_unstable();
        for store_id in store_ids {
            self.stores.send(&store_id, StoreMessage::ResetClock);
        }
    }
}
