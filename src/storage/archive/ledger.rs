//! Ledger queries. Entries are derived from the orders on each read. Daily totals are stored, and
//! updated when orders are saved, so the cost of a page does not depend on the day's order count.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::{
    error::ArchiveError,
    index::{IndexQuery, ORDERS},
    overlay::OrderOverlay,
    reader::Archive,
    snapshot_rows::{append_checksum, query_snapshot},
    terms::Term,
};
use crate::{
    domain::{
        LocalDate, OrderRow, StoreId, Timestamp,
        cursor::Cursor,
        order::{
            Order,
            ledger::{Ledger, LedgerEntry, LedgerPosition, Totals},
        },
    },
    storage::codec,
};

/// A page ends after the order that brings it to at least this many entries.
const PAGE_ENTRIES: usize = 200;

/// One transaction's change to the totals of each store and business day.
#[derive(Default)]
pub struct TotalsDelta(HashMap<(StoreId, LocalDate), Totals>);

impl TotalsDelta {
    pub fn add_order(&mut self, order: &Order) {
        self.add_entries(order, 1);
    }

    pub fn subtract_order(&mut self, order: &Order) {
        self.add_entries(order, -1);
    }

    /// Adds the ledger entries of `order`, multiplied by `sign`.
    fn add_entries(&mut self, order: &Order, sign: i128) {
        for entry in order.iter_ledger_entries() {
            let key = (order.details.store_id.clone(), entry.business_day);
            self.0.entry(key).or_default().add_entry(entry, sign);
        }
    }

    /// Adds the change to the totals that `archive` stores.
    pub fn write_to_archive(self, archive: &Archive) -> Result<(), ArchiveError> {
        let mut upsert =
            archive.connection.prepare_cached("INSERT OR REPLACE INTO totals VALUES (?, ?, ?)")?;
        for ((store_id, day), mut totals) in self.0 {
            totals.merge(archive.read_totals(&store_id, day)?.unwrap_or_default());
            let snapshot = codec::encode_snapshot(&totals);
            upsert.execute((day.0.to_string(), &*store_id, append_checksum(&snapshot)))?;
        }
        Ok(())
    }
}

fn iter_day_entries(order: &Order, day: LocalDate) -> impl Iterator<Item = LedgerEntry> {
    order.iter_ledger_entries().filter(move |entry| entry.business_day == day)
}

impl Archive {
    /// Returns the totals of all `store_days`, and the page of their entries that starts at
    /// `cursor`. `store_days` must be sorted by store id. `as_of` is the time for which the
    /// business days were computed, and is carried in the next cursor. The orders in `overlay`
    /// replace their archived rows.
    pub fn read_ledger(
        &self,
        store_days: &[(StoreId, LocalDate)],
        as_of: Timestamp,
        cursor: Option<LedgerPosition>,
        overlay: &OrderOverlay,
    ) -> Result<Ledger, ArchiveError> {
        let metadata = self.read_metadata()?;
        let mut overlay_by_store: HashMap<&StoreId, Vec<(i64, &Order)>> =
            store_days.iter().map(|(store_id, _)| (store_id, Vec::new())).collect();
        for (row, order) in overlay.iter_orders(i64::MAX) {
            if let Some(orders) = overlay_by_store.get_mut(&order.details.store_id) {
                orders.push((row, order));
            }
        }
        let mut totals = Totals::default();
        let mut entries = Vec::new();
        let mut next_cursor = None;
        for (store_id, day) in store_days {
            let overlay_orders = overlay_by_store.remove(store_id).unwrap_or_default();
            let archived_totals = self.read_totals(store_id, *day)?;
            if archived_totals.is_none() && overlay_orders.is_empty() {
                continue;
            }
            totals.merge(archived_totals.unwrap_or_default());
            totals.merge(self.compute_totals_change(
                &overlay_orders,
                *day,
                metadata.orders.last_row,
            )?);
            if next_cursor.is_some() {
                continue;
            }
            let mut query = IndexQuery::new(&Term::Ledger(store_id, *day));
            if let Some((_, cursor_store_id, cursor_row)) = &cursor {
                match store_id.cmp(cursor_store_id) {
                    Ordering::Less => continue,
                    Ordering::Equal => query.row_range.end = *cursor_row,
                    Ordering::Greater => {}
                }
            }
            let add_to_page = |row: i64, order: Order| {
                if entries.len() >= PAGE_ENTRIES {
                    next_cursor = Some(Cursor((as_of, store_id.clone(), row + 1)));
                } else if order.details.store_id == *store_id {
                    entries.extend(iter_day_entries(&order, *day));
                }
                next_cursor.is_none()
            };
            let end_row = query.row_range.end;
            let overlay_matches = overlay_orders.into_iter().filter(|(row, order)| {
                *row < end_row && iter_day_entries(order, *day).next().is_some()
            });
            let mut merger = overlay.merge_into_scan(overlay_matches, add_to_page);
            let visit = |row, state| merger.add_archived_order(row, state);
            ORDERS.scan_term(&self.connection, &metadata.orders, query, visit)?;
            merger.finish();
        }
        Ok(Ledger { entries, totals: totals.into_rows(), next_cursor })
    }

    /// Returns how the totals of `day` change if `orders` replace their archived rows. The archive has
    /// no order after `last_row`.
    fn compute_totals_change(
        &self,
        orders: &[(i64, &Order)],
        day: LocalDate,
        last_row: i64,
    ) -> Result<Totals, ArchiveError> {
        let mut change = Totals::default();
        for &(row, order) in orders {
            iter_day_entries(order, day).for_each(|entry| change.add_entry(entry, 1));
            if row <= last_row
                && let Some(archived) = self.read_order(OrderRow(row))?
            {
                iter_day_entries(&archived.order, day)
                    .for_each(|entry| change.add_entry(entry, -1));
            }
        }
        Ok(change)
    }

    fn read_totals(&self, store_id: &str, day: LocalDate) -> Result<Option<Totals>, ArchiveError> {
        let sql = "SELECT image FROM totals WHERE day = ? AND store_id = ?";
        query_snapshot(&self.connection, sql, (day.0.to_string(), store_id))
    }
}
