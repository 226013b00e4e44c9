//! Detects payment ids that the payment service reported on orders from different checkouts.
//!
//! Saving an order queues a check for each new payment id that the archive may already contain.
//! The queue is a table, so a crash loses no check, and the lookups do not slow down a checkpoint.

use std::fmt;

use super::{
    error::ArchiveError,
    index::{IndexQuery, ORDERS},
    metadata::ArchiveMetadata,
    reader::Archive,
    search::MAX_SCANNED_ORDERS,
    terms::Term,
    writer::ArchiveWriter,
};
use crate::{
    domain::{OrderId, OrderRow, PaymentId, order::OrderDetails},
    storage::OrderState,
};

/// A payment id that was reported on two orders from different checkouts.
pub struct PaymentReuse {
    pub payment_id: PaymentId,
    /// Sorted, so that the description is the same whichever order was checked.
    order_ids: [OrderId; 2],
}

/// The result of a batch of queued checks.
#[derive(Default)]
pub struct PaymentChecks {
    pub reuses: Vec<PaymentReuse>,
    pub check_count: u32,
    /// The queue row of the last check, for [`ArchiveWriter::delete_payment_checks`].
    pub last_row: i64,
}

impl PaymentReuse {
    /// Returns a reuse of `payment_id` by `first_order` and `second_order`, unless they are the
    /// same order or are from the same checkout.
    pub fn find(
        payment_id: &PaymentId,
        first_order: &OrderDetails,
        second_order: &OrderDetails,
    ) -> Option<PaymentReuse> {
        let mut order_ids = [first_order.order_id, second_order.order_id];
        order_ids.sort_unstable();
        let is_reuse = first_order.order_id != second_order.order_id
            && !first_order.is_same_checkout(second_order);
        is_reuse.then(|| PaymentReuse { payment_id: payment_id.clone(), order_ids })
    }
}

impl fmt::Display for PaymentReuse {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PaymentReuse { payment_id, order_ids: [first_id, second_id] } = self;
        write!(
            formatter,
            "payment {payment_id} was reported on orders {first_id} and {second_id}, which are \
             from different checkouts"
        )
    }
}

impl Archive {
    /// Queues a check of `payment_id`, which was reported on the order in `order_row`.
    pub(super) fn queue_payment_check(
        &self,
        order_row: OrderRow,
        payment_id: &PaymentId,
    ) -> Result<(), ArchiveError> {
        let sql = "INSERT INTO payment_checks (order_row, payment_id) VALUES (?, ?)";
        self.connection.prepare_cached(sql)?.execute((order_row.0, &**payment_id))?;
        Ok(())
    }

    /// Runs the oldest `limit` checks, without removing them from the queue.
    pub fn run_payment_checks(&self, limit: u32) -> Result<PaymentChecks, ArchiveError> {
        let sql = "SELECT row, order_row, payment_id FROM payment_checks ORDER BY row LIMIT ?";
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query([limit])?;
        let metadata = self.read_metadata()?;
        let mut checks = PaymentChecks::default();
        while let Some(row) = rows.next()? {
            checks.check_count += 1;
            checks.last_row = row.get(0)?;
            let payment_id = PaymentId::from(&*row.get::<_, String>(2)?);
            if let Some(state) = self.read_order(OrderRow(row.get(1)?))? {
                let reuse =
                    self.find_payment_reuse(&metadata, &payment_id, &state.order.details)?;
                checks.reuses.extend(reuse);
            }
        }
        Ok(checks)
    }

    /// Finds the newest order that has `payment_id` and is not from the same checkout as the order
    /// with `details`. `metadata` must be the metadata that this connection currently sees.
    pub fn find_payment_reuse(
        &self,
        metadata: &ArchiveMetadata,
        payment_id: &PaymentId,
        details: &OrderDetails,
    ) -> Result<Option<PaymentReuse>, ArchiveError> {
        let mut reuse = None;
        // The scan is bounded, because point-of-sale terminals may report one id on any number of
        // orders.
        let mut scanned_count = 0;
        let query = IndexQuery::new(&Term::Payment(payment_id));
        ORDERS.scan_term(&self.connection, &metadata.orders, query, |_, state: OrderState| {
            if state.order.list_service_payment_ids().any(|other_id| other_id == payment_id) {
                reuse = PaymentReuse::find(payment_id, details, &state.order.details);
            }
            scanned_count += 1;
            reuse.is_none() && scanned_count < MAX_SCANNED_ORDERS
        })?;
        Ok(reuse)
    }
}

impl ArchiveWriter {
    /// Removes the checks up to and including `last_row` from the queue.
    pub fn delete_payment_checks(&mut self, last_row: i64) -> Result<(), ArchiveError> {
        self.connection.execute("DELETE FROM payment_checks WHERE row <= ?", [last_row])?;
        Ok(())
    }
}
