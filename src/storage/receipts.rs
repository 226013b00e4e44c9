//! Receipts: the part of a command's result that is stored under its idempotency key, so that a
//! retry gets the same response.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::ScopedKey;
use crate::domain::{
    Money, OrderId, OrderRow, StoreId, Timestamp,
    cart::Adjustment,
    order::{Order, OrderChange, OrderEvent, Outcome, Status},
    store::StoreEvent,
};

/// An order's mutable fields after a command. The rest of the response is immutable, and is read
/// from the order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderReceipt {
    pub status: Status,
    pub version: u32,
    pub deadline: Option<Timestamp>,
    pub outcome: Outcome,
}

impl OrderReceipt {
    /// The receipt of an order before its first transition.
    pub const DRAFT: OrderReceipt =
        OrderReceipt { status: Status::Draft, version: 0, deadline: None, outcome: Outcome::Plain };

    pub fn from_order(order: &Order, outcome: Outcome) -> OrderReceipt {
        let Order { status, deadline, .. } = *order;
        OrderReceipt { status, version: order.get_version(), deadline, outcome }
    }

    /// Returns the receipt after `event`.
    pub fn with_event(self, event: &OrderEvent) -> OrderReceipt {
        let OrderEvent::StatusEntered { status, deadline } = *event else { return self };
        OrderReceipt { status, deadline, version: self.version + 1, ..self }
    }

    /// Returns the receipt after every event of `change`.
    pub fn with_change(self, change: &OrderChange) -> OrderReceipt {
        change.events.iter().fold(self, OrderReceipt::with_event)
    }
}

/// The result of placing an order. It is self-contained, because a store or a cart keeps it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PlacedReceipt {
    pub order_id: OrderId,
    pub pickup_number: u32,
    pub total: Money,
    pub order: OrderReceipt,
}

/// The result of a command whose target is a store.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StoreReceipt {
    Placed(PlacedReceipt),
    Changed(Box<StoreEvent>),
}

/// The result of a command whose target is a cart. It omits the cart, because a retry returns the
/// cart's current state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CartReceipt {
    Edited,
    Merged(Box<[Adjustment]>),
    CheckedOut(Box<[(StoreId, PlacedReceipt)]>),
}

/// A guest who has logged in as a cart's user. If the user retries a request that was sent as the
/// guest, the retry gets the guest's result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MergedGuest {
    pub guest_id: Uuid,
    pub merged_at: Timestamp,
    /// The newest order at the time of the merge. A retry of the merge claims no later order.
    pub last_order_row: OrderRow,
    pub keys: Box<[GuestKey]>,
}

/// An idempotency key that was sent to a guest's cart, with its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuestKey {
    pub scoped_key: ScopedKey,
    pub fingerprint: u64,
    pub receipt: CartReceipt,
}

/// An idempotency key that was sent to a store, with the request's fingerprint and result. A row
/// of the archive's table `keys` contains a list of them.
pub type StoreKeyEntry = (StoreId, ScopedKey, (u64, StoreReceipt));
