//! A circuit breaker that pauses a store whose orders keep reaching the accept timeout, so that
//! customers are not charged for orders that the store does not see.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{ConfigDuration, OrderId, Timestamp, validation::bounded_integer};

bounded_integer!(Threshold(u32), "a number of timeouts", 1, 1_000_000);

/// A store's `breaker` setting.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerConfig {
    pub enabled: bool,
    /// The number of consecutive accept timeouts that opens the breaker.
    pub threshold: Threshold,
    /// How long the store is paused when the breaker opens.
    pub pause: ConfigDuration,
}

impl Default for BreakerConfig {
    fn default() -> BreakerConfig {
        BreakerConfig {
            enabled: true,
            threshold: Threshold(3),
            pause: ConfigDuration::from_mins(5),
        }
    }
}

/// The state of a store's circuit breaker. The default value is closed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Breaker {
    pub consecutive_timeouts: u32,
    /// Set while the breaker is open. After this time it is half-open, and admits one probe order
    /// at a time.
    pub paused_until: Option<Timestamp>,
    /// The probe order that is in progress.
    pub probe_order_id: Option<OrderId>,
}

/// What a change to an order indicates about its store's responsiveness.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BreakerSignal {
    /// The store accepted or rejected the order.
    Responded,
    /// The order reached its accept timeout.
    TimedOut,
    /// The store started or finished preparing the order. This closes an open breaker, but does not
    /// reset the `consecutive_timeouts` of a closed breaker.
    Preparing,
    /// The change says nothing of the store's health. If the order is the probe, another order can
    /// become the probe.
    None,
}

impl Breaker {
    /// Returns whether `signal` from `order_id` may change the breaker. If not,
    /// [`Breaker::with_signal`] would return it unchanged.
    pub fn is_affected_by(&self, signal: BreakerSignal, order_id: OrderId) -> bool {
        match signal {
            BreakerSignal::Responded => *self != Breaker::default(),
            BreakerSignal::TimedOut => true,
            BreakerSignal::Preparing => self.paused_until.is_some(),
            BreakerSignal::None => self.probe_order_id == Some(order_id),
        }
    }

    /// Returns the breaker's state after `signal` from `order_id` at `now`.
    pub fn with_signal(
        mut self,
        signal: BreakerSignal,
        order_id: OrderId,
        config: &BreakerConfig,
        now: Timestamp,
    ) -> Breaker {
        let is_recovered = signal == BreakerSignal::Preparing && self.paused_until.is_some();
        if is_recovered || signal == BreakerSignal::Responded || !config.enabled {
            return Breaker::default();
        }
        self.probe_order_id.take_if(|probe_order_id| *probe_order_id == order_id);
        if signal == BreakerSignal::TimedOut {
            self.consecutive_timeouts = self.consecutive_timeouts.saturating_add(1);
            // Orders placed before the breaker opened keep timing out, and do not extend the pause.
            if self.consecutive_timeouts >= config.threshold.0
                && self.paused_until.is_none_or(|until| until <= now)
            {
                self.paused_until = Some(now + config.pause.to_duration());
            }
        }
        self
    }
}
