//! Store events that the engine issues without a command: when a terminal connects or disconnects,
//! after a clock correction, and after a restore.

use std::collections::BTreeMap;

use super::{
    Breaker, NumberFloor, Pause, Store, StoreEvent, Suspension, pause::PauseEnd,
    timing::MAX_ADVANCE,
};
use crate::domain::{DAY, LocalDate, Timestamp};

/// The pickup numbers that a restore skips on a day that has orders. It exceeds the number that a
/// store issues in a day.
const RESTORE_NUMBER_GAP: u32 = 10_000;

/// The pickup numbers that a restore skips on a future day that has no orders. It exceeds the
/// number of orders that a store schedules for one day between a backup and a data loss.
const ADVANCE_NUMBER_GAP: u32 = 1_000;

impl Store {
    /// Returns the last pickup number that was issued or skipped on `day`, or 0 if there is none.
    pub(super) fn get_last_number(&self, day: LocalDate) -> u32 {
        let floor = self.number_floor.filter(|floor| day <= floor.through);
        let last_issued = self.pickup_numbers.get(&day).copied();
        last_issued.or(floor.map(|floor| floor.last_number)).unwrap_or(0)
    }

    /// Returns the event that starts the `require_terminal` pause if `is_awaited`, and otherwise
    /// ends it.
    pub fn build_terminal_event(&self, is_awaited: bool, now: Timestamp) -> StoreEvent {
        let reason = self.get_staff_pause(now).and_then(|pause| pause.reason.clone());
        let pause_end =
            if is_awaited { Some(PauseEnd::Indefinite) } else { self.get_pause_end(now) };
        StoreEvent::TerminalAwaited {
            is_awaited,
            pause: pause_end.map(|end| Pause { until: end.get_time(), reason }),
        }
    }

    /// Returns the events that shorten each pause and suspension whose end was computed from a
    /// clock that was ahead of `now`.
    pub fn build_clock_reset_events(&self, now: Timestamp) -> Vec<StoreEvent> {
        let mut events = Vec::new();
        let paused_until = Some(now + self.config.breaker.pause.to_duration());
        if self.breaker.paused_until > paused_until {
            events.push(StoreEvent::BreakerChanged(Breaker { paused_until, ..self.breaker }));
            if self.get_staff_pause(now).is_none() {
                events.push(StoreEvent::BreakerPaused(paused_until));
            }
        }
        let until = Some(self.get_day_end(now));
        for (target, suspension) in &self.inventory.suspensions {
            if suspension.ends_with_day && suspension.until > until {
                let suspension = Suspension { until, ends_with_day: true };
                events.push(StoreEvent::Suspended { target: target.clone(), suspension });
            }
        }
        events
    }

    /// Returns the events that skip the pickup numbers which may have been issued after the restore
    /// point: for today, and for each later day on which an order could have been scheduled.
    ///
    /// `lost_numbers` holds each day's highest number among the backup's orders after the restore
    /// point.
    pub fn build_number_skips(
        &self,
        lost_numbers: &BTreeMap<LocalDate, u32>,
        now: Timestamp,
    ) -> Vec<StoreEvent> {
        let today = self.get_business_day(now);
        // The gap grows by one each second, so a later restore of the same backup skips further.
        let elapsed_seconds = (now + DAY).duration_since(self.get_day_end(now)).as_secs() as u32;
        let mut last_numbers = BTreeMap::from([(today, self.get_last_number(today))]);
        for (day, number) in self.pickup_numbers.range(today..).chain(lost_numbers.range(today..)) {
            let last_number = last_numbers.entry(*day).or_default();
            *last_number = (*last_number).max(*number);
        }
        let mut events = Vec::new();
        for (day, last_number) in last_numbers {
            let last_number = last_number + RESTORE_NUMBER_GAP + elapsed_seconds;
            events.push(StoreEvent::PickupNumbersSkipped { day, last_number });
        }
        let previous_floor = self.number_floor.filter(|floor| today < floor.through);
        events.push(StoreEvent::NumberFloorRaised(NumberFloor {
            through: self.get_business_day(now + MAX_ADVANCE),
            last_number: previous_floor.map_or(0, |floor| floor.last_number) + ADVANCE_NUMBER_GAP,
        }));
        events
    }
}
