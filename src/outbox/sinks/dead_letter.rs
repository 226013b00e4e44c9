//! The commands `sink.retry` and `sink.discard`, which act on parked (dead-lettered) events.
//!
//! A command has two phases. The sink's worker pauses and returns a [`PreparedCommand`]. The engine
//! logs the command, and then calls [`PreparedCommand::commit`].

use docket_wal::Lsn;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::{
    domain::{CommandError, Label},
    outbox::Sequence,
    storage::{SinkAction, SinkCommand},
};

#[derive(Debug)]
pub enum DeadLetterCommand {
    Retry(RetryParked),
    Discard(DiscardEvent),
}

impl From<DeadLetterCommand> for SinkAction {
    fn from(command: DeadLetterCommand) -> SinkAction {
        match command {
            DeadLetterCommand::Retry(RetryParked { subject }) => SinkAction::Retry { subject },
            DeadLetterCommand::Discard(DiscardEvent { sequence }) => {
                SinkAction::Discard { sequence: sequence.0 }
            }
        }
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryParked {
    /// The subject to retry. Defaults to every parked subject.
    pub subject: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscardEvent {
    /// The sequence of an event that `sink.list` shows as parked.
    pub sequence: Sequence,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "DeadLetter")]
pub struct DeadLetterResult {
    pub name: Label,
    /// The number of events that were retried or discarded.
    pub events: usize,
}

/// Asks a sink's thread to prepare `action`.
pub(super) struct PrepareRequest {
    pub action: SinkAction,
    pub prepared_sender: oneshot::Sender<Result<PreparedCommand, CommandError>>,
}

/// A command for which its sink has paused. Dropping it aborts the command.
pub struct PreparedCommand {
    pub command: SinkCommand,
    pub(super) commit_sender: oneshot::Sender<Lsn>,
    pub(super) applied_receiver: oneshot::Receiver<()>,
}

impl PreparedCommand {
    /// Waits until the sink has applied the command, whose record at `lsn` must be committed. If
    /// the worker has stopped, the command is applied at the next startup.
    pub async fn commit(self, lsn: Lsn) {
        let _ = self.commit_sender.send(lsn);
        let _ = self.applied_receiver.await;
    }
}
