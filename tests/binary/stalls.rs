//! A server that is stopped with SIGSTOP while deadlines pass.

use std::time::Duration;

use rustix::process::{Signal, kill_process};

use crate::harness::*;

#[test]
fn accepts_buffered_during_stall_apply_before_their_timeouts() {
    let server = TestServer::start_with_store(&["--restart-grace=1h"]);
    let mut client = server.connect();
    client.call_ok("store.put", build_store(json!({"payment": "1h", "accept": "2s"})));
    // More than the gateway reads from one connection at a time, so timers can run between batches.
    let placed_orders =
        Vec::from_iter((0..400).map(|key| client.call_ok("order.place", build_order(key))));
    let send_to_each = |client: &RpcClient, method: &str, fields: Value| {
        let build_line = |order: &Value| {
            let mut params = fields.clone();
            params["order_id"] = order["order_id"].clone();
            format_request(1, method, params)
        };
        client.send(String::from_iter(placed_orders.iter().map(build_line)));
    };
    let assert_statuses = |client: &mut RpcClient, status: &str| {
        for _ in &placed_orders {
            let response = client.read_response().unwrap();
            assert_eq!(response["result"]["status"], status, "{response}");
        }
    };
    send_to_each(&client, "payment.approve", json!({"payment_id": "p", "amount": 300}));
    assert_statuses(&mut client, "PENDING_STORE_ACCEPT");

    kill_process(server.process.pid(), Signal::STOP).unwrap();
    send_to_each(&client, "order.accept", json!({}));
    std::thread::sleep(Duration::from_secs(3));
    kill_process(server.process.pid(), Signal::CONT).unwrap();
    assert_statuses(&mut client, "ACCEPTED");
}
