//! Refund requests. The refunds that Docket requests for a payment, including pending refunds,
//! never exceed the payment's amount.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    LineId, Order, OrderEvent, Outcome, RefundLine, RefundStatus, RefundedLine, RequestRefund,
    Status, decide::Decision,
};
use crate::domain::{CommandError, Money, PaymentId, Quantity, pricing};

/// The totals of the pending and completed refunds of an order's accepted payments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefundTotals {
    pub amount: Money,
    /// The number of refunded units of each line that has any.
    pub quantities: BTreeMap<LineId, u8>,
}

impl RefundTotals {
    /// The totals of an order that has no refunds.
    pub const NONE: RefundTotals =
        RefundTotals { amount: Money::ZERO, quantities: BTreeMap::new() };

    /// Returns the number of refunded units of the line with `line_id`.
    pub fn get_quantity(&self, line_id: LineId) -> u8 {
        self.quantities.get(&line_id).copied().unwrap_or(0)
    }
}

impl Order {
    /// Returns the totals of the pending and completed refunds of the accepted payments.
    pub fn get_refund_totals(&self) -> RefundTotals {
        let mut totals = RefundTotals::NONE;
        for refund in &self.refunds {
            if refund.status == RefundStatus::Failed
                || !self.payments[refund.payment_index as usize].accepted
            {
                continue;
            }
            totals.amount.0 += refund.amount.0;
            for line in &refund.lines {
                // A failed refund that completes after its replacement repeats the same units, so
                // the sum is capped at the ordered quantity.
                let index = self.details.find_line_index(line.line_id);
                let ordered_quantity =
                    index.map_or(0, |index| self.details.lines[index].quantity.0);
                let quantity = totals.quantities.entry(line.line_id).or_default();
                *quantity = ordered_quantity.min(*quantity + line.quantity.0);
            }
        }
        totals
    }

    /// Returns the index of the payment with `payment_id`.
    pub(super) fn find_payment(&self, payment_id: &PaymentId) -> Result<usize, CommandError> {
        let mut payments = self.payments.iter();
        let index = payments.position(|payment| payment.approval.payment_id == *payment_id);
        index.ok_or_else(|| CommandError::not_found("payment", payment_id))
    }
}

/// Bounds the size of a record. Only unaccepted payments are skipped beyond this limit. Such a
/// payment has a balance only if its automatic refund failed, which has already raised an alert.
const MAX_REFUNDS_PER_RECORD: usize = 500;

/// The units of an order line that are not yet refunded, and their cost.
struct LineBalance {
    units: u8,
    cost: u64,
}

impl LineBalance {
    fn subtract(&mut self, refunded_line: &RefundedLine) {
        self.units = self.units.saturating_sub(refunded_line.quantity.0);
        self.cost = self.cost.saturating_sub(refunded_line.amount.0);
    }
}

