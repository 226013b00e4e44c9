//! Delivers events to a [`Sink`] in sequence order. Owns the connection and the acknowledged
//! sequence, and rewinds the reader after a failure.

use std::time::Duration;

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    delivery::Delivery,
    event_reader::EventReader,
    sink::{Acknowledgement, Batch, Sink, SinkError},
    status::DeliveryReport,
};
use crate::outbox::{Sequence, events::SerializedEvent};

/// The interval between empty batches while there are no new records.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub struct OrderedDelivery<S: Sink> {
    sink: S,
    /// Dropped after any failure: after a failover, the old connection may lead to a replica.
    connection: Option<S::Connection>,
    progress: Progress,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Progress {
    #[serde(rename = "last")]
    last_acknowledged: Sequence,
    /// The reader's position before the current batch, until the whole batch is acknowledged.
    #[serde(rename = "unsure_after")]
    batch_start: Option<Sequence>,
}

/// The state in the cursor file.
#[derive(Serialize)]
struct StoredState {
    #[serde(flatten)]
    progress: Progress,
    #[serde(flatten)]
    sink_state: Value,
}

impl Progress {
    /// Returns the position to read from again, if a batch has not been fully acknowledged.
    fn get_retry_position(&self) -> Option<Sequence> {
        self.batch_start.map(|batch_start| batch_start.max(self.last_acknowledged))
    }
}

impl<S: Sink> OrderedDelivery<S> {
    pub fn new(sink: S) -> OrderedDelivery<S> {
        OrderedDelivery { sink, connection: None, progress: Progress::default() }
    }

    /// Reconnecting and sending are one step, so that a destination that accepts connections but
    /// rejects writes is never reported as healthy.
    async fn read_and_send(&mut self, reader: &mut EventReader) -> Result<(), SinkError> {
        if let Some(position) = self.progress.get_retry_position() {
            reader.seek(position);
            self.progress.batch_start = None;
        }
        let mut connection = match self.connection.take() {
            None => self.open_connection(reader).await?,
            Some(connection) => {
                let _ = tokio::time::timeout(IDLE_CHECK_INTERVAL, reader.wait_for_records()).await;
                connection
            }
        };
        // If the destination ends before the log starts, the worker must first record the gap.
        if reader.position() >= reader.get_last_deleted_sequence() {
            self.progress.batch_start = Some(reader.position());
            let mut events = Vec::new();
            reader.read_events(S::MAX_BATCH_EVENTS, |event| {
                events.push(SerializedEvent::from_event(event));
            })?;
            self.send_events(&mut connection, &events, reader).await?;
            self.progress.batch_start = None;
        }
        self.sink.run_maintenance(&mut connection, self.progress.last_acknowledged).await?;
        self.connection = Some(connection);
        Ok(())
    }

    /// Connects, and moves `reader` to the end of the destination if that has changed.
    async fn open_connection(
        &mut self,
        reader: &mut EventReader,
    ) -> Result<S::Connection, SinkError> {
        let mut connection = self.sink.connect().await?;
        self.send_events(&mut connection, &[], reader).await?;
        self.sink.run_maintenance(&mut connection, self.progress.last_acknowledged).await?;
        Ok(connection)
    }

    /// Sends at least one batch, and continues until all of `events` are acknowledged. If the
    /// destination has diverged, moves `reader` and returns early.
    async fn send_events(
        &mut self,
        connection: &mut S::Connection,
        mut events: &[SerializedEvent],
        reader: &mut EventReader,
    ) -> Result<(), SinkError> {
        let sink_id = reader.format_sink_id();
        loop {
            let batch = Batch {
                events: &events[..events.len().min(S::MAX_BATCH_EVENTS)],
                last_acknowledged: self.progress.last_acknowledged,
                last_committed: reader.get_last_committed_sequence(),
                sink_id: &sink_id,
            };
            match self.sink.send(connection, batch).await? {
                Acknowledgement::Through(sequence) => {
                    self.progress.last_acknowledged = sequence;
                    events = &events[events.partition_point(|event| event.sequence <= sequence)..];
                    if events.is_empty() {
                        return Ok(());
                    }
                }
                Acknowledgement::Diverged { last_sequence, resume_after } => {
                    self.progress.last_acknowledged = last_sequence;
                    reader.seek(resume_after);
                    return Ok(());
                }
            }
        }
    }
}

impl<S: Sink> Delivery for OrderedDelivery<S> {
    fn deliver_batch<'a>(
        &'a mut self,
        reader: &'a mut EventReader,
    ) -> LocalBoxFuture<'a, Result<(), SinkError>> {
        self.read_and_send(reader).boxed_local()
    }

    fn serialize_state(&self) -> Value {
        json!(StoredState { progress: self.progress, sink_state: self.sink.serialize_state() })
    }

    fn restore_state(&mut self, state: &Value) -> serde_json::Result<()> {
        self.progress = Progress::deserialize(state)?;
        self.sink.restore_state(state)
    }

    fn build_report(&self) -> DeliveryReport {
        let first_pending = self.get_first_undelivered_sequence();
        DeliveryReport { first_pending, ..DeliveryReport::default() }
    }

    fn get_first_undelivered_sequence(&self) -> Option<Sequence> {
        self.progress.get_retry_position().map(Sequence::next)
    }

    fn discard_through(&mut self, last_deleted: Sequence) {
        self.progress.batch_start = Some(last_deleted);
    }
}
