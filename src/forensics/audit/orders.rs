//! Replays each order, compares it with its archived state, and checks its invariants.
//!
//! The archive stores orders in placement order, so it is scanned once, in step with the log.

use std::{iter::Peekable, sync::Arc};

use docket_wal::Lsn;
use foldhash::HashMap;

use super::{
    archive_snapshot::ArchiveSnapshot,
    payments::PaymentAuditor,
    report::{ArchiveMismatch, AuditReport, Check},
    rules::check_invariants,
    stock::OrderStockUsage,
};
use crate::{
    domain::{LocalDate, OrderId, StoreId, order::OrderDetails},
    forensics::orders::{find_placement, get_previous_order_lsn, is_next_record},
    storage::{
        OrderState, RecordReader,
        archive::ArchiveError,
        offline::{DataDirectoryReader, DecodedRecord, prefetch_items},
    },
};

/// The size that one page of archived orders counts for in the prefetch buffer.
const ESTIMATED_PAGE_BYTES: usize = 64 << 10;

type ArchivedOrders = Box<dyn Iterator<Item = Result<OrderState, ArchiveError>>>;

pub struct OrderAuditor<'a> {
    directory: &'a DataDirectoryReader,
    snapshot: Option<&'a ArchiveSnapshot>,
    archived_orders: Peekable<ArchivedOrders>,
    /// Orders that have been read from the archive, and whose placement has not been replayed yet.
    read_ahead: HashMap<OrderId, OrderState>,
    open_orders: HashMap<OrderId, Box<ReplayedOrder>>,
    /// Whether every record from record 1 to the current one has been readable.
    is_log_complete: bool,
    /// Opened on first use.
    record_reader: Option<RecordReader>,
    /// The pickup number of the last archived order read for each store.
    last_pickup_numbers: HashMap<StoreId, PickupNumber>,
    payments: PaymentAuditor<'a>,
}

struct ReplayedOrder {
    state: OrderState,
    /// `None` if the order was loaded after its placement, by `load_order`.
    placed_lsn: Option<Lsn>,
    comparison: ArchiveComparison,
}

enum ArchiveComparison {
    /// The replay has not yet reached the last LSN of this archived state.
    Pending(Box<OrderState>),
    /// The archived state is as of this LSN, and needs no further comparison.
    Done(Lsn),
    /// The archive does not contain the order.
    Absent,
}

struct PickupNumber {
    business_day: LocalDate,
    number: u32,
}

