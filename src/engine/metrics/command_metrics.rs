//! The latency and the errors of requests.

use std::{collections::BTreeMap, mem, time::Duration};

use strum::{EnumCount, VariantArray};

use super::histogram::{Histogram, LATENCY_SCALE};
use crate::{
    domain::CommandError,
    protocol::stats::{CommandKind, Distribution},
};

pub struct CommandMetrics {
    latency_by_kind: [Histogram; CommandKind::COUNT],
    /// The latency of writes to orders and carts, since the last [`CommandMetrics::take_recent_p99`].
    recent_latency: Histogram,
    /// The number of responses since the last [`CommandMetrics::take_recent_count`].
    recent_count: u64,
    /// By error code.
    pub error_counts: BTreeMap<&'static str, u64>,
    /// The number of checkouts that failed because an item was out of stock or unavailable.
    pub sold_out_checkout_count: u64,
}

impl Default for CommandMetrics {
    fn default() -> CommandMetrics {
        CommandMetrics {
            latency_by_kind: std::array::from_fn(|_| Histogram::new(&LATENCY_SCALE)),
            recent_latency: Histogram::new(&LATENCY_SCALE),
            recent_count: 0,
            error_counts: BTreeMap::new(),
            sold_out_checkout_count: 0,
        }
    }
}

impl CommandMetrics {
    /// Records a response to a request of `kind`. `error` is set if the request failed.
    pub fn record_response(
        &mut self,
        kind: CommandKind,
        latency: Duration,
        error: Option<&CommandError>,
    ) {
        let latency_micros = latency.as_micros() as u64;
        self.latency_by_kind[kind as usize].record_value(latency_micros);
        self.recent_count += 1;
        if kind.is_order_or_cart_write() {
            self.recent_latency.record_value(latency_micros);
        }
        let Some(error) = error else { return };
        *self.error_counts.entry(error.code()).or_default() += 1;
        let is_sold_out =
            matches!(error, CommandError::OutOfStock { .. } | CommandError::ItemUnavailable { .. });
        self.sold_out_checkout_count += u64::from(is_sold_out && kind == CommandKind::Checkout);
    }

    /// Returns the latency of each kind of request, in seconds.
    pub fn build_distributions(&self) -> BTreeMap<CommandKind, Distribution> {
        let distributions = self.latency_by_kind.iter().map(Histogram::build_distribution);
        CommandKind::VARIANTS.iter().copied().zip(distributions).collect()
    }

    pub(super) fn take_recent_count(&mut self) -> u64 {
        mem::take(&mut self.recent_count)
    }

    pub(super) fn take_recent_p99(&mut self) -> Option<f64> {
        self.recent_latency.take_p99()
    }
}
