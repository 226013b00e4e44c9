//! The time that expiry and retention use. No jump of the wall clock makes anything expire early. A
//! jump delays expiry by at most the duration of its `clock_jump` alert plus one retention period.
//!
//! A *base* is the wall-clock time at which `get_uptime() == 0`. It changes only if the wall clock jumps.

use std::{cell::Cell, rc::Rc, time::Duration};

use super::{Clock, Shared};
use crate::{
    domain::Timestamp,
    storage::{RetentionCutoff, StateMachine},
};

/// A longer gap between the last record and startup is more likely a wrong clock than downtime.
const MAX_PLAUSIBLE_DOWNTIME: Duration = Duration::from_hours(7 * 24);
/// Smaller steps are normal corrections by a time service.
const MIN_CLOCK_JUMP: Duration = Duration::from_secs(30);

pub struct RetentionClock {
    clock: Rc<dyn Clock>,
    state: Shared<StateMachine>,
    key_ttl: Duration,
    /// The base at startup.
    startup_base: Timestamp,
    /// The base when `clock_jump` was last cleared, or at startup.
    confirmed_base: Cell<Timestamp>,
    /// The base at the last call of [`RetentionClock::detect_jump`].
    observed_base: Cell<Timestamp>,
}

impl RetentionClock {
    /// `key_ttl` is the time to live of idempotency keys. If the wall clock is implausible for the
    /// last record in `state`, the first [`RetentionClock::detect_jump`] reports a jump.
    pub fn new(
        clock: Rc<dyn Clock>,
        state: Shared<StateMachine>,
        key_ttl: Duration,
    ) -> RetentionClock {
        let now = clock.now();
        let is_implausible =
            |time: &Timestamp| *time > now || now.duration_since(*time) > MAX_PLAUSIBLE_DOWNTIME;
        let trusted_now = state.borrow().last_record_time.filter(is_implausible).unwrap_or(now);
        let startup_base = trusted_now - clock.get_uptime();
        RetentionClock {
            clock,
            state,
            key_ttl,
            startup_base,
            confirmed_base: Cell::new(startup_base),
            observed_base: Cell::new(startup_base),
        }
    }

    /// Returns the start of a period of `retention` that ends now. Returns `None` while `clock_jump`
    /// is active, because after a restart the size of the jump is unknown.
    pub fn get_cutoff(&self, retention: Duration) -> Option<RetentionCutoff> {
        let alerts = &self.state.borrow().alerts;
        if alerts.has_clock_jump() {
            return None;
        }
        let now = self.clock.now();
        let uptime = self.clock.get_uptime();
        let get_start = |base: Timestamp| now.min(base + uptime) - retention;
        // A forward jump counts only once all that was written before it has expired anyway.
        let confirmed_start = get_start(self.confirmed_base.get());
        let has_reset_expired = alerts.clock_reset.is_some_and(|reset| reset.at < confirmed_start);
        let start = if has_reset_expired { confirmed_start } else { get_start(self.startup_base) };
        Some(RetentionCutoff::new(start, now, alerts.clock_reset))
    }

    /// Returns the cutoff for idempotency keys. A key that was stored while the clock was behind
    /// looks older than it is, so no key expires until `key_ttl` after the clock was reset.
    pub fn get_key_cutoff(&self) -> Option<RetentionCutoff> {
        let cutoff = self.get_cutoff(self.key_ttl)?;
        let clock_reset = self.state.borrow().alerts.clock_reset;
        clock_reset.is_none_or(|reset| reset.at < cutoff.before).then_some(cutoff)
    }

    /// Returns the time at which a time to live starts, for a change at `now`. If the clock has
    /// jumped back, that is later than `now`, so that correcting the clock expires nothing early.
    pub fn get_expiry_start(&self, now: Timestamp) -> Timestamp {
        if !self.state.borrow().alerts.has_clock_jump() {
            return now;
        }
        now.max(self.confirmed_base.get() + self.clock.get_uptime())
    }

    /// Returns a description of the jump, if the wall clock has jumped since the previous call.
    pub fn detect_jump(&self) -> Option<String> {
        let now = self.clock.now();
        let base = now - self.clock.get_uptime();
        let previous_base = self.observed_base.replace(base);
        let direction = if base > previous_base { "forward" } else { "back" };
        let jump = base.max(previous_base).duration_since(base.min(previous_base));
        (jump >= MIN_CLOCK_JUMP)
            .then(|| format!("the wall clock jumped {} s {direction}, to {now}", jump.as_secs()))
    }

    /// Accepts the wall clock as of the last [`RetentionClock::detect_jump`]. A later jump is not
    /// trusted until it has raised its own alert.
    pub fn confirm_wall_clock(&self) {
        self.confirmed_base.set(self.observed_base.get());
    }
}
