//! `docket wal audit`: checks business invariants, and compares the archive with a replay of the log.
//!
//! The log is replayed once, and only the orders and carts that are open at each LSN are in memory.

mod archive_snapshot;
mod carts;
mod orders;
mod payments;
mod report;
mod rules;
mod stock;
mod tables;

use docket_wal::Lsn;
pub use report::AuditReport;

use self::{
    archive_snapshot::ArchiveSnapshot, carts::CartAuditor, orders::OrderAuditor, report::Check,
    stock::StockAuditor, tables::TableAuditor,
};
use super::warnings::{describe_archive_error, describe_corruption};
use crate::storage::{
    archive::ArchiveError,
    offline::{DataDirectoryReader, ScanItem},
};

/// Runs every check on `directory`. If its archive is unusable, reports that as a finding and checks
/// the log alone.
pub fn audit_directory(directory: &mut DataDirectoryReader) -> anyhow::Result<AuditReport> {
    let result = match directory.open_archive()? {
        Ok((archive, metadata)) => {
            run_checks(directory, Some(&ArchiveSnapshot { archive, metadata }))
        }
        Err(error) => Err(error.into()),
    };
    let archive_error = match result {
        Ok(report) => return Ok(report),
        Err(error) => error.downcast::<ArchiveError>()?,
    };
    let mut report = run_checks(directory, None)?;
    let message = describe_archive_error(directory, &archive_error);
    report.add_finding(Check::Storage, "archive", message);
    Ok(report)
}

fn run_checks(
    directory: &DataDirectoryReader,
    snapshot: Option<&ArchiveSnapshot>,
) -> anyhow::Result<AuditReport> {
    let mut report = AuditReport::default();
    let mut stock = StockAuditor::default();
    let mut carts = CartAuditor::new(snapshot);
    let mut orders = OrderAuditor::new(directory, snapshot)?;
    let mut tables = TableAuditor::new(directory, snapshot)?;
    for item in directory.scan_records(Lsn(0), directory.last_lsn)?.prefetch_records() {
        match item? {
            ScanItem::Record(decoded) => {
                report.record_count += 1;
                let stock_usage = orders.check_record(&decoded, &mut report)?;
                stock.check_record(&decoded, stock_usage, &mut report);
                carts.check_record(&decoded, &mut report)?;
                tables.apply_record(decoded)?;
            }
            ScanItem::Corruption(corruption) => {
                report.add_finding(Check::Storage, "log", describe_corruption(&corruption));
                // Continue as if retention had deleted every earlier record.
                if corruption.loses_records_after(Lsn(0)) {
                    stock = StockAuditor::default();
                    carts = CartAuditor::new(snapshot);
                    orders.reset_after_data_loss();
                    tables.handle_corruption(&corruption);
                }
            }
        }
    }
    orders.finish_checks(&mut report)?;
    carts.finish_checks(&mut report);
    if let Some(recovered) = tables.finish_checks(&mut report) {
        stock.finish_checks(&recovered, &mut report);
    }
    Ok(report)
}
