//! Tax rates and rounding settings. `pricing` applies them to an order's lines.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, Unexpected},
};

use super::{
    Money,
    validation::{deserialize_unit_variant, schema},
};

/// A tax rate in millionths. In JSON it is in basis points, with up to two decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rate(pub u32);

/// A store's `tax` setting.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tax {
    pub rate_bp: Rate,
    /// Whether prices include the tax.
    pub included: bool,
    #[serde(default, deserialize_with = "deserialize_unit_variant")]
    pub rounding: Rounding,
    #[serde(default, deserialize_with = "deserialize_unit_variant")]
    pub scope: TaxScope,
}

/// How tax is rounded to the currency's minor unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rounding {
    #[default]
    HalfUp,
    HalfEven,
    Down,
}

/// Whether tax is rounded once for each rate in an order, or separately for each line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TaxScope {
    #[default]
    Order,
    Line,
}

/// The settings, other than rates, that determine an order's tax.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaxMethod {
    pub included: bool,
    pub rounding: Rounding,
    pub scope: TaxScope,
}

impl Rate {
    /// The number of millionths in a basis point.
    pub const PER_BASIS_POINT: u32 = 100;
    pub(super) const HUNDRED_PERCENT: u32 = 10_000 * Rate::PER_BASIS_POINT;
}

schema!(Rate, {
    "type": "number",
    "minimum": 0,
    "maximum": 10_000,
    "description": "In basis points, with up to two decimals: 8.875% is 887.5."
});

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            serializer.serialize_u32(self.0)
        } else if self.0.is_multiple_of(Rate::PER_BASIS_POINT) {
            serializer.serialize_u32(self.0 / Rate::PER_BASIS_POINT)
        } else {
            serializer.serialize_f64(f64::from(self.0) / f64::from(Rate::PER_BASIS_POINT))
        }
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u32::deserialize(deserializer).map(Rate);
        }
        let basis_points = f64::deserialize(deserializer)?;
        let scale = f64::from(Rate::PER_BASIS_POINT);
        let millionths = (basis_points * scale).round();
        let is_in_range = (0.0..=f64::from(Rate::HUNDRED_PERCENT)).contains(&millionths);
        // Division is correctly rounded, so it reproduces exactly the inputs with two decimals.
        if is_in_range && millionths / scale == basis_points {
            return Ok(Rate(millionths as u32));
        }
        let expected = "a rate in basis points from 0 to 10000, with at most two decimals";
        Err(de::Error::invalid_value(Unexpected::Float(basis_points), &expected))
    }
}

impl Tax {
    pub fn get_method(self) -> TaxMethod {
        TaxMethod { included: self.included, rounding: self.rounding, scope: self.scope }
    }
}

impl TaxMethod {
    /// Returns `price` including tax at `rate`, unrounded, in millionths of a minor unit.
    pub fn get_exact_cost(self, price: Money, rate: Rate) -> u128 {
        let added_rate = if self.included { 0 } else { rate.0 };
        price.to_u128() * u128::from(Rate::HUNDRED_PERCENT + added_rate)
    }
}

impl Rounding {
    /// Returns `dividend / divisor`, rounded in this mode.
    pub(super) fn divide(self, dividend: u128, divisor: u128) -> u128 {
        let quotient = dividend / divisor;
        match (self, (dividend % divisor * 2).cmp(&divisor)) {
            (Rounding::Down, _) | (_, Ordering::Less) => quotient,
            (Rounding::HalfEven, Ordering::Equal) => quotient + quotient % 2,
            (Rounding::HalfUp, Ordering::Equal) | (_, Ordering::Greater) => quotient + 1,
        }
    }
}
