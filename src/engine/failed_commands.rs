//! Decides which failed commands are logged for incident review, and which alerts they raise.

use super::InvalidReport;
use crate::{
    domain::{
        Caller, CommandError, Currency, Money, OrderId, Timestamp,
        alert::{AlertChange, AlertKind, Alerts, UnrecordedMoney},
        order::{
            Approval, CompleteRefund, FailRefund, FailedCommand, Order, OrderCommand, RecordRefund,
        },
    },
    storage::{Record, RecordPayload},
};

/// An order command that has failed with `error`.
pub struct CommandFailure<'a> {
    pub order_id: OrderId,
    /// `None` if no order has `order_id`.
    pub order: Option<&'a Order>,
    pub command: &'a OrderCommand,
    pub error: &'a CommandError,
}

impl CommandFailure<'_> {
    /// Returns the record of the failure, if the order's timeline shows it or it raises an alert.
    /// `alerts` are the active alerts. The record has no idempotency key, so a retry runs again.
    pub fn build_record(&self, caller: &Caller, now: Timestamp, alerts: &Alerts) -> Option<Record> {
        let is_recorded_on_order =
            self.order.is_some_and(|order| order.should_record_error(self.error));
        let alert = self.build_alert(alerts);
        if !is_recorded_on_order && alert.is_none() {
            return None;
        }
        let payload = RecordPayload::CommandFailed {
            order_id: self.order_id,
            store_id: self.order.map(|order| order.details.store_id.clone()),
            failed_command: FailedCommand::new(self.command, self.error, is_recorded_on_order),
        };
        let alerts = Vec::from_iter(alert);
        Some(Record { at: now, caller: caller.clone(), keyed_request: None, payload, alerts })
    }

    /// Returns an alert if the command reported money that has moved, and is now unrecorded.
    fn build_alert(&self, alerts: &Alerts) -> Option<AlertChange> {
        let CommandFailure { order_id, order, command, error } = *self;
        let code = error.code();
        let format_amount = |amount: &Money| match order {
            Some(order) => order.details.currency.format_amount(amount.to_u128()),
            None => amount.to_string(),
        };
        let (kind, description) = match command {
            OrderCommand::ApprovePayment(Approval { payment_id, amount, .. }) => (
                AlertKind::ApprovalRefused,
                format!("payment {payment_id} of {}", format_amount(amount)),
            ),
            _ if matches!(error, CommandError::Forbidden { .. }) => return None,
            OrderCommand::RecordRefund(RecordRefund {
                payment_id,
                amount,
                external_refund_id,
                ..
            }) => {
                let amount = format_amount(amount);
                let description =
                    format!("refund {external_refund_id} of {amount} from payment {payment_id}");
                (AlertKind::RefundUnknown, description)
            }
            // After any other error the refund is still pending, and is requested again.
            OrderCommand::CompleteRefund(CompleteRefund { refund_id, .. })
            | OrderCommand::FailRefund(FailRefund { refund_id, .. })
                if matches!(error, CommandError::NotFound { .. }) =>
            {
                let cause = command.get_cause();
                let detail =
                    format!("{cause} of refund {refund_id} for order {order_id} failed: {code}");
                let subject = refund_id.to_string();
                return Some(AlertKind::RefundUnknown.build_change(&subject, Some(detail)));
            }
            _ => return None,
        };
        let subject = order_id.to_string().as_str().into();
        Some(alerts.build_unrecorded_alert(&UnrecordedMoney { kind, subject, description, code }))
    }
}

impl InvalidReport {
    /// Returns the alert that the report raises, and the error for its caller. `currency` is that of
    /// the report's order, if the order exists. `alerts` are the active alerts.
    pub(super) fn into_alert_and_error(
        mut self,
        currency: Option<Currency>,
        alerts: &Alerts,
    ) -> (AlertChange, CommandError) {
        if let Some(currency) = currency {
            self.money.description += &format!(", which is in {},", currency.as_str());
        }
        (alerts.build_unrecorded_alert(&self.money), self.error)
    }
}
