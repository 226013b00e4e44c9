//! The client-side record of the server's responses, against which the audit checks the server.

use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;

use crate::domain::{Money, OrderId, order::Status};

pub const PROGRESS_HEADER: &str = "   s   placed     open  picked up  unpaid  refunded  no-show";
const OPEN_ORDERS_PER_BAR_CELL: usize = 60;
const MAX_BAR_CELLS: usize = 18;

/// The state of an order that a response reported.
#[derive(Clone, Copy, Deserialize)]
pub struct Receipt {
    pub order_id: OrderId,
    pub status: Status,
    pub version: usize,
    pub total: Money,
}

#[derive(Default)]
pub struct AcknowledgedState {
    /// The receipt with the highest version for each order.
    latest_receipts: HashMap<OrderId, Receipt>,
    pub write_count: u64,
    /// The number of writes that succeeded only after a retry with the same idempotency key.
    pub retried_write_count: u64,
    pub out_of_stock_count: u64,
    pub login_count: u64,
}

#[derive(Default)]
struct StatusCounts {
    open: usize,
    picked_up: usize,
    unpaid: usize,
    refunded: usize,
    no_show: usize,
}

impl AcknowledgedState {
    /// Counts a successful write. `receipt` is `None` if its result contains no order.
    pub fn record_write(&mut self, receipt: Option<&Receipt>, was_retried: bool) {
        if let Some(receipt) = receipt {
            self.record_receipt(receipt);
        }
        self.write_count += 1;
        self.retried_write_count += u64::from(was_retried);
    }

    /// Stores `receipt`, unless a later version of its order is already stored.
    pub fn record_receipt(&mut self, receipt: &Receipt) {
        let latest_receipt = self.latest_receipts.entry(receipt.order_id).or_insert(*receipt);
        if receipt.version > latest_receipt.version {
            *latest_receipt = *receipt;
        }
    }

    pub fn list_receipts(&self) -> Vec<Receipt> {
        self.latest_receipts.values().copied().collect()
    }

    /// Returns a row for [`PROGRESS_HEADER`], followed by a bar that shows the open orders.
    pub fn format_progress(&self, elapsed: Duration) -> String {
        let StatusCounts { open, picked_up, unpaid, refunded, no_show } = self.count_by_status();
        let seconds = elapsed.as_secs();
        let placed = self.latest_receipts.len();
        let bar = "▪".repeat(open.div_ceil(OPEN_ORDERS_PER_BAR_CELL).min(MAX_BAR_CELLS));
        format!(
            "{seconds:>4}{placed:>9}{open:>9}{picked_up:>11}{unpaid:>8}{refunded:>10}{no_show:>9}  {bar}"
        )
    }

    fn count_by_status(&self) -> StatusCounts {
        let mut counts = StatusCounts::default();
        for receipt in self.latest_receipts.values() {
            match receipt.status {
                Status::Completed => counts.picked_up += 1,
                Status::PaymentFailed | Status::Canceled => counts.unpaid += 1,
                Status::Refunded => counts.refunded += 1,
                Status::NoShow => counts.no_show += 1,
                _ => counts.open += 1,
            }
        }
        counts
    }
}
