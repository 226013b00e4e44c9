//! Records the durations of operations, each with the amount of work that it covers.

use std::time::{Duration, Instant};

use serde_json::json;

use super::params::build_order_params;
use crate::{
    docket_server::kill_and_restart,
    driver::{Load, RunLength, docket::TcpProtocol, workload::OrderWorkload},
    harness::TestServer,
    statistics::{compute_median, measure_seconds, time_operation},
};

/// The length of a throughput measurement.
pub const LOAD_RUN_LENGTH: RunLength = RunLength::Duration(Duration::from_secs(2));
/// [`sample_median`] stops after this long, or after `MAX_SAMPLE_COUNT` samples.
const SAMPLING_DURATION: Duration = Duration::from_millis(250);
const MAX_SAMPLE_COUNT: usize = 500;

/// The measurements of one dimension at one size, in the order of recording.
#[derive(Default)]
pub struct Measurements(Vec<Measurement>);

/// The duration of one operation.
pub struct Measurement {
    pub label: String,
    pub seconds: f64,
    pub work: WorkSize,
}

/// The amount of work to which the duration of an operation should be proportional.
#[derive(Clone, Copy)]
pub struct WorkSize {
    pub count: u64,
    pub unit: &'static str,
}

/// The work size of an operation whose duration should not depend on the input size.
pub const PER_CALL: WorkSize = WorkSize { count: 1, unit: "call" };

impl Measurement {
    pub fn get_seconds_per_unit(&self) -> f64 {
        self.seconds / self.work.count as f64
    }
}

/// Calls `take_sample` repeatedly, at least once, and returns the median of its results.
pub fn sample_median(mut take_sample: impl FnMut() -> f64) -> f64 {
    let started_at = Instant::now();
    let mut samples = vec![take_sample()];
    while samples.len() < MAX_SAMPLE_COUNT && started_at.elapsed() < SAMPLING_DURATION {
        samples.push(take_sample());
    }
    compute_median(samples)
}

impl Measurements {
    pub fn into_vec(self) -> Vec<Measurement> {
        self.0
    }

    /// Records that the operation `label` took `seconds` for `work`.
    pub fn record_duration(&mut self, label: impl Into<String>, work: WorkSize, seconds: f64) {
        self.0.push(Measurement { label: label.into(), seconds, work });
    }

    /// Records the duration of one call of `operation`, and returns its result.
    pub fn measure_once<T>(
        &mut self,
        label: &str,
        work: WorkSize,
        operation: impl FnOnce() -> T,
    ) -> T {
        let (seconds, result) = time_operation(operation);
        self.record_duration(label, work, seconds);
        result
    }

    /// Records the median duration of repeated calls of `operation`.
    pub fn measure_repeatedly<T>(
        &mut self,
        label: &str,
        work: WorkSize,
        mut operation: impl FnMut() -> T,
    ) {
        self.record_duration(label, work, sample_median(|| measure_seconds(&mut operation)));
    }

    /// Records the time per command and the p99 latency of `workload` on `server` at 16 × 64.
    pub fn measure_load(
        &mut self,
        label: &str,
        work: WorkSize,
        server: &TestServer,
        workload: OrderWorkload,
    ) {
        let report =
            Load::new_pipelined(LOAD_RUN_LENGTH).run(TcpProtocol::with_orders(server, workload));
        let seconds_per_command = 1.0 / report.commands_per_second;
        let p99_seconds = report.get_latency_millis(0.99) / 1e3;
        self.record_duration(format!("{label} at 16 × 64, per command"), work, seconds_per_command);
        self.record_duration(format!("{label} at 16 × 64, p99"), work, p99_seconds);
        server.wait_for_checkpoint();
    }

    /// Records the latency of `order.list` directly after `order.place`. The list waits for a
    /// checkpoint, which has to save only that order and its store.
    pub fn measure_list_after_write(&mut self, server: &TestServer) {
        let mut client = server.connect();
        let seconds = sample_median(|| {
            client.call_ok("order.place", build_order_params(1));
            measure_seconds(|| client.call_ok("order.list", json!({"limit": 1})))
        });
        self.record_duration("`order.list` after `order.place`", PER_CALL, seconds);
    }

    /// Records the time to kill and restart `server`, then stops it.
    pub fn measure_restart(&mut self, work: WorkSize, server: TestServer) {
        self.measure_once("Restart after `kill -9`", work, || kill_and_restart(server));
    }
}
