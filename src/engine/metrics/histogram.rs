//! A histogram of fixed size, which reports both quantiles and Prometheus buckets.

use std::time::Duration;

use crate::protocol::stats::Distribution;

const SIGNIFICANT_DIGITS: u8 = 2;

/// The unit and the buckets of a histogram.
pub struct Scale {
    /// The number of recorded units in one reported unit.
    units_per_reported_unit: f64,
    /// The buckets' upper bounds, in reported units.
    bucket_bounds: &'static [f64],
}

/// Recorded in microseconds, and reported in seconds.
pub const LATENCY_SCALE: Scale = Scale {
    units_per_reported_unit: 1e6,
    bucket_bounds: &[
        0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0,
    ],
};
/// Recorded in milliseconds, and reported in seconds.
pub const DWELL_SCALE: Scale = Scale {
    units_per_reported_unit: 1e3,
    bucket_bounds: &[
        1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 180.0, 300.0, 600.0, 1200.0, 3600.0, 86400.0,
    ],
};
pub const LINE_COUNT_SCALE: Scale = Scale {
    units_per_reported_unit: 1.0,
    bucket_bounds: &[1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 20.0, 50.0, 100.0, 200.0],
};

pub struct Histogram {
    scale: &'static Scale,
    values: hdrhistogram::Histogram<u64>,
    sum: u64,
}

impl Histogram {
    pub fn new(scale: &'static Scale) -> Histogram {
        let values = hdrhistogram::Histogram::new(SIGNIFICANT_DIGITS);
        Histogram { scale, values: values.expect("SIGNIFICANT_DIGITS is at most 5"), sum: 0 }
    }

    /// `value` is in the scale's recorded unit.
    pub fn record_value(&mut self, value: u64) {
        self.values.record(value).expect("the histogram resizes to fit any value");
        self.sum = self.sum.wrapping_add(value);
    }

    /// Records `duration` in a histogram that reports seconds.
    pub fn record_duration(&mut self, duration: Duration) {
        let value = duration.as_secs_f64() * self.scale.units_per_reported_unit;
        self.record_value(value.round() as u64);
    }

    /// Returns the 99th percentile, and empties the histogram.
    pub fn take_p99(&mut self) -> Option<f64> {
        let p99 = self.get_quantile(0.99);
        self.values.reset();
        p99
    }

    pub fn build_distribution(&self) -> Distribution {
        let bounds = self.scale.bucket_bounds;
        let mut buckets =
            Vec::from_iter(bounds.iter().chain(&[f64::INFINITY]).map(|bound| (*bound, 0)));
        for entry in self.values.iter_recorded() {
            let value =
                self.convert_value(self.values.lowest_equivalent(entry.value_iterated_to()));
            buckets[bounds.partition_point(|bound| *bound < value)].1 += entry.count_at_value();
        }
        Distribution {
            count: self.values.len(),
            sum: self.convert_value(self.sum),
            p50: self.get_quantile(0.5),
            p90: self.get_quantile(0.9),
            p99: self.get_quantile(0.99),
            buckets,
        }
    }

    /// Returns `None` if the histogram is empty.
    fn get_quantile(&self, quantile: f64) -> Option<f64> {
        (!self.values.is_empty())
            .then(|| self.convert_value(self.values.value_at_quantile(quantile)))
    }

    /// Converts `value` from the recorded unit to the reported unit.
    fn convert_value(&self, value: u64) -> f64 {
        value as f64 / self.scale.units_per_reported_unit
    }
}
