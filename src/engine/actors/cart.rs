//! One cart's actor: edits, checkout and expiry. `cart_merge` has its part in a merge.
//!
//! The cart is in memory while its actor is active. A cart that was never used has the default state.

use std::{
    cell::{Cell, Ref},
    rc::Rc,
};

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, WrapFuture};
use docket_wal::Lsn;
use tokio::sync::oneshot;

use super::{
    claims::OrderClaimer,
    messages::{
        CartMessage, CheckoutTransaction, OrderTransaction, ResultSender, StoreMessage,
        StoreRegistry, TransactionResult,
    },
    registry::{Activation, LookupSource, VirtualActor},
    store_reader::StoreReader,
};
use crate::{
    domain::{
        CommandError, Timestamp,
        cart::{CartChange, CartEdit, CartId},
        store::CheckOut,
    },
    engine::{
        CartRequest, Clock, RequestContext, Settings, Shared,
        archive_pool::ArchivePool,
        pending_responses::{PendingResponses, RequestId},
        record_writer::RecordWriter,
        retention_clock::RetentionClock,
        storage_capacity::StorageCapacity,
    },
    protocol::{
        CommandResult, Returns, WriteResult,
        outputs::{CartOutput, CheckoutOutput},
    },
    storage::{CartReceipt, CartState, RecordPayload, StateMachine},
};

/// The components that every cart actor uses.
pub struct CartDependencies {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub writer: Rc<RecordWriter>,
    pub responses: Rc<PendingResponses>,
    pub archive: Rc<ArchivePool>,
    pub capacity: Rc<StorageCapacity>,
    pub retention_clock: Rc<RetentionClock>,
    pub claimer: Rc<OrderClaimer>,
    pub stores: Rc<StoreRegistry>,
    pub settings: Settings,
}

pub struct CartActor {
    activation: Activation<CartMessage>,
    pub(super) dependencies: Rc<CartDependencies>,
    /// The last record of another aggregate that the current message has read.
    pub(super) dependency_lsn: Cell<Lsn>,
}

/// The outcome of a keyed command, which may be a retry.
pub(super) type ReceiptResult = Result<WriteResult<CartReceipt>, CommandError>;

impl Actor for CartActor {
    type Context = Context<Self>;

    /// Loads the cart from the archive if it is not in memory.
    fn started(&mut self, context: &mut Context<Self>) {
        let CartDependencies { state, archive, retention_clock, .. } = &*self.dependencies;
        let cart_id = self.get_id().clone();
        if state.borrow().carts.contains_key(&cart_id) {
            return;
        }
        if !archive.bloom_filters.may_have_cart(&cart_id) {
            return self.insert_loaded_cart(Box::default());
        }
        let key_cutoff = retention_clock.get_key_cutoff();
        let read = archive.run_point_read(move |archive| {
            let mut cart = archive.find_cart(&cart_id)?.unwrap_or_default();
            if let Some(key_cutoff) = key_cutoff {
                cart.delete_expired_keys(key_cutoff);
            }
            Ok(cart)
        });
        context.wait(read.into_actor(self).map(|cart, actor, _| actor.insert_loaded_cart(cart)));
    }

    fn stopped(&mut self, _context: &mut Context<Self>) {
        if !self.activation.is_id_active() {
            self.dependencies.state.borrow_mut().evict_cart(self.get_id());
        }
    }
}

impl Handler<CartMessage> for CartActor {
    type Result = ();

    fn handle(&mut self, message: CartMessage, context: &mut Context<Self>) {
        self.receive_message(message, context);
    }
}

impl VirtualActor for CartActor {
    type Message = CartMessage;

    fn get_activation(&mut self) -> &mut Activation<CartMessage> {
        &mut self.activation
    }

    fn handle_message(&mut self, message: CartMessage, context: &mut Context<Self>) {
        self.dependency_lsn.take();
        self.expire_if_due();
        match message {
            CartMessage::Request(mut request_context, request, request_id) => {
                self.add_merged_guests(&mut request_context);
                self.handle_request(request_context, request, request_id, context);
            }
            CartMessage::ForwardToStore(store_id, mut request_context, request, request_id) => {
                self.add_merged_guests(&mut request_context);
                let message = StoreMessage::Request(request_context, request, request_id);
                self.dependencies.stores.send(&store_id, message);
            }
            CartMessage::LockForMerge(lock_sender) => {
                let (lock, unlock_receiver) = oneshot::channel();
                let _ = lock_sender.send(lock);
                self.lock_until(context, unlock_receiver, |_, _| {});
            }
            CartMessage::Merge(request) => self.handle_merge(*request, context),
            CartMessage::RestoreLines(transaction, result_sender) => {
                self.restore_lines(transaction, result_sender, context);
            }
            CartMessage::CheckExpiry(_completion_sender) => {}
        }
    }

    fn should_stay_active(&self) -> bool {
        !self.get_cart().is_unused()
    }
}

