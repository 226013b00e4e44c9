//! The `docket wal` commands, on a log of ten million records that is in the page cache.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::Stdio,
    time::Instant,
};

use serde_json::{Value, json};

use crate::{
    bench_command::{get_number, run_bench_against},
    docket_server::{get_disk_usage_bytes, get_peak_memory_megabytes, run_cli, start_server},
    harness::{DOCKET_BINARY, KillOnDrop, TestServer, build_order, create_command, format_request},
    output::print_result,
    statistics::{compute_median, measure_seconds},
};

/// Each order writes six records.
const ORDER_COUNT: u64 = 1_666_667;
const MIN_VERIFY_MEGABYTES_PER_SECOND: f64 = 500.0;
const MIN_AUDIT_RECORDS_PER_SECOND: f64 = 1e6;
const MAX_TIMELINE_SECONDS: f64 = 1.0;
const MAX_DUMP_GROWTH_MEGABYTES: u64 = 16;

/// Runs the `forensics` group in `directory`. Returns true if all targets are met.
pub fn measure_wal_commands(directory: &Path) -> bool {
    let mut server = start_server(directory).with_store();
    // This order has records at both ends of the log.
    let spanning_order = server.connect().place_paid_order(build_order("first"));
    server.connect().call_ok("order.reject", spanning_order.clone());
    run_bench_against(&server, &format!("--count {ORDER_COUNT}"));
    server.connect().send_and_receive(format_request(1, "order.accept", spanning_order.clone()));
    let page =
        server.connect().call_ok("order.list", json!({"store_id": "docket-bench-0", "limit": 1}));
    assert!(server.process.terminate().success());

    let (seconds, report) = time_wal_command(&server, &["verify"]);
    let record_count = get_number(&report, "/records");
    let log_megabytes = get_number(&report, "/bytes") / 1e6;
    let archive_megabytes = get_disk_usage_bytes(&server, "archive.db") as f64 / 1e6;
    let rate = (log_megabytes + archive_megabytes) / seconds;
    let description = format!(
        "verify: {log_megabytes:.0} MB of log and {archive_megabytes:.0} MB of archive in \
         {seconds:.1} s, {rate:.0} MB/s"
    );
    let mut are_targets_met = print_result(&description, rate >= MIN_VERIFY_MEGABYTES_PER_SECOND);

    let (seconds, _) = time_wal_command(&server, &["audit"]);
    let rate = record_count / seconds;
    let description =
        format!("audit: {record_count} records in {seconds:.1} s, {rate:.0} records/s");
    are_targets_met &= print_result(&description, rate >= MIN_AUDIT_RECORDS_PER_SECOND);

    let (seconds, _) = time_wal_command(&server, &["stats"]);
    println!("stats: {seconds:.1} s");

    for (label, order) in
        [("a typical order", &page["orders"][0]), ("an order that spans the log", &spanning_order)]
    {
        let order_id = order["order_id"].as_str().unwrap();
        let (seconds, _) = time_wal_command(&server, &["timeline", order_id]);
        let description = format!("timeline of {label}: {seconds:.2} s");
        are_targets_met &= print_result(&description, seconds < MAX_TIMELINE_SECONDS);
    }
    for format_flags in [&[][..], &["--csv"], &["--json"]] {
        are_targets_met &= measure_dump(&server, format_flags);
    }
    are_targets_met
}

/// Runs `docket wal` with `arguments` three times. Returns the median seconds and the JSON output.
fn time_wal_command(server: &TestServer, arguments: &[&str]) -> (f64, Value) {
    let arguments = [&["wal"], arguments, &["--json"]].concat();
    let mut output = String::new();
    let samples = (0..3).map(|_| measure_seconds(|| output = run_cli(server, &arguments)));
    let seconds = compute_median(samples);
    (seconds, serde_json::from_str(&output).unwrap())
}

/// Measures `docket wal dump` with `format_flags`. Returns true if its memory usage is constant.
fn measure_dump(server: &TestServer, format_flags: &[&str]) -> bool {
    const EARLY_LINE_COUNT: u32 = 100_000;
    const TOTAL_LINE_COUNT: u32 = 9_900_000;
    let started_at = Instant::now();
    let mut dump = create_command(DOCKET_BINARY, server.directory.path());
    dump.args(["wal", "dump"]).args(format_flags).stdout(Stdio::piped());
    let mut child = dump.spawn().unwrap();
    let pid = child.id();
    let mut stdout = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
    let _kill_guard = KillOnDrop(child);
    let mut skip_lines = |line_count: u32| {
        for _ in 0..line_count {
            assert!(stdout.skip_until(b'\n').unwrap() > 0, "the dump ended early");
        }
    };
    skip_lines(EARLY_LINE_COUNT);
    let early_megabytes = get_peak_memory_megabytes(pid);
    skip_lines(TOTAL_LINE_COUNT - EARLY_LINE_COUNT);
    let final_megabytes = get_peak_memory_megabytes(pid);
    let rate = f64::from(TOTAL_LINE_COUNT) / started_at.elapsed().as_secs_f64();
    let description = format!(
        "dump {format_flags:?}: {rate:.0} records/s; peak memory {early_megabytes} MB near the \
         start, {final_megabytes} MB near the end"
    );
    print_result(&description, final_megabytes <= early_megabytes + MAX_DUMP_GROWTH_MEGABYTES)
}
