//! Offers twice the server's peak rate for a minute, while a terminal completes its paid orders.

use std::{
    cell::Cell,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{comparisons::build_pipelined_load, docket, host::SyncLatency};
use crate::{
    docket_server::{build_store, get_peak_memory_megabytes},
    driver::{
        Load, RunLength,
        docket::{OrderCalls, RpcCalls, TcpProtocol},
        workload::{ITEM_PRICE, Job, OrderWorkload, PLACE_STEP, get_fulfillment_steps},
    },
    harness::{RpcClient, TestServer},
    output::{format_number, print_result},
    statistics::{compute_max, compute_median, measure_seconds},
};

const DURATION: Duration = Duration::from_secs(60);
const TERMINAL_ORDER_COUNT: usize = 25;
const MAX_TERMINAL_LATENCY_MILLIS: f64 = 2000.0;
const MAX_MEMORY_MEGABYTES: u64 = 1000;

/// Runs the `overload` group in `directory`. Returns true if the targets are met.
pub fn measure_overload(directory: &Path) -> bool {
    let workload = OrderWorkload::DEFAULT;
    let peak_rate =
        docket::run_default_orders(directory, build_pipelined_load()).commands_per_second;
    let load = Load::new(500, 256, RunLength::Duration(DURATION)).with_fixed_rate(2.0 * peak_rate);
    let server = docket::start_with_stock(directory, workload, SyncLatency::Native);
    let mut are_targets_met = false;
    docket::run_and_verify(server, workload, |server| {
        let paid_orders = create_paid_orders(server);
        let client = server.connect();
        let terminal_thread = std::thread::spawn(move || fulfill_orders(client, &paid_orders));
        let shed_count = Cell::new(0);
        let calls = SheddableCalls { calls: OrderCalls::new(workload), shed_count: &shed_count };
        let mut report = load.run(TcpProtocol::new(server, calls));
        report.command_count -= shed_count.get();
        report.job_count -= shed_count.get();

        let format_rate = |count: u64| format_number(count as f64 / report.elapsed.as_secs_f64());
        let latencies_millis = terminal_thread.join().unwrap();
        let median_millis = compute_median(latencies_millis.iter().copied());
        let max_millis = compute_max(latencies_millis);
        let peak_megabytes = get_peak_memory_megabytes(server.process.pid());
        let description = format!(
            "offered 2 × {} commands/s: completed {} commands/s and shed {} orders/s; terminal \
             latency p50 {median_millis:.0} ms, max {max_millis:.0} ms; peak memory \
             {peak_megabytes} MB",
            format_number(peak_rate),
            format_rate(report.command_count),
            format_rate(shed_count.get())
        );
        are_targets_met = print_result(
            &description,
            max_millis < MAX_TERMINAL_LATENCY_MILLIS && peak_megabytes < MAX_MEMORY_MEGABYTES,
        );
        report
    });
    are_targets_met
}

/// Order calls for which an `overloaded` error from `order.place` ends the job. Any other error
/// fails the benchmark.
struct SheddableCalls<'a> {
    calls: OrderCalls,
    shed_count: &'a Cell<u64>,
}

impl RpcCalls for SheddableCalls<'_> {
    fn step_count(&self) -> usize {
        self.calls.step_count()
    }

    fn write_call(&self, job: &Job, output: &mut Vec<u8>) {
        self.calls.write_call(job, output);
    }

    fn handle_response(&self, response: &[u8], job: &mut Job) -> bool {
        let is_shed = job.step_index == PLACE_STEP && response.ends_with(b"\"overloaded\"}}}\n");
        if !is_shed {
            return self.calls.handle_response(response, job);
        }
        self.shed_count.update(|count| count + 1);
        job.step_index = self.step_count() - 1;
        true
    }
}

/// Creates paid orders at a separate store without stock counts. Returns `{"order_id": …}` of each.
fn create_paid_orders(server: &TestServer) -> Vec<Value> {
    let mut client = server.connect();
    let store = build_store(OrderWorkload::DEFAULT.store_count, "1h");
    client.call_ok("store.put", store.clone());
    let create_paid_order = |index: usize| {
        let order = json!({
            "idempotency_key": index.to_string(),
            "store_id": store["store_id"],
            "lines": [{"sku": "0", "quantity": 1}],
        });
        let order_id = client.call_ok("order.place", order)["order_id"].take();
        let payment = json!({"order_id": order_id, "payment_id": "p", "amount": ITEM_PRICE});
        client.call_ok("payment.approve", payment);
        json!({"order_id": order_id})
    };
    (0..TERMINAL_ORDER_COUNT).map(create_paid_order).collect()
}

/// Completes `orders` with calls that are evenly spaced over [`DURATION`]. Returns the latency of
/// each call in milliseconds.
fn fulfill_orders(mut client: RpcClient, orders: &[Value]) -> Vec<f64> {
    let steps = get_fulfillment_steps();
    let interval = DURATION / (steps.len() * orders.len() + 1) as u32;
    let mut scheduled_at = Instant::now();
    let mut latencies_millis = Vec::new();
    for order in orders {
        for step in steps {
            scheduled_at += interval;
            std::thread::sleep(scheduled_at.saturating_duration_since(Instant::now()));
            let seconds = measure_seconds(|| {
                assert_eq!(client.call_ok(step.method, order.clone())["status"], step.status);
            });
            latencies_millis.push(seconds * 1000.0);
        }
    }
    latencies_millis
}
