//! The order fields that are copied into the record of an order change. With them, events are
//! derived from that record alone, so a reader can start at any LSN.

use std::sync::Arc;

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::OrderReceipt;
use crate::domain::{
    Caller, CallerName, Currency, CustomerId, Label, Money, RefundId, StoreId, Timestamp,
    alert::AlertChange,
    order::{
        Approval, Cause, Order, OrderChange, OrderDetails, OrderEvent, Outcome, RefundTotals,
        RefundedLine, Reporter,
    },
};

/// The data that the events of an order change need in addition to the change itself.
#[derive(Debug, Serialize, Deserialize)]
pub struct OrderEventContext {
    pub store_id: StoreId,
    pub customer_id: Option<CustomerId>,
    pub pickup_number: u32,
    pub total: Money,
    pub currency: Currency,
    /// The order's status, version and deadline before the change.
    pub previous_receipt: OrderReceipt,
    /// Present if the change pays for the order, or modifies details that the store has received.
    pub details: Option<Arc<OrderDetails>>,
    /// One element for each refund event in the change, in the same order.
    pub refunds: Vec<RefundEventContext>,
    /// The totals after the change, if it involves a refund. `None` in format version 1.
    pub refund_totals: Option<Box<RefundTotals>>,
    /// Set while refunds are held after a restore. A new refund is then not announced until it is
    /// retried.
    pub refunds_held: bool,
    /// The LSN of the order's previous change.
    pub previous_order_lsn: Lsn,
    /// If the record is in the store's feed, the LSN of the previous record in that feed.
    pub previous_feed_lsn: Option<Lsn>,
}

/// The state of a refund after a change, with the payment that it refunds.
#[derive(Debug, Serialize, Deserialize)]
pub struct RefundEventContext {
    pub refund_id: RefundId,
    pub amount: Money,
    pub attempt: u32,
    pub payment: Approval,
    /// The caller that reported `payment`.
    pub reported_by: CallerName,
    /// `None` in format version 1.
    pub details: Option<RefundDetails>,
}

/// The fields that format version 2 added to [`RefundEventContext`].
#[derive(Debug, Serialize, Deserialize)]
pub struct RefundDetails {
    pub lines: Box<[RefundedLine]>,
    /// The kind of caller that reported the refunded payment.
    pub reporter: Reporter,
    pub external_refund_id: Option<Label>,
}

impl OrderEventContext {
    /// Returns a context for the order with `details`, with no refunds and no back-pointers.
    pub fn from_details(
        details: &OrderDetails,
        previous_receipt: OrderReceipt,
    ) -> OrderEventContext {
        OrderEventContext {
            store_id: details.store_id.clone(),
            customer_id: details.customer.customer_id.clone(),
            pickup_number: details.pickup_number,
            total: details.charges.total,
            currency: details.currency,
            previous_receipt,
            details: None,
            refunds: Vec::new(),
            refund_totals: None,
            refunds_held: false,
            previous_order_lsn: Lsn(0),
            previous_feed_lsn: None,
        }
    }

    /// Returns the context of `change`, and the alerts that it raises or clears. `order` is the
    /// order before the change, and `previous_order_lsn` its last change. `caller` and `at` are those
    /// of the record.
    pub fn build_for_change(
        order: &Order,
        previous_order_lsn: Lsn,
        change: &OrderChange,
        caller: &Caller,
        at: Timestamp,
    ) -> (OrderEventContext, Vec<AlertChange>) {
        let is_payment = change.outcome == Outcome::Payment { accepted: true, duplicate: false };
        let mut context = OrderEventContext {
            details: is_payment.then(|| order.details.clone()),
            previous_order_lsn,
            // A placeholder: the real back-pointer is set when the record is appended.
            previous_feed_lsn: (is_payment || order.was_paid()).then_some(Lsn(0)),
            ..OrderEventContext::from_details(
                &order.details,
                OrderReceipt::from_order(order, Outcome::Plain),
            )
        };
        let adds_refund = |event: &OrderEvent| {
            matches!(event, OrderEvent::RefundRequested { .. } | OrderEvent::RefundRecorded { .. })
        };
        let needs_new_state = matches!(change.cause, Cause::Reminder | Cause::Claim)
            || order.may_change_alerts()
            || change.events.iter().any(adds_refund);
        if !needs_new_state {
            return (context, Vec::new());
        }
        let mut new_order = order.clone();
        new_order.apply(change, caller, at);
        let mut new_refund_indexes = order.refunds.len() as u32..;
        let refund_indexes = change.events.iter().filter_map(|event| match *event {
            OrderEvent::RefundRequested { .. } | OrderEvent::RefundRecorded { .. } => {
                new_refund_indexes.next()
            }
            OrderEvent::RefundRetried { refund_index }
            | OrderEvent::RefundCompleted { refund_index, .. }
            | OrderEvent::RefundFailed { refund_index, .. } => Some(refund_index),
            _ => None,
        });
        context.refunds = refund_indexes
            .map(|refund_index| RefundEventContext::from_order(&new_order, refund_index))
            .collect();
        let links_refund = |event: &OrderEvent| matches!(event, OrderEvent::RefundLinked { .. });
        if !context.refunds.is_empty() || change.events.iter().any(links_refund) {
            context.refund_totals = Some(Box::new(new_order.get_refund_totals()));
        }
        if change.cause == Cause::Claim {
            context.customer_id.clone_from(&new_order.details.customer.customer_id);
            context.details = new_order.is_in_fulfillment().then(|| new_order.details.clone());
        }
        (context, order.diff_alerts(&new_order))
    }
}

impl RefundEventContext {
    fn from_order(order: &Order, refund_index: u32) -> RefundEventContext {
        let refund = &order.refunds[refund_index as usize];
        let payment = &order.payments[refund.payment_index as usize];
        RefundEventContext {
            refund_id: refund.refund_id,
            amount: refund.amount,
            attempt: refund.attempts,
            payment: payment.approval.clone(),
            reported_by: payment.reported_by.clone(),
            details: Some(RefundDetails {
                lines: refund.lines.clone(),
                reporter: payment.reporter,
                external_refund_id: refund.external_refund_id.clone(),
            }),
        }
    }
}
