//! Order commands, their parameters, and the causes that record them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::details::{LineId, MAX_LINES};
use crate::domain::{
    CustomerId, Label, Money, Note, PaymentId, Quantity, RefundId, Sku,
    validation::{List, deserialize_object_list, display_by_wire_name},
};

/// A command to an existing order.
#[derive(Debug)]
pub enum OrderCommand {
    /// A status transition whose only parameter is a reason.
    Transition(Cause, TransitionParams),
    Reject(Reject),
    BeginPayment(BeginPayment),
    ApprovePayment(Approval),
    RequestRefund(RequestRefund),
    CompleteRefund(CompleteRefund),
    FailRefund(FailRefund),
    RecordRefund(RecordRefund),
    /// The order's deadline has passed.
    TimeOut {
        /// Whether the server was stopped or stalled at the deadline. Such a timeout does not count
        /// toward the store's breaker.
        was_server_unavailable: bool,
    },
    /// The guest who placed the order has logged in as this user.
    Claim(CustomerId),
    /// The time that [`super::Order::get_next_reminder_time`] returned has passed.
    Remind,
}

/// The parameters of a status transition.
#[skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TransitionParams {
    pub reason: Option<Note>,
}

/// The parameters of `order.reject`.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reject {
    pub reason: Option<Note>,
    /// Items to suspend until the end of the business day.
    #[serde(default)]
    pub sold_out: List<Sku, 0, MAX_LINES>,
}

/// The parameters of `payment.begin`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BeginPayment {
    pub payment_id: PaymentId,
}

/// A payment, as it was reported to `payment.approve`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approval {
    pub payment_id: PaymentId,
    pub amount: Money,
    pub method: Option<Label>,
}

/// The parameters of `refund.request`. Without `lines` or `amount`, the payment's remaining balance
/// is refunded.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestRefund {
    pub payment_id: Option<PaymentId>,
    pub lines: Option<RefundLines>,
    pub amount: Option<Money>,
    pub reason: Option<Note>,
}

/// The lines to refund. The list must not be empty, so that an empty selection cannot refund the
/// whole payment.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct RefundLines(
    #[serde(deserialize_with = "deserialize_object_list")] pub List<RefundLine, 1, MAX_LINES>,
);

/// A number of units to refund from one order line.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RefundLine {
    pub line_id: LineId,
    pub quantity: Quantity,
}

/// The parameters of `refund.complete`.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CompleteRefund {
    pub refund_id: RefundId,
    /// The provider's id for the refund, so that `refund.record` does not count the refund again.
    pub external_refund_id: Option<Label>,
}

/// The parameters of `refund.record`.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordRefund {
    pub payment_id: PaymentId,
    pub amount: Money,
    /// The provider's id for the refund. Each id is recorded once.
    pub external_refund_id: Label,
    /// Docket's id for the refund, if Docket requested the refund.
    pub refund_id: Option<RefundId>,
    pub reason: Option<Note>,
}

/// The parameters of `refund.fail`.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FailRefund {
    pub refund_id: RefundId,
    pub permanent: Option<bool>,
    pub reason: Option<Note>,
}

impl OrderCommand {
    /// Returns the `cause` that the timeline shows for this command.
    pub fn get_cause(&self) -> Cause {
        match self {
            Self::Transition(cause, _) => *cause,
            Self::Reject(_) => Cause::Reject,
            Self::BeginPayment(_) => Cause::BeginPayment,
            Self::ApprovePayment(_) => Cause::ApprovePayment,
            Self::RequestRefund(_) => Cause::RequestRefund,
            Self::CompleteRefund(_) => Cause::CompleteRefund,
            Self::FailRefund(_) => Cause::FailRefund,
            Self::RecordRefund(_) => Cause::RecordRefund,
            Self::TimeOut { .. } => Cause::Timeout,
            Self::Claim(_) => Cause::Claim,
            Self::Remind => Cause::Reminder,
        }
    }

    /// Returns the reported payment, if this is `payment.approve`.
    pub fn get_approval(&self) -> Option<&Approval> {
        if let Self::ApprovePayment(approval) = self { Some(approval) } else { None }
    }

    /// Returns the `reason` that the timeline shows for this command.
    pub fn get_reason(&self) -> Option<Note> {
        match self {
            Self::Transition(_, TransitionParams { reason })
            | Self::Reject(Reject { reason, .. })
            | Self::RequestRefund(RequestRefund { reason, .. })
            | Self::RecordRefund(RecordRefund { reason, .. })
            | Self::FailRefund(FailRefund { reason, .. }) => reason.clone(),
            Self::TimeOut { was_server_unavailable } => {
                was_server_unavailable.then(|| "server_unavailable".into())
            }
            Self::BeginPayment(_)
            | Self::Claim(_)
            | Self::ApprovePayment(_)
            | Self::CompleteRefund(_)
            | Self::Remind => None,
        }
    }
}

/// The command or timer that caused a change to an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cause {
    #[serde(rename = "order.place")]
    Place,
    #[serde(rename = "payment.begin")]
    BeginPayment,
    #[serde(rename = "payment.approve")]
    ApprovePayment,
    #[serde(rename = "payment.decline")]
    DeclinePayment,
    #[serde(rename = "order.accept")]
    Accept,
    #[serde(rename = "order.reject")]
    Reject,
    #[serde(rename = "order.start")]
    Start,
    #[serde(rename = "order.ready")]
    Ready,
    #[serde(rename = "order.pickup")]
    Pickup,
    #[serde(rename = "order.no_show")]
    NoShow,
    #[serde(rename = "order.cancel")]
    Cancel,
    #[serde(rename = "order.fail")]
    Fail,
    #[serde(rename = "refund.request")]
    RequestRefund,
    #[serde(rename = "refund.complete")]
    CompleteRefund,
    #[serde(rename = "refund.fail")]
    FailRefund,
    #[serde(rename = "timeout")]
    Timeout,
    #[serde(rename = "cart.checkout")]
    Checkout,
    #[serde(rename = "prompt")]
    Reminder,
    #[serde(rename = "refund.record")]
    RecordRefund,
    #[serde(rename = "cart.merge")]
    Claim,
}

impl Cause {
    /// Returns whether this is a command with which a store advances or rejects an order.
    pub fn is_store_transition(self) -> bool {
        use Cause::*;
        match self {
            Accept | Reject | Start | Ready | Pickup | NoShow => true,
            Place | Checkout | BeginPayment | ApprovePayment | DeclinePayment | Cancel | Fail
            | RequestRefund | CompleteRefund | FailRefund | RecordRefund | Timeout | Reminder
            | Claim => false,
        }
    }

    /// Returns whether this cause can add a timeline entry that leaves the status unchanged.
    pub fn may_keep_status(self) -> bool {
        use Cause::*;
        match self {
            BeginPayment | ApprovePayment | RequestRefund | CompleteRefund | FailRefund
            | RecordRefund => true,
            Place | Checkout | DeclinePayment | Accept | Reject | Start | Ready | Pickup
            | NoShow | Cancel | Fail | Timeout | Reminder | Claim => false,
        }
    }
}

display_by_wire_name!(Cause);
