//! The fulfillments that a store offers, and its terms for each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::hours::Week;
use crate::domain::{
    Money,
    order::{Fee, Fulfillment},
    validation::{List, deserialize_object_list, deserialize_optional_object},
};

/// A store's `fulfillments` setting. A fulfillment that is absent or null is not offered.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fulfillments {
    #[serde(deserialize_with = "deserialize_optional_object")]
    pickup: Option<FulfillmentTerms>,
    #[serde(deserialize_with = "deserialize_optional_object")]
    dine_in: Option<FulfillmentTerms>,
    #[serde(deserialize_with = "deserialize_optional_object")]
    delivery: Option<FulfillmentTerms>,
}

/// A store's terms for one fulfillment.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FulfillmentTerms {
    /// Overrides the store's `minimum_order`.
    pub(super) minimum_order: Option<Money>,
    /// Fees that are added to each order.
    #[serde(deserialize_with = "deserialize_object_list")]
    pub(super) fees: List<Fee, 0, 20>,
    /// An order must be within these hours as well as the store's hours.
    #[serde(deserialize_with = "deserialize_optional_object")]
    pub(super) hours: Option<Week>,
    /// Ends a ready order as `COMPLETED` at its pickup timeout.
    pub(super) auto_complete: bool,
}

impl Fulfillments {
    /// Returns the terms of `fulfillment`, or `None` if it is not offered.
    pub(super) fn get_terms(&self, fulfillment: Fulfillment) -> Option<&FulfillmentTerms> {
        match fulfillment {
            Fulfillment::Pickup => self.pickup.as_ref(),
            Fulfillment::DineIn => self.dine_in.as_ref(),
            Fulfillment::Delivery => self.delivery.as_ref(),
        }
    }
}
