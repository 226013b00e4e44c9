//! Order statuses, and their predicates. `decide` has the transition table.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::validation::display_by_wire_name;

/// The status of an order.
// Each discriminant is the status's stored code, and seeds its hash in the archive's index. `Ord`
// is only for sorting reports: rules use the predicates below.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Draft = 0,
    PendingPayment = 1,
    PendingStoreAccept = 2,
    Accepted = 3,
    InPreparation = 4,
    ReadyForPickup = 5,
    Completed = 6,
    PaymentFailed = 7,
    Canceled = 8,
    NoShow = 9,
    RefundInProgress = 10,
    Refunded = 11,
    Failed = 12,
}

impl Status {
    /// Returns how many steps of the pickup flow lead to this status, or `None` if the order has
    /// left that flow.
    pub fn get_progress(self) -> Option<u8> {
        use Status::*;
        match self {
            Draft => Some(0),
            PendingPayment => Some(1),
            PendingStoreAccept => Some(2),
            Accepted => Some(3),
            InPreparation => Some(4),
            ReadyForPickup => Some(5),
            Completed | PaymentFailed | Canceled | NoShow | RefundInProgress | Refunded
            | Failed => None,
        }
    }

    /// Returns whether both statuses are in the pickup flow, and this one comes before `other`.
    pub fn is_before(self, other: Status) -> bool {
        self.get_progress()
            .zip(other.get_progress())
            .is_some_and(|(progress, other_progress)| progress < other_progress)
    }

    /// Returns whether this status is in the pickup flow, from `DRAFT` to `READY_FOR_PICKUP`.
    pub fn is_active(self) -> bool {
        self.get_progress().is_some()
    }

    /// Returns whether this status is from `PENDING_STORE_ACCEPT` to `READY_FOR_PICKUP`.
    pub fn is_in_fulfillment(self) -> bool {
        Status::PendingPayment.is_before(self)
    }
}

display_by_wire_name!(Status);
