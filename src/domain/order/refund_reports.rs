//! Commands that report the result of a refund. Each refund that the provider paid is recorded
//! exactly once.

use super::{
    CompleteRefund, FailRefund, OrderEvent, Outcome, RecordRefund, Refund, RefundStatus, Reporter,
    Status, decide::Decision,
};
use crate::domain::{CommandError, Label, LocalDate, Money, RefundId};

impl Decision<'_> {
    /// Decides `refund.complete`. Even a permanently failed refund is completed, because the
    /// provider has paid it.
    pub fn complete_refund(&mut self, request: &CompleteRefund) -> Result<Outcome, CommandError> {
        let refund_index = self.find_refund(request.refund_id)?;
        if let Some(external_refund_id) = &request.external_refund_id {
            return self.link_refund(refund_index, external_refund_id);
        }
        self.mark_completed(refund_index, self.get_business_day());
        Ok(Outcome::Refund { refund_index })
    }

    /// Decides `refund.fail`. It has no effect unless the refund is pending.
    pub fn fail_refund(&mut self, request: &FailRefund) -> Result<Outcome, CommandError> {
        let refund_index = self.find_refund(request.refund_id)?;
        if self.order.refunds[refund_index as usize].status == RefundStatus::Pending {
            let permanent = request.permanent == Some(true);
            self.events.push(OrderEvent::RefundFailed { refund_index, permanent });
            self.enter_status(self.get_next_status().filter(|_| permanent));
        }
        Ok(Outcome::Refund { refund_index })
    }

    /// Decides `refund.record`, which reports a refund that the provider has paid.
    pub fn record_refund(&mut self, request: &RecordRefund) -> Result<Outcome, CommandError> {
        let RecordRefund { amount, refund_id, ref external_refund_id, .. } = *request;
        if amount == Money::ZERO {
            return Err(CommandError::invalid_request("amount", "must be at least 1"));
        }
        let payment_index = self.order.find_payment(&request.payment_id)? as u32;
        self.check_may_settle(payment_index)?;
        if let Some(refund_index) = refund_id.and_then(|refund_id| self.find_refund(refund_id).ok())
        {
            self.check_refund_matches(refund_index, payment_index, amount)?;
            return self.link_refund(refund_index, external_refund_id);
        }
        self.add_recorded_refund(refund_id, payment_index, amount, external_refund_id)
    }

    /// Completes the refund at `refund_index`, and sets its provider id to `external_refund_id`.
    fn link_refund(
        &mut self,
        refund_index: u32,
        external_refund_id: &Label,
    ) -> Result<Outcome, CommandError> {
        let Refund { payment_index, amount, .. } = self.order.refunds[refund_index as usize];
        if self.order.refunds[refund_index as usize].external_refund_id.is_some() {
            // The same provider id is a duplicate report. A different id means that the provider
            // paid the refund twice.
            return self.add_recorded_refund(None, payment_index, amount, external_refund_id);
        }
        let duplicate_index = self.find_external_refund(external_refund_id);
        let mut day = self.get_business_day();
        if let Some(duplicate_index) = duplicate_index {
            self.check_refund_matches(duplicate_index, payment_index, amount)?;
            let duplicate = &self.order.refunds[duplicate_index as usize];
            // A refund that Docket requested is a different refund, not a duplicate.
            if duplicate.attempts > 0 {
                let message = format!(
                    "{:?} already belongs to refund {}",
                    &**external_refund_id, duplicate.refund_id
                );
                return Err(CommandError::invalid_request("external_refund_id", message));
            }
            (day, _) = duplicate.ledger_time;
        }
        let external_refund_id = external_refund_id.clone();
        self.events.push(OrderEvent::RefundLinked {
            refund_index,
            external_refund_id,
            duplicate_index,
        });
        self.mark_completed(refund_index, day);
        Ok(Outcome::Refund { refund_index })
    }

    /// Completes the refund at `refund_index` on business day `day`, unless it is already
    /// completed.
    fn mark_completed(&mut self, refund_index: u32, day: LocalDate) {
        let status = self.order.refunds[refund_index as usize].status;
        if status != RefundStatus::Completed {
            let is_last_pending =
                status == RefundStatus::Pending && self.order.count_pending_refunds() == 1;
            let ends_order = is_last_pending && self.order.status == Status::RefundInProgress;
            self.events.push(OrderEvent::RefundCompleted { refund_index, day });
            self.enter_status(ends_order.then_some(Status::Refunded));
        }
    }

    /// Records a refund of `amount` from the payment at `payment_index`, unless a refund already
    /// has `external_refund_id`.
    fn add_recorded_refund(
        &mut self,
        refund_id: Option<RefundId>,
        payment_index: u32,
        amount: Money,
        external_refund_id: &Label,
    ) -> Result<Outcome, CommandError> {
        if let Some(refund_index) = self.find_external_refund(external_refund_id) {
            self.check_refund_matches(refund_index, payment_index, amount)?;
            return Ok(Outcome::DuplicateRefund { refund_index });
        }
        let order = self.order;
        let refunded = order.payments[payment_index as usize].refunded;
        if Money::from_u128(refunded.to_u128() + amount.to_u128()).is_none() {
            return Err(CommandError::invalid_request(
                "amount",
                format_args!(
                    "{amount} plus the {refunded} already refunded must be less than 2^53"
                ),
            ));
        }
        self.events.push(OrderEvent::RefundRecorded {
            refund_id: refund_id.unwrap_or_else(self.context.new_refund_id),
            payment_index,
            amount,
            external_refund_id: external_refund_id.clone(),
            day: self.get_business_day(),
        });
        let is_fully_refunded = order.count_pending_refunds() == 0
            && order.payments.iter().zip(0..).all(|(payment, index)| {
                let new_refund_amount = if index == payment_index { amount } else { Money::ZERO };
                payment.get_refundable() <= new_refund_amount
            });
        if is_fully_refunded && self.get_next_status() == Some(Status::RefundInProgress) {
            self.enter_status(Some(Status::RefundInProgress));
            self.enter_status(Some(Status::Refunded));
        } else {
            self.enter_status(None);
        }
        Ok(Outcome::Refund { refund_index: order.refunds.len() as u32 })
    }

    /// Returns the index of the refund with `refund_id`, or of the refund that replaced it. Returns
    /// an error if the caller may not settle the refund.
    fn find_refund(&self, refund_id: RefundId) -> Result<u32, CommandError> {
        let refunds = &self.order.refunds;
        let refund_index = refunds.iter().rposition(|refund| refund.refund_id == refund_id);
        let refund_index =
            refund_index.ok_or_else(|| CommandError::not_found("refund", refund_id))?;
        self.check_may_settle(refunds[refund_index].payment_index)?;
        Ok(refunds[refund_index].replaced_by.unwrap_or(refund_index as u32))
    }

    /// Returns the index of the refund with `external_refund_id`.
    fn find_external_refund(&self, external_refund_id: &Label) -> Option<u32> {
        let has_id =
            |refund: &Refund| refund.external_refund_id.as_ref() == Some(external_refund_id);
        self.order.refunds.iter().rposition(has_id).map(|index| index as u32)
    }

    /// Returns an error if the caller may not settle refunds of the payment at `payment_index`.
    fn check_may_settle(&self, payment_index: u32) -> Result<(), CommandError> {
        let reporter = self.order.payments[payment_index as usize].reporter;
        if self.context.role.is_point_of_sale() && reporter != Reporter::Store {
            let message = "a terminal or kiosk can settle only refunds of in-store payments";
            return Err(CommandError::forbidden(message));
        }
        Ok(())
    }

    /// Returns an error unless the refund at `refund_index` has `payment_index` and `amount`.
    fn check_refund_matches(
        &self,
        refund_index: u32,
        payment_index: u32,
        amount: Money,
    ) -> Result<(), CommandError> {
        let refund = &self.order.refunds[refund_index as usize];
        (refund.payment_index == payment_index && refund.amount == amount).ok_or_else(|| {
            let payment_id =
                &self.order.payments[refund.payment_index as usize].approval.payment_id;
            CommandError::RefundConflict {
                payment_id: payment_id.clone(),
                expected_amount: refund.amount,
            }
        })
    }
}
