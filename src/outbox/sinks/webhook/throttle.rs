//! Limits the request rate of a whole sink, during an outage and after a 429.

use std::time::Duration;

use tokio::time::Instant;

/// After this many consecutive failures, one request is sent each `PROBE_INTERVAL`.
const OUTAGE_FAILURE_COUNT: usize = 32;
pub const PROBE_INTERVAL: Duration = Duration::from_millis(250);
/// The pause after a 429 doubles between these bounds until a request succeeds.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);

pub struct Throttle {
    max_concurrency: f64,
    /// Halved by each pause, and raised by one for each `concurrency` deliveries.
    concurrency: f64,
    consecutive_failures: usize,
    next_probe_at: Instant,
    paused_until: Instant,
    next_pause: Duration,
}

impl Throttle {
    pub fn new(max_concurrency: u16) -> Throttle {
        Throttle {
            max_concurrency: max_concurrency.into(),
            concurrency: max_concurrency.into(),
            consecutive_failures: 0,
            next_probe_at: Instant::now(),
            paused_until: Instant::now(),
            next_pause: MIN_PAUSE,
        }
    }

    /// Returns how many requests may be in flight.
    pub fn get_concurrency(&self) -> usize {
        self.concurrency as usize
    }

    pub fn can_send(&self, in_flight_count: usize, now: Instant) -> bool {
        in_flight_count < self.get_concurrency()
            && now >= self.paused_until
            && (self.consecutive_failures < OUTAGE_FAILURE_COUNT || now >= self.next_probe_at)
    }

    pub fn record_request(&mut self, now: Instant) {
        self.next_probe_at = now + PROBE_INTERVAL;
    }

    pub fn record_success(&mut self) {
        self.consecutive_failures = 0;
        self.next_pause = MIN_PAUSE;
        self.concurrency = self.max_concurrency.min(self.concurrency + self.concurrency.recip());
    }

    pub fn record_failure(&mut self) {
        self.consecutive_failures += 1;
    }

    /// Pauses the sink after a 429, for at least `retry_after`.
    pub fn record_rate_limit(&mut self, retry_after: Duration) {
        let now = Instant::now();
        // Requests that were in flight together count as one signal.
        if now >= self.paused_until {
            self.paused_until = now + self.next_pause;
            self.next_pause = MAX_PAUSE.min(self.next_pause * 2);
            self.concurrency = (self.concurrency / 2.0).max(1.0);
        }
        self.paused_until = self.paused_until.max(now + retry_after);
    }
}
