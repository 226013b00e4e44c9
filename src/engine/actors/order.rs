//! One order's actor.
//!
//! It is active from the order's placement, or from its next message, until the order closes or the
//! registry needs room. Its order is deserialized while it is active, and serialized afterwards.

use std::{cell::Ref, rc::Rc, time::Duration};

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use docket_wal::Lsn;
use tokio::sync::{mpsc, oneshot};

use super::{
    messages::{
        CartMessage, CartRegistry, Claim, OrderMessage, OrderTransaction, StoreMessage,
        StoreRegistry, TransactionResult,
    },
    order_commands::{Decision, build_output, check_access, decide_command},
    registry::{Activation, LookupSource, VirtualActor},
    subscriptions::SubscriptionResponder,
};
use crate::{
    domain::{
        CommandError, OrderId, Role,
        cart::CartId,
        order::{OrderCommand, Outcome, Status},
    },
    engine::{
        Clock, OrderRequest, RequestContext, Shared,
        archive_pool::ArchivePool,
        failed_commands::CommandFailure,
        id_generator::IdGenerator,
        order_timers::{OrderTimers, TimerDeadline},
        pending_responses::{PendingResponses, RequestId},
        record_writer::RecordWriter,
        timer_queue::TimerQueue,
    },
    outbox::feeds::Feeds,
    protocol::{CommandResult, Returns, WriteResult, outputs::OrderWriteOutput},
    storage::{CachedOrder, OrderReceipt, OrderState, StateMachine},
};

/// While refunds are held after a restore, a pending refund checks this often for their release.
const HELD_REFUND_POLL_INTERVAL: Duration = Duration::from_secs(5);

/// The components that every order actor uses.
pub struct OrderDependencies {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub responses: Rc<PendingResponses>,
    pub archive: Rc<ArchivePool>,
    pub ids: Rc<IdGenerator>,
    pub timers: Rc<TimerQueue>,
    pub feeds: Shared<Feeds>,
    pub subscriptions: SubscriptionResponder,
    pub carts: Rc<CartRegistry>,
    pub stores: Rc<StoreRegistry>,
}

pub struct OrderActor {
    activation: Activation<OrderMessage>,
    dependencies: Rc<OrderDependencies>,
}

/// The client that waits for the result of a write. A timeout, a reminder and a claim have none.
struct WriteClient {
    request_id: RequestId,
    returns: Returns<WriteResult<OrderWriteOutput>>,
}

impl Actor for OrderActor {
    type Context = Context<Self>;

    /// Loads the order from the archive if it is not in memory. Only a closed order can be there.
    fn started(&mut self, context: &mut Context<Self>) {
        let order_id = self.get_id();
        if self.dependencies.state.borrow().orders.contains_key(&order_id) {
            return;
        }
        let read = self.dependencies.archive.read_order(order_id).into_actor(self);
        context.wait(read.map(move |order, actor, _| match order {
            Some(order) => {
                let orders = &mut actor.dependencies.state.borrow_mut().orders;
                orders.insert(order_id, CachedOrder::Decoded(order));
                actor.activation.lookup_source = LookupSource::Archive;
            }
            None => actor.activation.lookup_source = LookupSource::NotFound,
        }));
    }

    fn stopped(&mut self, _context: &mut Context<Self>) {
        if self.activation.is_id_active() {
            return;
        }
        let mut state = self.dependencies.state.borrow_mut();
        state.evict_order(self.get_id());
        if let Some(order) = state.orders.get_mut(&self.get_id()) {
            order.encode_in_place();
        }
    }
}

impl Handler<OrderMessage> for OrderActor {
    type Result = ();

    fn handle(&mut self, message: OrderMessage, context: &mut Context<Self>) {
        self.receive_message(message, context);
    }
}

impl VirtualActor for OrderActor {
    type Message = OrderMessage;

    fn get_activation(&mut self) -> &mut Activation<OrderMessage> {
        &mut self.activation
    }

    fn handle_message(&mut self, message: OrderMessage, context: &mut Context<Self>) {
        if let Some(order) = self.dependencies.state.borrow_mut().orders.get_mut(&self.get_id()) {
            order.decode_in_place().preload();
        }
        match message {
            OrderMessage::Request(request_context, request, request_id) => {
                self.handle_request(request_context, request, request_id, context);
            }
            OrderMessage::TimerExpired(deadline) => {
                if let Some(command) = self.handle_timer(deadline) {
                    self.execute_command(RequestContext::new_system(), command, None, context);
                }
            }
            OrderMessage::Claim(claim, restored_lines_sender) => {
                self.handle_claim(*claim, &restored_lines_sender, context);
            }
        }
    }

    fn should_stay_active(&self) -> bool {
        self.get_order().is_ok_and(|state| !state.order.is_closed())
    }
}

