//! Rebuilds the statistics of the hour before startup from the orders' timelines. After a crash, that
//! is the hour that an operator most needs to see.

use std::rc::Rc;

use crate::{
    domain::{OrderRow, Timestamp},
    engine::{
        Shared,
        archive_pool::ArchivePool,
        checkpoint_status::CheckpointStatus,
        id_generator::IdGenerator,
        metrics::{EngineMetrics, HourWindow},
        unsaved_orders::UnsavedOrders,
    },
};

/// Bounds the work after a period of heavy load.
const MAX_ORDER_COUNT: u32 = 50_000;

pub struct MetricsBackfill {
    pub archive: Rc<ArchivePool>,
    pub checkpoints: Rc<CheckpointStatus>,
    pub unsaved_orders: Rc<UnsavedOrders>,
    pub ids: Rc<IdGenerator>,
    pub metrics: Shared<EngineMetrics>,
    pub is_read_only: bool,
}

impl MetricsBackfill {
    /// Reads the orders that were placed in the two hours before startup.
    pub async fn run(&self) {
        let start_time = self.metrics.borrow().start_time;
        // If the archive is not writable, only the unsaved changes are omitted.
        let _ = self.checkpoints.save_through(self.unsaved_orders.get_last_lsn()).await;
        let last_skipped_row =
            self.archive.run_scan(|archive| archive.find_nth_newest_row(MAX_ORDER_COUNT)).await;
        let since = last_skipped_row
            .map_or(Timestamp(0), |row| OrderRow(row).get_time())
            .clamp(start_time - HourWindow::DURATION, start_time);
        let epoch = self.ids.get_last_order_row().get_epoch();
        let oldest_row = OrderRow::from_time(epoch, start_time - 2 * HourWindow::DURATION).0;
        let mut next_row = last_skipped_row.max(Some(oldest_row));
        while let Some(row) = next_row {
            let states = self.archive.run_scan(move |archive| archive.read_orders_after(row)).await;
            for state in &states {
                self.metrics.borrow_mut().backfill_order(&state.order, since, self.is_read_only);
            }
            let last_order = states.last().map(|state| &state.order.details);
            next_row = last_order
                .filter(|details| details.placed_at <= start_time)
                .map(|details| details.get_row().0);
        }
    }
}
