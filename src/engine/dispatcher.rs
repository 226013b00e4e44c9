//! Takes requests from the engine's queue, applies admission control, and routes each one to its
//! actor or handler.

use std::{future, mem, rc::Rc, task::Poll};

use super::{
    Request, RequestClass, RequestContext,
    actors::{CartMessage, OrderMessage, Registries, StoreMessage},
    checkpoint_status::CheckpointStatus,
    handle::{Submission, SubmissionQueue},
    handlers::{AlertHandler, ListHandler, MenuHandler, SinkHandler, StatsHandler, TokenHandler},
    log_appender::LogAppender,
    pending_responses::{PendingResponses, RequestId},
    storage_capacity::StorageCapacity,
};
use crate::{
    domain::{CommandError, Role},
    protocol::CommandResult,
};

/// The number of pending requests above which sheddable requests are rejected. It is about 100 ms of
/// work, and more than one request from each connection.
pub const MAX_PENDING_REQUESTS: usize = 32_768;
/// The actors run after each batch, while their mailboxes are still in the CPU's cache. With 1,024
/// requests in flight, that gives 20% more throughput than dispatching them all first.
const RECEIVE_BATCH_SIZE: usize = 64;

pub struct Dispatcher {
    pub log: Rc<LogAppender>,
    pub responses: Rc<PendingResponses>,
    pub capacity: Rc<StorageCapacity>,
    pub checkpoints: Rc<CheckpointStatus>,
    pub registries: Registries,
    pub alerts: AlertHandler,
    pub lists: Rc<ListHandler>,
    pub menus: MenuHandler,
    pub sinks: Rc<SinkHandler>,
    pub stats: StatsHandler,
    pub tokens: Rc<TokenHandler>,
    pub is_read_only: bool,
}

/// A request that is registered with [`PendingResponses`].
struct RegisteredRequest {
    context: RequestContext,
    request: Request,
    request_id: RequestId,
}

impl Dispatcher {
    /// Handles the requests from `queue`, in order.
    pub async fn run(self, mut queue: SubmissionQueue) {
        let mut batch = Vec::with_capacity(RECEIVE_BATCH_SIZE);
        // The requests that wait for the next checkpoint to begin.
        let mut deferred_requests = Vec::new();
        let mut was_actor_request = false;
        loop {
            tokio::select! {
                biased;
                () = self.checkpoints.wait_for_backlog_change() => {
                    mem::take(&mut deferred_requests)
                        .into_iter()
                        .for_each(|request| self.dispatch_request(request));
                }
                count = queue.receive_batch(&mut batch, RECEIVE_BATCH_SIZE) => if count == 0 {
                    return;
                },
            }
            for submission in batch.drain(..) {
                // A handler runs immediately and an actor runs later. Without this yield, a pipelined
                // `token.create` would overtake the `store.put` that creates its store.
                let is_actor_request = is_for_actor(&submission.request);
                if mem::replace(&mut was_actor_request, is_actor_request) && !is_actor_request {
                    yield_to_runnable_tasks().await;
                }
                self.admit_request(submission, &mut deferred_requests);
            }
            if !queue.is_empty() {
                yield_to_runnable_tasks().await;
            }
        }
    }

    /// Rejects `submission`, adds it to `deferred_requests`, or dispatches it.
    fn admit_request(
        &self,
        submission: Submission,
        deferred_requests: &mut Vec<RegisteredRequest>,
    ) {
        let Submission { context, request, respond, queue_position } = submission;
        let RequestClass { kind, is_sheddable, .. } = request.classify();
        if self.is_read_only && kind.is_write() {
            let message = "this server is read-only, because it serves a past state";
            return respond(Err(CommandError::forbidden(message)));
        }
        let request_id = self.responses.register_request(kind, respond);
        // Requests wait first for this thread, and then for the disk.
        let waiting_count = queue_position.max(self.responses.get_pending_count());
        if is_sheddable && waiting_count > MAX_PENDING_REQUESTS {
            return self.responses.respond_now(request_id, Err(CommandError::Overloaded));
        }
        let must_wait = if deferred_requests.is_empty() {
            is_sheddable && self.capacity.must_wait_for_checkpoint()
        } else {
            // Later requests to stores and carts must not overtake the deferred ones.
            matches!(request, Request::Store(..) | Request::Cart(..) | Request::MergeCart(..))
        };
        let request = RegisteredRequest { context, request, request_id };
        if must_wait { deferred_requests.push(request) } else { self.dispatch_request(request) }
    }

