//! The rate at which a sink drains a backlog, and the throughput cost of unreachable sinks.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{
    bench_command::{get_number, run_bench},
    harness::{Redis, STREAM, ServerProcess, find_unused_port},
    output::print_result,
    statistics::compute_median,
};

/// Runs the `backlog` group in `directory`. Returns true if the target is met.
pub fn measure_backlog_drain(directory: &Path) -> bool {
    const ORDER_COUNT: usize = 200_000;
    const EVENTS_PER_ORDER: usize = 6;
    const MIN_EVENTS_PER_SECOND: f64 = 100_000.0;
    let process = ServerProcess::start(directory, &[]);
    run_bench(directory, &format!("--tcp {} --count {ORDER_COUNT}", process.tcp_address));
    drop(process);

    let redis = Redis::start(&[]);
    let _process = ServerProcess::start(directory, &[&redis.format_sink_flag("")]);
    let get_stream_length = || redis.query::<usize>(&["XLEN", STREAM]);
    let initial_length = get_stream_length();
    let started_at = Instant::now();
    while get_stream_length() < EVENTS_PER_ORDER * ORDER_COUNT {
        std::thread::sleep(Duration::from_millis(20));
    }
    let rate = (get_stream_length() - initial_length) as f64 / started_at.elapsed().as_secs_f64();
    let description = format!("the Redis sink drains {rate:.0} events/s");
    print_result(&description, rate >= MIN_EVENTS_PER_SECOND)
}

/// Runs the `dead-sinks` group in `directory`: pairs of runs, with two unreachable sinks and with
/// no sink. Returns true if the median throughput ratio meets the target.
pub fn measure_unreachable_sinks(directory: &Path) -> bool {
    const PAIR_COUNT: usize = 7;
    const MIN_THROUGHPUT_RATIO: f64 = 0.95;
    let port = find_unused_port();
    let secret = "A".repeat(32);
    let sink_flag = format!(
        r#"--sink=[{{name = "a", kind = "redis", url = "redis://127.0.0.1:{port}"}},
            {{name = "b", kind = "webhook", url = "http://127.0.0.1:{port}", secret = "{secret}"}}]"#
    );
    let measure_rate = |server_flags: &[&str]| {
        let run_directory = TempDir::new_in(directory).unwrap();
        let process = ServerProcess::start(run_directory.path(), server_flags);
        let bench_flags = format!("--tcp {} --duration 3s", process.tcp_address);
        get_number(&run_bench(run_directory.path(), &bench_flags), "/commands_per_second")
    };
    let ratios =
        Vec::from_iter((0..PAIR_COUNT).map(|_| measure_rate(&[&sink_flag]) / measure_rate(&[])));
    let description = format!("throughput with unreachable sinks, relative to none: {ratios:.3?}");
    print_result(&description, compute_median(ratios) > MIN_THROUGHPUT_RATIO)
}
