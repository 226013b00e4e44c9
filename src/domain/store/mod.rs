//! A store's state, and how events update it. `decide` and `placement` hold the rules that produce
//! the events.

mod breaker;
mod business_day;
mod command;
mod config;
mod corrections;
mod decide;
mod event;
mod floors;
mod fulfillments;
mod hours;
mod inventory;
mod open_intervals;
mod order_request;
mod pause;
mod placement;
mod slot;
mod timing;

use std::{collections::BTreeMap, sync::Arc};

pub use breaker::{Breaker, BreakerConfig, BreakerSignal, Threshold};
pub use command::*;
pub use config::{Shortcuts, StoreConfig, Timeouts, get_default_customer_channels};
pub use event::{Pause, StoreEvent};
pub use floors::{DayFloor, NumberFloor};
pub use hours::{Period, Week};
pub use inventory::{Inventory, StockEntry, Suspension, SuspensionTarget};
pub use order_request::{CheckOut, PlaceOrder, RequestedLine};
pub use placement::PlacementContext;
use serde::{Deserialize, Serialize};
pub use slot::Slot;
pub use timing::StoreStatus;

use self::slot::get_slot_start;
use super::{LocalDate, Timestamp, order::OrderDetails};

/// The state of one store.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Store {
    pub config: Arc<StoreConfig>,
    pub inventory: Inventory,
    /// The last pickup number issued on each business day. Past days are retained, because a clock
    /// correction or a time zone change can repeat a day.
    pub pickup_numbers: BTreeMap<LocalDate, u32>,
    pub number_floor: Option<NumberFloor>,
    /// The number of orders promised for each slot, by the slot's start. Slots more than a day old
    /// are deleted.
    pub slot_bookings: BTreeMap<Timestamp, u64>,
    /// The pause that staff set with `store.pause`. It may have expired.
    pub pause: Option<Pause>,
    pub breaker: Breaker,
    pub day_floor: Option<DayFloor>,
    /// Whether the store is paused because of `require_terminal`.
    pub is_awaiting_terminal: bool,
    /// Whether any `Configured` event has had `changes_charges`.
    pub has_changed_charges: bool,
}

impl Store {
    /// Returns a store with `config`, no tracked stock and no orders.
    pub fn new(config: Arc<StoreConfig>) -> Store {
        Store {
            config,
            inventory: Inventory::default(),
            pickup_numbers: BTreeMap::new(),
            slot_bookings: BTreeMap::new(),
            pause: None,
            breaker: Breaker::default(),
            day_floor: None,
            is_awaiting_terminal: false,
            number_floor: None,
            has_changed_charges: false,
        }
    }

    /// Applies `event` without validation.
    pub fn apply(&mut self, event: &StoreEvent) {
        match event {
            StoreEvent::Configured { config, day_floor, changes_charges } => {
                self.has_changed_charges |= changes_charges;
                self.config = config.clone();
                self.day_floor = *day_floor;
                if !config.breaker.enabled {
                    self.breaker = Breaker::default();
                }
            }
            StoreEvent::StockSet { sku, count } => self.inventory.set_count(sku, *count),
            StoreEvent::StockAdjusted { sku, to } => self.inventory.update_count(sku, |_| to.0),
            StoreEvent::StockReturned { sku, quantity } => {
                self.inventory.update_count(sku, |count| count + u64::from(quantity.0))
            }
            StoreEvent::Suspended { target, suspension } => {
                self.inventory.suspend(target, *suspension)
            }
            StoreEvent::Resumed { target } => self.inventory.resume(target),
            StoreEvent::Paused(None) => {
                self.pause = None;
                self.breaker = Breaker::default();
            }
            StoreEvent::Paused(pause) => self.pause = pause.clone(),
            StoreEvent::SlotFreed(slot) => {
                self.slot_bookings
                    .entry(*slot)
                    .and_modify(|order_count| *order_count = order_count.saturating_sub(1));
            }
            StoreEvent::BreakerChanged(breaker) => self.breaker = *breaker,
            StoreEvent::BreakerPaused(_) => {}
            StoreEvent::TerminalAwaited { is_awaited, .. } => {
                self.is_awaiting_terminal = *is_awaited
            }
            StoreEvent::PickupNumbersSkipped { day, last_number } => {
                self.pickup_numbers.insert(*day, *last_number);
            }
            StoreEvent::NumberFloorRaised(floor) => self.number_floor = Some(*floor),
        }
    }

    /// Returns the start of the earliest slot in `slot_bookings`.
    pub fn get_oldest_booking(&self) -> Option<Timestamp> {
        self.slot_bookings.keys().next().copied()
    }

    /// Reserves the slot, pickup number and stock of the new order with `details`, and deletes the
    /// bookings of slots before `slot_cutoff`.
    pub fn apply_placed(&mut self, details: &OrderDetails, slot_cutoff: Option<Timestamp>) {
        while let Some(expired_slot) =
            self.slot_bookings.first_entry().filter(|slot| Some(*slot.key()) < slot_cutoff)
        {
            expired_slot.remove();
        }
        *self.slot_bookings.entry(get_slot_start(details.promised_at)).or_default() += 1;
        if details.is_half_open_probe {
            self.breaker.probe_order_id = Some(details.order_id);
        }
        self.pickup_numbers.insert(details.business_day, details.pickup_number);
        for line in details.lines.iter().filter(|line| line.took_stock) {
            self.inventory
                .update_count(&line.sku, |count| count.saturating_sub(line.quantity.0.into()));
        }
    }
}
