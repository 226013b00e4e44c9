//! An order's state. `decide` has the rules that produce events, and `event` applies them.

mod alerts;
mod command;
mod decide;
mod details;
mod event;
pub mod ledger;
mod payment_state;
mod payments;
mod refund_reports;
mod refunds;
mod reminders;
pub mod search;
mod side_effects;
mod status;

use std::{collections::BTreeMap, sync::Arc};

pub use command::*;
pub use decide::DecisionContext;
pub use details::*;
pub use event::*;
pub use payment_state::{Payment, Refund, RefundStatus, RefundedLine, Reporter};
pub use refunds::RefundTotals;
use serde::{Deserialize, Serialize};
pub use side_effects::OrderSideEffects;
pub use status::Status;

use super::{Caller, CallerName, CommandError, Label, Money, Note, PaymentId, Role, Timestamp};

/// The maximum length of an order's `command_errors`.
const MAX_COMMAND_ERRORS: usize = 20;

/// The number of timeline entries of an order that goes from placement to pickup.
const TYPICAL_TIMELINE_LENGTH: usize = 6;

/// The state of one order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub details: Arc<OrderDetails>,
    pub status: Status,
    /// When the current status times out.
    pub deadline: Option<Timestamp>,
    /// Whether `payment.begin` has extended the payment deadline.
    pub payment_begun: bool,
    pub placed_by_role: Role,
    /// When the store was last notified of the order: on payment, when due, or by a reminder.
    pub notified_at: Timestamp,
    /// Whether [`OrderEvent::Due`] has been emitted for a scheduled order.
    pub is_due_announced: bool,
    /// When a ready delivery becomes late.
    pub courier_deadline: Option<Timestamp>,
    /// Whether [`OrderEvent::Late`] has been emitted for the current preparation or courier wait.
    pub is_late: bool,
    /// The number of units of each line whose stock was released by a refund.
    pub released_units: BTreeMap<LineId, u8>,
    pub timeline: Vec<TimelineEntry>,
    pub payments: Vec<Payment>,
    pub refunds: Vec<Refund>,
    /// The first commands that failed because of the order's state. In JSON this is `refusals`.
    pub command_errors: Vec<CommandErrorEntry>,
}

/// One step in an order's history. `from` equals `to` if the status did not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TimelineEntry {
    pub from: Status,
    pub to: Status,
    pub cause: Cause,
    pub actor: CallerName,
    pub at: Timestamp,
    pub reason: Option<Note>,
}

/// A failed command, as recorded on its order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandErrorEntry {
    /// `from` and `to` are both the order's status when the command failed.
    pub entry: TimelineEntry,
    pub code: Label,
}

impl Order {
    /// Returns an order in status `DRAFT`, to which the initial change is then applied.
    pub fn new_draft(details: Arc<OrderDetails>) -> Order {
        Order {
            details,
            status: Status::Draft,
            deadline: None,
            payment_begun: false,
            placed_by_role: Role::System,
            notified_at: Timestamp(0),
            is_due_announced: false,
            courier_deadline: None,
            is_late: false,
            released_units: BTreeMap::new(),
            timeline: Vec::with_capacity(TYPICAL_TIMELINE_LENGTH),
            payments: Vec::new(),
            refunds: Vec::new(),
            command_errors: Vec::new(),
        }
    }

    /// Returns the order's version, which is the number of its timeline entries.
    pub fn get_version(&self) -> u32 {
        self.timeline.len() as u32
    }

    /// Returns the caller that placed the order.
    pub fn get_placing_caller(&self) -> Caller {
        Caller { role: self.placed_by_role, name: self.timeline[0].actor.clone() }
    }

    /// Returns the customer or guest who placed the order, if the order is awaiting payment.
    pub fn get_unpaid_shopper(&self) -> Option<&CallerName> {
        let is_unpaid = self.status == Status::PendingPayment && self.placed_by_role.is_shopper();
        is_unpaid.then(|| &self.timeline[0].actor)
    }

    /// Returns whether the order is inactive and has no pending refund. A closed order can still
    /// receive a late payment or a refund request.
    pub fn is_closed(&self) -> bool {
        !self.status.is_active() && self.count_pending_refunds() == 0
    }

    /// Returns whether the order has an accepted payment, and so was sent to its store.
    pub fn was_paid(&self) -> bool {
        // Checking the status first avoids a cache miss on `payments`.
        self.is_in_fulfillment() || self.payments.iter().any(|payment| payment.accepted)
    }

    /// Returns whether the order is paid and its store has not finished with it.
    pub fn is_in_fulfillment(&self) -> bool {
        self.status.is_in_fulfillment()
    }

    /// Returns the refunds, except those that were found to duplicate another refund. A duplicate
    /// stays in `refunds` with an amount of 0, because events refer to refunds by index.
    pub fn list_refunds(&self) -> impl Iterator<Item = &Refund> {
        self.refunds.iter().filter(|refund| refund.replaced_by.is_none())
    }

    /// Returns the refund at `index`, with its original amount even if another refund replaced it.
    pub fn get_reported_refund(&self, index: u32) -> Refund {
        let refund = &self.refunds[index as usize];
        let amount = self.refunds[refund.replaced_by.unwrap_or(index) as usize].amount;
        Refund { amount, ..refund.clone() }
    }

    /// Returns the ids of the payments that the `payments` role reported.
    pub fn list_service_payment_ids(&self) -> impl Iterator<Item = &PaymentId> {
        let payments = self.payments.iter();
        let service_payments =
            payments.filter(|payment| payment.reporter == Reporter::PaymentService);
        service_payments.map(|payment| &payment.approval.payment_id)
    }

    /// Returns when `deadline` was set.
    pub fn get_deadline_start(&self) -> Option<Timestamp> {
        let sets_deadline =
            |entry: &&TimelineEntry| entry.from != entry.to || entry.cause == Cause::BeginPayment;
        self.timeline.iter().rfind(sets_deadline).map(|entry| entry.at)
    }

    fn get_payment(&self, payment_id: &PaymentId) -> Option<&Payment> {
        self.payments.iter().find(|payment| payment.approval.payment_id == *payment_id)
    }

    /// Returns the first refund of the payment with `payment_id`.
    pub fn find_first_refund(&self, payment_id: &PaymentId) -> Option<&Refund> {
        self.refunds.iter().find(|refund| {
            self.payments[refund.payment_index as usize].approval.payment_id == *payment_id
        })
    }

    /// Returns whether any payment has a pending refund or a refundable amount.
    fn has_unrefunded_balance(&self) -> bool {
        self.count_pending_refunds() > 0
            || self.payments.iter().any(|payment| payment.get_refundable() > Money::ZERO)
    }

    fn count_pending_refunds(&self) -> usize {
        self.refunds.iter().filter(|refund| refund.status == RefundStatus::Pending).count()
    }

    /// Returns whether `error` should be added to `command_errors`: the order's state caused the
    /// error, not an invalid request, and the list is not full.
    pub fn should_record_error(&self, error: &CommandError) -> bool {
        use CommandError::*;
        self.command_errors.len() < MAX_COMMAND_ERRORS
            && !matches!(
                error,
                InvalidRequest { .. } | Forbidden { .. } | NotFound { .. } | IdempotencyConflict
            )
    }
}
