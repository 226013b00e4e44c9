//! The events of an order: their types, their `data`, and which of them each change produces. Type
//! names and serialized field names are a public contract.

use schemars::JsonSchema;
use serde::Serialize;

use super::event_type::{EmptyData, EventType, define_event_types};
use crate::{
    domain::{
        CallerName, Label, Money, Note, OrderId, PaymentId, RefundId,
        order::{
            Approval, Cause, LineId, OrderChange, OrderEvent, RefundTotals, RefundedLine, Reporter,
            Status,
        },
    },
    protocol::order::{self, DisplayOrder, OrderContents, OrderHeader},
    storage::{OrderEventContext, RefundEventContext},
};

define_event_types! {
    enum OrderData;
    fn list_order_event_types;
    "order.placed" Placed(OrderEventData<'a, OrderContents<'a>>);
    "order.paid" Paid(OrderEventData<'a, PaidOrderData<'a>>);
    "order.payment_failed" PaymentFailed(OrderEventData<'a>);
    "order.accepted" Accepted(OrderEventData<'a>);
    "order.rejected" Rejected(OrderEventData<'a>);
    "order.started" Started(OrderEventData<'a>);
    "order.ready" Ready(OrderEventData<'a>);
    "order.completed" Completed(OrderEventData<'a>);
    "order.no_show" NoShow(OrderEventData<'a>);
    "order.canceled" Canceled(OrderEventData<'a>);
    "order.refunded" Refunded(OrderEventData<'a>);
    "order.failed" Failed(OrderEventData<'a>);
    "order.due" Due(OrderEventData<'a>);
    "order.reminder" Reminder(OrderEventData<'a>);
    "order.claimed" Claimed(OrderEventData<'a>);
    "order.refund_totals_changed" RefundTotalsChanged(OrderEventData<'a, RefundTotalsData>);
    "payment.begun" PaymentBegun(OrderEventData<'a, PaymentBegunData<'a>>);
    "payment.recorded" PaymentRecorded(OrderEventData<'a, &'a Approval>);
    "refund.requested" RefundRequested(OrderEventData<'a, RefundData<'a>>);
    "refund.completed" RefundCompleted(OrderEventData<'a, RefundData<'a>>);
    "refund.failed" RefundFailed(OrderEventData<'a, FailedRefundData<'a>>);
}

/// One event of an order change.
pub struct DerivedOrderEvent<'a> {
    pub data: OrderData<'a>,
    /// What the `display` role gets in place of `data`.
    pub display_order: DisplayOrder,
    pub is_in_store_feed: bool,
}

/// Calls `visit` for each event of `change`, which `actor` made to the order with `order_id`.
///
/// The event of a status transition shows the order immediately after that transition. Any other
/// event shows the order after all of `change` is applied.
pub fn for_each_order_event(
    order_id: OrderId,
    change: &OrderChange,
    context: &OrderEventContext,
    actor: &CallerName,
    mut visit: impl FnMut(DerivedOrderEvent<'_>),
) {
    let final_receipt = context.previous_receipt.with_change(change);
    let refund_totals = context.refund_totals.as_deref();
    let build_contents = || {
        let details = context.details.as_ref();
        let details = details.expect("a record that places or pays an order has its details");
        order::build_contents(details, &RefundTotals::NONE)
    };
    let mut refund_contexts = context.refunds.iter();
    let mut take_refund = || {
        let refund = refund_contexts.next().expect("each refund event has a refund context");
        build_refund_data(refund, refund_totals)
    };
    let mut receipt = context.previous_receipt;
    let mut accepted_payment = None;
    for event in &change.events {
        let previous_status = receipt.status;
        receipt = receipt.with_event(event);
        let is_transition = matches!(event, OrderEvent::StatusEntered { .. });
        let event_receipt = if is_transition { receipt } else { final_receipt };
        let header = order::build_header(order_id, context, event_receipt);
        let display_order = header.to_display_order();
        let base = OrderEventData {
            header,
            cause: change.cause,
            actor,
            reason: change.reason.as_ref(),
            body: EmptyData {},
        };
        let data = match event {
            OrderEvent::StatusEntered { status, .. } if *status == previous_status => continue,
            OrderEvent::StatusEntered { status, .. } => match (status, change.cause) {
                (Status::PendingPayment, _) => OrderData::Placed(base.with_body(build_contents())),
                (Status::PendingStoreAccept, _) => {
                    let payment = accepted_payment
                        .expect("an accepted payment precedes pending_store_accept");
                    let body = PaidOrderData { payment, contents: build_contents() };
                    OrderData::Paid(base.with_body(body))
                }
                (Status::Accepted, _) => OrderData::Accepted(base),
                (Status::InPreparation, _) => OrderData::Started(base),
                (Status::ReadyForPickup, _) => OrderData::Ready(base),
                (Status::Completed, _) => OrderData::Completed(base),
                (Status::PaymentFailed, _) => OrderData::PaymentFailed(base),
                (Status::NoShow, _) => OrderData::NoShow(base),
                (Status::Canceled, _) | (Status::RefundInProgress, Cause::Cancel) => {
                    OrderData::Canceled(base)
                }
                (Status::Draft, _)
                | (Status::RefundInProgress, Cause::RequestRefund | Cause::RecordRefund) => {
                    continue;
                }
                (Status::RefundInProgress, _) => OrderData::Rejected(base),
                (Status::Refunded, _) => OrderData::Refunded(base),
                (Status::Failed, _) => OrderData::Failed(base),
            },
            OrderEvent::PaymentBegun { payment_id } => {
                OrderData::PaymentBegun(base.with_body(PaymentBegunData { payment_id }))
            }
            OrderEvent::PaymentRecorded { approval, accepted: true, .. } => {
                accepted_payment = Some(approval);
                continue;
            }
            OrderEvent::PaymentRecorded { approval, .. } => {
                OrderData::PaymentRecorded(base.with_body(approval))
            }
            // The next two arms have no `refund.*` event, but change an order's refund totals.
            OrderEvent::RefundRequested { .. } if context.refunds_held => {
                let totals = refund_totals.filter(|_| final_receipt.status.is_in_fulfillment());
                let Some(totals) = totals else { continue };
                OrderData::RefundTotalsChanged(base.with_body(totals.into()))
            }
            OrderEvent::RefundLinked { duplicate_index: Some(_), .. } => {
                let Some(totals) = refund_totals else { continue };
                OrderData::RefundTotalsChanged(base.with_body(totals.into()))
            }
            OrderEvent::RefundRequested { .. } | OrderEvent::RefundRetried { .. } => {
                OrderData::RefundRequested(base.with_body(take_refund()))
            }
            OrderEvent::RefundCompleted { .. } | OrderEvent::RefundRecorded { .. } => {
                OrderData::RefundCompleted(base.with_body(take_refund()))
            }
            &OrderEvent::RefundFailed { permanent, .. } => {
                let body = FailedRefundData { refund: take_refund(), permanent };
                OrderData::RefundFailed(base.with_body(body))
            }
            OrderEvent::Due => OrderData::Due(base),
            OrderEvent::Reminded => OrderData::Reminder(base),
            OrderEvent::Claimed(_) => OrderData::Claimed(base),
            OrderEvent::CourierExpected(_)
            | OrderEvent::Late
            | OrderEvent::RefundLinked { .. }
            | OrderEvent::StockReleased { .. } => continue,
        };
        let is_in_store_feed =
            context.previous_feed_lsn.is_some() && event_receipt.status != Status::PendingPayment;
        visit(DerivedOrderEvent { data, display_order, is_in_store_feed });
    }
}

impl<'a> OrderEventData<'a> {
    fn with_body<T>(self, body: T) -> OrderEventData<'a, T> {
        let OrderEventData { header, cause, actor, reason, .. } = self;
        OrderEventData { header, cause, actor, reason, body }
    }
}

fn build_refund_data<'a>(
    refund: &'a RefundEventContext,
    totals: Option<&RefundTotals>,
) -> RefundData<'a> {
    let details = refund.details.as_ref().zip(totals).map(|(details, totals)| RefundDetails {
        lines: &details.lines,
        settled_by: match details.reporter {
            Reporter::Store => SettledBy::Store,
            Reporter::PaymentService | Reporter::Other => SettledBy::Payments,
        },
        external_refund_id: &details.external_refund_id,
        totals: totals.into(),
    });
    RefundData {
        refund_id: refund.refund_id,
        payment_id: &refund.payment.payment_id,
        method: &refund.payment.method,
        reported_by: &refund.reported_by,
        amount: refund.amount,
        attempt: refund.attempt,
        details,
    }
}

#[derive(Serialize, JsonSchema)]
pub struct OrderEventData<'a, T = EmptyData> {
    #[serde(flatten)]
    pub header: OrderHeader<'a>,
    pub cause: Cause,
    pub actor: &'a CallerName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a Note>,
    #[serde(flatten)]
    pub body: T,
}

#[derive(Serialize, JsonSchema)]
pub struct PaidOrderData<'a> {
    pub payment: &'a Approval,
    #[serde(flatten)]
    pub contents: OrderContents<'a>,
}

#[derive(Serialize, JsonSchema)]
pub struct PaymentBegunData<'a> {
    pub payment_id: &'a PaymentId,
}

#[derive(Serialize, JsonSchema)]
pub struct RefundData<'a> {
    pub refund_id: RefundId,
    pub payment_id: &'a PaymentId,
    pub method: &'a Option<Label>,
    /// The caller that reported the payment.
    pub reported_by: &'a CallerName,
    pub amount: Money,
    /// The number of times that the refund has been requested.
    pub attempt: u32,
    /// Absent from the events that release 0.1.0 logged.
    #[serde(flatten)]
    pub details: Option<RefundDetails<'a>>,
}

#[derive(Serialize, JsonSchema)]
pub struct RefundDetails<'a> {
    /// Empty unless the refund is by line.
    pub lines: &'a [RefundedLine],
    pub settled_by: SettledBy,
    pub external_refund_id: &'a Option<Label>,
    #[serde(flatten)]
    pub totals: RefundTotalsData,
}

#[derive(Serialize, JsonSchema)]
pub struct RefundTotalsData {
    /// The order's refunded total after this event.
    pub refunded_amount: Money,
    /// Each of the order's lines that has refunded units.
    pub refunded_quantities: Vec<RefundedQuantity>,
}

impl From<&RefundTotals> for RefundTotalsData {
    fn from(totals: &RefundTotals) -> RefundTotalsData {
        let quantities = totals.quantities.iter();
        RefundTotalsData {
            refunded_amount: totals.amount,
            refunded_quantities: quantities
                .map(|(&line_id, &refunded_quantity)| RefundedQuantity {
                    line_id,
                    refunded_quantity,
                })
                .collect(),
        }
    }
}

/// The party that pays the refund: the payment service, or the store that collected the payment.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SettledBy {
    Payments,
    Store,
}

#[derive(Serialize, JsonSchema)]
pub struct RefundedQuantity {
    pub line_id: LineId,
    pub refunded_quantity: u8,
}

#[derive(Serialize, JsonSchema)]
pub struct FailedRefundData<'a> {
    #[serde(flatten)]
    pub refund: RefundData<'a>,
    pub permanent: bool,
}
