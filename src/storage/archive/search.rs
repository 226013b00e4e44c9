//! Queries that return several orders. A page cursor is a row number, and an order never changes
//! its row, so orders that are placed or changed between two pages do not shift the other results.

use std::ops::Range;

use rusqlite::OptionalExtension;
use uuid::Uuid;

use super::{
    error::ArchiveError,
    index::{IndexQuery, ORDERS},
    metadata::ArchiveMetadata,
    overlay::OrderOverlay,
    reader::Archive,
    snapshot_rows::{query_snapshots, verify_and_decode},
    terms::Term,
};
use crate::{
    domain::{
        OrderId, OrderRow, Timestamp,
        order::{Order, Status, search::ListOrders},
    },
    storage::OrderState,
};

/// The most orders that one query reads. A page that reaches this limit ends early, with a cursor.
pub(super) const MAX_SCANNED_ORDERS: usize = 5000;
/// A page also ends early once its orders have this many lines in total.
const MAX_PAGE_LINES: usize = 20_000;
const DEFAULT_PAGE_SIZE: usize = 50;
/// The number of orders that [`Archive::read_orders_after`] returns.
const SCAN_BATCH_SIZE: usize = 256;

/// One page of a search, newest order first.
#[derive(Debug, Default)]
pub struct OrderPage {
    pub orders: Vec<Order>,
    /// The exclusive upper bound of the next page's rows. `None` on the last page.
    pub next_cursor: Option<i64>,
}

impl Archive {
    /// Returns one page of the orders that match `query` and `is_visible`. `guest_id` is set if
    /// only that guest's orders are visible. The orders in `overlay` replace their archived rows.
    pub fn list_orders(
        &self,
        query: &ListOrders,
        guest_id: Option<Uuid>,
        is_visible: impl Fn(&Order) -> bool,
        overlay: &OrderOverlay,
    ) -> Result<OrderPage, ArchiveError> {
        let metadata = self.read_metadata()?;
        let page_size = query.limit.map_or(DEFAULT_PAGE_SIZE, |limit| limit.0.into());
        let term_hash = select_best_term(query, guest_id).map(|term| term.compute_hash());
        let is_match = |order: &Order| query.matches(order) && is_visible(order);
        let mut page = OrderPage::default();
        let mut scanned_count = 0;
        let mut line_count = 0;
        let add_to_page = |row: i64, order: Order| {
            let is_match = is_match(&order);
            let is_page_full = page.orders.len() == page_size || line_count >= MAX_PAGE_LINES;
            if scanned_count == MAX_SCANNED_ORDERS || (is_match && is_page_full) {
                page.next_cursor = Some(row + 1);
            } else if is_match {
                line_count += order.details.lines.len();
                page.orders.push(order);
            }
            scanned_count += 1;
            page.next_cursor.is_none()
        };
        let cursor_row = query.cursor.as_ref().map_or(i64::MAX, |cursor| cursor.0);
        let overlay_matches = overlay.iter_orders(cursor_row).filter(|(_, order)| is_match(order));
        let mut merger = overlay.merge_into_scan(overlay_matches, add_to_page);
        for row_range in list_row_ranges(query, cursor_row, &metadata) {
            let visit = |row, state| merger.add_archived_order(row, state);
            if let Some(term_hash) = term_hash {
                let tag = query.pickup_number.map(|number| number.0);
                let index_query = IndexQuery { term_hash, tag, row_range };
                ORDERS.scan_term(&self.connection, &metadata.orders, index_query, visit)?;
            } else {
                self.scan_orders(row_range, visit)?;
            }
        }
        merger.finish();
        Ok(page)
    }

