//! Scaling of lists, feeds, backups and forensics with the number of closed orders.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::{
    interfaces::send_http_request,
    measurements::{Measurements, PER_CALL, WorkSize, sample_median},
    params::{build_order_params, build_store_params},
};
use crate::{
    docket_server::{create_stores, run_cli},
    driver::{
        Load, RunLength,
        docket::TcpProtocol,
        workload::{OrderWorkload, get_fulfillment_steps},
    },
    harness::{TestServer, format_request},
    statistics::measure_seconds,
};

/// The number of orders, over all stores, that are placed while a terminal is briefly offline.
const RECENT_ORDER_COUNT: u64 = 5000;

/// Measures `server` with `order_count` closed orders.
pub fn measure_history_size(server: TestServer, order_count: u64, results: &mut Measurements) {
    create_stores(&server, OrderWorkload::DEFAULT);
    let oldest_order_id = create_paid_order(&server);
    for step in get_fulfillment_steps() {
        server.connect().call_ok(step.method, json!({"order_id": oldest_order_id}));
    }
    let first_sequence = create_closed_orders(&server, order_count - RECENT_ORDER_COUNT);
    let recent_sequence = create_closed_orders(&server, RECENT_ORDER_COUNT);
    let newest_order_id = create_paid_order(&server);
    server.wait_for_checkpoint();

    measure_lists(&server, results);
    for (label, sequence) in
        [("from 5,000 orders ago", recent_sequence), ("from the beginning", first_sequence)]
    {
        measure_feed_resume(&server, label, &sequence, &newest_order_id, results);
    }
    let per_order = WorkSize { count: order_count, unit: "order" };
    let run_backup = || run_cli(&server, &["backup", "--to", "backup"]);
    let run_restore =
        || run_cli(&server, &["restore", "--from", "backup", "--data-dir", "restored"]);
    results.measure_once("`docket backup`", per_order, run_backup);
    results.measure_repeatedly("`docket backup` with no new records", PER_CALL, run_backup);
    results.measure_once("`docket restore`", per_order, run_restore);
    for command in ["timeline", "state"] {
        for (age, order_id) in [("oldest", &oldest_order_id), ("newest", &newest_order_id)] {
            let label = format!("`docket wal {command}` of the {age} order");
            let run_command = || run_cli(&server, &["wal", command, order_id]);
            results.measure_repeatedly(&label, PER_CALL, run_command);
        }
    }
    for command in ["stats", "verify", "audit"] {
        let label = format!("`docket wal {command}`");
        results.measure_repeatedly(&label, per_order, || run_cli(&server, &["wal", command]));
    }
    results.measure_restart(PER_CALL, server);
}

/// Places and pays for an order at the first store, and returns its id.
fn create_paid_order(server: &TestServer) -> String {
    server.connect().place_paid_order(build_order_params(3))["order_id"]
        .as_str()
        .unwrap()
        .to_string()
}

/// Completes `order_count` orders. Returns the sequence of the first store's feed before them.
fn create_closed_orders(server: &TestServer, order_count: u64) -> String {
    let subscription: Value = server.connect().call_ok("feed.subscribe", build_store_params());
    let load = Load::new_pipelined(RunLength::JobCount(order_count));
    load.run(TcpProtocol::with_orders(server, OrderWorkload::DEFAULT));
    subscription["sequence"].as_str().unwrap().to_string()
}

fn measure_lists(server: &TestServer, results: &mut Measurements) {
    let route = "GET /v1/orders?store_id=0";
    results.measure_all_interfaces("order.list", route, PER_CALL, server, build_store_params);
    for (label, params) in [
        ("order.list by unknown customer", json!({"customer_id": "nobody"})),
        ("order.list by unused status", json!({"status": "NO_SHOW"})),
        ("order.list by store and unused status", json!({"store_id": "0", "status": "NO_SHOW"})),
        ("order.list by store and pickup number", json!({"store_id": "0", "pickup_number": 1})),
        ("order.list of pending refunds", json!({"refund_pending": true})),
        ("ledger.list of one store", json!({"store_id": "0"})),
        ("ledger.list of all stores", json!({})),
    ] {
        results.measure_tcp_call(label, PER_CALL, server, || params.clone());
    }
}

/// Measures reading the first store's feed after `sequence`, up to the first event of `order_id`.
fn measure_feed_resume(
    server: &TestServer,
    label: &str,
    sequence: &str,
    order_id: &str,
    results: &mut Measurements,
) {
    let subscribe_over_tcp = || {
        let client = server.connect();
        client.send(format_request(
            1,
            "feed.subscribe",
            json!({"store_id": "0", "after": sequence}),
        ));
        BufReader::new(client.stream().try_clone().unwrap())
    };
    let route = format!("GET /v1/stores/0/events?after={sequence}");
    let subscribe_over_http = || send_http_request(server, &route, "");
    let interfaces: [(&str, &dyn Fn() -> _); 2] =
        [("TCP", &subscribe_over_tcp), ("HTTP", &subscribe_over_http)];
    for (interface, subscribe) in interfaces {
        let mut event_count = 0;
        let seconds = sample_median(|| {
            measure_seconds(|| event_count = count_events_through(subscribe(), order_id))
        });
        let per_event = WorkSize { count: event_count, unit: "event" };
        results.record_duration(format!("Feed resume {label}, {interface}"), per_event, seconds);
    }
}

/// Returns the number of events in `feed` up to and including the first event of `order_id`.
fn count_events_through(feed: impl BufRead, order_id: &str) -> u64 {
    let mut events = feed.lines().map(Result::unwrap).filter(|text| text.contains("specversion"));
    let Some(index) = events.position(|event| event.contains(order_id)) else {
        panic!("the feed ended before an event of order {order_id}");
    };
    index as u64 + 1
}
