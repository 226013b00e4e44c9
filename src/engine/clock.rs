//! The engine's only source of time.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::LocalBoxFuture};

use crate::domain::Timestamp;

/// The longest time between two calls of [`Clock::check_stall`], unless the process stalls.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
/// The shortest gap between two heartbeats that counts as a stall.
const MIN_STALL: Duration = Duration::from_millis(600);

pub trait Clock {
    /// Returns the wall-clock time, which records store. It may jump in either direction.
    fn now(&self) -> Timestamp;

    /// Returns the monotonic time, which timers use.
    fn get_uptime(&self) -> Duration;

    /// Returns whether the engine thread has stalled since the previous call.
    fn check_stall(&self) -> bool;

    /// Completes after `duration`. Callers check the time again, so it may complete early.
    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        tokio::time::sleep(duration).boxed_local()
    }
}

/// The operating system's clocks.
pub struct SystemClock {
    start_time: Instant,
    last_heartbeat: Cell<Option<Instant>>,
}

impl SystemClock {
    /// Returns a clock whose uptime starts at zero.
    pub fn start() -> SystemClock {
        SystemClock { start_time: Instant::now(), last_heartbeat: Cell::new(None) }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        jiff::Timestamp::now().into()
    }

    fn get_uptime(&self) -> Duration {
        self.start_time.elapsed()
    }

    fn check_stall(&self) -> bool {
        let now = Instant::now();
        self.last_heartbeat.replace(Some(now)).is_some_and(|previous| now - previous >= MIN_STALL)
    }
}

/// A clock that always returns the same time, so that no timer fires.
pub struct StoppedClock(pub Timestamp);

impl Clock for StoppedClock {
    fn now(&self) -> Timestamp {
        self.0
    }

    fn get_uptime(&self) -> Duration {
        Duration::ZERO
    }

    fn check_stall(&self) -> bool {
        false
    }
}
