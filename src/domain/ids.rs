//! Engine-generated ids, and the sort key that an order id encodes.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use uuid::Uuid;

use super::{
    Timestamp,
    validation::{deserialize_parsed, schema},
};

/// Defines UUID newtypes. `$expected` describes the valid input in error messages.
macro_rules! uuid_ids {
    ($($name:ident: $expected:literal;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name(pub Uuid);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    let parse = |text: &str| Uuid::try_parse(text).ok();
                    deserialize_parsed(deserializer, $expected, parse).map($name)
                } else {
                    Uuid::deserialize(deserializer).map($name)
                }
            }
        }

        schema!($name, {"type": "string", "format": "uuid"});

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    )*};
}

uuid_ids! {
    OrderId: "an order id, which is a UUID";
    RefundId: "a refund id, which is a UUID";
    TokenId: "a token id, which is a UUID";
}

/// The width of the UUIDv7 field between the version and the variant, used as a counter.
const COUNTER_BITS: u32 = 12;
const COUNTER_MASK: u64 = (1 << COUNTER_BITS) - 1;

/// The UUID version, 7, at its position in the high 64 bits.
const VERSION_BITS: u64 = 0x7000;
/// The RFC 9562 variant, at its position in the low 64 bits.
const VARIANT_BITS: u64 = 1 << 63;

/// 44 bits of milliseconds last until the year 2527.
const EPOCH_SHIFT: u32 = 44 + COUNTER_BITS;
const IN_EPOCH_MASK: i64 = (1 << EPOCH_SHIFT) - 1;

/// An order's sort key and archive row number: an epoch, then the milliseconds and counter of the
/// order's id.
///
/// Rows increase strictly, so the time in ids runs ahead of a clock that has been set back.
/// Starting a new epoch lets ids follow the clock again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OrderRow(pub i64);

impl OrderRow {
    /// Returns the lowest row in `epoch` whose time is `time` or later.
    pub fn from_time(epoch: u8, time: Timestamp) -> OrderRow {
        let in_epoch = time.0.saturating_mul(1 << COUNTER_BITS).clamp(0, IN_EPOCH_MASK);
        OrderRow((i64::from(epoch) << EPOCH_SHIFT) + in_epoch)
    }

    pub fn get_epoch(self) -> u8 {
        (self.0 >> EPOCH_SHIFT) as u8
    }

    /// Returns the order's placement time, or a later time if ids were running ahead of the clock.
    pub fn get_time(self) -> Timestamp {
        Timestamp((self.0 & IN_EPOCH_MASK) >> COUNTER_BITS)
    }

    /// Returns the row of the next order, which is placed at `now`.
    pub fn get_next(self, now: Timestamp) -> OrderRow {
        OrderRow::from_time(self.get_epoch(), now).max(OrderRow(self.0 + 1))
    }

    /// Returns the start of a new epoch if this row is ahead of `now`, and otherwise this row.
    pub fn reset_to(self, now: Timestamp) -> OrderRow {
        let epoch = self.get_epoch();
        let needs_epoch = self.get_time() > now && epoch < i8::MAX as u8;
        if needs_epoch { OrderRow::from_time(epoch + 1, Timestamp(0)) } else { self }
    }
}

impl OrderId {
    /// Returns a UUIDv7 with the time and counter of `row`, and 62 bits of `random`.
    pub fn from_row(row: OrderRow, random: u64) -> OrderId {
        let in_epoch = (row.0 & IN_EPOCH_MASK) as u64;
        let high = (in_epoch >> COUNTER_BITS) << 16 | VERSION_BITS | in_epoch & COUNTER_MASK;
        OrderId(Uuid::from_u64_pair(high, VARIANT_BITS | random >> 2))
    }

    /// Returns the row of this order if it was placed in `epoch`.
    pub fn get_row(self, epoch: u8) -> OrderRow {
        let (high, _) = self.0.as_u64_pair();
        let in_epoch = ((high >> 16) << COUNTER_BITS | high & COUNTER_MASK) as i64;
        OrderRow(in_epoch.saturating_add(i64::from(epoch) << EPOCH_SHIFT))
    }
}
