//! Validates store commands and the side effects of order changes, and returns store events.

use super::{
    AdjustStock, Pause, PauseStore, Resume, SetStock, Store, StoreCommand, StoreEvent, Suspend,
    Suspension, SuspensionTarget, slot::get_slot_start,
};
use crate::domain::{CommandError, Timestamp, menu::Menu, order::OrderSideEffects};

impl Store {
    /// Validates `command` against `menu` at `now`, and returns its event. The configuration in a
    /// `Put` must already have passed [`StoreConfig::validate`].
    pub fn decide(
        &self,
        command: StoreCommand,
        menu: &Menu,
        now: Timestamp,
    ) -> Result<StoreEvent, CommandError> {
        let validate_until = |until: Option<Timestamp>| match until {
            Some(until) if until <= now => {
                let message = format!("{until} is not after the current time, {now}");
                Err(CommandError::invalid_request("until", message))
            }
            _ => Ok(until),
        };
        match command {
            StoreCommand::Pause(PauseStore { until, reason }) => {
                Ok(StoreEvent::Paused(Some(Pause { until: validate_until(until)?, reason })))
            }
            StoreCommand::EndPause => Ok(StoreEvent::Paused(None)),
            StoreCommand::Put(config) => {
                let changes_charges = config.currency != self.config.currency
                    || config.get_tax() != self.config.get_tax()
                    || config.sum_default_fees() != self.config.sum_default_fees();
                let day_floor = self.find_day_floor(&config, now);
                Ok(StoreEvent::Configured { config, day_floor, changes_charges })
            }
            StoreCommand::SetStock(SetStock { sku, count }) => {
                // An item that was removed from the menu keeps its count, which can still be set or
                // cleared.
                if self.inventory.get_count(&sku).is_none() {
                    menu.find_item(&sku, "sku")?;
                }
                Ok(StoreEvent::StockSet { sku, count })
            }
            StoreCommand::AdjustStock(AdjustStock { sku, delta }) => {
                let Some(available) = self.inventory.get_count(&sku) else {
                    menu.find_item(&sku, "sku")?;
                    let message =
                        format!("the stock of {:?} is not tracked; call stock.set first", &*sku);
                    return Err(CommandError::invalid_request("sku", message));
                };
                match available.checked_add(delta) {
                    Some(to) => Ok(StoreEvent::StockAdjusted { sku, to }),
                    None if delta.0 < 0 => {
                        Err(CommandError::OutOfStock { sku, available: Some(available) })
                    }
                    None => Err(CommandError::invalid_request(
                        "delta",
                        format_args!("count {available} plus {delta} must be less than 2^53"),
                    )),
                }
            }
            StoreCommand::Suspend(Suspend { sku, option_id, until }) => {
                let target = SuspensionTarget::from_params(sku, option_id)?;
                self.validate_target(&target, menu)?;
                let suspension = Suspension { until: validate_until(until)?, ends_with_day: false };
                Ok(StoreEvent::Suspended { target, suspension })
            }
            StoreCommand::Resume(Resume { sku, option_id }) => {
                let target = SuspensionTarget::from_params(sku, option_id)?;
                self.validate_target(&target, menu)?;
                Ok(StoreEvent::Resumed { target })
            }
        }
    }

    /// Returns whether `event`, which [`Store::decide`] returned, changes the store's pause at
    /// `now`. Disabling the breaker ends the breaker's pause.
    pub fn changes_pause(&self, event: &StoreEvent, now: Timestamp) -> bool {
        match event {
            StoreEvent::Configured { config, .. } if !config.breaker.enabled => {
                self.breaker.paused_until.is_some() && self.get_staff_pause(now).is_none()
            }
            _ => event.announces_pause(),
        }
    }

    /// Returns an error unless `target` is on `menu` or already has a suspension.
    fn validate_target(&self, target: &SuspensionTarget, menu: &Menu) -> Result<(), CommandError> {
        if self.inventory.suspensions.contains_key(target) {
            return Ok(());
        }
        match target {
            SuspensionTarget::Sku(sku) => menu.find_item(sku, "sku").map(drop),
            SuspensionTarget::OptionId(option_id) => menu
                .has_option(option_id)
                .ok_or_else(|| CommandError::not_found("option", option_id)),
        }
    }

    /// Returns the store events for the `side_effects` of a change to one of its orders. Returns an
    /// error if a `sold_out` SKU is neither in the order nor on `menu`.
    pub fn decide_side_effects(
        &self,
        side_effects: &OrderSideEffects,
        menu: &Menu,
        now: Timestamp,
    ) -> Result<Vec<StoreEvent>, CommandError> {
        let OrderSideEffects {
            details, ended_early, released_stock, sold_out, breaker_signal, ..
        } = side_effects;
        let mut events = Vec::new();
        if *ended_early {
            events.push(StoreEvent::SlotFreed(get_slot_start(details.promised_at)));
        }
        for (sku, quantity) in released_stock {
            if self.inventory.is_count_unset_since(sku, details.stock_epoch) {
                events.push(StoreEvent::StockReturned { sku: sku.clone(), quantity: *quantity });
            }
        }
        let breaker =
            self.breaker.with_signal(*breaker_signal, details.order_id, &self.config.breaker, now);
        events.extend((breaker != self.breaker).then_some(StoreEvent::BreakerChanged(breaker)));
        if breaker.paused_until != self.breaker.paused_until && self.get_staff_pause(now).is_none()
        {
            events.push(StoreEvent::BreakerPaused(breaker.paused_until));
        }
        for (index, sku) in sold_out.iter().cloned().enumerate() {
            // An item in the order is valid even if it has since been removed from the menu.
            if details.lines.iter().all(|line| line.sku != sku) {
                menu.find_item(&sku, format_args!("sold_out[{index}]"))?;
            }
            let day_end = self.get_day_end(now);
            // An existing suspension that lasts beyond `day_end` is not shortened.
            if self.inventory.is_item_offered(&sku, day_end) {
                let suspension = Suspension { until: Some(day_end), ends_with_day: true };
                events
                    .push(StoreEvent::Suspended { target: SuspensionTarget::Sku(sku), suspension });
            }
        }
        Ok(events)
    }
}
