//! A connection's unsent responses and events, and its limit on calls in flight.
//!
//! A call is in flight from its admission until its response is written to the socket.

use std::{collections::VecDeque, io};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::Notify,
};

use super::rpc::{self, CallId, RpcResult};

/// No call is admitted while this many permits are held.
const MAX_IN_FLIGHT_PERMITS: usize = 256;
/// The extra permits of a call with a large response. They limit such calls to four in flight.
const LARGE_RESPONSE_PERMITS: usize = MAX_IN_FLIGHT_PERMITS / 4;
/// When the buffer reaches this size, further responses are queued without being serialized.
const FULL_BUFFER_BYTES: usize = 64 << 10;
/// A new buffer is allocated with this many bytes per call in flight.
const TYPICAL_RESPONSE_BYTES: usize = 256;
const MAX_INITIAL_BUFFER_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct WriteQueue {
    state: Mutex<QueueState>,
    /// Wakes the writer task.
    output_available: Notify,
    /// Wakes the reader task.
    permit_available: Notify,
    /// Wakes the subscription tasks.
    buffer_available: Notify,
}

/// The permits of one call in flight. They are released when the call's response is written.
///
/// This is not a semaphore permit, because `acquire_extra_permits` may exceed the limit.
pub struct InFlightPermit {
    count: usize,
}

#[derive(Default)]
struct QueueState {
    batch: Batch,
    /// Responses that arrived while the buffer was full, oldest first.
    deferred_responses: VecDeque<DeferredResponse>,
    held_permit_count: usize,
    /// True if no more calls are admitted and no more events are sent.
    is_draining: bool,
}

/// Serialized output for one write to the socket.
#[derive(Default)]
struct Batch {
    buffer: Vec<u8>,
    /// The permits of the responses in `buffer`.
    permit_count: usize,
}

struct DeferredResponse {
    permit: InFlightPermit,
    id: CallId,
    result: RpcResult,
}

impl QueueState {
    fn is_full(&self) -> bool {
        self.batch.buffer.len() >= FULL_BUFFER_BYTES || !self.deferred_responses.is_empty()
    }
}

impl Batch {
    fn append_response(&mut self, permit: InFlightPermit, id: &CallId, result: &RpcResult) {
        rpc::write_response(&mut self.buffer, id, result);
        self.permit_count += permit.count;
    }
}

impl WriteQueue {
    /// Waits until another call can be admitted. Returns `None` if the queue is draining.
    pub async fn acquire_permit(&self) -> Option<InFlightPermit> {
        loop {
            {
                let mut state = self.state.lock();
                if state.is_draining {
                    return None;
                } else if state.held_permit_count < MAX_IN_FLIGHT_PERMITS {
                    state.held_permit_count += 1;
                    return Some(InFlightPermit { count: 1 });
                }
            }
            self.permit_available.notified().await;
        }
    }

    /// Adds `LARGE_RESPONSE_PERMITS` to `permit`, without waiting.
    pub fn acquire_extra_permits(&self, permit: &mut InFlightPermit) {
        permit.count += LARGE_RESPONSE_PERMITS;
        self.state.lock().held_permit_count += LARGE_RESPONSE_PERMITS;
    }

    /// Releases `permit` without a response.
    pub fn release_unused_permit(&self, permit: InFlightPermit) {
        self.release_permits(permit.count);
        // If the queue is draining, the writer may be waiting for this last permit.
        self.output_available.notify_one();
    }

    /// Queues `result` as the response to the call `id`, which holds `permit`.
    pub fn push_response(&self, permit: InFlightPermit, id: CallId, result: RpcResult) {
        let mut state = self.state.lock();
        if state.batch.buffer.is_empty() {
            let expected_bytes = TYPICAL_RESPONSE_BYTES * state.held_permit_count;
            state.batch.buffer.reserve(expected_bytes.min(MAX_INITIAL_BUFFER_BYTES));
            self.output_available.notify_one();
        }
        if state.is_full() {
            state.deferred_responses.push_back(DeferredResponse { permit, id, result });
        } else {
            state.batch.append_response(permit, &id, &result);
        }
    }

    /// Queues `event_json` after all earlier responses, waiting while the buffer is full.
    ///
    /// Never resolves if the queue is draining, because the cause may be an expired credential.
    pub async fn push_event(&self, event_json: &[u8]) {
        loop {
            // Created before the check, so that a notification just after the check is not lost.
            let buffer_available = self.buffer_available.notified();
            {
                let mut state = self.state.lock();
                if !state.is_draining && !state.is_full() {
                    rpc::write_event(&mut state.batch.buffer, event_json);
                    break;
                }
            }
            buffer_available.await;
        }
        self.output_available.notify_one();
    }

    /// Stops admitting calls and events. Calls in flight still get their responses.
    pub fn start_draining(&self) {
        self.state.lock().is_draining = true;
        self.output_available.notify_one();
    }

    /// Writes queued output to `writer`. Returns when the queue is draining and no call is in flight.
    pub async fn run_write_loop(&self, writer: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        while !self.is_drained() {
            self.output_available.notified().await;
            while let Some(batch) = self.take_batch() {
                writer.write_all(&batch.buffer).await?;
                writer.flush().await?;
                self.release_permits(batch.permit_count);
            }
        }
        Ok(())
    }

    fn is_drained(&self) -> bool {
        let state = self.state.lock();
        state.is_draining && state.held_permit_count == 0
    }

    /// Fills the batch from the deferred responses and removes it. Returns `None` if it is empty.
    fn take_batch(&self) -> Option<Batch> {
        let mut state = self.state.lock();
        if state.is_full() {
            self.buffer_available.notify_waiters();
        }
        while state.batch.buffer.len() < FULL_BUFFER_BYTES
            && let Some(response) = state.deferred_responses.pop_front()
        {
            state.batch.append_response(response.permit, &response.id, &response.result);
        }
        (!state.batch.buffer.is_empty()).then(|| std::mem::take(&mut state.batch))
    }

    fn release_permits(&self, permit_count: usize) {
        let mut state = self.state.lock();
        if state.held_permit_count >= MAX_IN_FLIGHT_PERMITS {
            self.permit_available.notify_one();
        }
        state.held_permit_count -= permit_count;
    }
}
