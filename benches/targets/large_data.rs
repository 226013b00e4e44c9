//! Memory usage, restart time and read latency with large numbers of orders and carts.

use std::{
    fs::File,
    ops::Range,
    path::Path,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use rustix::fs::{Advice, fadvise};
use serde_json::{Value, json};

use crate::{
    bench_command::{get_number, run_bench, run_bench_against},
    docket_server::{
        get_disk_usage_bytes, get_peak_memory_megabytes, kill_and_restart, start_server,
    },
    harness::{ServerProcess, TestServer, format_request},
    output::print_result,
    statistics::measure_seconds,
};

const MAX_READ_P99_MILLIS: f64 = 10.0;

/// Runs the `open-orders` group in `directory`. Returns true if the memory target is met.
pub fn measure_open_orders(directory: &Path) -> bool {
    const ORDER_COUNT: u64 = 200_000;
    const MAX_BYTES_PER_ORDER: u64 = 2500;
    let process = ServerProcess::start(directory, &[]);
    let create_accepted_orders = |order_count| {
        run_bench(
            directory,
            &format!("--tcp {} --steps 3 --count {order_count}", process.tcp_address),
        )
    };
    // The first run creates the stores, whose memory belongs in the baseline.
    create_accepted_orders(1);
    let baseline_bytes = process.get_resident_bytes();
    create_accepted_orders(ORDER_COUNT);
    let bytes_before_restart = (process.get_resident_bytes() - baseline_bytes) / ORDER_COUNT;
    drop(process);
    let killed_at = Instant::now();
    let process = ServerProcess::start(directory, &[]);
    let restart_millis = killed_at.elapsed().as_millis();
    let bytes_after_restart = (process.get_resident_bytes() - baseline_bytes) / ORDER_COUNT;
    println!("{ORDER_COUNT} accepted orders: restart after kill -9 took {restart_millis} ms");
    let description = format!(
        "bytes per order: {bytes_before_restart} before the restart, {bytes_after_restart} after"
    );
    print_result(&description, bytes_before_restart.max(bytes_after_restart) <= MAX_BYTES_PER_ORDER)
}

/// Runs the `history` group in `directory`. Returns true if all targets are met.
pub fn measure_order_history(directory: &Path) -> bool {
    const OPEN_ORDER_COUNT: u64 = 100_000;
    const MAX_RESTART_DURATION: Duration = Duration::from_secs(2);
    let mut server = start_server(directory);
    let mut are_targets_met = true;
    let mut closed_order_count = 0;
    let start_millis = Timestamp::now().as_millisecond();
    for (total_count, max_megabytes) in [(1_000_000, 400), (10_000_000, 600)] {
        let flags = format!("--count {}", total_count - closed_order_count);
        let rate = get_number(&run_bench_against(&server, &flags), "/commands_per_second");
        let peak_megabytes = get_peak_memory_megabytes(server.process.pid());
        let description = format!(
            "{total_count} closed orders: peak memory {peak_megabytes} MB, {rate} commands/s"
        );
        are_targets_met &= print_result(&description, peak_megabytes <= max_megabytes);
        if closed_order_count == 0 {
            run_bench_against(&server, &format!("--steps 3 --count {OPEN_ORDER_COUNT}"));
        }
        closed_order_count = total_count;

        let killed_at = Instant::now();
        server = kill_and_restart(server);
        let duration = killed_at.elapsed();
        let description =
            format!("{OPEN_ORDER_COUNT} open orders: restart after kill -9 took {duration:.2?}");
        are_targets_met &= print_result(&description, duration < MAX_RESTART_DURATION);
    }
    let end_millis = Timestamp::now().as_millisecond();

    evict_archive_from_page_cache(&server);
    let order_count = closed_order_count + OPEN_ORDER_COUNT;
    let archive_bytes = get_disk_usage_bytes(&server, "archive.db") / order_count;
    let log_bytes = get_disk_usage_bytes(&server, "wal") / order_count;
    println!("bytes per order: {archive_bytes} in the archive, {log_bytes} in the log");
    are_targets_met & measure_list_queries(&server, start_millis..end_millis)
}

/// Measures list queries with a cold and a warm page cache. The orders were placed within
/// `time_range_millis`, in Unix time. Returns true if all targets are met.
fn measure_list_queries(server: &TestServer, time_range_millis: Range<i64>) -> bool {
    const QUERY_COUNT: usize = 200;
    let mut client = server.connect();
    let mut are_targets_met = true;
    let mut measure_query = |label: &str, method: &str, build_params: &dyn Fn() -> Value| {
        let queries = Vec::from_iter((0..QUERY_COUNT).map(|_| build_params()));
        let mut run_queries = || {
            measure_latency(QUERY_COUNT, |index| {
                client.send(format_request(1, method, queries[index].clone()));
                assert!(client.read_response_line().contains("next_cursor"), "{method} failed");
            })
        };
        let cold = run_queries();
        let warm = run_queries();
        let description = format!(
            "{label}: warm p50 {:.1} ms, p99 {:.1} ms; cold p50 {:.1} ms, p99 {:.1} ms",
            warm.p50_millis, warm.p99_millis, cold.p50_millis, cold.p99_millis
        );
        are_targets_met &= print_result(&description, warm.p99_millis < MAX_READ_P99_MILLIS);
    };
    let pick_store = || format!("docket-bench-{}", rand::random_range(0..200));
    let pick_time =
        || Timestamp::from_millisecond(rand::random_range(time_range_millis.clone())).unwrap();
    let pick_customer = || rand::random_range(0..1_000_000).to_string();
    let pick_payment = || rand::random::<u64>().to_string();
    let by_store = || json!({"store_id": pick_store()});
    let by_store_and_time = || json!({"store_id": pick_store(), "to": pick_time()});
    let by_store_and_status = || json!({"store_id": pick_store(), "status": "ACCEPTED"});
    measure_query("by store", "order.list", &by_store);
    measure_query("by store and time", "order.list", &by_store_and_time);
    measure_query("by time", "order.list", &|| json!({"to": pick_time()}));
    measure_query("by store and status", "order.list", &by_store_and_status);
    measure_query("by customer", "order.list", &|| json!({"customer_id": pick_customer()}));
    measure_query("by unknown payment", "order.list", &|| json!({"payment_id": pick_payment()}));
    measure_query("ledger by store", "ledger.list", &by_store);
    are_targets_met
}

/// Runs the `carts` group in `directory`. Returns true if all targets are met.
pub fn measure_archived_carts(directory: &Path) -> bool {
    const CART_COUNT: u64 = 15_000_000;
    const MAX_MEMORY_MEGABYTES: u64 = 2000;
    let server = start_server(directory);
    let started_at = Instant::now();
    let flags = format!("cart-read --carts {CART_COUNT} --lines 8 --salt 1 --count 1");
    run_bench_against(&server, &flags);
    println!("created {CART_COUNT} carts of 8 lines in {:.0?}", started_at.elapsed());
    evict_archive_from_page_cache(&server);
    let mut client = server.connect();
    let Latency { p50_millis, p99_millis } = measure_latency(5000, |_| {
        let guest_id = uuid::Uuid::from_u64_pair(1, rand::random_range(0..CART_COUNT));
        let cart = client.call_ok("cart.get", json!({"cart_id": format!("guest:{guest_id}")}));
        assert!(cart["lines"][7].is_object(), "expected 8 lines in {cart}");
    });
    let peak_megabytes = get_peak_memory_megabytes(server.process.pid());
    let bytes_per_cart = get_disk_usage_bytes(&server, "archive.db") / CART_COUNT;
    let description = format!(
        "peak memory {peak_megabytes} MB; {bytes_per_cart} bytes per cart; cold read p50 \
         {p50_millis:.2} ms, p99 {p99_millis:.2} ms"
    );
    let is_met = peak_megabytes < MAX_MEMORY_MEGABYTES && p99_millis < MAX_READ_P99_MILLIS;
    print_result(&description, is_met)
}

fn evict_archive_from_page_cache(server: &TestServer) {
    server.wait_for_checkpoint();
    let archive = File::open(server.directory.path().join("data/archive.db")).unwrap();
    fadvise(archive, 0, None, Advice::DontNeed).unwrap();
}

struct Latency {
    p50_millis: f64,
    p99_millis: f64,
}

/// Times `call` once for each index below `call_count`.
fn measure_latency(call_count: usize, mut call: impl FnMut(usize)) -> Latency {
    let samples = (0..call_count).map(|index| measure_seconds(|| call(index)) * 1000.0);
    let mut millis = Vec::from_iter(samples);
    millis.sort_by(f64::total_cmp);
    Latency { p50_millis: millis[call_count / 2], p99_millis: millis[call_count * 99 / 100] }
}