impl OrderActor {
    pub fn new(activation: Activation<OrderMessage>, dependencies: Rc<OrderDependencies>) -> Self {
        OrderActor { activation, dependencies }
    }

    fn get_id(&self) -> OrderId {
        self.activation.id
    }

    fn get_order(&self) -> Result<Ref<'_, OrderState>, CommandError> {
        let state = self.dependencies.state.borrow();
        Ref::filter_map(state, |state| state.find_decoded_order(self.get_id()))
            .map_err(|_| CommandError::not_found("order", self.get_id()))
    }

    /// Returns the order if the caller in `request_context` may access it.
    fn get_accessible_order(
        &self,
        request_context: &RequestContext,
    ) -> Result<Ref<'_, OrderState>, CommandError> {
        let order_state = self.get_order()?;
        check_access(&order_state.order, request_context)?;
        Ok(order_state)
    }

    fn handle_request(
        &mut self,
        mut request_context: RequestContext,
        request: OrderRequest,
        request_id: RequestId,
        context: &mut Context<Self>,
    ) {
        let OrderDependencies { state, writer, feeds, subscriptions, .. } = &*self.dependencies;
        match request {
            OrderRequest::Get(returns) => {
                let order = self.get_accessible_order(&request_context);
                self.respond(
                    None,
                    request_id,
                    returns.wrap(order.map(|state| state.order.clone())),
                );
            }
            OrderRequest::Subscribe(request, returns) => {
                let role = request_context.identity.caller.role;
                match self.get_accessible_order(&request_context) {
                    Ok(order) => {
                        subscriptions.subscribe_and_respond(request, returns, request_id, |lsn| {
                            feeds.borrow_mut().subscribe_to_order(&order, role, lsn)
                        });
                    }
                    Err(error) => self.respond(None, request_id, Err(error)),
                }
            }
            OrderRequest::InvalidReport(report) => {
                let currency = self.get_order().ok().map(|state| state.order.details.currency);
                let (alert, error) =
                    report.into_alert_and_error(currency, &state.borrow().alerts.alerts);
                let lsn = writer.append_alert_change(request_context, alert);
                self.respond(Some(lsn), request_id, Err(error));
            }
            OrderRequest::Write(command, returns) => {
                self.add_placing_guest(&mut request_context);
                let client = WriteClient { request_id, returns };
                self.execute_command(request_context, command, Some(client), context);
            }
        }
    }

    /// Lets a customer retry a command that they sent as the guest who placed the order.
    fn add_placing_guest(&self, request_context: &mut RequestContext) {
        if request_context.identity.caller.role == Role::Customer
            && let Ok(state) = self.get_order()
            && state.order.placed_by_role == Role::Guest
            && let Some(guest_cart_id) = CartId::parse(&state.order.get_placing_caller().name)
        {
            request_context.add_guest(guest_cart_id);
        }
    }

    /// Returns the command to run, now that the timer queue has reached `deadline`.
    fn handle_timer(&self, deadline: TimerDeadline) -> Option<OrderCommand> {
        let OrderDependencies { clock, state, timers: timer_queue, .. } = &*self.dependencies;
        let order_id = self.get_id();
        let timers = timer_queue.get_timers(order_id);
        // A command that was ahead in the mailbox may have changed the deadline.
        if timers.get_next_deadline() != Some(deadline) {
            return None;
        }
        let alerts = &state.borrow().alerts;
        let uptime = clock.get_uptime();
        // If both are due, the reminder is too late to be useful.
        if timers.is_timeout_due(TimerDeadline::from_uptime(uptime)) {
            if alerts.is_timeout_held(order_id) {
                timer_queue.update_timers(order_id, OrderTimers::hold_timeout);
                return None;
            }
            let was_server_unavailable = timers.was_server_unavailable();
            return Some(OrderCommand::TimeOut { was_server_unavailable });
        }
        if alerts.is_restore_hold_active()
            && self.get_order().ok()?.order.is_only_refund_retry_due(clock.now())
        {
            let next_poll = TimerDeadline::from_uptime(uptime + HELD_REFUND_POLL_INTERVAL);
            timer_queue.update_timers(order_id, |timers| timers.set_reminder(Some(next_poll)));
            return None;
        }
        timer_queue.update_timers(order_id, |timers| timers.has_reminder_fired = true);
        Some(OrderCommand::Remind)
    }

    fn handle_claim(
        &mut self,
        claim: Claim,
        restored_lines_sender: &mpsc::UnboundedSender<()>,
        context: &mut Context<Self>,
    ) {
        let Ok(state) = self.get_order() else { return };
        let details = &state.order.details;
        if details.customer.guest_id != Some(claim.guest_id)
            || details.get_row() > claim.last_order_row
        {
            return;
        }
        let has_ended_unpaid =
            matches!(state.order.status, Status::PaymentFailed | Status::Canceled);
        if has_ended_unpaid && details.customer.cart_id.is_some() {
            let _ = restored_lines_sender.send(());
        }
        drop(state);
        let request_context = RequestContext::new(claim.identity);
        self.execute_command(request_context, OrderCommand::Claim(claim.user_id), None, context);
    }

    /// Decides `command`, appends its record, and responds to `client`.
    fn execute_command(
        &mut self,
        mut request_context: RequestContext,
        command: OrderCommand,
        client: Option<WriteClient>,
        context: &mut Context<Self>,
    ) {
        let OrderDependencies { clock, state, writer, ids, .. } = &*self.dependencies;
        let decision = self.get_order().and_then(|order| {
            decide_command(
                &state.borrow(),
                &order,
                &command,
                &mut request_context,
                ids,
                clock.now(),
            )
        });
        match decision {
            Err(error) => {
                let dependency_lsn = self.log_failure(&request_context, &command, &error);
                self.respond_to_write(dependency_lsn, client, Err(error));
            }
            Ok(Decision::Respond(output)) => self.respond_to_write(None, client, Ok(output)),
            Ok(Decision::Append(mut record, outcome)) => {
                let result = writer.append_and_apply(&mut record);
                let result = result.and_then(|_| self.build_write_result(&command, outcome));
                self.respond_to_write(None, client, result);
            }
            Ok(Decision::Forward(transaction, outcome)) => {
                let result_receiver = self.forward_transaction(transaction);
                self.lock_until(context, result_receiver, move |actor, result| {
                    // The sender is dropped only if the engine has stopped.
                    let Ok(TransactionResult { dependency_lsn, result }) = result else { return };
                    let result = result.and_then(|_| actor.build_write_result(&command, outcome));
                    actor.respond_to_write(Some(dependency_lsn), client, result);
                });
            }
        }
    }

    /// Sends `transaction` to the order's cart if lines return to it, and otherwise to its store.
    fn forward_transaction(
        &self,
        transaction: Box<OrderTransaction>,
    ) -> oneshot::Receiver<TransactionResult> {
        let OrderDependencies { carts, stores, .. } = &*self.dependencies;
        let (sender, receiver) = oneshot::channel();
        let details = transaction.side_effects.details.clone();
        match details.customer.cart_id.as_deref() {
            Some(cart_id) if transaction.side_effects.ended_unpaid => {
                carts.send(cart_id, CartMessage::RestoreLines(transaction, sender));
            }
            _ => {
                stores.send(&details.store_id, StoreMessage::ApplySideEffects(transaction, sender))
            }
        }
        receiver
    }

    /// Logs that `command` failed with `error`, if incident review needs it. Returns the last record
    /// of another aggregate that the error depends on.
    fn log_failure(
        &self,
        request_context: &RequestContext,
        command: &OrderCommand,
        error: &CommandError,
    ) -> Option<Lsn> {
        let OrderDependencies { clock, writer, .. } = &*self.dependencies;
        let state = self.dependencies.state.borrow();
        let order_id = self.get_id();
        let order = state.find_decoded_order(order_id).map(|state| &state.order);
        let store = order.and_then(|order| state.stores.get(&order.details.store_id));
        let store_lsn = store.map(|store| store.last_lsn);
        let failure = CommandFailure { order_id, order, command, error };
        let record = failure.build_record(
            &request_context.identity.caller,
            clock.now(),
            &state.alerts.alerts,
        );
        drop(state);
        record.map(|record| writer.append_small_record(record)).or(store_lsn)
    }

    /// Returns the result of `command`, whose record has just been applied.
    fn build_write_result(
        &self,
        command: &OrderCommand,
        outcome: Outcome,
    ) -> Result<WriteResult<OrderWriteOutput>, CommandError> {
        let order = &self.get_order()?.order;
        let receipt = OrderReceipt::from_order(order, outcome);
        Ok(WriteResult::new(build_output(order, receipt, command.get_approval())))
    }

    fn respond_to_write(
        &self,
        dependency_lsn: Option<Lsn>,
        client: Option<WriteClient>,
        result: Result<WriteResult<OrderWriteOutput>, CommandError>,
    ) {
        if let Some(WriteClient { request_id, returns }) = client {
            self.respond(dependency_lsn, request_id, returns.wrap(result));
        }
    }

    /// Sends `result` once the order's last record, and `dependency_lsn` if any, are committed.
    fn respond(&self, dependency_lsn: Option<Lsn>, request_id: RequestId, result: CommandResult) {
        let order_lsn = self.get_order().ok().map(|state| state.last_lsn);
        let dependency_lsn = dependency_lsn.max(order_lsn).unwrap_or_default();
        self.dependencies.responses.respond_after_commit(dependency_lsn, request_id, result);
    }
}
