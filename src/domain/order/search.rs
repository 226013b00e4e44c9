//! The filter of `order.list`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Order, Status};
use crate::domain::{
    CustomerId, Label, PaymentId, StoreId, Timestamp,
    cursor::Cursor,
    validation::{bounded_integer, deserialize_unit_variant},
};

bounded_integer!(Limit(u16), "a number of orders", 1, 1000);
bounded_integer!(PickupNumber(u32), "a pickup number", 1, u32::MAX as i64);

/// The parameters of `order.list`. An order must match every filter that is given.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListOrders {
    pub store_id: Option<StoreId>,
    pub customer_id: Option<CustomerId>,
    pub payment_id: Option<PaymentId>,
    pub external_id: Option<Label>,
    #[serde(default, deserialize_with = "deserialize_unit_variant")]
    pub status: Option<Status>,
    pub pickup_number: Option<PickupNumber>,
    /// Whether the order has a pending refund.
    pub refund_pending: Option<bool>,
    /// Matches orders placed at or after this time.
    pub from: Option<Timestamp>,
    /// Matches orders placed before this time.
    pub to: Option<Timestamp>,
    /// The maximum number of orders in a page. Defaults to 50.
    pub limit: Option<Limit>,
    pub cursor: Option<Cursor<i64>>,
}

impl ListOrders {
    /// Returns whether `order` matches every filter.
    pub fn matches(&self, order: &Order) -> bool {
        let details = &order.details;
        self.store_id.as_ref().is_none_or(|store_id| *store_id == details.store_id)
            && (self.customer_id.is_none() || self.customer_id == details.customer.customer_id)
            && self
                .payment_id
                .as_ref()
                .is_none_or(|payment_id| order.get_payment(payment_id).is_some())
            && (self.external_id.is_none() || self.external_id == details.external_id)
            && self.status.is_none_or(|status| status == order.status)
            && self.pickup_number.is_none_or(|number| number.0 == details.pickup_number)
            && self
                .refund_pending
                .is_none_or(|expected| expected == (order.count_pending_refunds() > 0))
            && self.from.is_none_or(|from| from <= details.placed_at)
            && self.to.is_none_or(|to| details.placed_at < to)
    }
}
