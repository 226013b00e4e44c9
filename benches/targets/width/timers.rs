//! Scaling with the number of timers. Each unpaid order has one payment timer.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    measurements::{LOAD_RUN_LENGTH, Measurements, PER_CALL, WorkSize},
    params::build_order_params,
};
use crate::{
    docket_server::{build_store, call_pipelined, create_stores, get_statistic, set_initial_stock},
    driver::{Load, RunLength, docket::TcpProtocol, workload::OrderWorkload},
    harness::{TestServer, wait_until},
};

const WORKLOAD: OrderWorkload = OrderWorkload::DEFAULT;

/// Measures `server` with `timer_count` timers that do not expire during the measurement.
pub fn measure_pending_timers(server: TestServer, timer_count: u64, results: &mut Measurements) {
    let per_timer = WorkSize { count: timer_count, unit: "timer" };
    create_stores(&server, WORKLOAD);
    let label = "Placing the unpaid orders";
    results.measure_once(label, per_timer, || place_unpaid_orders(&server, timer_count));
    server.wait_for_checkpoint();
    results.measure_tcp_call("order.place", PER_CALL, &server, || build_order_params(3));
    results.measure_tcp_call("stats.get", PER_CALL, &server, || json!({}));
    let label = "feed.subscribe with a store's open orders";
    results.measure_tcp_call(label, PER_CALL, &server, || json!({"store_id": "1"}));
    results.measure_load("Other orders", PER_CALL, &server, WORKLOAD);
    results.measure_list_after_write(&server);
    results.measure_restart(per_timer, server);
}

/// Measures `server` while `timer_count` timers expire within one second.
pub fn measure_expiring_timers(server: TestServer, timer_count: u64, results: &mut Measurements) {
    const SETUP_DURATION: Duration = Duration::from_secs(4);
    const EXPIRY_WINDOW: Duration = Duration::from_secs(1);
    const BATCH_COUNT: u32 = 10;
    const BACKGROUND_CONNECTION_COUNT: usize = 4;
    const BACKGROUND_PIPELINE_DEPTH: usize = 256;
    /// Must equal the warm-up that a `Load` uses for `LOAD_RUN_LENGTH`.
    const WARM_UP_DURATION: Duration = Duration::from_millis(500);
    create_stores(&server, WORKLOAD);
    set_initial_stock(&server, WORKLOAD);
    let first_deadline = Instant::now() + SETUP_DURATION;
    let mut last_deadline = first_deadline;
    // Each batch gets a timeout that expires in its own part of the window.
    for batch_index in 0..BATCH_COUNT {
        let timeout = first_deadline + batch_index * EXPIRY_WINDOW / BATCH_COUNT - Instant::now();
        set_payment_timeouts(&server, timeout);
        place_unpaid_orders(&server, timer_count / u64::from(BATCH_COUNT));
        last_deadline = last_deadline.max(Instant::now() + timeout);
    }
    set_payment_timeouts(&server, Duration::from_hours(1));

    // The warm-up of the background load ends when the first timer expires.
    let start_delay = (first_deadline - WARM_UP_DURATION).checked_duration_since(Instant::now());
    let Some(start_delay) = start_delay else {
        panic!(
            "placing {timer_count} orders took longer than {:?}",
            SETUP_DURATION - WARM_UP_DURATION
        )
    };
    thread::sleep(start_delay);
    let background_load =
        Load::new(BACKGROUND_CONNECTION_COUNT, BACKGROUND_PIPELINE_DEPTH, LOAD_RUN_LENGTH)
            .with_fixed_rate(2000.0);
    let (expiry_delay, report) = thread::scope(|scope| {
        let load_thread =
            scope.spawn(|| background_load.run(TcpProtocol::with_orders(&server, WORKLOAD)));
        thread::sleep(last_deadline - Instant::now());
        wait_until("all timers have expired", || {
            get_statistic(&server, "/totals/payment_failed") == timer_count
        });
        (last_deadline.elapsed(), load_thread.join().unwrap())
    });
    let per_timer = WorkSize { count: timer_count, unit: "timer" };
    results.record_duration("Delay of the last timer", per_timer, expiry_delay.as_secs_f64());
    for (quantile_name, quantile) in [("p50", 0.5), ("p99", 0.99), ("max", 1.0)] {
        let label = format!("Background load of 2,000 commands/s, {quantile_name}");
        results.record_duration(label, PER_CALL, report.get_latency_millis(quantile) / 1e3);
    }
}

fn place_unpaid_orders(server: &TestServer, order_count: u64) {
    let workload = OrderWorkload { step_count: 1, ..WORKLOAD };
    let load = Load::new_pipelined(RunLength::JobCount(order_count));
    load.run(TcpProtocol::with_orders(server, workload));
}

fn set_payment_timeouts(server: &TestServer, timeout: Duration) {
    let timeout = format!("{}ms", timeout.as_millis());
    let stores = (0..WORKLOAD.store_count).map(|store_index| build_store(store_index, &timeout));
    call_pipelined(server, "store.put", stores);
}
