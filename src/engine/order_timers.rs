//! One order's timeout and next reminder, on the monotonic clock.

use std::{num::NonZeroU64, time::Duration};

/// Uptime in nanoseconds, plus 1 so that `Option<Self>` is 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerDeadline(NonZeroU64);

impl TimerDeadline {
    pub fn from_uptime(uptime: Duration) -> TimerDeadline {
        let nanoseconds = uptime.as_nanos().try_into().unwrap_or(u64::MAX);
        TimerDeadline(NonZeroU64::MIN.saturating_add(nanoseconds))
    }

    pub fn to_uptime(self) -> Duration {
        Duration::from_nanos(self.0.get() - 1)
    }
}

/// Each deadline is converted from the wall clock once, when it is set. A reminder therefore does
/// not expose the timeout to a jump of the wall clock.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct OrderTimers {
    timeout: Option<TimerDeadline>,
    pub reminder: Option<TimerDeadline>,
    /// Whether the order has handled `reminder`, so that the next record must set a new one.
    pub has_reminder_fired: bool,
    /// Whether the timeout passed, or nearly passed, while the server could not take commands.
    was_server_unavailable: bool,
}

impl OrderTimers {
    /// Returns the earlier of the two deadlines.
    pub fn get_next_deadline(self) -> Option<TimerDeadline> {
        let reminder = self.reminder.filter(|_| !self.has_reminder_fired);
        self.timeout.into_iter().chain(reminder).min()
    }

    pub fn is_timeout_due(self, now: TimerDeadline) -> bool {
        self.timeout.is_some_and(|timeout| timeout <= now)
    }

    pub fn was_server_unavailable(self) -> bool {
        self.was_server_unavailable
    }

    pub fn set_timeout(&mut self, timeout: Option<TimerDeadline>) {
        self.timeout = timeout;
        self.was_server_unavailable = false;
    }

    pub fn set_reminder(&mut self, reminder: Option<TimerDeadline>) {
        self.reminder = reminder;
        self.has_reminder_fired = false;
    }

    /// Moves a timeout that is due by `grace_end` to `grace_end`. It does so once for each timeout,
    /// so that repeated stalls cannot keep an order from timing out.
    pub fn defer_timeout(&mut self, grace_end: TimerDeadline) {
        if self.is_timeout_due(grace_end) && !self.was_server_unavailable {
            self.timeout = Some(grace_end);
            self.was_server_unavailable = true;
        }
    }

    /// Keeps a due timeout from firing, until [`OrderTimers::resume_timeout`].
    pub fn hold_timeout(&mut self) {
        self.timeout = None;
        self.was_server_unavailable = true;
    }

    /// Makes a held timeout due at `now`.
    pub fn resume_timeout(&mut self, now: TimerDeadline) {
        if self.was_server_unavailable {
            self.timeout.get_or_insert(now);
        }
    }
}
