//! One store's actor. It reserves stock and slots and assigns pickup numbers, so orders are placed
//! here. This file has its transactions with other actors; `store_requests` has its own requests.
//!
//! It waits only for the archive and, during a checkout, for a store with a higher id.

use std::{
    cell::{Cell, Ref},
    rc::Rc,
    sync::Arc,
};

use actix::{Actor, Context, Handler};
use docket_wal::Lsn;
use tokio::sync::oneshot;

use super::{
    messages::{
        CheckoutTransaction, OrderRegistry, OrderTransaction, ResultSender, StoreMessage,
        StoreRegistry, TransactionResult,
    },
    registry::{Activation, VirtualActor},
    subscriptions::SubscriptionResponder,
};
use crate::{
    domain::{
        CommandError, DAY, Identity, MenuId, StoreId, Timestamp,
        menu::Menu,
        order::{OrderDetails, Status},
        store::{PlacementContext, Store, StoreEvent},
    },
    engine::{
        Clock, RequestContext, Shared, archive_pool::ArchivePool, id_generator::IdGenerator,
        log_appender::LogAppender, pending_responses::PendingResponses,
        record_writer::RecordWriter, retention_clock::RetentionClock,
        storage_capacity::StorageCapacity, unpaid_order_limit::UnpaidOrderLimiter,
    },
    outbox::feeds::Feeds,
    storage::{OrderReceipt, PlacedOrder, Record, RecordPayload, StateMachine, StoreState},
};

/// The components that every store actor uses.
pub struct StoreDependencies {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub log: Rc<LogAppender>,
    pub responses: Rc<PendingResponses>,
    pub archive: Rc<ArchivePool>,
    pub ids: Rc<IdGenerator>,
    pub capacity: Rc<StorageCapacity>,
    pub unpaid_orders: Rc<UnpaidOrderLimiter>,
    pub retention_clock: Rc<RetentionClock>,
    pub feeds: Shared<Feeds>,
    pub subscriptions: SubscriptionResponder,
    pub orders: Rc<OrderRegistry>,
    pub stores: Rc<StoreRegistry>,
    pub is_read_only: bool,
}

pub struct StoreActor {
    activation: Activation<StoreMessage>,
    pub(super) dependencies: Rc<StoreDependencies>,
    /// The last record of another aggregate that this actor has read.
    dependency_lsn: Cell<Lsn>,
}

impl Actor for StoreActor {
    type Context = Context<Self>;
}

impl Handler<StoreMessage> for StoreActor {
    type Result = ();

    fn handle(&mut self, message: StoreMessage, context: &mut Context<Self>) {
        self.receive_message(message, context);
    }
}

impl VirtualActor for StoreActor {
    type Message = StoreMessage;

    fn get_activation(&mut self) -> &mut Activation<StoreMessage> {
        &mut self.activation
    }

    fn handle_message(&mut self, message: StoreMessage, context: &mut Context<Self>) {
        match message {
            StoreMessage::Request(request_context, request, request_id) => {
                self.handle_request(request_context, request, request_id, context);
            }
            StoreMessage::ApplySideEffects(transaction, result_sender) => {
                self.send_result(result_sender, self.apply_side_effects(*transaction));
            }
            StoreMessage::CheckOut(transaction, result_sender) => {
                self.continue_checkout(transaction, result_sender, context);
            }
            StoreMessage::CheckTerminal => self.update_terminal_pause(false),
            StoreMessage::ResetClock => {
                let now = self.dependencies.clock.now();
                let events =
                    self.get_store().map(|state| state.store.build_clock_reset_events(now));
                events.into_iter().flatten().for_each(|event| self.append_system_event(event));
            }
        }
    }

    /// An id that has no store keeps no actor.
    fn should_stay_active(&self) -> bool {
        self.get_store().is_ok()
    }
}

impl StoreActor {
    pub fn new(activation: Activation<StoreMessage>, dependencies: Rc<StoreDependencies>) -> Self {
        StoreActor { activation, dependencies, dependency_lsn: Cell::default() }
    }

    pub(super) fn get_id(&self) -> &StoreId {
        &self.activation.id
    }

