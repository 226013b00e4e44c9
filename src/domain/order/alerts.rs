//! Derives alerts from an order's state.

use super::{Approval, Order, OrderDetails, Refund, RefundStatus, Status};
use crate::domain::{
    Money,
    alert::{AlertChange, AlertKind},
};

impl Order {
    /// Returns the alerts to raise, update or clear when this order becomes `updated`.
    pub fn diff_alerts(&self, updated: &Order) -> Vec<AlertChange> {
        let pairs = self.compute_alert_details().into_iter().zip(updated.compute_alert_details());
        let changed_pairs = pairs.filter(|(old, new)| old != new);
        let subject = self.details.order_id.to_string();
        changed_pairs.map(|(_, (kind, detail))| kind.build_change(&subject, detail)).collect()
    }

    /// Returns the change that makes the order's `refund_failed` alert consistent with its refunds.
    pub fn build_refund_failed_alert(&self) -> AlertChange {
        let mut alert_details = self.compute_alert_details().into_iter();
        let detail = alert_details
            .find(|(kind, _)| *kind == AlertKind::RefundFailed)
            .and_then(|(_, detail)| detail);
        AlertKind::RefundFailed.build_change(&self.details.order_id.to_string(), detail)
    }

    /// Returns whether any command may change the order's alerts. If not, only a reminder or a
    /// command that creates a refund can change them.
    pub fn may_change_alerts(&self) -> bool {
        self.is_late || !self.refunds.is_empty()
    }

    /// Returns each kind of order alert with its detail, or with `None` if it should be inactive.
    ///
    /// Details are stored, and the detail of `refund_failed` is compared with the stored text at
    /// startup, so a change of wording raises that alert again.
    fn compute_alert_details(&self) -> [(AlertKind, Option<String>); 5] {
        let is_ready = self.status == Status::ReadyForPickup;
        let order_late = (self.is_late && !is_ready)
            .then(|| self.describe_order("is not ready 10 minutes after promised_at"));
        let courier_late = (self.is_late && is_ready)
            .then(|| self.describe_order("is still waiting for its courier"));
        let overdue_refund = self.refunds.iter().find(|refund| refund.is_overdue());
        let refund_pending = overdue_refund
            .map(|refund| self.describe_refund(refund, "has been pending for an hour"));
        [
            (AlertKind::OrderLate, order_late),
            (AlertKind::CourierLate, courier_late),
            (AlertKind::RefundPending, refund_pending),
            (AlertKind::RefundFailed, self.describe_failed_refund()),
            (AlertKind::RefundExceedsPayment, self.describe_excess_refunds()),
        ]
    }

    fn describe_order(&self, condition: &str) -> String {
        let OrderDetails { pickup_number, store_id, .. } = &*self.details;
        format!("number {pickup_number} at {store_id} {condition}")
    }

    fn describe_refund(&self, refund: &Refund, condition: &str) -> String {
        let Refund { refund_id, payment_index, amount, .. } = refund;
        let payment_id = &self.payments[*payment_index as usize].approval.payment_id;
        format!("refund {refund_id} of {amount} from payment {payment_id} {condition}")
    }

    fn describe_failed_refund(&self) -> Option<String> {
        let (refund, owed_amount) = self.find_unresolved_failed_refund()?;
        let mut detail = self.describe_refund(refund, "failed for good");
        if owed_amount != refund.amount {
            detail += &format!("; counting other refunds, request {owed_amount}");
        }
        Some(detail)
    }

    fn describe_excess_refunds(&self) -> Option<String> {
        let payment =
            self.payments.iter().find(|payment| payment.refunded > payment.approval.amount)?;
        let Approval { payment_id, amount, .. } = &payment.approval;
        let refunded = payment.refunded;
        Some(format!("payment {payment_id} was {amount}, and its refunds total {refunded}"))
    }

    /// Returns whether the order is closed and no failed refund is still owed.
    pub fn is_settled(&self) -> bool {
        self.is_closed() && self.find_unresolved_failed_refund().is_none()
    }

    /// Returns the last failed refund whose payment is owed more than its pending and completed
    /// refunds cover, with the amount that is still to be requested.
    fn find_unresolved_failed_refund(&self) -> Option<(&Refund, Money)> {
        let failed_refunds =
            self.refunds.iter().filter(|refund| refund.status == RefundStatus::Failed);
        failed_refunds.rev().find_map(|refund| {
            let payment = &self.payments[refund.payment_index as usize];
            let required_amount = payment.peak_refunded.min(payment.approval.amount);
            let owed_amount = required_amount.0.saturating_sub(payment.refunded.0);
            (owed_amount > 0).then_some((refund, Money(owed_amount)))
        })
    }
}