    /// Returns the id of every order that belongs to the guest with `guest_id`.
    pub fn list_guest_orders(&self, guest_id: Uuid) -> Result<Vec<OrderId>, ArchiveError> {
        let metadata = self.read_metadata()?;
        let mut order_ids = Vec::new();
        let query = IndexQuery::new(&Term::Guest(guest_id));
        ORDERS.scan_term(&self.connection, &metadata.orders, query, |_, state: OrderState| {
            let details = &state.order.details;
            if details.customer.guest_id == Some(guest_id) {
                order_ids.push(details.order_id);
            }
            true
        })?;
        Ok(order_ids)
    }

    /// Returns the row of the order that has exactly `offset` newer orders, if there is one.
    pub fn find_nth_newest_row(&self, offset: u32) -> Result<Option<i64>, ArchiveError> {
        let sql = "SELECT row FROM orders ORDER BY row DESC LIMIT 1 OFFSET ?";
        Ok(self.connection.query_row(sql, [offset], |row| row.get(0)).optional()?)
    }

    /// Returns the next batch of orders after `after_row`, oldest first. It is empty at the end.
    pub fn read_orders_after(&self, after_row: i64) -> Result<Vec<OrderState>, ArchiveError> {
        self.read_orders_between(after_row, i64::MAX, SCAN_BATCH_SIZE)
    }

    /// Returns up to `limit` orders strictly between `after_row` and `before_row`, oldest first.
    pub(super) fn read_orders_between(
        &self,
        after_row: i64,
        before_row: i64,
        limit: usize,
    ) -> Result<Vec<OrderState>, ArchiveError> {
        let sql = "SELECT image FROM orders WHERE row > ? AND row < ? ORDER BY row LIMIT ?";
        query_snapshots(&self.connection, sql, [after_row, before_row, limit as i64])
    }

    /// Calls `visit` with each order in `row_range`, newest first, until `visit` returns false.
    fn scan_orders(
        &self,
        row_range: Range<i64>,
        mut visit: impl FnMut(i64, OrderState) -> bool,
    ) -> Result<(), ArchiveError> {
        let sql = "SELECT image, row FROM orders WHERE row >= ? AND row < ? ORDER BY row DESC";
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query([row_range.start, row_range.end])?;
        while let Some(row) = rows.next()? {
            if !visit(row.get(1)?, verify_and_decode(row)?) {
                break;
            }
        }
        Ok(())
    }
}

/// Returns the indexed term of `query` or `guest_id` that is likely to match the fewest orders.
fn select_best_term(query: &ListOrders, guest_id: Option<Uuid>) -> Option<Term<'_>> {
    let store_id = query.store_id.as_deref();
    let indexed_status = query.status.filter(|status| *status != Status::Completed);
    let terms_by_selectivity = [
        query.payment_id.as_deref().map(Term::Payment),
        query.external_id.as_deref().map(Term::External),
        query.customer_id.as_deref().map(Term::Customer),
        guest_id.map(Term::Guest),
        indexed_status.map(|status| Term::Status(status, store_id)),
        (query.refund_pending == Some(true)).then_some(Term::Open),
        store_id.map(Term::Store),
    ];
    terms_by_selectivity.into_iter().flatten().next()
}

/// Returns the non-empty row range of each order id epoch that satisfies the time bounds of `query`
/// and is below `cursor_row`, newest epoch first.
fn list_row_ranges(
    query: &ListOrders,
    cursor_row: i64,
    metadata: &ArchiveMetadata,
) -> impl Iterator<Item = Range<i64>> {
    let start_time = query.from.unwrap_or(Timestamp(0));
    let epochs = metadata.max_id_skews_ms.iter().enumerate().rev();
    let row_ranges = epochs.map(move |(epoch, id_skew_ms)| {
        let end_time = Timestamp(query.to.map_or(i64::MAX, |to| to.0 + id_skew_ms));
        let start_row = OrderRow::from_time(epoch as u8, start_time).0;
        let end_row = OrderRow::from_time(epoch as u8, end_time).0;
        start_row..end_row.min(cursor_row)
    });
    row_ranges.filter(|row_range| !row_range.is_empty())
}
