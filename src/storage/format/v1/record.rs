//! The log's records in version 1.

use docket_wal::Lsn;
use serde::Deserialize;

use super::{
    cart::{CartChange, MergeChange},
    order::{
        Approval, FailedCommand, OrderChange, OrderDetails, Outcome, Role, Status, infer_reporter,
        set_guest,
    },
    store::{Menu, StoreEvent},
};
use crate::{
    domain::{
        self, CallerName, Currency, CustomerId, DAY, IdempotencyKey, Label, MenuId, Money, OrderId,
        RefundId, StoreId, Timestamp, TokenId, alert,
        cart::CartId,
        order::{self, OrderEvent},
        token,
    },
    storage::{
        self,
        format::upgrade::{Upgrade, frozen_enums, frozen_structs},
    },
};

frozen_structs! {
    Caller => domain::Caller { role: Role, name: CallerName }

    PlacedOrder => storage::PlacedOrder {
        details: Box<OrderDetails>,
        change: OrderChange,
        previous_feed_lsn: Option<Lsn>,
    } + { slot_cutoff: None }

    OrderEventContext => storage::OrderEventContext {
        store_id: StoreId,
        customer_id: Option<CustomerId>,
        pickup_number: u32,
        total: Money,
        currency: Currency,
        previous_receipt: OrderReceipt,
        details: Option<Box<OrderDetails>>,
        refunds: Vec<RefundEventContext>,
        refunds_held: bool,
        previous_order_lsn: Lsn,
        previous_feed_lsn: Option<Lsn>,
    } + { refund_totals: None }

    RefundEventContext => storage::RefundEventContext {
        refund_id: RefundId,
        amount: Money,
        attempt: u32,
        payment: Approval,
        reported_by: CallerName,
    } + { details: None }

    OrderReceipt => storage::OrderReceipt {
        status: Status,
        version: u32,
        deadline: Option<Timestamp>,
        outcome: Outcome,
    }

    Token => token::Token {
        token_id: TokenId,
        name: Label,
        role: Role,
        store_id: Option<StoreId>,
        issued_at: Timestamp,
        digest: Option<Digest>,
    }

    AlertChange => alert::AlertChange { alert: AlertId, detail: Option<String> }

    AlertId => alert::AlertId { kind: AlertKind, subject: Label }
}

frozen_enums! {
    AlertKind => alert::AlertKind {
        ApprovalRefused, RefundFailed, RefundPending, RefundExceedsPayment, OrderLate, CourierLate,
        BreakerOpen, SinkBehind, SinkStopped, EventsParked, LowDisk, ClockJump, SinkDetached,
        ArchiveFailing, Restored,
    }
}

#[derive(Deserialize)]
pub struct Digest([u8; 32]);

impl Upgrade<token::Digest> for Digest {
    fn upgrade(self) -> token::Digest {
        token::Digest(self.0)
    }
}

#[derive(Deserialize)]
pub struct Record {
    at: Timestamp,
    caller: Caller,
    /// The idempotency key and the request's fingerprint.
    keyed_request: Option<(IdempotencyKey, u64)>,
    payload: RecordPayload,
    alerts: Vec<AlertChange>,
}

#[derive(Deserialize)]
enum RecordPayload {
    Menu {
        menu_id: MenuId,
        menu: Box<Menu>,
    },
    Store {
        store_id: StoreId,
        event: StoreEvent,
        previous_feed_lsn: Option<Lsn>,
    },
    Placed(PlacedOrder),
    Order {
        order_id: OrderId,
        change: OrderChange,
        event_context: OrderEventContext,
        store_events: Option<Vec<StoreEvent>>,
        cart_change: Option<Box<(CartId, CartChange)>>,
    },
    CommandFailed {
        order_id: OrderId,
        store_id: Option<StoreId>,
        failed_command: FailedCommand,
    },
    Cart {
        cart_id: CartId,
        change: CartChange,
    },
    CartExpired {
        cart_id: CartId,
        keep_keys_until: Option<Timestamp>,
    },
    CartDeleted {
        cart_id: CartId,
    },
    Merged {
        cart_id: CartId,
        guest_cart_id: CartId,
        merged: Box<MergeChange>,
    },
    CheckedOut {
        cart_id: CartId,
        change: CartChange,
        orders: Vec<PlacedOrder>,
    },
    Token(Box<Token>),
    Alerts,
}

impl Upgrade<storage::Record> for Record {
    fn upgrade(self) -> storage::Record {
        let caller = self.caller.upgrade();
        storage::Record {
            at: self.at,
            keyed_request: self
                .keyed_request
                .map(|(key, fingerprint)| storage::KeyedRequest::new(key, fingerprint)),
            payload: self.payload.into_current(&caller, self.at),
            caller,
            alerts: self.alerts.upgrade(),
        }
    }
}

impl RecordPayload {
    /// Converts the payload. `caller` and `at` are those of the record.
    fn into_current(self, caller: &domain::Caller, at: Timestamp) -> storage::RecordPayload {
        use storage::RecordPayload as Current;
        let convert_placed_order = |placed_order: PlacedOrder| {
            let mut placed_order: storage::PlacedOrder = placed_order.upgrade();
            set_guest(&mut placed_order.details, caller.role, &caller.name);
            set_reporters(&mut placed_order.change, caller);
            storage::PlacedOrder { slot_cutoff: Some(at - DAY), ..placed_order }
        };
        match self {
            Self::Menu { menu_id, menu } => Current::Menu { menu_id, menu: menu.upgrade() },
            Self::Store { store_id, event, previous_feed_lsn } => {
                Current::Store { store_id, event: event.upgrade(), previous_feed_lsn }
            }
            Self::Placed(placed_order) => Current::Placed(convert_placed_order(placed_order)),
            Self::Order { order_id, change, event_context, store_events, cart_change } => {
                let mut change = change.upgrade();
                set_reporters(&mut change, caller);
                Current::Order {
                    order_id,
                    change,
                    event_context: event_context.upgrade(),
                    store_events: store_events.upgrade(),
                    cart_change: cart_change.upgrade(),
                }
            }
            Self::CommandFailed { order_id, store_id, failed_command } => Current::CommandFailed {
                order_id,
                store_id,
                failed_command: failed_command.upgrade(),
            },
            Self::Cart { cart_id, change } => Current::Cart { cart_id, change: change.upgrade() },
            Self::CartExpired { cart_id, keep_keys_until } => {
                Current::CartExpired { cart_id, keep_keys_until }
            }
            Self::CartDeleted { cart_id } => Current::CartDeleted { cart_id },
            Self::Merged { cart_id, guest_cart_id, merged } => {
                Current::Merged { cart_id, guest_cart_id, merged: merged.upgrade(), guest: None }
            }
            Self::CheckedOut { cart_id, change, orders } => {
                let orders = orders.into_iter().map(convert_placed_order).collect();
                Current::CheckedOut { cart_id, change: change.upgrade(), orders }
            }
            Self::Token(token) => Current::Token(token.upgrade()),
            Self::Alerts => Current::Alerts,
        }
    }
}

/// Sets the reporter of each payment in `change` from the record's `caller`.
fn set_reporters(change: &mut order::OrderChange, caller: &domain::Caller) {
    for event in &mut change.events {
        if let OrderEvent::PaymentRecorded { approval, reporter, .. } = event {
            *reporter = infer_reporter(approval, caller.role.is_point_of_sale(), &caller.name);
        }
    }
}
