//! Timing, and statistics over samples.

use std::time::Instant;

/// Calls `operation`, and returns its duration in seconds and its result.
pub fn time_operation<T>(operation: impl FnOnce() -> T) -> (f64, T) {
    let started_at = Instant::now();
    let result = operation();
    (started_at.elapsed().as_secs_f64(), result)
}

/// Calls `operation`, and returns its duration in seconds. Dropping its result is not timed.
pub fn measure_seconds<T>(operation: impl FnOnce() -> T) -> f64 {
    let (seconds, _) = time_operation(operation);
    seconds
}

/// Returns the median of `samples`, which must not be empty.
pub fn compute_median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples = Vec::from_iter(samples);
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

/// Returns the largest of `samples`, or 0 if none is positive.
pub fn compute_max(samples: impl IntoIterator<Item = f64>) -> f64 {
    samples.into_iter().fold(0.0, f64::max)
}
