//! The messages of each kind of actor. Actors depend on this file, and not on each other.

use std::{rc::Rc, sync::Arc};

use actix::Message;
use docket_wal::Lsn;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::registry::{ActorMessage, ActorRegistry};
use crate::{
    domain::{
        CommandError, CustomerId, Identity, OrderId, OrderRow, StoreId, Timestamp,
        cart::{CartChange, CartId, Checkout},
        order::OrderSideEffects,
        store::StoreEvent,
    },
    engine::{
        CartRequest, OrderRequest, RequestContext, StoreRequest, order_timers::TimerDeadline,
        pending_responses::RequestId,
    },
    protocol::{Returns, outputs::CartOutput},
    storage::{PlacedOrder, Record, RecordPayload},
};

/// The number of idle order actors, and of idle cart actors, that stay active.
const MAX_IDLE_ACTORS: usize = 8192;

pub type OrderRegistry = ActorRegistry<OrderMessage>;
pub type CartRegistry = ActorRegistry<CartMessage>;
pub type StoreRegistry = ActorRegistry<StoreMessage>;

/// The registry of each kind of actor.
#[derive(Clone)]
pub struct Registries {
    pub orders: Rc<OrderRegistry>,
    pub carts: Rc<CartRegistry>,
    pub stores: Rc<StoreRegistry>,
}

pub enum OrderMessage {
    Request(RequestContext, OrderRequest, RequestId),
    /// The timer queue has reached this deadline of the order.
    TimerExpired(TimerDeadline),
    /// The order sends to the channel if it has already returned its lines to the guest's cart. It
    /// drops the sender once it is claimed.
    Claim(Box<Claim>, mpsc::UnboundedSender<()>),
}

pub enum CartMessage {
    Request(RequestContext, CartRequest, RequestId),
    /// A customer's request to a store. The cart adds the idempotency scopes of its merged guests.
    ForwardToStore(StoreId, RequestContext, StoreRequest, RequestId),
    /// To a guest's cart: lock the mailbox, and send the lock to the user's cart.
    LockForMerge(oneshot::Sender<MergeLock>),
    /// To a user's cart.
    Merge(Box<MergeRequest>),
    /// An unpaid order has ended, so its lines return to the cart.
    RestoreLines(Box<OrderTransaction>, ResultSender),
    /// The cart may have expired. It drops the sender once it has checked.
    CheckExpiry(mpsc::Sender<()>),
}

pub enum StoreMessage {
    Request(RequestContext, StoreRequest, RequestId),
    ApplySideEffects(Box<OrderTransaction>, ResultSender),
    CheckOut(Box<CheckoutTransaction>, ResultSender),
    /// The pause of `require_terminal` may need to begin or end.
    CheckTerminal,
    /// An admin has confirmed the wall clock after a jump.
    ResetClock,
}

/// The outcome of a transaction.
pub struct TransactionResult {
    /// The last record that `result` depends on.
    pub dependency_lsn: Lsn,
    /// The record, which is already applied.
    pub result: Result<Box<Record>, CommandError>,
}

/// The waiting actor's mailbox is locked until a result is sent or this sender is dropped.
pub type ResultSender = oneshot::Sender<TransactionResult>;

/// A change to an order that has side effects. It visits the order's cart if lines return to it, and
/// then the order's store.
pub struct OrderTransaction {
    /// Its payload is [`RecordPayload::Order`].
    pub record: Record,
    pub side_effects: OrderSideEffects,
}

/// A checkout. It visits each of its stores by ascending id.
pub struct CheckoutTransaction {
    pub context: RequestContext,
    pub now: Timestamp,
    pub checkout: Checkout,
    pub cart_change: CartChange,
    /// The orders of the stores visited so far.
    pub orders: Vec<PlacedOrder>,
}

pub struct MergeRequest {
    pub context: RequestContext,
    pub guest_cart_id: CartId,
    pub guest_lock: oneshot::Receiver<MergeLock>,
    pub returns: Returns<CartOutput>,
    pub request_id: RequestId,
}

/// The guest's cart is in memory, and its mailbox is locked, until this is dropped.
pub type MergeLock = oneshot::Sender<()>;

/// Transfers a guest's orders to the user that the guest has logged in as.
#[derive(Clone)]
pub struct Claim {
    /// The caller of the merge.
    pub identity: Arc<Identity>,
    pub guest_id: Uuid,
    pub user_id: CustomerId,
    /// Orders that were placed after this row stay the guest's.
    pub last_order_row: OrderRow,
}

impl Message for OrderMessage {
    type Result = ();
}

impl Message for CartMessage {
    type Result = ();
}

impl Message for StoreMessage {
    type Result = ();
}

impl ActorMessage for OrderMessage {
    type Id = OrderId;
}

impl ActorMessage for CartMessage {
    type Id = CartId;
}

impl ActorMessage for StoreMessage {
    type Id = StoreId;
}

impl Registries {
    /// Returns registries that have no factories yet. A store's actor is never stopped for capacity.
    pub fn new() -> Registries {
        Registries {
            orders: ActorRegistry::new(MAX_IDLE_ACTORS),
            carts: ActorRegistry::new(MAX_IDLE_ACTORS),
            stores: ActorRegistry::new(usize::MAX),
        }
    }

    pub fn close(&self) {
        self.orders.close();
        self.carts.close();
        self.stores.close();
    }
}

impl CartRegistry {
    /// Queues a merge of `guest_cart_id` into `user_cart_id`.
    ///
    /// Both carts get their message at once, so every mailbox has merges in the order submitted. The
    /// oldest merge can therefore always proceed, and merges cannot deadlock.
    pub fn send_merge(
        self: &Rc<Self>,
        guest_cart_id: CartId,
        user_cart_id: &CartId,
        context: RequestContext,
        returns: Returns<CartOutput>,
        request_id: RequestId,
    ) {
        let (lock_sender, guest_lock) = oneshot::channel();
        self.send(&guest_cart_id, CartMessage::LockForMerge(lock_sender));
        let request = MergeRequest { context, guest_cart_id, guest_lock, returns, request_id };
        self.send(user_cart_id, CartMessage::Merge(Box::new(request)));
    }
}

impl OrderTransaction {
    /// Adds the cart's share to the record.
    pub fn set_cart_change(&mut self, cart_id: CartId, change: CartChange) {
        if let RecordPayload::Order { cart_change, .. } = &mut self.record.payload {
            *cart_change = Some(Box::new((cart_id, change)));
        }
    }

    /// Adds the store's share to the record.
    pub fn set_store_events(&mut self, events: Vec<StoreEvent>) {
        if let RecordPayload::Order { store_events, .. } = &mut self.record.payload {
            *store_events = Some(events);
        }
    }
}
