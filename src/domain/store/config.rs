//! A store's configuration, which `store.put` sets.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::rust::maps_duplicate_key_is_error;

use super::{
    breaker::BreakerConfig,
    fulfillments::{FulfillmentTerms, Fulfillments},
    hours::{Periods, Week},
};
use crate::domain::{
    CommandError, ConfigDuration, Count, Currency, Label, LocalDate, MenuId, Money, Name, Rate,
    Role, Sku, TimeOfDay, Timestamp, Zone,
    menu::{Item, Menu},
    order::{Fee, Fulfillment, Status},
    tax::Tax,
    validation::{List, deserialize_object, deserialize_optional_object, deserialize_unit_variant},
};

/// A store's configuration.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreConfig {
    pub name: Name,
    pub currency: Currency,
    pub time_zone: Zone,
    pub menu_id: MenuId,
    #[serde(default, deserialize_with = "maps_duplicate_key_is_error::deserialize")]
    pub price_overrides: BTreeMap<Sku, Money>,
    #[serde(default, deserialize_with = "deserialize_optional_object")]
    pub tax: Option<Tax>,
    #[serde(default = "get_default_prep_time")]
    pub prep_time: ConfigDuration,
    #[serde(default = "get_default_business_day_start")]
    pub business_day_starts: TimeOfDay,
    #[serde(default, deserialize_with = "deserialize_object")]
    pub timeouts: Timeouts,
    #[serde(
        default = "get_default_customer_cancel_until",
        deserialize_with = "deserialize_unit_variant"
    )]
    pub customer_cancel_until: Status,
    /// The minimum subtotal of an order, before any discount.
    pub minimum_order: Option<Money>,
    /// The maximum number of orders promised for one 15-minute slot, including unpaid orders.
    pub slot_capacity: Option<Count>,
    /// Weekly opening hours. If absent, the store is always open.
    #[serde(default, deserialize_with = "deserialize_optional_object")]
    pub hours: Option<Week>,
    /// Opening periods by date. They replace the periods in `hours` that open on that date.
    #[serde(default, deserialize_with = "maps_duplicate_key_is_error::deserialize")]
    pub special_hours: BTreeMap<LocalDate, Periods>,
    #[serde(default, deserialize_with = "deserialize_object")]
    pub shortcuts: Shortcuts,
    #[serde(default, deserialize_with = "deserialize_object")]
    pub breaker: BreakerConfig,
    /// Pauses the store when no terminal has been subscribed to its feed for 60 seconds.
    #[serde(default)]
    pub require_terminal: bool,
    /// The fulfillments that the store offers. If absent, all are offered, but customers and guests
    /// cannot order `delivery`.
    #[serde(default, deserialize_with = "deserialize_optional_object")]
    pub fulfillments: Option<Box<Fulfillments>>,
    /// The channels that a customer or a guest may specify.
    #[serde(default = "get_default_customer_channels")]
    pub customer_channels: List<Label, 0, 100>,
}

/// Settings that skip or relax steps of the order flow.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shortcuts {
    /// The channels whose orders are accepted as soon as they are paid.
    pub auto_accept: List<Label, 0, 100>,
    /// Allows `order.ready` directly from `ACCEPTED`.
    pub skip_start: bool,
    /// Allows `order.pickup` after a no-show.
    pub late_pickup: bool,
}

/// How long an order may wait for payment, for the store to accept it, and for pickup.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    pub payment: ConfigDuration,
    pub accept: ConfigDuration,
    pub pickup: ConfigDuration,
}

impl Default for Timeouts {
    fn default() -> Timeouts {
        Timeouts {
            payment: ConfigDuration::from_secs(60),
            accept: ConfigDuration::from_secs(180),
            pickup: ConfigDuration::from_mins(20),
        }
    }
}

fn get_default_prep_time() -> ConfigDuration {
    ConfigDuration::from_mins(10)
}

fn get_default_business_day_start() -> TimeOfDay {
    TimeOfDay(jiff::civil::time(4, 0, 0, 0))
}

fn get_default_customer_cancel_until() -> Status {
    Status::InPreparation
}

/// Returns the default value of `customer_channels`.
pub fn get_default_customer_channels() -> List<Label, 0, 100> {
    List(vec!["app".into(), "web".into()])
}

