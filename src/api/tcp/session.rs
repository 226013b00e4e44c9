//! A connection's reader task: authenticates the client, and submits its calls in order.
//!
//! A call holds an in-flight permit of the connection until its response is written, and bytes of
//! the gateway's call budget until the engine responds. The socket is not read while either is
//! unavailable. So a client that stops reading blocks only its own connection.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::{io::AsyncRead, sync::SemaphorePermit, task::spawn_local};
use tokio_util::task::AbortOnDropHandle;

use super::{
    connection::Connection,
    envelope_scanner::scan_envelope,
    line_splitter::{Line, LineSplitter},
    rpc::{self, Call, CallId, RpcError, RpcResult, RpcSuccess},
    subscriptions::{SubscriptionSender, SubscriptionSet},
    write_queue::InFlightPermit,
};
use crate::{
    api::{Command, access, command::EmptyParams, json, redact_result},
    domain::{CommandError, Identity},
    engine::{Request, RequestContext},
    outbox::feeds::{Subscription, Topic},
    protocol::CommandResult,
};

const MAX_LINE_BYTES_BEFORE_HELLO: usize = 8 << 10;
/// What a call costs the budget in addition to its line: its messages and its pending response.
const CALL_OVERHEAD_BYTES: usize = 512;
/// After a call has waited this long for admission, the read buffer counts against the input limit.
const STALL_THRESHOLD: Duration = Duration::from_secs(1);

pub struct Session {
    connection: Arc<Connection>,
    /// `None` unless the last `hello` succeeded.
    login: Option<Login>,
    /// Cleared by each `hello`, because the new identity may not have access to the same feeds.
    subscriptions: SubscriptionSet,
}

struct Login {
    identity: Arc<Identity>,
    /// Drains the connection when the credential expires or is revoked.
    _expiry_task: AbortOnDropHandle<()>,
}

/// The resources that a call holds once it is admitted.
struct Admission<'a> {
    in_flight_permit: InFlightPermit,
    budget_permit: SemaphorePermit<'a>,
}

/// What to do with a parsed call.
enum Action {
    Submit(RequestContext, Request),
    /// Respond immediately, without the engine.
    Respond(RpcSuccess),
}

impl Session {
    pub fn new(connection: Arc<Connection>) -> Session {
        Session { connection, login: None, subscriptions: SubscriptionSet::default() }
    }

