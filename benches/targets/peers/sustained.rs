//! Runs at peak throughput for minutes, so that a growing backlog cannot inflate the result.

use std::{
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use super::{
    comparisons::build_pipelined_load,
    docket,
    host::{self, SyncLatency},
    redis,
};
use crate::{
    driver::{Load, Report, RunLength, docket::TcpProtocol, workload::OrderWorkload},
    harness::TestServer,
    options,
    output::{format_number, print_result},
    statistics::{compute_max, compute_median},
};

const MIN_RATIO_TO_REDIS: f64 = 6.0;
/// The maximum ratio of memory usage in the last fifth of the run to that in the second fifth.
const MAX_MEMORY_GROWTH: f64 = 1.25;
const MEMORY_SAMPLE_COUNT: u32 = 100;

/// Runs the `sustained` group in `directory`. Returns true if all targets are met.
pub fn measure_sustained_load(directory: &Path) -> bool {
    host::install_missing_packages();
    let redis_rate = compute_median((0..options::get_pair_count()).map(|_| {
        redis::run_orders(directory, build_pipelined_load(), SyncLatency::Native)
            .commands_per_second
    }));

    let workload = OrderWorkload::DEFAULT;
    let duration = options::get_sustained_duration();
    let load = Load::new_pipelined(RunLength::Duration(duration));
    let server = docket::start_with_stock(directory, workload, SyncLatency::Native);
    let mut memory_samples = Vec::new();
    let mut checkpoint_delay = Duration::ZERO;
    let report = docket::run_and_verify(server, workload, |server| {
        let (report, samples) =
            sample_memory_during(server, duration / MEMORY_SAMPLE_COUNT, || {
                load.run(TcpProtocol::with_orders(server, workload))
            });
        memory_samples = samples;
        let load_ended_at = Instant::now();
        server.wait_for_checkpoint();
        checkpoint_delay = load_ended_at.elapsed();
        report
    });

    println!(
        "{} commands in {:.1?}, p99 {} ms; the final checkpoint finished {checkpoint_delay:.1?} later",
        format_number(report.command_count as f64),
        report.elapsed,
        format_number(report.get_latency_millis(0.99))
    );
    let rate = report.command_count as f64 / (report.elapsed + checkpoint_delay).as_secs_f64();
    let ratio = rate / redis_rate;
    let description = format!(
        "{} commands/s: {ratio:.2}× Redis's {}, target {MIN_RATIO_TO_REDIS}×",
        format_number(rate),
        format_number(redis_rate)
    );
    let is_rate_met = print_result(&description, ratio >= MIN_RATIO_TO_REDIS);
    is_rate_met & check_memory_growth(&memory_samples)
}

/// Calls `run_load`, and returns its report and the resident megabytes of `server` at each
/// `interval`.
fn sample_memory_during(
    server: &TestServer,
    interval: Duration,
    run_load: impl FnOnce() -> Report,
) -> (Report, Vec<f64>) {
    let (stop_sender, stop_receiver) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let sampler_thread = scope.spawn(move || {
            let mut samples = Vec::new();
            while stop_receiver.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                samples.push(server.process.get_resident_bytes() as f64 / 1e6);
            }
            samples
        });
        let report = run_load();
        drop(stop_sender);
        (report, sampler_thread.join().unwrap())
    })
}

/// Prints a summary of `samples`, in megabytes. Returns true if they meet [`MAX_MEMORY_GROWTH`].
fn check_memory_growth(samples: &[f64]) -> bool {
    let medians: [f64; 5] = std::array::from_fn(|index| {
        let range = index * samples.len() / 5..(index + 1) * samples.len() / 5;
        compute_median(samples[range].iter().copied())
    });
    let max_megabytes = compute_max(samples.iter().copied());
    let description =
        format!("resident MB in each fifth of the run: {medians:.0?}, max {max_megabytes:.0}");
    print_result(&description, medians[4] <= MAX_MEMORY_GROWTH * medians[1])
}