impl StoreConfig {
    /// Validates this configuration against `menu`. `previous` is the configuration that it
    /// replaces: a price override in `previous` stays valid after its item is removed from `menu`.
    pub fn validate(
        &self,
        menu: &Menu,
        previous: Option<&StoreConfig>,
    ) -> Result<(), CommandError> {
        for sku in self.price_overrides.keys() {
            if previous.is_none_or(|previous| !previous.price_overrides.contains_key(sku)) {
                menu.find_item(sku, format_args!("price_overrides.{sku}"))?;
            }
        }
        if self.fulfillments.as_deref() == Some(&Fulfillments::default()) {
            let message = "expected at least one of pickup, dine_in and delivery";
            return Err(CommandError::invalid_request("fulfillments", message));
        }
        let Timeouts { payment, accept, pickup } = &self.timeouts;
        for (name, timeout) in [("payment", payment), ("accept", accept), ("pickup", pickup)] {
            if timeout.to_duration().is_zero() {
                return Err(CommandError::invalid_request(
                    format_args!("timeouts.{name}"),
                    "must be at least 1ms",
                ));
            }
        }
        if !Status::Draft.is_before(self.customer_cancel_until) {
            let status = self.customer_cancel_until;
            let message =
                format!("expected a status from PENDING_PAYMENT to READY_FOR_PICKUP, got {status}");
            return Err(CommandError::invalid_request("customer_cancel_until", message));
        }
        Ok(())
    }

    /// Returns whether orders from `channel` are accepted as soon as they are paid.
    pub fn auto_accepts(&self, channel: Option<&Label>) -> bool {
        channel.is_some_and(|channel| self.shortcuts.auto_accept.contains(channel))
    }

    /// Returns the business day at `at` by this configuration alone.
    /// [`super::Store::get_business_day`] also applies the store's day floor.
    pub(super) fn get_business_day(&self, at: Timestamp) -> LocalDate {
        self.time_zone.get_business_day(at, self.business_day_starts)
    }

    /// Returns the price of `item` at this store, without options.
    pub fn get_price(&self, item: &Item) -> Money {
        self.price_overrides.get(&item.sku).copied().unwrap_or(item.price)
    }

    /// Returns the tax rate of `item` at this store.
    pub fn get_tax_rate(&self, item: &Item) -> Rate {
        item.tax_rate_bp.unwrap_or(self.get_tax().rate_bp)
    }

    /// Returns the `tax` setting. If it is absent, the rate is 0 and an item's own rate counts as
    /// included in its price, so that customers never pay more than the menu price.
    pub fn get_tax(&self) -> Tax {
        self.tax.unwrap_or(Tax {
            rate_bp: Rate(0),
            included: true,
            rounding: Default::default(),
            scope: Default::default(),
        })
    }

    /// Returns whether a caller with `role` may order `fulfillment`.
    pub fn offers_fulfillment(&self, fulfillment: Fulfillment, role: Role) -> bool {
        match self.fulfillments {
            Some(_) => self.get_terms(fulfillment).is_some(),
            None => fulfillment != Fulfillment::Delivery || !role.is_shopper(),
        }
    }

    /// Returns the minimum subtotal for `fulfillment`.
    pub fn get_minimum_order(&self, fulfillment: Fulfillment) -> Option<Money> {
        self.get_terms(fulfillment).and_then(|terms| terms.minimum_order).or(self.minimum_order)
    }

    /// Returns the fees that the store adds to each order with `fulfillment`.
    pub fn get_fees(&self, fulfillment: Fulfillment) -> &[Fee] {
        self.get_terms(fulfillment).map_or(&[], |terms| &terms.fees)
    }

    /// Returns the sum of the fees of the default fulfillment, which a cart's total includes.
    pub fn sum_default_fees(&self) -> u128 {
        Fee::sum_amounts(self.get_fees(Fulfillment::default()))
    }

    /// Returns the hours that restrict `fulfillment` in addition to the store's hours.
    pub fn get_fulfillment_hours(&self, fulfillment: Fulfillment) -> Option<&Week> {
        self.get_terms(fulfillment)?.hours.as_ref()
    }

    /// Returns whether a ready order with `fulfillment` is completed at its pickup timeout.
    pub fn auto_completes(&self, fulfillment: Fulfillment) -> bool {
        self.get_terms(fulfillment).is_some_and(|terms| terms.auto_complete)
    }

    fn get_terms(&self, fulfillment: Fulfillment) -> Option<&FulfillmentTerms> {
        self.fulfillments.as_ref()?.get_terms(fulfillment)
    }
}