    /// Handles calls from `reader` until the input ends or the write queue starts draining. Then
    /// discards any further input until the client closes the connection.
    pub async fn run_read_loop(mut self, mut reader: impl AsyncRead + Unpin) {
        let connection = self.connection.clone();
        let mut splitter = LineSplitter::default();
        let mut is_open = true;
        'read: while is_open {
            let reservation = splitter.get_partial_line_bytes().map(|line_bytes| {
                connection.reserve_buffer(&connection.gateway.input_limiter, line_bytes)
            });
            if reservation.is_some() {
                // Lets evicted connections free their buffers before this buffer grows.
                tokio::task::yield_now().await;
            }
            // After a read error, an incomplete line is discarded and not executed.
            let Ok(has_more_input) = splitter.read_from(&mut reader).await else { break };
            drop(reservation);
            let buffer_bytes = splitter.get_buffer_capacity();
            let mut has_authenticated_line = false;
            while let Some(line) = splitter.next_line(self.get_max_line_bytes()) {
                let Some(admission) = admit_call(&connection, &line, buffer_bytes).await else {
                    break 'read;
                };
                if let Some((id, context, request)) = self.parse_fast_path(&line) {
                    self.submit_request(admission, id, context, request);
                } else {
                    self.handle_line(admission, line).await;
                }
                has_authenticated_line = self.login.is_some();
            }
            if has_authenticated_line {
                connection.extend_idle_deadline();
            }
            is_open = has_more_input;
        }
        connection.write_queue.start_draining();
        if is_open {
            let _ = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await;
        }
    }

    fn get_max_line_bytes(&self) -> usize {
        let role = self.login.as_ref().map(|login| login.identity.caller.role);
        role.map_or(MAX_LINE_BYTES_BEFORE_HELLO, access::get_max_request_bytes)
    }

    /// Parses `line` with the envelope scanner. Returns `None` if the line is not a valid command or
    /// needs the full parser. `handle_line` then parses the line again.
    fn parse_fast_path(&self, line: &Line<'_>) -> Option<(CallId, RequestContext, Request)> {
        let identity = &self.login.as_ref()?.identity;
        let Line::Complete(bytes) = line else { return None };
        // The rate limit of a customer or guest must be checked before the parameters are parsed.
        if identity.caller.role.is_shopper() {
            return None;
        }
        let (id, call) = scan_envelope(bytes)?;
        let command = Command::find_by_name(&call.method)?;
        let (context, request) = command.parse(call.params, identity.clone()).ok()?;
        Some((id, context, request))
    }

    /// Parses `line` with the full parser, and either submits the call or responds to it.
    async fn handle_line(&mut self, admission: Admission<'_>, line: Line<'_>) {
        let (id, call) = match line {
            Line::Complete(bytes) => rpc::parse_call(bytes),
            Line::TooLong => {
                let limit_bytes = self.get_max_line_bytes();
                (CallId::NULL, Err(CommandError::TooLarge { subject: "line", limit_bytes }.into()))
            }
        };
        let action = match call {
            // Boxed, so that the state of authentication does not enlarge every reader task.
            Ok(call) if call.method == "hello" => Box::pin(self.handle_hello(call.params)).await,
            Ok(call) => self.handle_call(&call),
            Err(error) => Err(error),
        };
        match action {
            Ok(Action::Submit(context, request)) => {
                self.submit_request(admission, id, context, request);
            }
            Ok(Action::Respond(success)) => self.send_response(admission, id, Ok(success)),
            Err(error) => self.send_response(admission, id, Err(error)),
        }
    }

    /// Replaces the session's identity. If the token is invalid, the session is left with none.
    async fn handle_hello(&mut self, params: &str) -> Result<Action, RpcError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Hello {
            token: String,
        }
        let Hello { token } = json::parse_json(PhantomData, params)?;
        self.login = None;
        self.subscriptions = SubscriptionSet::default();
        let connection = self.connection.clone();
        let (identity, expiry) =
            connection.gateway.authenticator.authenticate_credential(&token).await?;
        let expiry_task = AbortOnDropHandle::new(spawn_local(async move {
            expiry.wait_until_expired().await;
            connection.write_queue.start_draining();
        }));
        self.login = Some(Login { identity: identity.clone(), _expiry_task: expiry_task });
        Ok(Action::Respond(RpcSuccess::Hello(identity)))
    }

    /// Handles any method except `hello`.
    fn handle_call(&mut self, call: &Call<'_>) -> Result<Action, RpcError> {
        let Some(Login { identity, .. }) = &self.login else {
            let message = "the first call must be hello";
            return Err(CommandError::Unauthenticated { message }.into());
        };
        self.connection.gateway.authenticator.check_rate_limit(identity)?;
        match &*call.method {
            "ping" => {
                let EmptyParams {} = json::parse_json(PhantomData, call.params)?;
                Ok(Action::Respond(RpcSuccess::Empty))
            }
            "feed.unsubscribe" => {
                let topic = json::parse_json(PhantomData::<Topic>, call.params).map_err(|_| {
                    let message = "expected exactly one field, either store_id or order_id";
                    CommandError::invalid_request("params", message)
                })?;
                self.subscriptions.remove_topic(&topic);
                Ok(Action::Respond(RpcSuccess::Empty))
            }
            method => {
                let command = Command::find_by_name(method)
                    .ok_or_else(|| RpcError::method_not_found(method))?;
                let (context, request) = command.parse(call.params, identity.clone())?;
                Ok(Action::Submit(context, request))
            }
        }
    }

    fn send_response(&self, admission: Admission<'_>, id: CallId, result: RpcResult) {
        self.connection.write_queue.push_response(admission.in_flight_permit, id, result);
    }

    /// Submits `request` to the engine, with a callback that queues the response to the call `id`.
    fn submit_request(
        &mut self,
        admission: Admission<'_>,
        id: CallId,
        context: RequestContext,
        request: Request,
    ) {
        let subscription_sender = match request.get_subscription_topic() {
            Some(topic) => match self.subscriptions.add_topic(topic, &self.connection) {
                Ok(sender) => Some(sender),
                Err(error) => return self.send_response(admission, id, Err(error.into())),
            },
            None => None,
        };
        let Admission { mut in_flight_permit, budget_permit } = admission;
        let role = context.identity.caller.role;
        // A cart can also be large, and a customer or guest needs few calls in flight.
        if request.classify().has_large_response || role.is_shopper() {
            self.connection.write_queue.acquire_extra_permits(&mut in_flight_permit);
        }
        // The callback releases the bytes. An owned permit would add an `Arc` clone to each call.
        let budget_bytes = budget_permit.num_permits();
        budget_permit.forget();
        let connection = self.connection.clone();
        self.connection.gateway.engine.submit(context, request, move |result| {
            connection.gateway.call_budget.add_permits(budget_bytes);
            let result = redact_result(result, role);
            deliver_result(&connection, in_flight_permit, id, result, subscription_sender);
        });
    }
}

