//! Latency histograms, and the benchmark's result as a table or as JSON.

use std::{fmt, time::Duration};

use hdrhistogram::Histogram;
use indexmap::IndexMap;
use serde::Serialize;

use super::args::Args;

const SIGNIFICANT_DIGITS: u8 = 3;

pub struct LatencyRecorder {
    /// Keyed by method, in the order of the workload's steps.
    latency_micros: IndexMap<&'static str, Histogram<u64>>,
    /// The number of responses that arrived before the measurement ended.
    completed_count: u64,
}

/// Returns an empty histogram that resizes automatically.
pub fn create_histogram() -> Histogram<u64> {
    Histogram::new(SIGNIFICANT_DIGITS).expect("a histogram supports up to 5 significant digits")
}

/// Adds `latency` to `histogram`, in microseconds.
pub fn record_micros(histogram: &mut Histogram<u64>, latency: Duration) {
    histogram.record(latency.as_micros() as u64).expect("the histogram resizes automatically");
}

impl LatencyRecorder {
    /// `methods` are the workload's steps, in order.
    pub fn new(methods: &[&'static str]) -> LatencyRecorder {
        LatencyRecorder {
            latency_micros: methods.iter().map(|method| (*method, create_histogram())).collect(),
            completed_count: 0,
        }
    }

    /// Records the `latency` of one response. It counts toward throughput only if `is_before_end`.
    pub fn record_latency(&mut self, step_index: usize, latency: Duration, is_before_end: bool) {
        record_micros(&mut self.latency_micros[step_index], latency);
        self.completed_count += u64::from(is_before_end);
    }

    /// Summarizes a measurement that lasted `elapsed`. `unsent_count` is `None` in a closed loop.
    pub fn build_report(
        &self,
        args: &Args,
        elapsed: Duration,
        unsent_count: Option<u64>,
        push_latency_micros: &Histogram<u64>,
    ) -> Report {
        let combined_micros =
            self.latency_micros.values().fold(create_histogram(), |sum, histogram| sum + histogram);
        let throughput = self.completed_count as f64 / elapsed.as_secs_f64();
        Report {
            connections: args.connections,
            depth: args.depth,
            rate: args.rate,
            seconds: elapsed.as_millis() as f64 / 1000.0,
            commands: self.completed_count,
            commands_per_second: throughput.round() as u64,
            unsent: unsent_count,
            latency_ms: LatencySummary::from_histogram(&combined_micros),
            push_ms: (!push_latency_micros.is_empty())
                .then(|| LatencySummary::from_histogram(push_latency_micros)),
            by_command: self
                .latency_micros
                .iter()
                .map(|(method, histogram)| (*method, LatencySummary::from_histogram(histogram)))
                .collect(),
        }
    }
}

/// The benchmark's result. The field names are those of the `--json` output.
#[derive(Serialize)]
pub struct Report {
    connections: u32,
    depth: u32,
    rate: Option<u32>,
    seconds: f64,
    commands: u64,
    commands_per_second: u64,
    unsent: Option<u64>,
    latency_ms: LatencySummary,
    push_ms: Option<LatencySummary>,
    by_command: IndexMap<&'static str, LatencySummary>,
}

/// A sample count, and percentiles in milliseconds.
#[derive(Serialize)]
struct LatencySummary {
    count: u64,
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl LatencySummary {
    fn from_histogram(latency_micros: &Histogram<u64>) -> LatencySummary {
        let get_millis = |quantile| latency_micros.value_at_quantile(quantile) as f64 / 1000.0;
        LatencySummary {
            count: latency_micros.len(),
            p50: get_millis(0.5),
            p90: get_millis(0.9),
            p99: get_millis(0.99),
            p999: get_millis(0.999),
            max: get_millis(1.0),
        }
    }

    fn write_row(&self, formatter: &mut fmt::Formatter<'_>, label: &str) -> fmt::Result {
        write!(formatter, "\n{label:<16}{:>10}", self.count)?;
        for millis in [self.p50, self.p90, self.p99, self.p999, self.max] {
            write!(formatter, "{millis:>10.3}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { connections, depth, seconds, commands, commands_per_second, .. } = self;
        writeln!(
            formatter,
            "{commands_per_second} commands per second: {commands} in {seconds} s"
        )?;
        write!(formatter, "{connections} connections × {depth} in flight, ")?;
        match self.rate.zip(self.unsent) {
            Some((rate, unsent_count)) => writeln!(
                formatter,
                "open loop at {rate} per second; {unsent_count} still queued at the end"
            )?,
            None => writeln!(formatter, "closed loop")?,
        }
        write!(formatter, "\n{:<16}", "milliseconds")?;
        for heading in ["count", "p50", "p90", "p99", "p99.9", "max"] {
            write!(formatter, "{heading:>10}")?;
        }
        for (method, latency) in &self.by_command {
            latency.write_row(formatter, method)?;
        }
        self.latency_ms.write_row(formatter, "all")?;
        if let Some(push_latency) = &self.push_ms {
            push_latency.write_row(formatter, "until pushed")?;
        }
        Ok(())
    }
}
