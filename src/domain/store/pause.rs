//! Combines the three causes of a store's pause: staff, the breaker and `require_terminal`.

use super::{Pause, Store};
use crate::domain::Timestamp;

/// When an active pause ends.
#[derive(Clone, Copy)]
pub(super) enum PauseEnd {
    At(Timestamp),
    Indefinite,
}

impl PauseEnd {
    /// Returns the end time, or `None` if the pause is indefinite.
    pub fn get_time(self) -> Option<Timestamp> {
        match self {
            PauseEnd::At(time) => Some(time),
            PauseEnd::Indefinite => None,
        }
    }
}

impl Store {
    /// Returns the end of the pause at `now` from any cause, or `None` if the store is not paused.
    pub(super) fn get_effective_pause_end(&self, now: Timestamp) -> Option<PauseEnd> {
        if self.is_awaiting_terminal { Some(PauseEnd::Indefinite) } else { self.get_pause_end(now) }
    }

    /// Returns the later end of the staff pause and the breaker's pause, or `None` if neither is
    /// active at `now`.
    pub(super) fn get_pause_end(&self, now: Timestamp) -> Option<PauseEnd> {
        let breaker_end = self.breaker.paused_until.filter(|until| *until > now);
        match self.get_staff_pause(now) {
            Some(Pause { until: None, .. }) => Some(PauseEnd::Indefinite),
            Some(Pause { until, .. }) => breaker_end.max(*until).map(PauseEnd::At),
            None => breaker_end.map(PauseEnd::At),
        }
    }

    /// Returns the pause that staff set, if it is active at `now`.
    pub(super) fn get_staff_pause(&self, now: Timestamp) -> Option<&Pause> {
        self.pause.as_ref().filter(|pause| pause.until.is_none_or(|until| until > now))
    }
}
