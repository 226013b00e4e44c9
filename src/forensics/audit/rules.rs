//! The invariants of a single order, which hold under any store configuration.

use super::report::{AuditReport, Check};
use crate::domain::{
    Money,
    order::{Cause, Order, RefundStatus, Status, TimelineEntry},
};

/// Adds a finding to `report` for each invariant that `order` violates.
pub fn check_invariants(order: &Order, report: &mut AuditReport) {
    check_transitions(order, report);
    check_accepted_payments(order, report);
    check_refunds(order, report);
    check_total(order, report);
}

/// The timeline is a path of valid transitions from `Draft` to the order's status.
fn check_transitions(order: &Order, report: &mut AuditReport) {
    let order_id = order.details.order_id;
    let mut status = Status::Draft;
    for entry in &order.timeline {
        let TimelineEntry { from, to, cause, .. } = entry;
        if *from != status || !is_valid_transition(entry, order) {
            let message = format_args!("invalid transition from {from} to {to} by {cause}");
            report.add_finding(Check::Path, order_id, message);
        }
        status = *to;
    }
    if status != order.status {
        let message = format!("the status is {}, but the timeline ends at {status}", order.status);
        report.add_finding(Check::Path, order_id, message);
    }
}

fn is_valid_transition(entry: &TimelineEntry, order: &Order) -> bool {
    use {Cause as C, Status::*};
    let TimelineEntry { from, to, cause, .. } = *entry;
    let is_free = order.details.charges.total == Money::ZERO;
    from.get_next(cause) == Some(to)
        || match (from, to, cause) {
            _ if from == to => cause.may_keep_status(),
            (PendingPayment, PendingStoreAccept, C::Place | C::Checkout) => is_free,
            // Shortcuts, which skip a separate command from the store.
            (PendingStoreAccept, Accepted, C::Place | C::Checkout | C::ApprovePayment)
            | (Accepted, InPreparation, C::Ready)
            | (ReadyForPickup, Completed, C::Timeout)
            | (NoShow, Completed, C::Pickup) => true,
            // There was nothing to refund.
            (RefundInProgress, Refunded, C::Reject | C::Timeout | C::Cancel | C::RequestRefund) => {
                true
            }
            _ => false,
        }
}

/// An order that was sent to its store has one accepted payment, equal to its total. Any other order
/// has none.
fn check_accepted_payments(order: &Order, report: &mut AuditReport) {
    let details = &order.details;
    let total = details.charges.total.to_u128();
    let was_sent_to_store = order
        .timeline
        .iter()
        .any(|entry| entry.to.is_in_fulfillment() || entry.to == Status::Completed);
    let accepted_payments = order.payments.iter().filter(|payment| payment.accepted);
    let payment_count = accepted_payments.clone().count();
    let paid_amount: u128 =
        accepted_payments.map(|payment| payment.approval.amount.to_u128()).sum();
    let is_valid = if was_sent_to_store {
        payment_count == 1 && paid_amount == total
    } else {
        payment_count == 0
    };
    if !is_valid {
        let message = format!(
            "the order costs {} and was {} to its store, with {payment_count} accepted payments of {}",
            details.currency.format_amount(total),
            if was_sent_to_store { "sent" } else { "never sent" },
            details.currency.format_amount(paid_amount)
        );
        report.add_finding(Check::Payment, details.order_id, message);
    }
}

/// The sums of one payment's refunds, in minor units.
#[derive(Clone, Copy, Default)]
struct RefundSums {
    requested: u128,
    not_failed: u128,
}

/// Refunds do not exceed their payment, and every payment that must be refunded in full has been
/// requested in full.
fn check_refunds(order: &Order, report: &mut AuditReport) {
    let order_id = order.details.order_id;
    let format_amount = |amount| order.details.currency.format_amount(amount);
    // Indexed like `order.payments`. Most orders have no refund, and need no allocation.
    let mut sums_by_payment = Vec::new();
    if !order.refunds.is_empty() {
        sums_by_payment.resize(order.payments.len(), RefundSums::default());
    }
    for refund in &order.refunds {
        let Some(sums) = sums_by_payment.get_mut(refund.payment_index as usize) else {
            let message = format!(
                "refund {} refers to payment index {}, which does not exist",
                refund.refund_id, refund.payment_index
            );
            report.add_finding(Check::Refund, order_id, message);
            continue;
        };
        sums.requested += refund.amount.to_u128();
        if refund.status != RefundStatus::Failed {
            sums.not_failed += refund.amount.to_u128();
        }
    }
    let was_aborted = order.timeline.iter().any(|entry| {
        entry.from.is_active() && matches!(entry.to, Status::RefundInProgress | Status::Failed)
    });
    for (index, payment) in order.payments.iter().enumerate() {
        let payment_id = &payment.approval.payment_id;
        let amount = payment.approval.amount.to_u128();
        let sums = sums_by_payment.get(index).copied().unwrap_or_default();
        let needs_full_refund = was_aborted || !payment.accepted;
        let message = if sums.not_failed > amount {
            format!(
                "payment {payment_id} is {}, but its refunds total {}",
                format_amount(amount),
                format_amount(sums.not_failed)
            )
        } else if needs_full_refund && sums.requested < amount {
            format!(
                "payment {payment_id} of {} must be refunded, but only {} was requested",
                format_amount(amount),
                format_amount(sums.requested)
            )
        } else {
            continue;
        };
        report.add_finding(Check::Refund, order_id, message);
    }
}

/// The lines, fees and tip sum to the total.
fn check_total(order: &Order, report: &mut AuditReport) {
    let details = &order.details;
    let total = details.charges.total.to_u128();
    let line_costs = details.lines.iter().map(|line| line.get_cost(&details.charges));
    let fees = details.fees.iter().map(|fee| fee.amount);
    let expected_total: u128 =
        line_costs.chain(fees).chain([details.tip]).map(Money::to_u128).sum();
    if total != expected_total {
        let message = format!(
            "the total is {}, but the lines, fees and tip sum to {}",
            details.currency.format_amount(total),
            details.currency.format_amount(expected_total)
        );
        report.add_finding(Check::Total, details.order_id, message);
    }
}