impl Decision<'_> {
    /// Emits a request to refund `amount`, for any `lines`, from the payment at `payment_index`.
    pub fn push_refund_request(
        &mut self,
        payment_index: usize,
        amount: Money,
        lines: Box<[RefundedLine]>,
    ) {
        self.events.push(OrderEvent::RefundRequested {
            refund_id: (self.context.new_refund_id)(),
            payment_index: payment_index as u32,
            amount,
            lines,
            day: self.get_business_day(),
        });
    }

    /// Requests a refund of the refundable amount of every payment.
    pub fn refund_remaining_balance(&mut self) {
        let payments = self.order.payments.iter().enumerate();
        let refundable_payments =
            payments.filter(|(_, payment)| payment.get_refundable() > Money::ZERO);
        for (refund_count, (payment_index, payment)) in refundable_payments.enumerate() {
            if payment.accepted || refund_count < MAX_REFUNDS_PER_RECORD {
                self.push_refund_request(payment_index, payment.get_refundable(), Box::default());
            }
        }
    }

    /// Decides `refund.request`. Without a `payment_id`, the first accepted payment is refunded.
    pub fn request_refund(&mut self, request: &RequestRefund) -> Result<Outcome, CommandError> {
        if request.lines.is_some() && request.amount.is_some() {
            return Err(CommandError::invalid_request("amount", "cannot be combined with lines"));
        } else if request.amount == Some(Money::ZERO) {
            return Err(CommandError::invalid_request("amount", "must be at least 1"));
        }
        let mut payments = self.order.payments.iter();
        let payment_index = match &request.payment_id {
            Some(payment_id) => self.order.find_payment(payment_id)?,
            None => payments
                .position(|payment| payment.accepted)
                .ok_or_else(|| self.build_transition_error())?,
        };
        let refundable = self.order.payments[payment_index].get_refundable();
        let (amount, lines) = match &request.lines {
            Some(requested_lines) => {
                let lines = self.price_lines(payment_index, &requested_lines.0)?;
                (Money(lines.iter().map(|line| line.amount.0).sum()), lines)
            }
            None => (request.amount.unwrap_or(refundable), Box::default()),
        };
        let is_full_refund = request.amount.is_none() && request.lines.is_none();
        if is_full_refund
            && self.get_next_status().is_some()
            && !self.order.has_unrefunded_balance()
        {
            self.enter_status(Some(Status::RefundInProgress));
            self.enter_status(Some(Status::Refunded));
            return Ok(Outcome::NothingOwed);
        } else if amount > refundable || refundable == Money::ZERO {
            return Err(CommandError::RefundExceedsPayment { refundable });
        } else if amount == Money::ZERO {
            return Err(CommandError::invalid_request(
                "lines",
                "the refund amount of these units is 0",
            ));
        }
        if self.order.payments[payment_index].accepted
            && self.order.status.is_before(Status::InPreparation)
        {
            self.release_stock(&lines);
        }
        self.push_refund_request(payment_index, amount, lines);
        // Refunding an unaccepted payment must not move the order toward `REFUNDED` while an
        // accepted payment still has a balance.
        let has_other_balance = self.order.payments.iter().enumerate().any(|(index, payment)| {
            payment.accepted && index != payment_index && payment.get_refundable() > Money::ZERO
        });
        self.enter_status(self.get_next_status().filter(|_| !has_other_balance));
        Ok(Outcome::Refund { refund_index: self.order.refunds.len() as u32 })
    }

    /// Releases the stock of the units in `refunded_lines`, except for units that an earlier refund
    /// released before it failed.
    fn release_stock(&mut self, refunded_lines: &[RefundedLine]) {
        let mut quantities = BTreeMap::<LineId, u8>::new();
        for line in refunded_lines {
            *quantities.entry(line.line_id).or_default() += line.quantity.0;
        }
        let previous_totals = self.order.get_refund_totals();
        for (line_id, quantity) in quantities {
            let released = self.order.released_units.get(&line_id).copied().unwrap_or(0);
            let already_released = released.saturating_sub(previous_totals.get_quantity(line_id));
            if quantity > already_released {
                let quantity = Quantity(quantity - already_released);
                self.events.push(OrderEvent::StockReleased { line_id, quantity });
            }
        }
    }

    /// Computes the amount to refund for each of `requested_lines`, from the payment at
    /// `payment_index`.
    ///
    /// A unit's amount is its share of the line's remaining balance, so the amounts add up to the
    /// line's cost in whatever order units are refunded, fail and are refunded again.
    fn price_lines(
        &self,
        payment_index: usize,
        requested_lines: &[RefundLine],
    ) -> Result<Box<[RefundedLine]>, CommandError> {
        let mut balances = self.compute_line_balances(payment_index);
        let mut refunded_lines = Vec::with_capacity(requested_lines.len());
        for (index, &RefundLine { line_id, quantity }) in requested_lines.iter().enumerate() {
            let Some(line_index) = self.order.details.find_line_index(line_id) else {
                return Err(CommandError::invalid_request(
                    format_args!("lines[{index}].line_id"),
                    format_args!("the order has no line {line_id}"),
                ));
            };
            let balance = &mut balances[line_index];
            if quantity.0 > balance.units {
                let payment = &self.order.payments[payment_index];
                let refundable = Money(balance.cost).min(payment.get_refundable());
                return Err(CommandError::RefundExceedsPayment { refundable });
            }
            let amount = pricing::compute_unit_share(balance.cost, balance.units, quantity.0);
            let refunded_line = RefundedLine { line_id, quantity, amount };
            balance.subtract(&refunded_line);
            refunded_lines.push(refunded_line);
        }
        Ok(refunded_lines.into())
    }

    /// Returns the balance of each order line that the payment at `payment_index` can refund.
    /// Accepted payments share the order's units; an unaccepted payment has its own copy of them.
    fn compute_line_balances(&self, payment_index: usize) -> Vec<LineBalance> {
        let Order { details, payments, refunds, .. } = self.order;
        let mut balances = Vec::from_iter(details.lines.iter().map(|line| LineBalance {
            units: line.quantity.0,
            cost: line.get_cost(&details.charges).0,
        }));
        let counted_refunds = refunds.iter().filter(|refund| {
            let shares_units = refund.payment_index as usize == payment_index
                || payments[payment_index].accepted
                    && payments[refund.payment_index as usize].accepted;
            shares_units && refund.status != RefundStatus::Failed
        });
        for refunded_line in counted_refunds.flat_map(|refund| &refund.lines) {
            if let Some(line_index) = details.find_line_index(refunded_line.line_id) {
                balances[line_index].subtract(refunded_line);
            }
        }
        balances
    }
}
