//! Amounts, counts and currencies. Every number is an integer that JavaScript represents exactly.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::validation::{bounded_integer, deserialize_parsed, schema};

const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

bounded_integer!(
    /// An amount in the currency's minor unit, so that sums are exact.
    Money(u64),
    "an integer amount in minor units",
    0,
    MAX_SAFE_INTEGER
);
bounded_integer!(
    /// The number of units on a line.
    Quantity(u8),
    "a quantity",
    1,
    99
);

bounded_integer!(
    /// A number of units in stock, or of orders in a slot.
    Count(u64),
    "a count",
    0,
    MAX_SAFE_INTEGER
);
bounded_integer!(
    /// A signed change to a stock count.
    Delta(i64),
    "an integer",
    -MAX_SAFE_INTEGER,
    MAX_SAFE_INTEGER
);

impl Quantity {
    pub const MAX: Quantity = Quantity(99);
}

impl Money {
    pub const ZERO: Money = Money(0);

    /// Returns `None` if `amount` is 2^53 or more. Sums are computed as `u128`, which no valid
    /// input can overflow, and are range-checked here.
    pub fn from_u128(amount: u128) -> Option<Money> {
        (amount <= MAX_SAFE_INTEGER as u128).then_some(Money(amount as u64))
    }

    pub fn to_u128(self) -> u128 {
        self.0.into()
    }
}

impl Count {
    pub const MAX: Count = Count(MAX_SAFE_INTEGER as u64);

    /// Returns this count plus `delta`, or `None` if the sum is negative or exceeds [`Count::MAX`].
    pub fn checked_add(self, delta: Delta) -> Option<Count> {
        self.0.checked_add_signed(delta.0).map(Count).filter(|count| *count <= Count::MAX)
    }
}

/// An ISO 4217 currency code. Amounts are never converted between currencies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Currency([u8; 3]);

impl Currency {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a currency code is UTF-8")
    }

    /// Formats `amount`, in minor units, for display: `KRW 4,500`, `USD 4.50`.
    pub fn format_amount(self, amount: u128) -> String {
        let currency = iso_currency::Currency::from_code(self.as_str());
        let decimal_places =
            usize::from(currency.and_then(|currency| currency.exponent()).unwrap_or(0));
        let digits = format!("{amount:0width$}", width = decimal_places + 1);
        let (integer_part, fraction) = digits.split_at(digits.len() - decimal_places);
        let groups = integer_part.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
        let decimal_point = if decimal_places > 0 { "." } else { "" };
        format!("{} {}{decimal_point}{fraction}", self.as_str(), Vec::from_iter(groups).join(","))
    }
}

schema!(Currency, {"type": "string", "pattern": "^[A-Z]{3}$", "examples": ["KRW"]});

impl Serialize for Currency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Currency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_stored = !deserializer.is_human_readable();
        deserialize_parsed(deserializer, "an ISO 4217 currency code such as \"KRW\"", |code| {
            let is_valid = is_stored || iso_currency::Currency::from_code(code).is_some();
            code.as_bytes().try_into().ok().filter(|_| is_valid).map(Currency)
        })
    }
}