/// Waits for the resources that the call in `line` needs. Returns `None` if `connection` is draining.
///
/// After `STALL_THRESHOLD`, reserves `buffer_bytes`, the read buffer's size, in the input limiter.
async fn admit_call<'a>(
    connection: &'a Connection,
    line: &Line<'_>,
    buffer_bytes: usize,
) -> Option<Admission<'a>> {
    let Connection { gateway, write_queue, .. } = connection;
    let line_bytes = match line {
        Line::Complete(bytes) => bytes.len(),
        Line::TooLong => 0,
    };
    let budget_bytes = (line_bytes + CALL_OVERHEAD_BYTES) as u32;
    let acquire_resources = async {
        // In this order, a connection that is blocked on its own limit holds no shared budget.
        let in_flight_permit = write_queue.acquire_permit().await?;
        if let Ok(budget_permit) = gateway.call_budget.try_acquire_many(budget_bytes) {
            return Some(Admission { in_flight_permit, budget_permit });
        }
        // The credential may be revoked during the wait, so the in-flight permit is acquired again.
        write_queue.release_unused_permit(in_flight_permit);
        let budget_permit = gateway.call_budget.acquire_many(budget_bytes).await.ok()?;
        let in_flight_permit = write_queue.acquire_permit().await?;
        Some(Admission { in_flight_permit, budget_permit })
    };
    let reserve_after_stall = async {
        tokio::time::sleep(STALL_THRESHOLD).await;
        let _reservation = connection.reserve_buffer(&gateway.input_limiter, buffer_bytes);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        admission = acquire_resources => admission,
        never = reserve_after_stall => never,
    }
}

/// Queues the engine's `result` for the call `id`. For a subscription, then starts its events.
fn deliver_result(
    connection: &Connection,
    permit: InFlightPermit,
    id: CallId,
    result: CommandResult,
    subscription_sender: Option<SubscriptionSender>,
) {
    match (result, subscription_sender) {
        (Ok(response), Some(sender)) => {
            let subscription = response
                .downcast::<Subscription>()
                .expect("a subscribe request returns a Subscription");
            let json = serde_json::value::to_raw_value(&subscription.build_response())
                .expect("a subscription response serializes to JSON");
            connection.write_queue.push_response(permit, id, Ok(RpcSuccess::Serialized(json)));
            // Fails if the client has already unsubscribed, which drops the subscription.
            let _ = sender.send(subscription);
        }
        (result, _) => {
            let result = result.map(RpcSuccess::Command).map_err(RpcError::from);
            connection.write_queue.push_response(permit, id, result);
        }
    }
}
