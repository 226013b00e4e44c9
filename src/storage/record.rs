//! The log record. One record holds every effect of one command, so a command is atomic.
//!
//! The encoding is positional, so any change to these types, or to a type that they contain, is a
//! change of format: see `storage::format`.

use std::sync::Arc;

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::{
    IdempotencyTable, KeyedRequest, MergedGuest, OrderEventContext, OrderReceipt, PlacedReceipt,
};
use crate::domain::{
    Caller, Label, MenuId, OrderId, OrderRow, StoreId, Timestamp,
    alert::AlertChange,
    cart::{CartChange, CartId, MergeChange},
    menu::Menu,
    order::{FailedCommand, OrderChange, OrderDetails},
    store::StoreEvent,
    token::Token,
};

/// One entry of the write-ahead log.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub at: Timestamp,
    pub caller: Caller,
    /// The command's idempotency key. The command's target stores it; for `Placed`, that is the store.
    pub keyed_request: Option<KeyedRequest>,
    pub payload: RecordPayload,
    /// The alerts that the command raised, updated or cleared.
    pub alerts: Vec<AlertChange>,
}

/// What a command changed. [`RecordPayload::iter_participants`] lists the aggregates that apply it.

#[derive(Debug, Serialize, Deserialize)]
pub enum RecordPayload {
    Menu {
        menu_id: MenuId,
        menu: Arc<Menu>,
    },
    Store {
        store_id: StoreId,
        event: StoreEvent,
        /// The previous record in the store's feed, or `None` if this record is not in the feed.
        previous_feed_lsn: Option<Lsn>,
    },
    Placed(PlacedOrder),
    /// `store_events` is set if the change releases stock or a slot, or affects the circuit breaker.
    /// `cart_change` is set if it returns the order's lines to a cart.
    Order {
        order_id: OrderId,
        change: OrderChange,
        event_context: OrderEventContext,
        store_events: Option<Vec<StoreEvent>>,
        cart_change: Option<Box<(CartId, CartChange)>>,
    },
    /// `store_id` is `None` if no order has `order_id`.
    CommandFailed {
        order_id: OrderId,
        store_id: Option<StoreId>,
        failed_command: FailedCommand,
    },
    Cart {
        cart_id: CartId,
        change: CartChange,
    },
    /// The cart's idempotency keys are deleted too, unless `keep_keys_until` is set.
    CartExpired {
        cart_id: CartId,
        keep_keys_until: Option<Timestamp>,
    },
    /// Deletes an expired cart that was kept for its idempotency keys.
    CartDeleted {
        cart_id: CartId,
    },
    Merged {
        cart_id: CartId,
        guest_cart_id: CartId,
        merged: Box<MergeChange>,
        /// `None` if the guest has no keys or orders to pass on, and in format version 1.
        guest: Option<MergedGuest>,
    },
    CheckedOut {
        cart_id: CartId,
        change: CartChange,
        /// By ascending store id.
        orders: Vec<PlacedOrder>,
    },
    /// The token's state after the command.
    Token(Box<Token>),
    /// The record changes nothing but alerts.
    Alerts,
    /// An admin cleared `clock_jump`, and so confirmed the record's time.
    ClockReset {
        /// Every later order has a higher row.
        last_order_row: OrderRow,
    },
    Sink(Box<SinkCommand>),
}

/// A `sink.retry` or a `sink.discard`, and what it applied to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkCommand {
    pub name: Label,
    pub action: SinkAction,
    /// The number of events retried or discarded.
    pub event_count: usize,
    /// The event that had failed in each subject, for the first hundred subjects.
    pub events: Vec<ParkedEvent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SinkAction {
    /// Retries the parked events of `subject`, or of every subject if `subject` is `None`.
    Retry {
        subject: Option<String>,
    },
    Discard {
        sequence: u64,
    },
}

/// An event that a sink failed to deliver.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParkedEvent {
    pub sequence: u64,
    pub event_type: String,
    pub subject: String,
}

/// A new order.
#[derive(Debug, Serialize, Deserialize)]
pub struct PlacedOrder {
    pub details: Arc<OrderDetails>,
    /// The order's first transitions.
    pub change: OrderChange,
    /// Set only for a free order, which enters its store's feed at placement.
    pub previous_feed_lsn: Option<Lsn>,
    /// The store deletes its bookings of slots that start before this time.
    pub slot_cutoff: Option<Timestamp>,
}

impl PlacedOrder {
    /// Returns the result that the placing command stores under its idempotency key.
    pub fn to_receipt(&self) -> PlacedReceipt {
        PlacedReceipt {
            order_id: self.details.order_id,
            pickup_number: self.details.pickup_number,
            total: self.details.charges.total,
            order: OrderReceipt::DRAFT.with_change(&self.change),
        }
    }
}

impl Record {
    /// Stores `build_result()` in `keys`, if the command had an idempotency key.
    pub(super) fn store_result<R>(
        &self,
        keys: &mut IdempotencyTable<R>,
        build_result: impl FnOnce() -> R,
    ) {
        if let Some(request) = &self.keyed_request {
            keys.insert_result(request, &self.caller, build_result());
        }
    }
}
