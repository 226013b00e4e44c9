//! The event types and their `data`. Order events are defined in `order_events`. Type names and
//! serialized field names are a public contract.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    event_type::{EmptyData, EventType, define_event_types},
    order_events::{OrderData, list_order_event_types},
};
use crate::{
    domain::{
        OrderId, Quantity, Sku, StoreId,
        alert::AlertId,
        cart::{Adjustment, CartId, CartLineId, CartList},
    },
    protocol::{
        store::{MenuPutResult, PauseState, Settings, StockCount, Suspension, WithStoreId},
        token::Token,
    },
};

/// Every type of event.
pub static EVENT_TYPES: LazyLock<Vec<&EventType>> =
    LazyLock::new(|| list_order_event_types().iter().chain(list_non_order_event_types()).collect());

define_event_types! {
    enum EventData;
    fn list_non_order_event_types;
    includes Order(OrderData<'a>);
    "cart.changed" CartChanged(CartEventData<'a, CartChangeData<'a>>);
    "cart.merged" CartMerged(CartEventData<'a, CartMergeData<'a>>);
    "cart.checked_out" CartCheckedOut(CartEventData<'a, CheckoutData>);
    "cart.expired" CartExpired(CartEventData<'a, EmptyData>);
    "store.configured" StoreConfigured(WithStoreId<'a, Settings<'a>>);
    "store.paused" StorePaused(WithStoreId<'a, PauseState<'a>>);
    "store.resumed" StoreResumed(WithStoreId<'a, PauseState<'a>>);
    "stock.changed" StockChanged(WithStoreId<'a, StockCount<'a>>);
    "item.suspended" ItemSuspended(WithStoreId<'a, Suspension<'a>>);
    "item.resumed" ItemResumed(WithStoreId<'a, Suspension<'a>>);
    "menu.changed" MenuChanged(MenuPutResult<'a>);
    "token.issued" TokenIssued(Token<'a>);
    "token.revoked" TokenRevoked(Token<'a>);
    "alert.raised" AlertRaised(RaisedAlertData<'a>);
    "alert.cleared" AlertCleared(&'a AlertId);
}

#[derive(Serialize, JsonSchema)]
pub struct CartEventData<'a, T> {
    pub cart_id: &'a CartId,
    #[serde(flatten)]
    pub body: T,
}

#[derive(Serialize, JsonSchema)]
pub struct CartChangeData<'a> {
    /// The added and changed lines, with their new values.
    pub lines: Vec<ChangedCartLine<'a>>,
    pub removed: &'a [CartLineId],
}

#[derive(Serialize, JsonSchema)]
pub struct ChangedCartLine<'a> {
    pub line_id: CartLineId,
    pub list: CartList,
    pub store_id: &'a StoreId,
    pub sku: &'a Sku,
    pub quantity: Quantity,
}

#[derive(Serialize, JsonSchema)]
pub struct CartMergeData<'a> {
    pub from: &'a CartId,
    pub adjustments: &'a [Adjustment],
}

#[derive(Serialize, JsonSchema)]
pub struct CheckoutData {
    pub order_ids: Vec<OrderId>,
}

#[derive(Serialize, JsonSchema)]
pub struct RaisedAlertData<'a> {
    #[serde(flatten)]
    pub alert: &'a AlertId,
    pub detail: &'a str,
}
