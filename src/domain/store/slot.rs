//! Pickup slots: the 15-minute intervals to which `slot_capacity` applies.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::Timestamp;

pub(super) const SLOT_DURATION: Duration = Duration::from_mins(15);

/// A pickup slot that has capacity.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Slot {
    /// The start of the slot. The store can have an order with this `pickup_at` ready on time.
    pub at: Timestamp,
    /// How many more orders the slot can take. Null if the store has no `slot_capacity`.
    pub remaining: Option<u64>,
}

/// Returns the start of the slot that contains `at`. Slots align with local time, because every
/// zone's UTC offset is a multiple of the slot duration.
pub(super) fn get_slot_start(at: Timestamp) -> Timestamp {
    Timestamp(at.0 - at.0.rem_euclid(SLOT_DURATION.as_millis() as i64))
}
