//! Checks that stock is conserved. It computes each count independently of the engine, starting from
//! the last count that a command set.

use std::{collections::BTreeMap, sync::Arc};

use docket_wal::Lsn;
use foldhash::HashMap;

use super::report::{AuditReport, Check};
use crate::{
    domain::{
        Count, Quantity, Sku, StoreId,
        order::{LineId, OrderChange, OrderDetails, OrderEvent, Status},
        store::StoreEvent,
    },
    forensics::format::join_items,
    storage::{RecordPayload, StateMachine, offline::DecodedRecord},
};

#[derive(Default)]
pub struct StockAuditor {
    stock_by_store: HashMap<StoreId, HashMap<Sku, ExpectedStock>>,
}

#[derive(Default)]
struct ExpectedStock {
    /// `None` if the SKU is not counted.
    count: Option<i128>,
    /// The LSN of the last `stock.set`, or zero if the scan has read none.
    set_lsn: Lsn,
}

/// The data needed to compute the stock that an order must return.
pub struct OrderStockUsage {
    pub details: Arc<OrderDetails>,
    /// `None` if the placement was not replayed.
    pub placed_lsn: Option<Lsn>,
    /// The units of each line that refunds have released, including those of the current record.
    pub released_units: BTreeMap<LineId, u8>,
}

impl StockAuditor {
    /// Applies and checks the stock changes in `decoded`. `usage` describes the order that the
    /// record changes, if that order's state is known.
    pub fn check_record(
        &mut self,
        decoded: &DecodedRecord,
        usage: Option<OrderStockUsage>,
        report: &mut AuditReport,
    ) {
        let payload = &decoded.record.payload;
        for placed in payload.get_placed_orders() {
            self.check_placement(&placed.details, report);
        }
        let store_events = payload.get_store_events();
        let store_id = match payload {
            RecordPayload::Store { store_id, .. } => store_id,
            RecordPayload::Order { event_context, change, .. } => {
                let previous_receipt = event_context.previous_receipt;
                let ended_early = previous_receipt.status.is_before(Status::InPreparation)
                    && !previous_receipt.with_change(change).status.is_active();
                if let Some(usage) = usage {
                    self.check_return(&usage, change, ended_early, store_events, report);
                }
                &event_context.store_id
            }
            _ => return,
        };
        for event in store_events {
            self.apply_store_event(store_id, decoded.lsn, event);
        }
    }

    /// Subtracts the lines in `details` from the expected counts, which must not become negative.
    fn check_placement(&mut self, details: &OrderDetails, report: &mut AuditReport) {
        let Some(store_stock) = self.stock_by_store.get_mut(&details.store_id) else { return };
        for line in &details.lines {
            let sku = &line.sku;
            let Some(stock) = store_stock.get_mut(sku) else { continue };
            if let Some(count) = &mut stock.count {
                *count -= i128::from(line.quantity.0);
            }
            let message = match (stock.count, line.took_stock) {
                (Some(_), false) => format!("{sku} was counted, but the order took no stock"),
                (None, true) => format!("{sku} was not counted, but the order took stock"),
                (Some(count), true) if count < 0 => {
                    format!("the order took more {sku} than was in stock, leaving {count}")
                }
                (Some(_), true) | (None, false) => continue,
            };
            report.add_finding(Check::Stock, details.order_id, message);
        }
    }

    fn apply_store_event(&mut self, store_id: &StoreId, lsn: Lsn, event: &StoreEvent) {
        let store_stock = self.stock_by_store.entry(store_id.clone()).or_default();
        match event {
            StoreEvent::StockSet { sku, count } => {
                let count = count.map(|count| count.0.into());
                store_stock.insert(sku.clone(), ExpectedStock { count, set_lsn: lsn });
            }
            StoreEvent::StockAdjusted { sku, to } => {
                store_stock.entry(sku.clone()).or_default().count = Some(to.0.into());
            }
            StoreEvent::StockReturned { sku, quantity } => {
                if let Some(ExpectedStock { count: Some(count), .. }) = store_stock.get_mut(sku) {
                    *count = (*count + i128::from(quantity.0)).min(Count::MAX.0.into());
                }
            }
            _ => {}
        }
    }

    /// Checks that `store_events` return the units that `change` releases, or every remaining unit
    /// if the order `ended_early`. A SKU whose count was set after the placement is not returned.
    fn check_return(
        &self,
        usage: &OrderStockUsage,
        change: &OrderChange,
        ended_early: bool,
        store_events: &[StoreEvent],
        report: &mut AuditReport,
    ) {
        let OrderStockUsage { details, placed_lsn, released_units } = usage;
        if store_events.is_empty() && !ended_early && released_units.is_empty() {
            return;
        }
        let store_stock = self.stock_by_store.get(&details.store_id);
        let get_set_lsn = |sku| Some(store_stock?.get(sku)?.set_lsn);
        let returnable_lines = details.lines.iter().filter(|line| {
            line.took_stock && (placed_lsn.is_none() || get_set_lsn(&line.sku) < *placed_lsn)
        });
        let expected = Vec::from_iter(returnable_lines.filter_map(|line| {
            let released_by_change = change.events.iter().find_map(|event| match *event {
                OrderEvent::StockReleased { line_id, quantity } if line_id == line.line_id => {
                    Some(quantity)
                }
                _ => None,
            });
            let released_count = released_units.get(&line.line_id).copied().unwrap_or(0);
            let remaining = Quantity(line.quantity.0.saturating_sub(released_count));
            let released_by_end = (ended_early && remaining.0 > 0).then_some(remaining);
            Some((&line.sku, released_by_change.or(released_by_end)?))
        }));
        let actual = Vec::from_iter(store_events.iter().filter_map(|event| match event {
            StoreEvent::StockReturned { sku, quantity } => Some((sku, *quantity)),
            _ => None,
        }));
        let is_valid = if placed_lsn.is_some() {
            actual == expected
        } else {
            // Any line may have been recounted since the placement, so accept a subsequence.
            let mut candidates = expected.iter();
            actual.iter().all(|returned| candidates.any(|candidate| candidate == returned))
        };
        if !is_valid {
            let message = format!(
                "the order returned stock [{}], expected [{}]",
                format_quantities(&actual),
                format_quantities(&expected)
            );
            report.add_finding(Check::Stock, details.order_id, message);
        }
    }

    /// Compares each expected count with `recovered`, the state that startup would recover.
    pub fn finish_checks(self, recovered: &StateMachine, report: &mut AuditReport) {
        let format_stock =
            |count: Option<i128>| count.map_or("uncounted".into(), |count| count.to_string());
        for (store_id, store_stock) in &self.stock_by_store {
            let store_state = recovered.stores.get(store_id);
            for (sku, expected) in store_stock {
                let actual_count = store_state
                    .and_then(|state| state.store.inventory.get_count(sku))
                    .map(|count| i128::from(count.0));
                report.compared.stock_counts += 1;
                if actual_count != expected.count {
                    let message = format!(
                        "the stock of {sku} is {}, expected {} from its counts, sales and returns",
                        format_stock(actual_count),
                        format_stock(expected.count)
                    );
                    report.add_finding(Check::Stock, store_id, message);
                }
            }
        }
    }
}

fn format_quantities(quantities: &[(&Sku, Quantity)]) -> String {
    join_items(quantities.iter().map(|(sku, quantity)| format!("{quantity} × {sku}")), ", ")
}
