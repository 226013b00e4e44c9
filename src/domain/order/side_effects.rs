//! The effects of a change to an order on its store and its cart.

use std::sync::Arc;

use super::{Cause, Line, Order, OrderChange, OrderCommand, OrderDetails, OrderEvent, Status};
use crate::domain::{
    Quantity, Sku,
    store::{BreakerSignal, Store},
};

/// The effects of one order change on other aggregates.
#[derive(Debug)]
pub struct OrderSideEffects {
    pub details: Arc<OrderDetails>,
    /// Whether the order ended before preparation, which frees its slot. This happens at most once
    /// for an order.
    pub ended_early: bool,
    /// The units of tracked stock that the order no longer reserves.
    pub released_stock: Vec<(Sku, Quantity)>,
    /// Whether the order ended unpaid, which restores its lines to the cart that they came from.
    pub ended_unpaid: bool,
    /// The items that `order.reject` reported as sold out.
    pub sold_out: Vec<Sku>,
    pub breaker_signal: BreakerSignal,
}

impl Order {
    /// Returns the effects of `change`, which `command` produced and which is not yet applied, on
    /// `store` and the cart. Returns `None` in the common case that only the order changes.
    pub fn get_side_effects(
        &self,
        command: &OrderCommand,
        change: &OrderChange,
        store: &Store,
    ) -> Option<OrderSideEffects> {
        let new_status = change.events.iter().rev().find_map(|event| match event {
            OrderEvent::StatusEntered { status, .. } => Some(*status),
            _ => None,
        });
        let new_status =
            new_status.filter(|new_status| !new_status.is_before(Status::PendingStoreAccept))?;
        let ended_early = self.status.is_before(Status::InPreparation) && !new_status.is_active();
        let released_stock = self.list_released_stock(change, ended_early);
        let was_server_unavailable =
            matches!(command, OrderCommand::TimeOut { was_server_unavailable: true });
        let breaker_signal = match (self.status, change.cause) {
            (Status::PendingStoreAccept, Cause::Accept | Cause::Reject) => BreakerSignal::Responded,
            (Status::PendingStoreAccept, Cause::Timeout) if !was_server_unavailable => {
                BreakerSignal::TimedOut
            }
            (_, Cause::Start | Cause::Ready) => BreakerSignal::Preparing,
            _ => BreakerSignal::None,
        };
        let affects_breaker = new_status != Status::PendingStoreAccept
            && store.breaker.is_affected_by(breaker_signal, self.details.order_id);
        (ended_early || affects_breaker || !released_stock.is_empty()).then(|| OrderSideEffects {
            details: self.details.clone(),
            ended_early,
            released_stock,
            ended_unpaid: ended_early && self.status == Status::PendingPayment,
            sold_out: match command {
                OrderCommand::Reject(reject) => reject.sold_out.to_vec(),
                _ => Vec::new(),
            },
            breaker_signal,
        })
    }

    /// Returns the tracked stock that `change` releases: all that the order still reserves if it
    /// has `ended_early`, and otherwise the units that are refunded by line.
    fn list_released_stock(&self, change: &OrderChange, ended_early: bool) -> Vec<(Sku, Quantity)> {
        let get_stock = |line: &Line, quantity: u8| {
            (line.took_stock && quantity > 0).then(|| (line.sku.clone(), Quantity(quantity)))
        };
        if ended_early {
            let reserved_stock = self.details.lines.iter().filter_map(|line| {
                let released = self.released_units.get(&line.line_id).copied().unwrap_or(0);
                get_stock(line, line.quantity.0 - released)
            });
            return reserved_stock.collect();
        }
        let refunded_stock = change.events.iter().filter_map(|event| {
            let OrderEvent::StockReleased { line_id, quantity } = *event else { return None };
            get_stock(&self.details.lines[self.details.find_line_index(line_id)?], quantity.0)
        });
        refunded_stock.collect()
    }
}
