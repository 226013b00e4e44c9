//! Raises `payment_reused` for the payment ids that the archive has recorded for more than one order.

use std::rc::Rc;

use crate::{
    domain::alert::AlertKind,
    engine::{
        RequestContext, archive_pool::ArchivePool, log_appender::LogAppender,
        record_writer::RecordWriter,
    },
};

pub struct PaymentReuseChecker {
    pub writer: Rc<RecordWriter>,
    pub log: Rc<LogAppender>,
    pub archive: Rc<ArchivePool>,
}

impl PaymentReuseChecker {
    /// Runs up to `limit` of the archive's queued checks. Returns whether there may be more.
    pub async fn check_payments(&self, limit: u32) -> bool {
        let checks = self.archive.run_scan(move |archive| archive.run_payment_checks(limit)).await;
        if checks.check_count == 0 {
            return false;
        }
        for reuse in &checks.reuses {
            let alert =
                AlertKind::PaymentReused.build_change(&reuse.payment_id, Some(reuse.to_string()));
            self.writer.append_alert_change(RequestContext::new_system(), alert);
        }
        // If the checks were deleted first, a crash could lose their alerts.
        self.log.wait_for_commit(self.log.get_last_lsn()).await;
        let deletion =
            self.archive.run_write(move |writer| writer.delete_payment_checks(checks.last_row));
        deletion.await.is_ok() && checks.check_count == limit
    }
}