impl<'a> OrderAuditor<'a> {
    pub fn new(
        directory: &'a DataDirectoryReader,
        snapshot: Option<&'a ArchiveSnapshot>,
    ) -> Result<OrderAuditor<'a>, ArchiveError> {
        let archived_orders: ArchivedOrders = match snapshot {
            None => Box::new(std::iter::empty()),
            Some(snapshot) => {
                directory.progress.inc_length(snapshot.metadata.get_counts().orders);
                scan_archived_orders(directory)?
            }
        };
        Ok(OrderAuditor {
            directory,
            snapshot,
            archived_orders: archived_orders.peekable(),
            read_ahead: HashMap::default(),
            open_orders: HashMap::default(),
            is_log_complete: directory.has_full_history(),
            record_reader: None,
            last_pickup_numbers: HashMap::default(),
            payments: PaymentAuditor::new(snapshot),
        })
    }

    fn get_checkpoint_lsn(&self) -> Lsn {
        self.snapshot.map(|snapshot| snapshot.metadata.checkpoint_lsn).unwrap_or_default()
    }

    /// Applies `decoded` to its orders. If it changes an existing order whose state is known,
    /// returns that order's stock usage.
    pub fn check_record(
        &mut self,
        decoded: &DecodedRecord,
        report: &mut AuditReport,
    ) -> Result<Option<OrderStockUsage>, ArchiveError> {
        let lsn = decoded.lsn;
        let record = &decoded.record;
        for placed in record.payload.get_placed_orders() {
            let order_id = placed.details.order_id;
            self.check_archived_through(Some(placed.details.get_row().0), report)?;
            let comparison = match self.read_ahead.remove(&order_id) {
                Some(archived) => ArchiveComparison::Pending(Box::new(archived)),
                None => {
                    report.order_count += 1;
                    ArchiveComparison::Absent
                }
            };
            let state = *OrderState::from_placed(placed, lsn, record);
            let order = Box::new(ReplayedOrder { state, placed_lsn: Some(lsn), comparison });
            if self.open_orders.insert(order_id, order).is_some() {
                let message = format_args!("record {lsn} places the order a second time");
                report.add_finding(Check::Path, order_id, message);
            }
            self.compare_with_archive(order_id, report)?;
        }

        let Some(order_id) = record.payload.get_order_id() else { return Ok(None) };
        if !self.open_orders.contains_key(&order_id) {
            let Some(order) = self.load_order(order_id, decoded)? else { return Ok(None) };
            self.open_orders.insert(order_id, Box::new(order));
        }
        let order = self.open_orders.get_mut(&order_id).expect("the order was found or inserted");
        if !is_next_record(&order.state, decoded) {
            let last_change_lsn = order.state.last_change_lsn;
            let message = format_args!(
                "record {lsn} does not follow the order's last change, record {last_change_lsn}"
            );
            report.add_finding(Check::Path, order_id, message);
            self.open_orders.remove(&order_id);
            return Ok(None);
        }
        order.state.apply_record(lsn, record);
        let usage = OrderStockUsage {
            details: Arc::clone(&order.state.order.details),
            placed_lsn: order.placed_lsn,
            released_units: order.state.order.released_units.clone(),
        };
        self.compare_with_archive(order_id, report)?;
        Ok(Some(usage))
    }

    /// Checks the archived orders up to row `last_row`, or all that remain if it is `None`.
    fn check_archived_through(
        &mut self,
        last_row: Option<i64>,
        report: &mut AuditReport,
    ) -> Result<(), ArchiveError> {
        let is_in_range = |result: &Result<OrderState, ArchiveError>| match (result, last_row) {
            (Ok(state), Some(last_row)) => state.order.details.get_row().0 <= last_row,
            (Err(_), _) | (_, None) => true,
        };
        while let Some(state) = self.archived_orders.next_if(is_in_range).transpose()? {
            report.order_count += 1;
            check_invariants(&state.order, report);
            self.payments.check_archived(&state.order, report)?;
            self.check_pickup_number(&state.order.details, report);
            let may_be_replayed =
                last_row.is_some() && state.last_lsn > self.directory.last_deleted_lsn;
            if may_be_replayed || self.is_log_complete {
                self.read_ahead.insert(state.order.details.order_id, state);
            }
        }
        Ok(())
    }

    /// A store's pickup numbers increase within each business day.
    fn check_pickup_number(&mut self, details: &OrderDetails, report: &mut AuditReport) {
        let business_day = details.business_day;
        let number = details.pickup_number;
        let current = PickupNumber { business_day, number };
        if let Some(previous) = self.last_pickup_numbers.insert(details.store_id.clone(), current)
            && previous.business_day == business_day
            && previous.number >= number
        {
            let message = format!(
                "pickup number {number} follows number {} on the same business day",
                previous.number
            );
            report.add_finding(Check::PickupNumber, details.order_id, message);
        }
    }

    /// Loads the state before `decoded` of an order that is not open, because it had closed or its
    /// placement is not in the log. Returns `None` if that state cannot be reconstructed, or if the
    /// archived state already includes `decoded`.
    fn load_order(
        &mut self,
        order_id: OrderId,
        decoded: &DecodedRecord,
    ) -> Result<Option<ReplayedOrder>, ArchiveError> {
        let archived = match self.snapshot {
            Some(snapshot) => snapshot.archive.find_order(order_id)?.map(|state| *state),
            None => None,
        };
        let comparison = match &archived {
            Some(archived) => ArchiveComparison::Done(archived.last_lsn),
            None => ArchiveComparison::Absent,
        };
        let state = match archived {
            Some(archived) if archived.last_lsn >= decoded.lsn => return Ok(None),
            Some(archived) if is_next_record(&archived, decoded) => Some(archived),
            archived => self.replay_previous_records(order_id, archived, decoded),
        };
        Ok(state.map(|state| ReplayedOrder { state, placed_lsn: None, comparison }))
    }

    /// Follows the order's back-pointers from `decoded` to `archived` or to the placement, and
    /// replays the records in between.
    fn replay_previous_records(
        &mut self,
        order_id: OrderId,
        mut archived: Option<OrderState>,
        decoded: &DecodedRecord,
    ) -> Option<OrderState> {
        let mut lsn = get_previous_order_lsn(&decoded.record.payload)?;
        if self.record_reader.is_none() {
            self.record_reader = Some(RecordReader::new(&self.directory.open_log_reader().ok()?));
        }
        let mut later_records = Vec::new();
        let mut state = loop {
            if let Some(archived) = archived.take_if(|archived| archived.last_change_lsn == lsn) {
                break archived;
            }
            let record = self.record_reader.as_mut()?.read_record(lsn).ok()?;
            match get_previous_order_lsn(&record.payload) {
                Some(previous_lsn) if previous_lsn < lsn => {
                    later_records.push((lsn, record));
                    lsn = previous_lsn;
                }
                _ => {
                    let placed = find_placement(order_id, &record.payload)?;
                    break *OrderState::from_placed(placed, lsn, &record);
                }
            }
        };
        for (lsn, record) in later_records.iter().rev() {
            state.apply_record(*lsn, record);
        }
        Some(state)
    }

    /// Called after each record of `order_id`. Compares the order with its archived state if the
    /// replay has reached it, and runs the final checks if the order has closed.
    fn compare_with_archive(
        &mut self,
        order_id: OrderId,
        report: &mut AuditReport,
    ) -> Result<(), ArchiveError> {
        let checkpoint_lsn = self.get_checkpoint_lsn();
        let order = self.open_orders.get_mut(&order_id).expect("the caller inserted the order");
        let lsn = order.state.last_lsn;
        match &order.comparison {
            ArchiveComparison::Pending(archived) if archived.last_lsn > lsn => return Ok(()),
            ArchiveComparison::Pending(archived) => {
                report.compared.orders += 1;
                if **archived != order.state {
                    report.add_mismatch(order_id, ArchiveMismatch::DifferentState(lsn));
                }
                order.comparison = ArchiveComparison::Done(lsn);
            }
            ArchiveComparison::Done(_) if lsn <= checkpoint_lsn => {
                report.add_mismatch(order_id, ArchiveMismatch::MissingRecord(lsn));
            }
            ArchiveComparison::Done(_) | ArchiveComparison::Absent => {}
        }
        if order.state.order.is_closed()
            && let Some(order) = self.open_orders.remove(&order_id)
        {
            self.check_final_state(&order, report)?;
        }
        Ok(())
    }

    /// Checks `replayed` when it closes, or at the end of the log.
    fn check_final_state(
        &mut self,
        replayed: &ReplayedOrder,
        report: &mut AuditReport,
    ) -> Result<(), ArchiveError> {
        let state = &replayed.state;
        let order_id = state.order.details.order_id;
        match &replayed.comparison {
            // `check_archived_through` checks the invariants of the archived state.
            ArchiveComparison::Done(lsn) if *lsn == state.last_lsn => return Ok(()),
            ArchiveComparison::Pending(archived)
                if archived.last_lsn <= self.directory.last_lsn =>
            {
                report.add_mismatch(order_id, ArchiveMismatch::UnrelatedLsn(archived.last_lsn));
            }
            ArchiveComparison::Absent
                if replayed.placed_lsn.is_some_and(|lsn| lsn <= self.get_checkpoint_lsn())
                    && !self.is_deleted_by_retention(state) =>
            {
                report.add_mismatch(order_id, ArchiveMismatch::NotArchived);
            }
            _ => {}
        }
        check_invariants(&state.order, report);
        self.payments.check_replayed(&state.order, report)
    }

    /// Returns true if retention explains why the order in `state` is not in the archive.
    fn is_deleted_by_retention(&self, state: &OrderState) -> bool {
        let Some(ArchiveSnapshot { metadata, .. }) = self.snapshot else { return false };
        let is_expired = state.last_lsn <= metadata.deleted_through_lsn
            || state.order.timeline.iter().all(|entry| Some(entry.at) < metadata.deleted_before);
        state.order.is_closed() && is_expired
    }

    /// Discards the replayed states, which the lost records may have changed.
    pub fn reset_after_data_loss(&mut self) {
        self.open_orders.clear();
        self.is_log_complete = false;
    }

    /// Checks the remaining archived orders, and the orders that are open at the end of the log.
    pub fn finish_checks(mut self, report: &mut AuditReport) -> Result<(), ArchiveError> {
        self.check_archived_through(None, report)?;
        for order in std::mem::take(&mut self.open_orders).values() {
            self.check_final_state(order, report)?;
        }
        for (order_id, archived) in &self.read_ahead {
            if self.is_log_complete && archived.last_lsn <= self.directory.last_lsn {
                report.add_mismatch(order_id, ArchiveMismatch::NotPlaced);
            }
        }
        Ok(())
    }
}

/// Returns the archived orders of `directory` in row order, prefetched on another thread.
fn scan_archived_orders(directory: &DataDirectoryReader) -> Result<ArchivedOrders, ArchiveError> {
    let (archive, _) = directory.archive_file.open_read_only()?;
    let progress = directory.progress.clone();
    // `None` after an empty page or an error, which ends the scan.
    let mut after_row = Some(i64::MIN);
    let pages = std::iter::from_fn(move || {
        let page = archive.read_orders_after(after_row.take()?);
        if let Ok(page) = &page {
            after_row = page.last().map(|state| state.order.details.get_row().0);
            progress.inc(page.len() as u64);
        }
        Some(page)
    });
    Ok(Box::new(prefetch_items(pages, |_| ESTIMATED_PAGE_BYTES).flat_map(|page| match page {
        Ok(page) => Vec::from_iter(page.into_iter().map(Ok)),
        Err(error) => vec![Err(error)],
    })))
}
