//! The state of a feed at the start of a subscription.

use std::sync::Arc;

use docket_wal::Lsn;

use crate::{
    domain::{
        order::{Order, OrderDetails, Outcome, RefundTotals},
        store::StoreStatus,
    },
    protocol::order::{OrderView, build_view},
    storage::OrderReceipt,
};

pub struct FeedSnapshot {
    /// The last record appended to the log.
    pub log_lsn: Lsn,
    /// The last record in this feed.
    pub feed_lsn: Lsn,
    pub orders: Vec<FeedOrder>,
    /// `None` for an order's feed.
    pub store_status: Option<StoreStatus>,
}

/// The part of an order that a snapshot contains.
#[derive(Clone)]
pub struct FeedOrder {
    pub details: Arc<OrderDetails>,
    pub receipt: OrderReceipt,
    /// `None` until the order has a refund, which keeps the table of open orders small.
    pub refund_totals: Option<Box<RefundTotals>>,
}

impl FeedOrder {
    pub fn from_order(order: &Order) -> FeedOrder {
        FeedOrder {
            details: order.details.clone(),
            receipt: OrderReceipt::from_order(order, Outcome::Plain),
            refund_totals: (!order.refunds.is_empty()).then(|| Box::new(order.get_refund_totals())),
        }
    }

    pub fn to_view(&self) -> OrderView<'_> {
        let no_refunds = RefundTotals::NONE;
        let refund_totals = self.refund_totals.as_deref().unwrap_or(&no_refunds);
        build_view(&self.details, self.receipt, refund_totals)
    }
}
