//! The errors that commands return to clients.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Count, GroupId, Label, Money, OptionId, PaymentId, Sku, StoreId, Timestamp,
    cart::CartLineId,
    order::{Cause, Fulfillment, Status},
};

/// The reason that a command failed. A failed command changes no business state. Clients should
/// branch on `code` and the detail fields, which are stable; the message may change.
#[serde_with::skip_serializing_none]
#[derive(
    Clone, Debug, PartialEq, Serialize, strum::IntoStaticStr, thiserror::Error, JsonSchema,
)]
#[serde(tag = "code", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CommandError {
    #[error("{path}{}{message}", if path.is_empty() { "" } else { ": " })]
    InvalidRequest {
        path: String,
        #[serde(skip)]
        message: String,
    },
    #[error("{message}")]
    Unauthenticated {
        #[serde(skip)]
        message: &'static str,
    },
    #[error("{message}")]
    Forbidden {
        #[serde(skip)]
        message: String,
    },
    #[error("{message}")]
    RateLimited {
        #[serde(skip)]
        message: &'static str,
        retry_after_seconds: u64,
    },
    #[error("an active token named {:?} already exists", &**name)]
    NameTaken { name: Label },
    #[error("{kind} {id:?} not found")]
    NotFound { kind: &'static str, id: String },
    #[error("the {subject} exceeds the limit of {limit_bytes} bytes")]
    TooLarge {
        #[serde(skip)]
        subject: &'static str,
        limit_bytes: usize,
    },
    #[error("the server is overloaded; retry later")]
    Overloaded,
    #[error(
        "the server's disk is nearly full; open orders can finish, but this command must be retried later"
    )]
    StorageFull,
    #[error("this idempotency_key was used for a different request")]
    IdempotencyConflict,

    #[error("{cause} is not possible while the order is {order_status}")]
    InvalidTransition {
        #[serde(skip)]
        cause: Cause,
        order_status: Status,
    },
    #[error("expected_version is {expected_version}, but the current version is {version}")]
    VersionConflict { expected_version: u64, version: u64, order_status: Option<Status> },
    #[error("the alert was raised again at {raised_at}; read it before clearing it")]
    AlertChanged { raised_at: Timestamp },
    #[error(
        "the order is {order_status}, and the store's customer_cancel_until is {customer_cancel_until}"
    )]
    CancelNotAllowed { order_status: Status, customer_cancel_until: Status },
    #[error("the amount of payment {:?} must be {expected_amount}", &**payment_id)]
    PaymentConflict { payment_id: PaymentId, expected_amount: Money },
    #[error("the refund exceeds the refundable amount of {refundable}, counting pending refunds")]
    RefundExceedsPayment { refundable: Money },
    #[error("the existing refund has amount {expected_amount} and payment {:?}", &**payment_id)]
    RefundConflict { payment_id: PaymentId, expected_amount: Money },

    #[error("store {:?} does not offer {fulfillment}", &**store_id)]
    FulfillmentUnavailable { store_id: StoreId, fulfillment: Fulfillment },
    #[error("{path}: {:?} is not on the menu", &**sku)]
    UnknownItem { path: String, sku: Sku },
    #[error("{path}: {:?} is suspended", option_id.as_deref().unwrap_or(sku))]
    ItemUnavailable { path: String, sku: Sku, option_id: Option<OptionId> },
    #[error("{path}: {message}")]
    InvalidOptions {
        path: String,
        sku: Sku,
        group_id: Option<GroupId>,
        #[serde(skip)]
        message: String,
    },
    #[error("insufficient stock of {:?}", &**sku)]
    OutOfStock { sku: Sku, available: Option<Count> },
    #[error("a price has changed, and the total is now {total}")]
    PriceChanged {
        total: Money,
        expected_total: Option<Money>,
        changes: Option<Vec<PriceIncrease>>,
    },
    #[error("store {:?} is closed at the requested time, or closes before the order would be ready", &**store_id)]
    StoreClosed { store_id: StoreId, next_open: Option<Timestamp> },
    #[error("store {:?} is paused", &**store_id)]
    StorePaused { store_id: StoreId, until: Option<Timestamp> },
    #[error("store {:?} has reached its slot_capacity for {slot}", &**store_id)]
    SlotFull { store_id: StoreId, slot: Timestamp },
    #[error("subtotal {subtotal} is below the minimum_order of {minimum_order} at store {:?}", &**store_id)]
    BelowMinimum { store_id: StoreId, minimum_order: Money, subtotal: Money },

    #[error("cart limit exceeded: at most {limit} {unit}")]
    CartLimit {
        #[serde(skip)]
        unit: &'static str,
        limit: usize,
    },
    #[error("the cart is empty")]
    CartEmpty,
}

/// A cart line that costs more at checkout than when it was added.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct PriceIncrease {
    pub line_id: CartLineId,
    pub sku: Sku,
    pub price_at_add: Money,
    pub unit_price: Money,
}

impl CommandError {
    /// Returns the variant's name in snake case, which is the `code` that clients see.
    pub fn code(&self) -> &'static str {
        self.into()
    }

    /// Returns an `invalid_request` error for the request field at `path`.
    pub fn invalid_request(path: impl Display, message: impl Display) -> CommandError {
        CommandError::InvalidRequest { path: path.to_string(), message: message.to_string() }
    }

    /// Returns a `forbidden` error.
    pub fn forbidden(message: impl Display) -> CommandError {
        CommandError::Forbidden { message: message.to_string() }
    }

    /// Returns a `not_found` error for the entity of type `kind` with `id`.
    pub fn not_found(kind: &'static str, id: impl Display) -> CommandError {
        CommandError::NotFound { kind, id: id.to_string() }
    }
}