impl CartActor {
    pub fn new(activation: Activation<CartMessage>, dependencies: Rc<CartDependencies>) -> Self {
        CartActor { activation, dependencies, dependency_lsn: Cell::default() }
    }

    pub(super) fn get_id(&self) -> &CartId {
        &self.activation.id
    }

    pub(super) fn get_cart(&self) -> Ref<'_, CartState> {
        Ref::map(self.dependencies.state.borrow(), |state| &*state.carts[self.get_id()])
    }

    fn insert_loaded_cart(&mut self, cart: Box<CartState>) {
        self.activation.lookup_source =
            if cart.is_unused() { LookupSource::NotFound } else { LookupSource::Archive };
        self.dependencies.state.borrow_mut().carts.insert(self.get_id().clone(), cart);
    }

    /// Lets a shopper retry a command that they sent as one of the cart's merged guests.
    fn add_merged_guests(&self, request_context: &mut RequestContext) {
        if request_context.identity.caller.role.is_shopper() {
            for guest in &self.get_cart().merged_guests {
                request_context.add_guest(CartId::Guest(guest.guest_id));
            }
        }
    }

    fn handle_request(
        &mut self,
        request_context: RequestContext,
        request: CartRequest,
        request_id: RequestId,
        context: &mut Context<Self>,
    ) {
        let result = match request {
            CartRequest::Get(returns) => {
                returns.wrap(Ok(self.build_cart_output(WriteResult::new(CartReceipt::Edited))))
            }
            CartRequest::Edit(edit, returns) => {
                let receipt = self.edit_cart(request_context, edit);
                returns.wrap(receipt.map(|receipt| self.build_cart_output(receipt)))
            }
            CartRequest::CheckOut(request, returns) => {
                return self.check_out(request_context, *request, returns, request_id, context);
            }
        };
        self.respond(request_id, result);
    }

    /// Returns the stored receipt if the request is a retry. Otherwise it checks the expected version.
    pub(super) fn check_preconditions(
        &self,
        request_context: &RequestContext,
    ) -> Result<Option<WriteResult<CartReceipt>>, CommandError> {
        let state = self.get_cart();
        let mut receipt =
            request_context.find_cached_result(&state.keys)?.map(|(_, receipt)| receipt);
        let mut guest_keys = state.merged_guests.iter().flat_map(|guest| &guest.keys);
        if receipt.is_none()
            && let Some(key) = &request_context.key
            && let Some(guest_key) =
                guest_keys.find(|stored| request_context.guest_keys.contains(&stored.scoped_key))
        {
            receipt = Some(key.check_retry(guest_key.fingerprint, &guest_key.receipt)?);
        }
        if receipt.is_none() {
            state.cart.check_version(request_context.expected_version)?;
        }
        Ok(receipt.cloned().map(WriteResult::new_replayed))
    }

    fn edit_cart(&self, request_context: RequestContext, edit: CartEdit) -> ReceiptResult {
        let CartDependencies { clock, state, writer, capacity, .. } = &*self.dependencies;
        if let Some(cached_receipt) = self.check_preconditions(&request_context)? {
            return Ok(cached_receipt);
        }
        if let CartEdit::Add(_) = edit {
            capacity.check_capacity()?;
        }
        let now = clock.now();
        let change = {
            let stores =
                StoreReader { state: &state.borrow(), dependency_lsn: &self.dependency_lsn };
            self.get_cart().cart.decide_edit(self.get_id(), edit, &stores)?
        };
        let change = self.complete_change(change, now);
        if !change.is_empty() || request_context.key.is_some() {
            let payload = RecordPayload::Cart { cart_id: self.get_id().clone(), change };
            writer.append_and_apply(&mut request_context.into_record(now, payload))?;
        }
        Ok(WriteResult::new(CartReceipt::Edited))
    }

    fn check_out(
        &mut self,
        request_context: RequestContext,
        request: CheckOut,
        returns: Returns<WriteResult<CheckoutOutput>>,
        request_id: RequestId,
        context: &mut Context<Self>,
    ) {
        let respond = move |actor: &CartActor, receipt: ReceiptResult| {
            actor.respond(request_id, returns.wrap(receipt.and_then(build_checkout_output)));
        };
        let result_receiver = match self.check_preconditions(&request_context).transpose() {
            Some(cached_receipt) => return respond(self, cached_receipt),
            None => match self.begin_checkout(request_context, request) {
                Ok(result_receiver) => result_receiver,
                Err(error) => return respond(self, Err(error)),
            },
        };
        self.lock_until(context, result_receiver, move |actor, result| {
            // The sender is dropped only if the engine has stopped.
            let Ok(TransactionResult { dependency_lsn, result }) = result else { return };
            actor.dependency_lsn.set(dependency_lsn);
            let receipt =
                result.map(|record| CartReceipt::from_orders(record.payload.get_placed_orders()));
            respond(actor, receipt.map(WriteResult::new));
        });
    }

    /// Decides the cart's share of a checkout, and forwards the transaction to the first store.
    fn begin_checkout(
        &self,
        context: RequestContext,
        request: CheckOut,
    ) -> Result<oneshot::Receiver<TransactionResult>, CommandError> {
        let now = self.dependencies.clock.now();
        let (checkout, change) = self.get_cart().cart.begin_checkout(self.get_id(), request)?;
        let store_id = checkout.get_next_store_id().expect("a checkout has a line").clone();
        let cart_change = self.complete_change(change, now);
        let transaction =
            CheckoutTransaction { context, now, checkout, cart_change, orders: Vec::new() };
        let (sender, receiver) = oneshot::channel();
        self.dependencies
            .stores
            .send(&store_id, StoreMessage::CheckOut(transaction.into(), sender));
        Ok(receiver)
    }

    /// Decides the cart's share of `transaction`, and forwards it to the order's store.
    fn restore_lines(
        &mut self,
        mut transaction: Box<OrderTransaction>,
        result_sender: ResultSender,
        context: &mut Context<Self>,
    ) {
        let details = transaction.side_effects.details.clone();
        let change = self.get_cart().cart.decide_restore_lines(&details);
        let change = self.complete_change(change, transaction.record.at);
        transaction.set_cart_change(self.get_id().clone(), change);
        let (sender, receiver) = oneshot::channel();
        let message = StoreMessage::ApplySideEffects(transaction, sender);
        self.dependencies.stores.send(&details.store_id, message);
        self.lock_until(context, receiver, |_, result| {
            if let Ok(result) = result {
                let _ = result_sender.send(result);
            }
        });
    }

    /// Adds the cart's version to a `change` at time `now`, and restarts a guest cart's time to live.
    fn complete_change(&self, change: CartChange, now: Timestamp) -> CartChange {
        let CartDependencies { retention_clock, settings, .. } = &*self.dependencies;
        let get_expiry = || retention_clock.get_expiry_start(now) + settings.guest_cart_ttl;
        let expires_at = self.get_id().is_guest().then(get_expiry);
        CartChange { expires_at, from_version: self.get_cart().cart.version, ..change }
    }

    /// Expires a guest's cart, or deletes an expired one, if its deadline has passed.
    fn expire_if_due(&self) {
        let CartDependencies { clock, writer, retention_clock, settings, .. } = &*self.dependencies;
        let state = self.get_cart();
        let Some(deadline) = state.get_deadline() else { return };
        let longest_ttl = settings.get_longest_cart_ttl();
        let Some(cutoff) = retention_clock.get_cutoff(longest_ttl) else { return };
        if deadline > cutoff.before + longest_ttl && state.last_lsn > cutoff.get_expired_lsn() {
            return;
        }
        let cart_id = self.get_id().clone();
        let now = clock.now();
        let key_ttl = settings.retention.keys;
        let must_keep_keys = settings.guest_cart_ttl < key_ttl && state.keys.key_count() > 0;
        let keep_keys_until = must_keep_keys.then(|| now + key_ttl);
        let payload = match state.cart.expires_at {
            Some(_) => RecordPayload::CartExpired { cart_id, keep_keys_until },
            None => RecordPayload::CartDeleted { cart_id },
        };
        drop(state);
        writer.append_small_record(RequestContext::new_system().into_record(now, payload));
    }

    /// Returns the cart at current prices, as the result of the command that gave `receipt`.
    pub(super) fn build_cart_output(&self, receipt: WriteResult<CartReceipt>) -> CartOutput {
        let CartDependencies { clock, state, .. } = &*self.dependencies;
        let stores = StoreReader { state: &state.borrow(), dependency_lsn: &self.dependency_lsn };
        let state = self.get_cart();
        let adjustments = match receipt.result {
            CartReceipt::Merged(adjustments) => Some(adjustments),
            CartReceipt::Edited | CartReceipt::CheckedOut(_) => state.adjustments.clone(),
        };
        let cart = state.cart.to_priced(self.get_id(), &stores, clock.now());
        CartOutput { cart, adjustments, replayed: receipt.replayed }
    }

    /// Sends `result` once the cart's last record and `dependency_lsn` are committed.
    pub(super) fn respond(&self, request_id: RequestId, result: CommandResult) {
        let dependency_lsn = self.dependency_lsn.get().max(self.get_cart().last_lsn);
        self.dependencies.responses.respond_after_commit(dependency_lsn, request_id, result);
    }
}

/// Fails if `receipt` is the cached receipt of a command that was not a checkout.
fn build_checkout_output(
    receipt: WriteResult<CartReceipt>,
) -> Result<WriteResult<CheckoutOutput>, CommandError> {
    let CartReceipt::CheckedOut(orders) = receipt.result else {
        return Err(CommandError::IdempotencyConflict);
    };
    Ok(WriteResult { result: CheckoutOutput(orders), replayed: receipt.replayed })
}