    pub(super) fn get_store(&self) -> Result<Ref<'_, StoreState>, CommandError> {
        Ref::filter_map(self.dependencies.state.borrow(), |state| state.stores.get(self.get_id()))
            .map_err(|_| CommandError::not_found("store", self.get_id()))
    }

    /// Returns the menu with `menu_id`, and makes later responses depend on its record.
    pub(super) fn read_menu(&self, menu_id: &MenuId) -> Result<Arc<Menu>, CommandError> {
        let state = self.dependencies.state.borrow();
        let menu = state.get_menu(menu_id)?;
        self.dependency_lsn.update(|lsn| lsn.max(menu.last_lsn));
        Ok(menu.menu.clone())
    }

    /// Returns the last record that the current message's result depends on.
    pub(super) fn get_dependency_lsn(&self) -> Lsn {
        let store_lsn = self.get_store().map(|state| state.last_lsn).unwrap_or_default();
        store_lsn.max(self.dependency_lsn.get())
    }

    fn send_result(&self, sender: ResultSender, result: Result<Record, CommandError>) {
        let dependency_lsn = self.get_dependency_lsn();
        let _ = sender.send(TransactionResult { dependency_lsn, result: result.map(Box::new) });
    }

    /// Decides the store's share of `transaction`, and appends its record.
    fn apply_side_effects(
        &self,
        mut transaction: OrderTransaction,
    ) -> Result<Record, CommandError> {
        let state = self.get_store()?;
        let menu = self.read_menu(&state.store.config.menu_id)?;
        let now = transaction.record.at;
        let events = state.store.decide_side_effects(&transaction.side_effects, &menu, now)?;
        drop(state);
        transaction.set_store_events(events);
        self.append_and_apply(transaction.record)
    }

    /// Adds this store's order to `transaction`. The last store appends the record, and any other
    /// forwards the transaction to the next store.
    fn continue_checkout(
        &mut self,
        mut transaction: Box<CheckoutTransaction>,
        result_sender: ResultSender,
        context: &mut Context<Self>,
    ) {
        self.update_terminal_pause(false);
        let CheckoutTransaction { context: request_context, now, checkout, .. } = &mut *transaction;
        let order =
            self.decide_placement(&request_context.identity, *now, |store, menu, placement| {
                checkout.place_next_order(store, menu, placement)
            });
        match order {
            Ok(order) => transaction.orders.push(order),
            Err(error) => return self.send_result(result_sender, Err(error)),
        }
        let Some(next_store_id) = transaction.checkout.get_next_store_id().cloned() else {
            return self.send_result(result_sender, self.finish_checkout(*transaction));
        };
        let (sender, receiver) = oneshot::channel();
        self.dependencies.stores.send(&next_store_id, StoreMessage::CheckOut(transaction, sender));
        self.lock_until(context, receiver, |actor, result| {
            // The sender is dropped only if the engine has stopped.
            let Ok(TransactionResult { dependency_lsn, result }) = result else { return };
            let dependency_lsn = dependency_lsn.max(actor.get_dependency_lsn());
            let _ = result_sender.send(TransactionResult { dependency_lsn, result });
        });
    }

    fn finish_checkout(&self, transaction: CheckoutTransaction) -> Result<Record, CommandError> {
        let CheckoutTransaction { context, now, checkout, cart_change, orders } = transaction;
        let cart_id = checkout.cart_id.clone();
        checkout.check_total(&Vec::from_iter(orders.iter().map(|placed| &*placed.details)))?;
        self.check_order_limits(&context, orders.len())?;
        let payload = RecordPayload::CheckedOut { cart_id, change: cart_change, orders };
        self.append_and_apply(context.into_record(now, payload))
    }

    /// Allocates an id for an order that `identity` places at `now`, and builds the order from the
    /// details that `build_details` returns.
    pub(super) fn decide_placement(
        &self,
        identity: &Identity,
        now: Timestamp,
        build_details: impl FnOnce(
            &Store,
            &Menu,
            PlacementContext,
        ) -> Result<OrderDetails, CommandError>,
    ) -> Result<PlacedOrder, CommandError> {
        let StoreState { id: store_id, store, .. } = &*self.get_store()?;
        let menu = self.read_menu(&store.config.menu_id)?;
        let (order_id, row) = self.dependencies.ids.allocate_order_id(now);
        let id_epoch = row.get_epoch();
        let placement = PlacementContext { store_id, order_id, id_epoch, identity, now };
        let details = build_details(store, &menu, placement)?;
        let change = details.build_initial_change(store, identity.caller.role, now);
        let is_paid = OrderReceipt::DRAFT.with_change(&change).status != Status::PendingPayment;
        Ok(PlacedOrder {
            details: Arc::new(details),
            change,
            previous_feed_lsn: is_paid.then(Lsn::default),
            slot_cutoff: self.find_slot_cutoff(store, now),
        })
    }

    /// Returns the time before which `store` deletes its slot bookings, if it has any that old.
    fn find_slot_cutoff(&self, store: &Store, now: Timestamp) -> Option<Timestamp> {
        let oldest_slot = store.get_oldest_booking().filter(|slot| *slot < now - DAY)?;
        // A clock that has jumped forward must not delete the bookings of the coming hours.
        let cutoff = self.dependencies.retention_clock.get_cutoff(DAY)?.before;
        (oldest_slot < cutoff).then_some(cutoff)
    }

    /// Fails if storage is full, or if the caller in `context` may not place `order_count` orders.
    pub(super) fn check_order_limits(
        &self,
        context: &RequestContext,
        order_count: usize,
    ) -> Result<(), CommandError> {
        let StoreDependencies { log, capacity, unpaid_orders, .. } = &*self.dependencies;
        capacity.check_capacity()?;
        // The error reveals the caller's orders at any store.
        unpaid_orders
            .check_limit(&context.identity.caller, order_count)
            .inspect_err(|_| self.dependency_lsn.set(log.get_last_lsn()))
    }

    /// Begins or ends the pause of `require_terminal`, if that is due. If `must_announce`, a pause
    /// that continues gets another event.
    pub(super) fn update_terminal_pause(&self, must_announce: bool) {
        let StoreDependencies { clock, feeds, is_read_only, .. } = &*self.dependencies;
        let Ok(state) = self.get_store() else { return };
        let should_pause = should_await_terminal(&state, &feeds.borrow(), &**clock);
        let needs_event =
            should_pause != state.store.is_awaiting_terminal || should_pause && must_announce;
        if needs_event && !is_read_only {
            let event = state.store.build_terminal_event(should_pause, clock.now());
            drop(state);
            self.append_system_event(event);
        }
    }

    fn append_system_event(&self, event: StoreEvent) {
        let previous_feed_lsn = event.announces_pause().then(Lsn::default);
        let payload =
            RecordPayload::Store { store_id: self.get_id().clone(), event, previous_feed_lsn };
        let record =
            RequestContext::new_system().into_record(self.dependencies.clock.now(), payload);
        self.append_and_apply(record).expect("a system event is below the record size limit");
    }

    /// Adds the store's alerts to `record`, appends and applies it, and starts its orders' actors.
    pub(super) fn append_and_apply(&self, mut record: Record) -> Result<Record, CommandError> {
        let events = record.payload.get_store_events();
        record
            .alerts
            .extend(events.iter().filter_map(|event| event.build_breaker_alert(self.get_id())));
        let affects_pause = events.iter().any(|event| match event {
            StoreEvent::TerminalAwaited { .. } => false,
            _ => event.announces_pause() || matches!(event, StoreEvent::Configured { .. }),
        });
        self.dependencies.writer.append_and_apply(&mut record)?;
        for placed in record.payload.get_placed_orders() {
            self.dependencies.orders.activate(&placed.details.order_id);
        }
        // While no terminal is connected, the feed's last pause event must report that the store is
        // paused, even if another pause has just ended.
        if affects_pause {
            self.update_terminal_pause(true);
        }
        Ok(record)
    }
}

/// Returns whether `require_terminal` should pause `store`, given the subscribers in `feeds`.
pub fn should_await_terminal(store: &StoreState, feeds: &Feeds, clock: &dyn Clock) -> bool {
    store.store.config.require_terminal && feeds.is_terminal_missing(&store.id, clock.get_uptime())
}
