//! Lower bounds that keep a store's business day and pickup numbers from repeating.

use serde::{Deserialize, Serialize};

use crate::domain::{LocalDate, Timestamp};

/// A lower bound on the business day. It is set when a configuration change would otherwise move
/// the business day backwards.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DayFloor {
    pub(super) day: LocalDate,
    /// The time of the configuration change. The floor does not apply to earlier times, so a floor
    /// that was set while the clock was ahead has no effect once the clock is corrected.
    pub(super) effective_from: Timestamp,
}

/// A lower bound on pickup numbers: on each day up to `through` that has no pickup number yet,
/// numbering starts after `last_number`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NumberFloor {
    pub through: LocalDate,
    pub last_number: u32,
}
