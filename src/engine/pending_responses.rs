//! Every response leaves the engine through here, and only after the last record that it depends on
//! is committed. That includes the responses to reads, and errors.

use std::{cell::RefCell, collections::VecDeque, rc::Rc, time::Instant};

use docket_wal::Lsn;
use slab::Slab;

use super::{Shared, log_appender::LogAppender, metrics::CommandMetrics};
use crate::protocol::{CommandResult, stats::CommandKind};

/// Identifies a request that has no response yet. Sending the response consumes it.
pub struct RequestId(usize);

pub struct PendingResponses {
    log: Rc<LogAppender>,
    metrics: Shared<CommandMetrics>,
    requests: RefCell<Slab<PendingRequest>>,
    /// A FIFO queue. A response is sent when its LSN and those of all earlier entries are committed.
    queue: RefCell<VecDeque<QueuedResponse>>,
}

struct PendingRequest {
    respond: Box<dyn FnOnce(CommandResult)>,
    kind: CommandKind,
    start_time: Instant,
}

struct QueuedResponse {
    dependency_lsn: Lsn,
    request_id: RequestId,
    result: CommandResult,
}

impl PendingResponses {
    pub fn new(log: Rc<LogAppender>, metrics: Shared<CommandMetrics>) -> PendingResponses {
        PendingResponses { log, metrics, requests: RefCell::default(), queue: RefCell::default() }
    }

    /// Stores the callback `respond` of a request of `kind`, and starts to measure its latency.
    pub fn register_request(
        &self,
        kind: CommandKind,
        respond: Box<dyn FnOnce(CommandResult)>,
    ) -> RequestId {
        let request = PendingRequest { respond, kind, start_time: Instant::now() };
        RequestId(self.requests.borrow_mut().insert(request))
    }

    /// Returns the number of requests that have no response yet.
    pub fn get_pending_count(&self) -> usize {
        self.requests.borrow().len()
    }

    /// Sends `result` once `dependency_lsn` is committed. `dependency_lsn` is the last record, of any
    /// aggregate, that `result` reveals.
    pub fn respond_after_commit(
        &self,
        dependency_lsn: Lsn,
        request_id: RequestId,
        result: CommandResult,
    ) {
        if self.log.is_committed(dependency_lsn) {
            self.respond_now(request_id, result);
        } else {
            self.queue.borrow_mut().push_back(QueuedResponse {
                dependency_lsn,
                request_id,
                result,
            });
        }
    }

    /// Sends a `result` that reveals no uncommitted record.
    pub fn respond_now(&self, request_id: RequestId, result: CommandResult) {
        self.send_response(request_id, result, Instant::now());
    }

    /// Sends the queued responses that depend on no record after `committed_lsn`.
    pub fn send_committed(&self, committed_lsn: Lsn) {
        let now = Instant::now();
        let is_ready = |response: &mut QueuedResponse| response.dependency_lsn <= committed_lsn;
        let pop_ready = || self.queue.borrow_mut().pop_front_if(is_ready);
        while let Some(response) = pop_ready() {
            self.send_response(response.request_id, response.result, now);
        }
    }

    fn send_response(&self, request_id: RequestId, result: CommandResult, now: Instant) {
        // The request is missing only after `close`.
        let Some(request) = self.requests.borrow_mut().try_remove(request_id.0) else { return };
        let latency = now - request.start_time;
        self.metrics.borrow_mut().record_response(request.kind, latency, result.as_ref().err());
        (request.respond)(result);
    }

    /// Sends the responses that the closed log has committed, and drops every other callback.
    pub fn close(&self) {
        self.send_committed(self.log.get_committed_lsn());
        self.requests.take();
    }
}
