//! Order events, and how each one updates an order. They are part of the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Approval, Cause, CommandErrorEntry, Customer, LineId, Order, OrderCommand, Payment, Refund,
    RefundStatus, RefundedLine, Reporter, Status, TimelineEntry,
};
use crate::domain::{
    Caller, CommandError, Label, LocalDate, Money, Note, PaymentId, Quantity, RefundId, Timestamp,
};

/// The effect of one command on one order. `events` is empty if the command changed nothing.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderChange {
    pub cause: Cause,
    pub reason: Option<Note>,
    pub events: Vec<OrderEvent>,
    pub outcome: Outcome,
}

impl OrderChange {
    /// Returns the payment that this change records, if any.
    pub fn get_approval(&self) -> Option<&Approval> {
        self.events.iter().find_map(|event| match event {
            OrderEvent::PaymentRecorded { approval, .. } => Some(approval),
            _ => None,
        })
    }
}

/// A change to an order's state. Payments and refunds are identified by their index in the order,
/// which never changes. Each `day` is the store's business day.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum OrderEvent {
    /// Adds a timeline entry. `status` may equal the order's current status.
    StatusEntered {
        status: Status,
        deadline: Option<Timestamp>,
    },
    PaymentBegun {
        payment_id: PaymentId,
    },
    PaymentRecorded {
        approval: Approval,
        accepted: bool,
        reporter: Reporter,
        day: LocalDate,
    },
    RefundRequested {
        refund_id: RefundId,
        payment_index: u32,
        amount: Money,
        lines: Box<[RefundedLine]>,
        day: LocalDate,
    },
    RefundCompleted {
        refund_index: u32,
        day: LocalDate,
    },
    RefundFailed {
        refund_index: u32,
        permanent: bool,
    },
    /// Preparation of a scheduled order should start now.
    Due,
    /// The store has not yet accepted or rejected the order.
    Reminded,
    /// The refund is still pending, so it is requested again.
    RefundRetried {
        refund_index: u32,
    },
    /// A delivery is ready, and its courier is expected by this time.
    CourierExpected(Timestamp),
    /// The store has not finished the order on time, or the courier has not collected it.
    Late,
    /// A refund was issued outside Docket. It is created with status `completed`.
    RefundRecorded {
        refund_id: RefundId,
        payment_index: u32,
        amount: Money,
        external_refund_id: Label,
        day: LocalDate,
    },
    /// A refund that Docket requested received the provider's id.
    RefundLinked {
        refund_index: u32,
        external_refund_id: Label,
        /// A recorded refund with the same external id. It is a duplicate, so it no longer counts.
        duplicate_index: Option<u32>,
    },
    /// Units of a line were refunded before preparation, so the order no longer reserves their
    /// stock.
    StockReleased {
        line_id: LineId,
        quantity: Quantity,
    },
    /// A cart merge transferred a guest's order to a user.
    Claimed(Box<Customer>),
}

/// The command-specific part of a response. It is logged, so that a retry after a restart gets the
/// same response.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// The response holds only the order's summary.
    Plain,
    Payment {
        accepted: bool,
        duplicate: bool,
    },
    /// A `payment.decline` arrived when the order was no longer awaiting payment.
    Ignored,
    Refund {
        refund_index: u32,
    },
    /// A refund was requested, and the order became `REFUNDED` because it had nothing to refund.
    NothingOwed,
    /// This refund already had the `external_refund_id` that was reported.
    DuplicateRefund {
        refund_index: u32,
    },
}

/// A command that returned an error. It is logged for incident review.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedCommand {
    pub cause: Cause,
    pub code: Label,
    pub reason: Option<Note>,
    /// The payment that the command reported. It is logged even if no order can record it.
    pub approval: Option<Approval>,
    /// Whether the command is added to the order's `command_errors`, as well as to the log.
    pub is_recorded_on_order: bool,
}

impl FailedCommand {
    /// Returns the log entry for `command`, which failed with `error`.
    pub fn new(
        command: &OrderCommand,
        error: &CommandError,
        is_recorded_on_order: bool,
    ) -> FailedCommand {
        FailedCommand {
            is_recorded_on_order,
            cause: command.get_cause(),
            code: error.code().into(),
            reason: command.get_reason(),
            approval: command.get_approval().cloned(),
        }
    }
}

