//! The fields of the `order.get` result that the demo reads.

use std::time::Duration;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use super::{acknowledged_state::Receipt, retrying_client::RetryingClient};
use crate::{
    cli::client::CallError,
    domain::{
        Money, OrderId,
        order::{Cause, RefundStatus, Status},
    },
};

/// The interval at which a client that waits for a status change fetches the order.
pub const POLL_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Deserialize)]
pub struct Order {
    #[serde(flatten)]
    pub receipt: Receipt,
    refunds: Vec<Refund>,
    payments: Vec<Payment>,
    pub timeline: Vec<TimelineEntry>,
    #[serde(rename = "refusals")]
    failed_commands: Vec<IgnoredAny>,
    pub store_id: String,
    pub business_day: String,
    pub pickup_number: usize,
}

#[derive(Deserialize)]
struct Refund {
    status: RefundStatus,
    amount: Money,
}

#[derive(Deserialize)]
struct Payment {
    amount: Money,
}

#[derive(Deserialize)]
pub struct TimelineEntry {
    pub to: Status,
    cause: Cause,
}

impl Order {
    pub async fn fetch(client: &RetryingClient, order_id: OrderId) -> Result<Order, CallError> {
        client.call("order.get", json!({"order_id": order_id})).await
    }

    pub fn sum_payments(&self) -> u64 {
        self.payments.iter().map(|payment| payment.amount.0).sum()
    }

    pub fn sum_completed_refunds(&self) -> u64 {
        self.refunds
            .iter()
            .filter(|refund| refund.status == RefundStatus::Completed)
            .map(|refund| refund.amount.0)
            .sum()
    }

    /// Returns true if the order timed out and has a failed command, such as a late `order.accept`.
    pub fn has_timeout_and_failed_command(&self) -> bool {
        let has_timeout = self.timeline.iter().any(|entry| entry.cause == Cause::Timeout);
        has_timeout && !self.failed_commands.is_empty()
    }

    /// Returns the label under which the summary counts this order.
    pub fn describe_outcome(&self) -> &'static str {
        let Some(closing_entry) = self.timeline.iter().find(|entry| !entry.to.is_active()) else {
            return "still open";
        };
        let has_refund = !self.refunds.is_empty();
        match (closing_entry.to, closing_entry.cause) {
            (Status::Completed, _) if has_refund => "picked up, one item refunded",
            (Status::Completed, _) => "picked up",
            (Status::PaymentFailed, _) if has_refund => "paid too late, refunded",
            (Status::PaymentFailed, Cause::Timeout) => "never paid, timed out",
            (Status::PaymentFailed, _) => "card declined",
            (Status::NoShow, _) => "no-show",
            (_, Cause::Reject) => "rejected by the café, refunded",
            (_, Cause::Timeout) => "not accepted in time, refunded",
            _ => "cancelled, refunded",
        }
    }
}
