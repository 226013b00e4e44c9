//! The interface between a worker and its delivery strategy.

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use super::{
    event_reader::EventReader,
    sink::SinkError,
    status::{DeliveryReport, ParkedSubject},
};
use crate::{outbox::Sequence, storage::SinkAction};

/// Schedules and tracks the events that have been read from the log but not yet delivered.
///
/// `OrderedDelivery` implements this for any [`Sink`](super::sink::Sink). The webhook has its own
/// implementation: it completes events out of order, which one acknowledged sequence cannot express.
pub trait Delivery: Send {
    /// Reads some events from `reader` and delivers them, or waits briefly for new records. The
    /// future is dropped at shutdown.
    fn deliver_batch<'a>(
        &'a mut self,
        reader: &'a mut EventReader,
    ) -> LocalBoxFuture<'a, Result<(), SinkError>>;

    /// Returns the state for the cursor file. It must cover every event that has been read but not
    /// delivered, even if `deliver_batch` was cancelled.
    fn serialize_state(&self) -> Value;

    /// Loads `state`, which [`Delivery::serialize_state`] returned before a restart.
    fn restore_state(&mut self, state: &Value) -> serde_json::Result<()>;

    fn build_report(&self) -> DeliveryReport;

    /// Returns the first event that has been read but not delivered, including parked events.
    fn get_first_undelivered_sequence(&self) -> Option<Sequence>;

    /// Discards the undelivered events up to `last_deleted`, whose records retention has deleted.
    fn discard_through(&mut self, last_deleted: Sequence);

    /// Returns the parked subjects that `action` applies to.
    fn select_parked(&self, _action: &SinkAction) -> Vec<ParkedSubject> {
        Vec::new()
    }

    /// Applies `action` to the subjects that [`Delivery::select_parked`] returns for it.
    fn apply_command(&mut self, _action: &SinkAction) {}
}
