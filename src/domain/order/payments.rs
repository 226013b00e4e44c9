//! Payment commands. A reported payment is recorded, and is refunded if the order cannot accept it.

use std::time::Duration;

use super::{Approval, BeginPayment, OrderEvent, Outcome, Status, decide::Decision};
use crate::domain::{CommandError, Money};

/// How long a customer has to pay in the provider's app after `payment.begin`.
const BEGUN_PAYMENT_TIMEOUT: Duration = Duration::from_mins(5);

impl Decision<'_> {
    /// Decides `payment.begin`. Only the first call extends the payment deadline.
    pub fn begin_payment(&mut self, request: &BeginPayment) -> Result<Outcome, CommandError> {
        let status = self.order.status;
        if status != Status::PendingPayment {
            return Err(self.build_transition_error());
        }
        if !self.order.payment_begun {
            let deadline = self.order.deadline.max(Some(self.context.now + BEGUN_PAYMENT_TIMEOUT));
            self.events.push(OrderEvent::PaymentBegun { payment_id: request.payment_id.clone() });
            self.events.push(OrderEvent::StatusEntered { status, deadline });
        }
        Ok(Outcome::Plain)
    }

    /// Decides `payment.approve`. The payment is accepted if the order is awaiting payment and the
    /// amount equals its total.
    pub fn approve_payment(&mut self, approval: &Approval) -> Result<Outcome, CommandError> {
        let Approval { payment_id, amount, .. } = approval;
        let build_conflict_error = |expected_amount| CommandError::PaymentConflict {
            payment_id: payment_id.clone(),
            expected_amount,
        };
        let total = self.order.details.charges.total;
        if let Some(existing) = self.order.get_payment(payment_id) {
            if existing.approval.amount != *amount {
                return Err(build_conflict_error(existing.approval.amount));
            }
            return Ok(Outcome::Payment { accepted: existing.accepted, duplicate: true });
        }
        // At a terminal or kiosk, a wrong amount is an input error to correct, not a charge to
        // refund.
        if *amount != total && self.context.role.is_point_of_sale() {
            return Err(build_conflict_error(total));
        }
        let accepted = self.get_next_status().is_some() && *amount == total;
        self.events.push(OrderEvent::PaymentRecorded {
            approval: approval.clone(),
            accepted,
            reporter: self.context.role.into(),
            day: self.get_business_day(),
        });
        if accepted {
            self.events.extend(
                self.order.details.build_paid_events(&self.context.store.config, self.context.now),
            );
        } else {
            if *amount > Money::ZERO {
                let payment_index = self.order.payments.len();
                self.push_refund_request(payment_index, *amount, Box::default());
            }
            self.enter_status(None);
        }
        Ok(Outcome::Payment { accepted, duplicate: false })
    }
}
