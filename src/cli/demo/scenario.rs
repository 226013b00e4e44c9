//! The intended outcome of each order. The customer chooses it from the seed, and stores it in the
//! order's `metadata` for the terminal and the payment service, so timing affects no outcome.

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scenario {
    #[default]
    PickedUp,
    ItemRefunded,
    NeverPaid,
    PaidLate,
    CardDeclined,
    AcceptedLate,
    Rejected,
    Canceled,
    NoShow,
}

impl Scenario {
    pub fn choose(rng: &mut impl Rng) -> Scenario {
        match rng.random_range(0..100) {
            0..2 => Scenario::NeverPaid,
            2 => Scenario::PaidLate,
            3..7 => Scenario::CardDeclined,
            7 => Scenario::AcceptedLate,
            8..11 => Scenario::Rejected,
            11..13 => Scenario::Canceled,
            13..15 => Scenario::NoShow,
            15 => Scenario::ItemRefunded,
            _ => Scenario::PickedUp,
        }
    }

    pub fn to_metadata(self) -> Value {
        json!({"scenario": self})
    }

    /// Reads the scenario from an event's `data`. Returns the default if the demo did not place
    /// the order.
    pub fn from_event_data(data: &Value) -> Scenario {
        Scenario::deserialize(&data["metadata"]["scenario"]).unwrap_or_default()
    }
}
