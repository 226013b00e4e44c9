//! The ledger: payments and refunds by the business day on which they occurred.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Order, Payment, Refund, RefundStatus};
use crate::domain::{
    CallerName, Currency, Label, LocalDate, Money, OrderId, PaymentId, RefundId, StoreId,
    Timestamp, cursor::Cursor,
};

/// Selects the ledger entries to list.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListLedger {
    /// Defaults to every store.
    pub store_id: Option<StoreId>,
    /// Defaults to each store's current business day.
    pub business_day: Option<LocalDate>,
    pub cursor: Option<Cursor<LedgerPosition>>,
}

/// The time at which the first page was read, and the store id and order row at which the previous
/// page ended.
pub type LedgerPosition = (Timestamp, StoreId, i64);

/// One page of the ledger.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Ledger {
    /// Grouped by store, with the entries of the newest order first.
    pub entries: Vec<LedgerEntry>,
    /// The totals across all pages.
    pub totals: Vec<Total>,
    pub next_cursor: Option<Cursor<LedgerPosition>>,
}

/// A payment or a refund.
#[derive(Debug, Serialize, JsonSchema)]
pub struct LedgerEntry {
    kind: LedgerKind,
    order_id: OrderId,
    store_id: StoreId,
    pub business_day: LocalDate,
    pickup_number: u32,
    payment_id: PaymentId,
    refund_id: Option<RefundId>,
    /// A payment is always `completed`.
    status: RefundStatus,
    amount: Money,
    currency: Currency,
    method: Option<Label>,
    reported_by: CallerName,
    at: Timestamp,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum LedgerKind {
    Payment,
    Refund,
}

/// The sums for one currency and payment method.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Total {
    currency: Currency,
    method: Option<Label>,
    paid: i128,
    refunded: i128,
    /// The sum of the refunds that were requested on this day and are still pending.
    refunds_pending: i128,
    /// `paid` minus `refunded`.
    net: i128,
}

// The indexes of the sums in a value of `Totals`. They are part of the stored format.
const PAID_COLUMN: usize = 0;
const REFUNDED_COLUMN: usize = 1;
const PENDING_COLUMN: usize = 2;
const COLUMN_COUNT: usize = 3;

/// The paid, refunded and pending sums, by currency and payment method.
#[derive(Default, Serialize, Deserialize)]
pub struct Totals(pub BTreeMap<(Currency, Option<Label>), [i128; COLUMN_COUNT]>);

/// Identifies one sum in [`Totals`]: a currency and payment method, and a column index.
pub type TotalKey = ((Currency, Option<Label>), usize);

impl LedgerEntry {
    /// Returns the sum that this entry contributes to and its amount, or `None` for a failed
    /// refund.
    pub fn into_total_delta(self) -> Option<(TotalKey, i128)> {
        let column = match (self.kind, self.status) {
            (LedgerKind::Payment, _) => PAID_COLUMN,
            (LedgerKind::Refund, RefundStatus::Completed) => REFUNDED_COLUMN,
            (LedgerKind::Refund, RefundStatus::Pending) => PENDING_COLUMN,
            (LedgerKind::Refund, RefundStatus::Failed) => return None,
        };
        let group = (self.currency, self.method);
        Some(((group, column), self.amount.0.into()))
    }
}

impl Totals {
    /// Adds `entry` to the totals if `sign` is 1, or subtracts it if `sign` is -1.
    pub fn add_entry(&mut self, entry: LedgerEntry, sign: i128) {
        if let Some(((group, column), amount)) = entry.into_total_delta() {
            self.0.entry(group).or_default()[column] += sign * amount;
        }
    }

    /// Returns every sum with its key, including sums of 0.
    pub fn into_sums(self) -> impl Iterator<Item = (TotalKey, i128)> {
        self.0.into_iter().flat_map(|(group, sums)| {
            (0..COLUMN_COUNT).map(move |column| ((group.clone(), column), sums[column]))
        })
    }

    /// Adds each sum in `other` to the corresponding sum in `self`.
    pub fn merge(&mut self, other: Totals) {
        for (group, other_sums) in other.0 {
            let sums = self.0.entry(group).or_default();
            for (sum, other_sum) in sums.iter_mut().zip(other_sums) {
                *sum += other_sum;
            }
        }
    }

    /// Returns a row for each currency and payment method that has a nonzero sum.
    pub fn into_rows(self) -> Vec<Total> {
        let mut rows = Vec::new();
        for ((currency, method), sums) in self.0 {
            if sums != [0; COLUMN_COUNT] {
                rows.push(Total {
                    currency,
                    method,
                    paid: sums[PAID_COLUMN],
                    refunded: sums[REFUNDED_COLUMN],
                    refunds_pending: sums[PENDING_COLUMN],
                    net: sums[PAID_COLUMN] - sums[REFUNDED_COLUMN],
                });
            }
        }
        rows
    }
}

impl Order {
    /// Returns an entry for each payment, followed by an entry for each refund.
    pub fn iter_ledger_entries(&self) -> impl Iterator<Item = LedgerEntry> {
        let payments = self.payments.iter().map(|payment| self.build_payment_entry(payment));
        let refunds = self.list_refunds().map(|refund| self.build_refund_entry(refund));
        payments.chain(refunds)
    }

    fn build_payment_entry(&self, payment: &Payment) -> LedgerEntry {
        let details = &self.details;
        LedgerEntry {
            kind: LedgerKind::Payment,
            order_id: details.order_id,
            store_id: details.store_id.clone(),
            business_day: payment.day,
            pickup_number: details.pickup_number,
            payment_id: payment.approval.payment_id.clone(),
            refund_id: None,
            status: RefundStatus::Completed,
            amount: payment.approval.amount,
            currency: details.currency,
            method: payment.approval.method.clone(),
            reported_by: payment.reported_by.clone(),
            at: payment.at,
        }
    }

    fn build_refund_entry(&self, refund: &Refund) -> LedgerEntry {
        let (business_day, at) = refund.ledger_time;
        LedgerEntry {
            kind: LedgerKind::Refund,
            business_day,
            refund_id: Some(refund.refund_id),
            status: refund.status,
            amount: refund.amount,
            at,
            ..self.build_payment_entry(&self.payments[refund.payment_index as usize])
        }
    }
}
