//! The requests that create orders: `order.place` and `cart.checkout`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::domain::{
    CustomerId, Label, Metadata, Money, Note, OptionId, Quantity, Sku, Timestamp,
    cart::CartLineId,
    menu::MAX_OPTIONS_PER_LINE,
    order::{Fee, Fulfillment, MAX_LINES},
    validation::{List, deserialize_object_list, deserialize_unit_variant},
};

/// Defines a request with the given fields, followed by the fields that all order requests share.
/// `#[serde(flatten)]` is not used, because it drops field paths from errors.
macro_rules! order_request {
    ($(#[$doc:meta])* $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[skip_serializing_none]
        #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            pub customer_id: Option<CustomerId>,
            /// The request fails with `price_changed` if the total exceeds this amount.
            pub expected_total: Option<Money>,
            pub pickup_at: Option<Timestamp>,
            #[serde(default, deserialize_with = "deserialize_unit_variant")]
            pub fulfillment: Option<Fulfillment>,
            pub channel: Option<Label>,
            pub external_id: Option<Label>,
            pub discount: Option<Money>,
            #[serde(default, deserialize_with = "deserialize_object_list")]
            pub fees: List<Fee, 0, 20>,
            pub tip: Option<Money>,
            pub note: Option<Note>,
            pub metadata: Option<Metadata>,
        }
    };
}

order_request!(
    /// The parameters of `order.place`.
    PlaceOrder {
        #[serde(deserialize_with = "deserialize_object_list")]
        pub lines: List<RequestedLine, 1, MAX_LINES>,
    }
);

order_request!(
    /// The parameters of `cart.checkout`.
    CheckOut {
        /// The lines to check out. Defaults to every line in the `cart` list.
        pub line_ids: Option<List<CartLineId, 1, MAX_LINES>>,
    }
);

impl CheckOut {
    /// Returns the request for one store's `lines`. It has no `expected_total`, which the checkout
    /// compares with the sum of all its orders.
    pub fn build_place_request(&self, lines: Vec<RequestedLine>) -> PlaceOrder {
        PlaceOrder {
            lines: List(lines),
            customer_id: self.customer_id.clone(),
            expected_total: None,
            pickup_at: self.pickup_at,
            fulfillment: self.fulfillment,
            channel: self.channel.clone(),
            external_id: self.external_id.clone(),
            discount: self.discount,
            fees: self.fees.clone(),
            tip: self.tip,
            note: self.note.clone(),
            metadata: self.metadata.clone(),
        }
    }
}

/// A line of a new order.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestedLine {
    pub sku: Sku,
    pub quantity: Quantity,
    #[serde(default)]
    pub options: List<OptionId, 0, MAX_OPTIONS_PER_LINE>,
    pub note: Option<Note>,
    /// For a checkout, the line's index in the cart, which error paths use.
    #[serde(skip)]
    pub cart_index: Option<u8>,
}
