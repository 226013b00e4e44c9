//! Checks that each payment id reported by the `payments` role pays for only one checkout.

use std::sync::Arc;

use fastbloom::BloomFilter;
use foldhash::{HashMap, HashSet};

use super::{
    archive_snapshot::ArchiveSnapshot,
    report::{AuditReport, Check},
};
use crate::{
    domain::{
        PaymentId,
        order::{Order, OrderDetails},
    },
    storage::archive::{ArchiveError, PaymentReuse},
};

const FALSE_POSITIVE_RATE: f64 = 0.001;

pub struct PaymentAuditor<'a> {
    snapshot: Option<&'a ArchiveSnapshot>,
    /// The ids in the archived orders checked so far. Only an id that may be a repeat needs a search
    /// of the archive.
    archived_ids: BloomFilter,
    /// The first order with each id, among the orders that are newer than their archived state.
    replayed_orders: HashMap<PaymentId, Arc<OrderDetails>>,
    /// The ids that already have a finding.
    reported_ids: HashSet<PaymentId>,
}

impl<'a> PaymentAuditor<'a> {
    pub fn new(snapshot: Option<&'a ArchiveSnapshot>) -> PaymentAuditor<'a> {
        let order_count = snapshot.map_or(0, |snapshot| snapshot.metadata.get_counts().orders);
        PaymentAuditor {
            snapshot,
            archived_ids: BloomFilter::with_false_pos(FALSE_POSITIVE_RATE)
                .expected_items(order_count as usize + 1),
            replayed_orders: HashMap::default(),
            reported_ids: HashSet::default(),
        }
    }

    /// Checks `order`, which was read from the archive.
    pub fn check_archived(
        &mut self,
        order: &Order,
        report: &mut AuditReport,
    ) -> Result<(), ArchiveError> {
        for payment_id in order.list_service_payment_ids() {
            let may_be_repeat = self.archived_ids.insert(payment_id);
            if may_be_repeat {
                self.search_archive(payment_id, &order.details, report)?;
            }
        }
        Ok(())
    }

    /// Checks `order`, which is absent from the archive or newer than its archived state.
    pub fn check_replayed(
        &mut self,
        order: &Order,
        report: &mut AuditReport,
    ) -> Result<(), ArchiveError> {
        for payment_id in order.list_service_payment_ids() {
            let first_order = self
                .replayed_orders
                .entry(payment_id.clone())
                .or_insert_with(|| order.details.clone());
            let reuse = PaymentReuse::find(payment_id, first_order, &order.details);
            self.report_reuse(reuse, report);
            self.search_archive(payment_id, &order.details, report)?;
        }
        Ok(())
    }

    fn search_archive(
        &mut self,
        payment_id: &PaymentId,
        details: &OrderDetails,
        report: &mut AuditReport,
    ) -> Result<(), ArchiveError> {
        if let Some(ArchiveSnapshot { archive, metadata }) = self.snapshot {
            self.report_reuse(archive.find_payment_reuse(metadata, payment_id, details)?, report);
        }
        Ok(())
    }

    fn report_reuse(&mut self, reuse: Option<PaymentReuse>, report: &mut AuditReport) {
        if let Some(reuse) = reuse
            && self.reported_ids.insert(reuse.payment_id.clone())
        {
            report.add_finding(Check::Payment, &reuse.payment_id, &reuse);
        }
    }
}
