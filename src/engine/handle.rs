//! The only interface between a listener and the engine.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use tokio::sync::mpsc;

use super::{Request, RequestContext};
use crate::protocol::CommandResult;

/// Submits requests to the engine from any thread.
///
/// The queue has no bound: each listener limits its own requests in flight, and the engine sheds
/// new orders when too many requests are waiting.
#[derive(Clone)]
pub struct EngineHandle {
    sender: mpsc::UnboundedSender<Submission>,
    queue_length: Arc<AtomicUsize>,
}

/// The engine's end of the queue.
pub(super) struct SubmissionQueue {
    receiver: mpsc::UnboundedReceiver<Submission>,
    queue_length: Arc<AtomicUsize>,
}

/// A request in the engine's queue.
pub(super) struct Submission {
    pub context: RequestContext,
    pub request: Request,
    pub respond: Box<dyn FnOnce(CommandResult) + Send>,
    /// The number of requests that were in the queue when this one was submitted.
    pub queue_position: usize,
}

impl EngineHandle {
    /// Returns a handle, and the engine's end of its queue.
    pub(super) fn create() -> (EngineHandle, SubmissionQueue) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let queue_length = Arc::<AtomicUsize>::default();
        let handle = EngineHandle { sender, queue_length: queue_length.clone() };
        (handle, SubmissionQueue { receiver, queue_length })
    }

    /// Queues `request`. Requests for the same order, cart or store take effect in the order
    /// submitted, even if the caller has disconnected.
    ///
    /// `respond` runs once, on the engine thread, when every record that the result depends on is
    /// committed. If the engine stops first, `respond` is dropped without being called.
    pub fn submit(
        &self,
        context: RequestContext,
        request: Request,
        respond: impl FnOnce(CommandResult) + Send + 'static,
    ) {
        let queue_position = self.queue_length.fetch_add(1, Relaxed);
        let respond = Box::new(respond);
        let _ = self.sender.send(Submission { context, request, respond, queue_position });
    }
}

impl SubmissionQueue {
    /// Waits for a request, and moves up to `limit` requests to `batch`. Returns their number, which
    /// is 0 only if every handle has been dropped.
    pub async fn receive_batch(&mut self, batch: &mut Vec<Submission>, limit: usize) -> usize {
        let count = self.receiver.recv_many(batch, limit).await;
        self.queue_length.fetch_sub(count, Relaxed);
        count
    }

    pub fn is_empty(&self) -> bool {
        self.receiver.is_empty()
    }
}