    fn dispatch_request(&self, request: RegisteredRequest) {
        let RegisteredRequest { context, request, request_id } = request;
        let Registries { orders, carts, stores } = &self.registries;
        let (result, dependency_lsn) = match request {
            Request::Order(order_id, request) => {
                return orders.send(&order_id, OrderMessage::Request(context, request, request_id));
            }
            Request::Store(store_id, request) => {
                let is_customer = context.identity.caller.role == Role::Customer;
                let Some(cart_id) = is_customer.then(|| context.identity.cart_id.clone()).flatten()
                else {
                    return stores
                        .send(&store_id, StoreMessage::Request(context, request, request_id));
                };
                let message = CartMessage::ForwardToStore(store_id, context, request, request_id);
                return carts.send(&cart_id, message);
            }
            Request::Cart(cart_id, request) => {
                return carts.send(&cart_id, CartMessage::Request(context, request, request_id));
            }
            Request::MergeCart(cart_id, merge, returns) => {
                return match merge.validate(&cart_id) {
                    Ok(()) => carts.send_merge(merge.from, &cart_id, context, returns, request_id),
                    Err(error) => self.responses.respond_now(request_id, Err(error)),
                };
            }
            Request::ListOrders(query, returns) => {
                let lists = self.lists.clone();
                return self.respond_from_task(request_id, async move {
                    returns.wrap(Ok(lists.list_orders(context.identity, query).await))
                });
            }
            Request::ListLedger(query, returns) => {
                let lists = self.lists.clone();
                return self.respond_from_task(request_id, async move {
                    returns.wrap(lists.list_ledger(query).await)
                });
            }
            Request::WriteToken(command, returns) => {
                let result = self.tokens.write_token(context, command);
                let tokens = self.tokens.clone();
                return self.respond_from_task(request_id, async move {
                    tokens.wait_until_effective().await;
                    returns.wrap(result)
                });
            }
            Request::ResolveDeadLetters(name, command, returns) => {
                let result = self.sinks.resolve_dead_letters(context, name, command);
                return self
                    .respond_from_task(request_id, async move { returns.wrap(result.await) });
            }
            Request::ListSinks(returns) => {
                let result = returns.wrap(Ok(self.sinks.list_sinks()));
                return self.responses.respond_now(request_id, result);
            }
            Request::GetCaller(returns) => {
                let result = returns.wrap(Ok(self.tokens.describe_caller(&context.identity)));
                return self.responses.respond_now(request_id, result);
            }
            Request::PutMenu(menu_id, menu, returns) => (
                returns.wrap(self.menus.put_menu(context, &menu_id, menu)),
                self.menus.get_last_lsn(&menu_id),
            ),
            Request::GetMenu(menu_id, returns) => {
                (returns.wrap(self.menus.get_menu(&menu_id)), self.menus.get_last_lsn(&menu_id))
            }
            Request::ListStores(returns) => {
                let (stores, dependency_lsn) = self.lists.list_stores();
                (returns.wrap(Ok(stores)), dependency_lsn)
            }
            Request::ListTokens(returns) => {
                (returns.wrap(Ok(self.tokens.list_tokens())), self.tokens.get_last_lsn())
            }
            Request::ListAlerts(returns) => {
                (returns.wrap(Ok(self.alerts.list_alerts())), self.alerts.get_last_lsn())
            }
            Request::ClearAlert(request, returns) => (
                returns.wrap(self.alerts.clear_alert(context, request)),
                self.alerts.get_last_lsn(),
            ),
            Request::InvalidReport(report) => {
                (Err(self.alerts.raise_invalid_report(context, *report)), self.log.get_last_lsn())
            }
            Request::GetStats(query, returns) => {
                (returns.wrap(self.stats.get_stats(query)), self.log.get_last_lsn())
            }
        };
        self.responses.respond_after_commit(dependency_lsn, request_id, result);
    }

    /// Responds with the output of `task`, which must itself wait for the records that it reveals.
    fn respond_from_task(
        &self,
        request_id: RequestId,
        task: impl Future<Output = CommandResult> + 'static,
    ) {
        let responses = self.responses.clone();
        actix::spawn(async move { responses.respond_now(request_id, task.await) });
    }
}

/// Requeues the current task behind the tasks that are runnable now. Unlike `tokio::task::yield_now`,
/// it does not wait for the sockets to be polled.
async fn yield_to_runnable_tasks() {
    let mut has_yielded = false;
    future::poll_fn(|context| {
        if mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

fn is_for_actor(request: &Request) -> bool {
    matches!(
        request,
        Request::Order(..) | Request::Store(..) | Request::Cart(..) | Request::MergeCart(..)
    )
}
