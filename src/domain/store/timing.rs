//! Determines when a store can have an order ready, given its hours, pauses and slot capacity.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ListSlots, Slot, Store,
    pause::PauseEnd,
    slot::{SLOT_DURATION, get_slot_start},
};
use crate::domain::{
    CommandError, DAY, Note, StoreId, Timestamp,
    order::{Fulfillment, Schedule},
};

/// How far ahead an order can be scheduled.
pub(super) const MAX_ADVANCE: Duration = Duration::from_hours(366 * 24);

/// Whether a store is currently open and accepting orders.
#[derive(Debug, Serialize, JsonSchema)]
pub struct StoreStatus {
    /// Whether an order placed now would be ready within the store's opening hours.
    pub open: bool,
    pub next_open: Option<Timestamp>,
    pub paused: bool,
    pub paused_until: Option<Timestamp>,
    /// The reason that staff gave. Never shown to customers.
    pub pause_reason: Option<Note>,
    pub breaker_open: bool,
    /// Whether the store is paused because it has `require_terminal` and no terminal is connected.
    pub awaiting_terminal: bool,
}

/// When a new order will be ready.
pub(super) struct ReadyTimeEstimate {
    pub ready_at: Timestamp,
    /// Set if the request has a `pickup_at`.
    pub schedule: Option<Box<Schedule>>,
    /// Whether the order tests a store whose breaker is open.
    pub is_half_open_probe: bool,
}

impl Store {
    /// Returns when an order placed at `now` will be ready. `pickup_at` is `None` for as soon as
    /// possible. Returns an error if the store is closed or paused, or the slot is full.
    pub(super) fn estimate_ready_time(
        &self,
        store_id: &StoreId,
        pickup_at: Option<Timestamp>,
        fulfillment: Fulfillment,
        now: Timestamp,
    ) -> Result<ReadyTimeEstimate, CommandError> {
        let hours = self.config.get_fulfillment_hours(fulfillment);
        let config = &self.config;
        let prep_time = config.prep_time.to_duration();
        if let Some(pickup_at) = pickup_at.filter(|at| *at <= now || *at > now + MAX_ADVANCE) {
            return Err(CommandError::invalid_request(
                "pickup_at",
                format_args!("expected a time within a year after {now}, got {pickup_at}"),
            ));
        }
        let requested_at = pickup_at.unwrap_or(now + prep_time);
        let intervals =
            config.get_open_intervals(requested_at - prep_time, requested_at + prep_time, hours);
        // If `pickup_at` is less than `prep_time` after `now` or after opening, the order is
        // promised for the earliest time at which it can be ready.
        let due_at = match pickup_at {
            Some(at) => intervals
                .find_opening_time(at)
                .map(|opened_at| opened_at.max(at - prep_time).max(now)),
            None => Some(now),
        };
        let Some(due_at) = due_at.filter(|due_at| intervals.covers(*due_at, *due_at + prep_time))
        else {
            let next_open = config.find_next_opening(pickup_at.unwrap_or(now), hours);
            return Err(CommandError::StoreClosed { store_id: store_id.clone(), next_open });
        };

        let build_paused_error =
            |until| CommandError::StorePaused { store_id: store_id.clone(), until };
        if let Some(pause_end) = self.get_effective_pause_end(now)
            && pause_end.get_time().is_none_or(|until| requested_at - prep_time < until)
        {
            return Err(build_paused_error(pause_end.get_time()));
        }
        // A scheduled order that is due before a probe could time out carries the same risk as an
        // immediate order, so it also counts as a probe.
        let is_half_open_probe = self.breaker.paused_until.is_some()
            && due_at <= now + config.timeouts.accept.to_duration();
        if is_half_open_probe && self.breaker.probe_order_id.is_some() {
            return Err(build_paused_error(None));
        }
        let ready_at = due_at + prep_time;
        let slot = get_slot_start(ready_at);
        if self.get_remaining_capacity(slot) == Some(0) {
            return Err(CommandError::SlotFull { store_id: store_id.clone(), slot });
        }
        let schedule = pickup_at.map(|pickup_at| Box::new(Schedule { pickup_at, due_at }));
        Ok(ReadyTimeEstimate { ready_at, schedule, is_half_open_probe })
    }

    /// Returns the slots in the range of `request` that have capacity, and for which an order
    /// placed at `now` would be ready on time.
    pub fn list_slots(
        &self,
        request: &ListSlots,
        now: Timestamp,
    ) -> Result<Vec<Slot>, CommandError> {
        let from = request.from.map_or(now, |from| from.max(now));
        let to = request.to.unwrap_or(from + DAY * 7);
        if to > from + DAY * 31 {
            let message = format!("{to} is more than 31 days after from, {from}");
            return Err(CommandError::invalid_request("to", message));
        }
        let to = to.min(now + MAX_ADVANCE);
        let prep_time = self.config.prep_time.to_duration();
        let earliest = match self.get_effective_pause_end(now) {
            Some(PauseEnd::Indefinite) => return Ok(Vec::new()),
            Some(PauseEnd::At(until)) => until + prep_time,
            None => now + prep_time,
        };
        let hours = self.config.get_fulfillment_hours(request.fulfillment.unwrap_or_default());
        let intervals = self.config.get_open_intervals(from - prep_time, to, hours);
        let slots =
            std::iter::successors(Some(get_slot_start(from)), |at| Some(*at + SLOT_DURATION))
                .take_while(|at| *at < to)
                .filter(|at| *at >= earliest.max(from) && *at > now)
                // The extra millisecond excludes a slot that starts exactly at closing time.
                .filter(|at| intervals.covers(*at - prep_time, *at + Duration::from_millis(1)))
                .map(|at| Slot { at, remaining: self.get_remaining_capacity(at) })
                .filter(|slot| slot.remaining != Some(0));
        Ok(slots.collect())
    }

    /// Returns whether the store is open and whether it is paused at `now`.
    pub fn get_status(&self, now: Timestamp) -> StoreStatus {
        let ready_at = now + self.config.prep_time.to_duration();
        let pause_end = self.get_effective_pause_end(now);
        let is_open = self.config.get_open_intervals(now, ready_at, None).covers(now, ready_at);
        StoreStatus {
            open: is_open,
            next_open: if is_open { None } else { self.config.find_next_opening(now, None) },
            paused: pause_end.is_some(),
            paused_until: pause_end.and_then(PauseEnd::get_time),
            pause_reason: self.get_staff_pause(now).and_then(|pause| pause.reason.clone()),
            breaker_open: self.breaker.paused_until.is_some(),
            awaiting_terminal: self.is_awaiting_terminal,
        }
    }

    /// Returns how many more orders fit in the slot that starts at `slot`, or `None` if the store
    /// has no `slot_capacity`.
    fn get_remaining_capacity(&self, slot: Timestamp) -> Option<u64> {
        let capacity = self.config.slot_capacity?;
        Some(capacity.0.saturating_sub(self.slot_bookings.get(&slot).copied().unwrap_or(0)))
    }
}
