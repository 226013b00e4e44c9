//! The duration of the log's syncs. The log's writer thread records them.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::histogram::{Histogram, LATENCY_SCALE};
use crate::protocol::stats::Distribution;

/// Clones share the same histograms.
#[derive(Clone)]
pub struct SyncMetrics(Arc<Mutex<SyncHistograms>>);

struct SyncHistograms {
    since_startup: Histogram,
    /// Since the last [`SyncMetrics::take_recent_p99`].
    recent: Histogram,
}

impl Default for SyncMetrics {
    fn default() -> SyncMetrics {
        SyncMetrics(Arc::new(Mutex::new(SyncHistograms {
            since_startup: Histogram::new(&LATENCY_SCALE),
            recent: Histogram::new(&LATENCY_SCALE),
        })))
    }
}

impl SyncMetrics {
    pub fn record_sync(&self, duration: Duration) {
        let mut histograms = self.0.lock();
        histograms.since_startup.record_duration(duration);
        histograms.recent.record_duration(duration);
    }

    /// Returns the durations of all syncs since startup, in seconds.
    pub fn build_distribution(&self) -> Distribution {
        self.0.lock().since_startup.build_distribution()
    }

    pub(super) fn take_recent_p99(&self) -> Option<f64> {
        self.0.lock().recent.take_p99()
    }
}
