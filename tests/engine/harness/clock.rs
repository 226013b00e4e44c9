//! The fake clock, and constructors for times and durations.

use std::{cell::Cell, time::Duration};

use docket::{domain::Timestamp, engine::Clock};
use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::json;
use tokio::sync::watch;

/// A clock that advances only when a test advances it.
pub struct FakeClock {
    /// The wall clock. Setting it leaves the uptime unchanged, which simulates a clock jump.
    pub now: Cell<Timestamp>,
    uptime: watch::Sender<Duration>,
    /// If set, the next call of `check_stall` reports a stall.
    pub has_stalled: Cell<bool>,
}

impl FakeClock {
    pub(super) fn new(now: Timestamp) -> FakeClock {
        FakeClock {
            now: now.into(),
            uptime: watch::Sender::default(),
            has_stalled: Cell::default(),
        }
    }

    /// Advances the wall clock and the uptime by `duration`, and wakes every sleeping task.
    pub(super) fn advance(&self, duration: Duration) {
        self.now.update(|now| now + duration);
        self.uptime.send_modify(|uptime| *uptime += duration);
    }
}

impl Clock for FakeClock {
    fn now(&self) -> Timestamp {
        self.now.get()
    }

    fn get_uptime(&self) -> Duration {
        *self.uptime.borrow()
    }

    fn check_stall(&self) -> bool {
        self.has_stalled.take()
    }

    /// Completes at the next [`FakeClock::advance`], so that no task runs on real time.
    fn sleep(&self, _duration: Duration) -> LocalBoxFuture<'static, ()> {
        let mut uptime = self.uptime.subscribe();
        async move { drop(uptime.changed().await) }.boxed_local()
    }
}

/// Short for [`Duration::from_secs`].
pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Parses the RFC 3339 timestamp `text`.
pub fn parse_time(text: &str) -> Timestamp {
    serde_json::from_value(json!(text)).unwrap()
}

/// Returns the wall-clock time at which every test starts: noon on a Monday in Seoul.
pub fn get_start_time() -> Timestamp {
    parse_time("2027-02-01T03:00:00Z")
}
