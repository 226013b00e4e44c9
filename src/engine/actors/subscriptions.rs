//! Sends the first response of a subscription, for order and store actors.

use std::rc::Rc;

use docket_wal::Lsn;

use crate::{
    engine::{
        log_appender::LogAppender,
        pending_responses::{PendingResponses, RequestId},
    },
    outbox::feeds::{SubscribeRequest, Subscription},
    protocol::Returns,
};

#[derive(Clone)]
pub struct SubscriptionResponder {
    pub log: Rc<LogAppender>,
    pub responses: Rc<PendingResponses>,
}

impl SubscriptionResponder {
    /// Calls `subscribe` with the last LSN appended, and responds with the subscription once that LSN
    /// is committed. If `request` resumes after a sequence, it first finds the missed records, which
    /// can be read from the log only after they are committed.
    pub fn subscribe_and_respond(
        &self,
        request: SubscribeRequest,
        returns: Returns<Subscription>,
        request_id: RequestId,
        subscribe: impl FnOnce(Lsn) -> Subscription,
    ) {
        let last_lsn = self.log.get_last_lsn();
        let mut subscription = subscribe(last_lsn);
        let SubscriptionResponder { log, responses } = self.clone();
        actix::spawn(async move {
            log.wait_for_commit(last_lsn).await;
            if let Some(sequence) = request.after {
                subscription.resume_after(sequence, log.get_reader().last_deleted_lsn()).await;
            }
            responses.respond_now(request_id, returns.wrap(Ok(subscription)));
        });
    }
}
