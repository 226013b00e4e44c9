//! The stored state of an order's payments and refunds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Approval, LineId};
use crate::domain::{CallerName, Label, LocalDate, Money, Quantity, RefundId, Role, Timestamp};

/// A payment that was reported for an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payment {
    pub approval: Approval,
    /// Whether the payment counts toward the order's total. Any other payment is refunded.
    pub accepted: bool,
    pub reported_by: CallerName,
    pub reporter: Reporter,
    pub at: Timestamp,
    /// The business day on which the payment was reported.
    pub day: LocalDate,
    /// The sum of the payment's pending and completed refunds.
    pub refunded: Money,
    /// The highest value of `refunded` at the moment that a refund failed permanently. The customer
    /// is owed at least this amount.
    pub peak_refunded: Money,
}

impl Payment {
    /// Returns the amount that no pending or completed refund covers.
    pub fn get_refundable(&self) -> Money {
        Money(self.approval.amount.0.saturating_sub(self.refunded.0))
    }
}

/// The kind of caller that reported a payment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reporter {
    /// A terminal or a kiosk. The store settles the payment's refunds.
    Store,
    /// The `payments` role, whose payment ids are unique to a checkout.
    PaymentService,
    /// An admin, or the caller that placed an order with a total of 0.
    Other,
}

impl From<Role> for Reporter {
    fn from(role: Role) -> Reporter {
        match role {
            _ if role.is_point_of_sale() => Reporter::Store,
            Role::Payments => Reporter::PaymentService,
            _ => Reporter::Other,
        }
    }
}

/// A full or partial refund of one payment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refund {
    pub refund_id: RefundId,
    /// The payment's index in the order's `payments`.
    pub payment_index: u32,
    pub amount: Money,
    /// Empty unless the refund was requested by line.
    pub lines: Box<[RefundedLine]>,
    pub at: Timestamp,
    pub status: RefundStatus,
    /// The number of times that Docket has requested the refund. 0 if it was issued outside Docket.
    pub attempts: u32,
    pub last_requested_at: Timestamp,
    /// The business day and time of the ledger entry: the completion, or until then the first
    /// request.
    pub ledger_time: (LocalDate, Timestamp),
    pub external_refund_id: Option<Label>,
    /// The index of the refund that this refund was found to duplicate.
    pub replaced_by: Option<u32>,
}

/// The units of one order line that a refund covers, and their amount.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RefundedLine {
    pub line_id: LineId,
    pub quantity: Quantity,
    pub amount: Money,
}

/// The state of a refund.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefundStatus {
    Pending,
    Completed,
    Failed,
}
