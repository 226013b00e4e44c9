//! Limits the writer's sync rate.
//!
//! Under a steady stream of records, a fast disk would be synced once for every one or two records.
//! Many disks respond to that rate with stalls that are far longer than this throttle's delay.

use std::time::{Duration, Instant};

/// The minimum interval between syncs for each record in an average batch. A single sequential
/// client is never delayed, because its sync takes longer than this.
const INTERVAL_PER_RECORD: Duration = Duration::from_micros(50);
/// Larger batches count as this many records, which caps the interval.
const MAX_COUNTED_RECORDS: u64 = 4;
/// The weight of the latest batch in the moving average.
const SMOOTHING_FACTOR: f32 = 1.0 / 8.0;

/// Delays each batch in proportion to the size of recent batches.
pub struct SyncThrottle {
    last_batch_started_at: Instant,
    /// The exponential moving average of the number of records in a batch.
    average_record_count: f32,
}

impl SyncThrottle {
    pub fn new() -> SyncThrottle {
        SyncThrottle { last_batch_started_at: Instant::now(), average_record_count: 0.0 }
    }

    /// Sleeps until the next batch may start.
    pub fn wait_for_next_batch(&mut self) {
        let interval = INTERVAL_PER_RECORD.mul_f32(self.average_record_count);
        std::thread::sleep(interval.saturating_sub(self.last_batch_started_at.elapsed()));
        self.last_batch_started_at = Instant::now();
    }

    /// Adds a batch of `record_count` records to the moving average.
    pub fn observe_batch(&mut self, record_count: u64) {
        let sample = record_count.min(MAX_COUNTED_RECORDS) as f32;
        self.average_record_count += (sample - self.average_record_count) * SMOOTHING_FACTOR;
    }
}
