//! The pricing terms at the time that a line was added to a cart. Checkout compares them with the
//! current terms.

use serde::{Deserialize, Serialize};

use crate::domain::{
    Currency, Money, Name, Rate,
    order::{Fee, Line, OrderDetails},
    store::StoreConfig,
    tax::TaxMethod,
};

/// An item's name, and the currency, tax and fees that applied to its price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PriceSnapshot {
    pub name: Name,
    pub(super) currency: Currency,
    tax_rate: Rate,
    pub(super) tax_method: TaxMethod,
    /// The sum of the fees that the shopper was shown.
    pub(super) fees: Money,
}

impl PriceSnapshot {
    /// Returns the snapshot for `line` in a cart, at a store with `config`.
    pub fn from_store(line: &Line, config: &StoreConfig) -> PriceSnapshot {
        PriceSnapshot::new(
            line,
            config.currency,
            config.get_tax().get_method(),
            config.sum_default_fees(),
        )
    }

    /// Returns the snapshot for `line` as the order with `details` charged it.
    pub fn from_order(line: &Line, details: &OrderDetails) -> PriceSnapshot {
        let fees = Fee::sum_amounts(&details.fees);
        PriceSnapshot::new(line, details.currency, details.charges.tax_method, fees)
    }

    fn new(line: &Line, currency: Currency, tax_method: TaxMethod, fees: u128) -> PriceSnapshot {
        // A checkout fails if its fees overflow, so the value stored for such fees is irrelevant.
        let fees = Money::from_u128(fees).unwrap_or(Money::ZERO);
        PriceSnapshot {
            name: line.name.clone(),
            currency,
            tax_rate: line.tax_rate,
            tax_method,
            fees,
        }
    }

    /// Returns `price` including tax, unrounded, in millionths of a minor unit.
    pub(super) fn get_exact_cost(&self, price: Money) -> u128 {
        self.tax_method.get_exact_cost(price, self.tax_rate)
    }
}
