//! The trait for a destination that accepts events in sequence order, in batches.

use serde_json::{Value, json};

use crate::outbox::{Sequence, events::SerializedEvent};

/// A destination for batches of events. An implementation neither reads the log nor retries: after
/// an error, the worker drops the connection, backs off, reconnects and sends every unacknowledged
/// event again.
#[allow(async_fn_in_trait, reason = "the futures run on the worker's thread, so need not be Send")]
pub trait Sink: Send {
    type Connection: Send;

    /// The maximum length of [`Batch::events`].
    const MAX_BATCH_EVENTS: usize;

    async fn connect(&mut self) -> Result<Self::Connection, SinkError>;

    /// Writes a prefix of `batch.events` to `connection`, and returns the last sequence written.
    /// The prefix must have at least one event, unless the batch is empty.
    ///
    /// An empty batch is sent after connecting and periodically while idle, so that the sink can
    /// detect a destination that has lost events.
    async fn send(
        &mut self,
        connection: &mut Self::Connection,
        batch: Batch<'_>,
    ) -> Result<Acknowledgement, SinkError>;

    /// Runs periodic work, such as retention. Called after connecting and between batches.
    async fn run_maintenance(
        &mut self,
        _connection: &mut Self::Connection,
        _last_acknowledged: Sequence,
    ) -> Result<(), SinkError> {
        Ok(())
    }

    /// Returns a JSON object whose fields are added to the state in the cursor file.
    fn serialize_state(&self) -> Value {
        json!({})
    }

    /// Loads the fields that [`Sink::serialize_state`] returned before a restart.
    fn restore_state(&mut self, _state: &Value) -> serde_json::Result<()> {
        Ok(())
    }
}

/// Consecutive events for [`Sink::send`].
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub events: &'a [SerializedEvent],
    /// The last event that the destination is known to have, or `Sequence::ZERO`.
    pub last_acknowledged: Sequence,
    /// An upper bound for the sequence of every event that the log has produced.
    pub last_committed: Sequence,
    /// Identifies the log and the sink, so that a destination's entries can be attributed.
    pub sink_id: &'a str,
}

/// The result of [`Sink::send`].
pub enum Acknowledgement {
    /// The destination has every event up to this sequence.
    Through(Sequence),
    /// Nothing was written, because the destination ends at `last_sequence` instead of
    /// [`Batch::last_acknowledged`]. Delivery continues with the first event after `resume_after`.
    Diverged { last_sequence: Sequence, resume_after: Sequence },
}

/// A failed delivery. The worker retries both variants with exponential back-off.
pub enum SinkError {
    /// A transient failure, such as a lost connection. The sink's state is `retrying`.
    Retryable(anyhow::Error),
    /// Writing would corrupt or evict data at the destination. The sink's state is `stopped`, and
    /// `sink_stopped` is raised.
    Fatal(String),
}

impl<E: Into<anyhow::Error>> From<E> for SinkError {
    fn from(error: E) -> SinkError {
        SinkError::Retryable(error.into())
    }
}
