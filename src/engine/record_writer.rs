//! The only way to change state in a running engine: append a record to the log, and apply it.

use std::rc::Rc;

use docket_wal::Lsn;

use super::{
    Clock, RequestContext, Shared, TokenCache,
    checkpoint_status::CheckpointStatus,
    log_appender::LogAppender,
    metrics::EngineMetrics,
    order_tracker::{OrderBaseline, OrderTracker},
    unsaved_orders::UnsavedOrders,
};
use crate::{
    domain::{CommandError, alert::AlertChange},
    outbox::feeds::Feeds,
    storage::{Participant, Record, RecordPayload, StateMachine},
};

pub struct RecordWriter {
    pub clock: Rc<dyn Clock>,
    pub log: Rc<LogAppender>,
    pub state: Shared<StateMachine>,
    // The remaining fields observe records. None of them holds state that replay needs.
    pub checkpoints: Rc<CheckpointStatus>,
    pub feeds: Shared<Feeds>,
    pub metrics: Shared<EngineMetrics>,
    pub order_tracker: OrderTracker,
    pub token_cache: TokenCache,
    pub unsaved_orders: Rc<UnsavedOrders>,
}

impl RecordWriter {
    /// Appends `record`, applies it to all of its participants, and returns its LSN. It does not wait
    /// for commit. If it fails, nothing has changed.
    ///
    /// The actor of each participant must be the caller, or be locked for this record.
    pub fn append_and_apply(&self, record: &mut Record) -> Result<Lsn, CommandError> {
        let state = &mut *self.state.borrow_mut();
        record.payload.set_feed_links(|store_id| state.get_feed_head(store_id));
        record.alerts.retain(|change| state.alerts.alerts.changes_state(change));
        let (lsn, size_bytes) = self.log.append(record)?;

        let order = record.payload.get_order_id().and_then(|id| state.find_decoded_order(id));
        let baseline = order.map(|order| OrderBaseline::new(&order.order, record.at));
        let was_checkpoint_due = state.dirty_set.get_backlog_in_checkpoints() > 0;
        state.apply(lsn, record, size_bytes).expect("actors keep their aggregates in memory");
        if !was_checkpoint_due && state.dirty_set.get_backlog_in_checkpoints() > 0 {
            self.checkpoints.request_checkpoint();
        }
        self.notify_observers(state, lsn, record, baseline.as_ref());
        Ok(lsn)
    }

    /// Like [`RecordWriter::append_and_apply`], for a record that cannot exceed the size limit.
    pub fn append_small_record(&self, mut record: Record) -> Lsn {
        self.append_and_apply(&mut record).expect("the record is below the size limit")
    }

    /// Appends a record that changes only one alert.
    pub fn append_alert_change(&self, context: RequestContext, change: AlertChange) -> Lsn {
        let record = context.into_record(self.clock.now(), RecordPayload::Alerts);
        self.append_small_record(Record { alerts: vec![change], ..record })
    }

    /// `baseline` describes the record's existing order, if it has one, before the record.
    fn notify_observers(
        &self,
        state: &StateMachine,
        lsn: Lsn,
        record: &Record,
        baseline: Option<&OrderBaseline>,
    ) {
        record.iter_participants().for_each(|participant| match participant {
            Participant::NewOrder(placed) => {
                let order_id = placed.details.order_id;
                let Some(order) = state.find_decoded_order(order_id) else {
                    unreachable!("order {order_id} is missing after record {lsn} placed it")
                };
                self.order_tracker.track_new_order(&order.order, record.at);
                self.unsaved_orders.record_change(lsn, order_id);
            }
            Participant::Order(order_id, _) => {
                if let Some((order, baseline)) = state.find_decoded_order(order_id).zip(baseline) {
                    self.order_tracker.track_change(&order.order, baseline, record.at);
                    self.unsaved_orders.record_change(lsn, order_id);
                }
            }
            Participant::Cart(_, update) => self.metrics.borrow_mut().record_cart_update(update),
            Participant::Tokens(token) => self.token_cache.stage_change(lsn, token.clone()),
            Participant::Alerts(_) => self.report_raised_alerts(&record.alerts),
            _ => {}
        });
        self.feeds.borrow_mut().publish_record(lsn, record);
    }

    fn report_raised_alerts(&self, changes: &[AlertChange]) {
        for AlertChange { alert, detail } in changes {
            if let Some(detail) = detail {
                tracing::warn!(kind = %alert.kind, subject = &*alert.subject, detail, "alert");
                self.metrics.borrow_mut().record_raised_alert(alert.kind);
            }
        }
    }
}