impl Order {
    /// Applies `change`, which `caller` made at `at`. It validates nothing, because old records
    /// must replay after the rules change.
    pub fn apply(&mut self, change: &OrderChange, caller: &Caller, at: Timestamp) {
        for event in &change.events {
            match *event {
                OrderEvent::StatusEntered { status, deadline } => {
                    let entry =
                        self.build_timeline_entry(change.cause, change.reason.as_ref(), caller, at);
                    self.timeline.push(TimelineEntry { to: status, ..entry });
                    match self.status {
                        Status::Draft => self.placed_by_role = caller.role,
                        Status::PendingPayment => self.notified_at = at,
                        _ => {}
                    }
                    // Becoming ready, or leaving the pickup flow, resolves the lateness.
                    self.is_late &=
                        status == self.status || status.is_before(Status::ReadyForPickup);
                    self.status = status;
                    self.deadline = deadline;
                }
                OrderEvent::Due => {
                    self.notified_at = at;
                    self.is_due_announced = true;
                }
                OrderEvent::Reminded => self.notified_at = at,
                OrderEvent::CourierExpected(deadline) => self.courier_deadline = Some(deadline),
                OrderEvent::Late => self.is_late = true,
                OrderEvent::RefundRetried { refund_index } => {
                    let refund = &mut self.refunds[refund_index as usize];
                    refund.attempts += 1;
                    refund.last_requested_at = at;
                }
                OrderEvent::PaymentBegun { .. } => self.payment_begun = true,
                OrderEvent::PaymentRecorded { ref approval, accepted, reporter, day } => {
                    // Most orders have exactly one payment, and `push` would allocate space for
                    // four.
                    if self.payments.is_empty() {
                        self.payments.reserve_exact(1);
                    }
                    self.payments.push(Payment {
                        approval: approval.clone(),
                        accepted,
                        reported_by: caller.name.clone(),
                        reporter,
                        at,
                        day,
                        refunded: Money::ZERO,
                        peak_refunded: Money::ZERO,
                    });
                }
                OrderEvent::RefundRequested {
                    refund_id,
                    payment_index,
                    amount,
                    ref lines,
                    day,
                } => {
                    self.add_refund(refund_id, payment_index, amount, day, at).lines =
                        lines.clone();
                }
                OrderEvent::RefundRecorded {
                    refund_id,
                    payment_index,
                    amount,
                    ref external_refund_id,
                    day,
                } => {
                    let refund = self.add_refund(refund_id, payment_index, amount, day, at);
                    refund.status = RefundStatus::Completed;
                    refund.attempts = 0;
                    refund.external_refund_id = Some(external_refund_id.clone());
                }
                OrderEvent::RefundLinked {
                    refund_index,
                    ref external_refund_id,
                    duplicate_index,
                } => {
                    self.refunds[refund_index as usize].external_refund_id =
                        Some(external_refund_id.clone());
                    if let Some(index) = duplicate_index {
                        let duplicate = &mut self.refunds[index as usize];
                        self.payments[duplicate.payment_index as usize].refunded.0 -=
                            duplicate.amount.0;
                        duplicate.amount = Money::ZERO;
                        duplicate.external_refund_id = None;
                        duplicate.replaced_by = Some(refund_index);
                    }
                }
                OrderEvent::StockReleased { line_id, quantity } => {
                    *self.released_units.entry(line_id).or_default() += quantity.0;
                }
                OrderEvent::Claimed(ref customer) => {
                    Arc::make_mut(&mut self.details).customer = (**customer).clone();
                }
                OrderEvent::RefundCompleted { refund_index, day } => {
                    self.refunds[refund_index as usize].ledger_time = (day, at);
                    self.set_refund_status(refund_index, RefundStatus::Completed)
                }
                OrderEvent::RefundFailed { refund_index, permanent: true } => {
                    self.set_refund_status(refund_index, RefundStatus::Failed)
                }
                OrderEvent::RefundFailed { permanent: false, .. } => {}
            }
        }
    }

    /// Adds `command`, which `caller` sent at `at`, to `command_errors` if it is to be recorded
    /// there.
    pub fn apply_failed_command(
        &mut self,
        command: &FailedCommand,
        caller: &Caller,
        at: Timestamp,
    ) {
        if command.is_recorded_on_order {
            let entry =
                self.build_timeline_entry(command.cause, command.reason.as_ref(), caller, at);
            self.command_errors.push(CommandErrorEntry { entry, code: command.code.clone() });
        }
    }

    /// Returns a timeline entry whose `from` and `to` are both the current status.
    fn build_timeline_entry(
        &self,
        cause: Cause,
        reason: Option<&Note>,
        caller: &Caller,
        at: Timestamp,
    ) -> TimelineEntry {
        let actor = caller.name.clone();
        let reason = reason.cloned();
        TimelineEntry { from: self.status, to: self.status, cause, actor, at, reason }
    }

    /// Adds a pending refund of `amount` from the payment at `payment_index`.
    fn add_refund(
        &mut self,
        refund_id: RefundId,
        payment_index: u32,
        amount: Money,
        day: LocalDate,
        at: Timestamp,
    ) -> &mut Refund {
        self.payments[payment_index as usize].refunded.0 += amount.0;
        self.refunds.push_mut(Refund {
            refund_id,
            payment_index,
            amount,
            lines: Box::default(),
            at,
            status: RefundStatus::Pending,
            attempts: 1,
            last_requested_at: at,
            ledger_time: (day, at),
            external_refund_id: None,
            replaced_by: None,
        })
    }

    /// Sets the status of the refund at `refund_index`, and updates its payment. A failed refund
    /// releases its amount, and counts again if it later completes.
    fn set_refund_status(&mut self, refund_index: u32, status: RefundStatus) {
        let refund = &mut self.refunds[refund_index as usize];
        let payment = &mut self.payments[refund.payment_index as usize];
        if status == RefundStatus::Failed {
            payment.peak_refunded = payment.peak_refunded.max(payment.refunded);
        }
        if refund.status != RefundStatus::Failed {
            payment.refunded.0 = payment.refunded.0.saturating_sub(refund.amount.0);
        }
        if status != RefundStatus::Failed {
            payment.refunded.0 = payment.refunded.0.saturating_add(refund.amount.0);
        }
        refund.status = status;
    }
}
