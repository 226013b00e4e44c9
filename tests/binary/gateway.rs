//! The TCP gateway: framing, errors, pipelining and back-pressure.

use std::{io::Write, net::Shutdown, time::Duration};

use rustix::process::{Resource, Rlimit, prlimit};

use crate::harness::*;

/// Returns the id, the JSON-RPC code, the Docket code and the path of an error response.
fn summarize_error(response: &Value) -> Value {
    let error = &response["error"];
    json!([response["id"], error["code"], error["data"]["code"], error["data"]["path"]])
}

#[test]
fn calls_before_valid_hello_are_unauthenticated() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect_unauthenticated();
    for (method, params) in
        [("store.list", json!({})), ("hello", json!({"token": "guess"})), ("ping", json!({}))]
    {
        assert_eq!(
            summarize_error(&client.send_and_receive(format_request(7, method, params))),
            json!([7, -32000, "unauthenticated", null])
        );
    }
    let oversized_response =
        client.send_and_receive(format_request(7, "hello", json!({"token": "x".repeat(8 << 10)})));
    assert_eq!(
        oversized_response["error"]["data"],
        json!({"code": "too_large", "limit_bytes": 8192})
    );
    assert_eq!(
        client.call_ok("hello", json!({"token": server.read_admin_token()}))["role"],
        "admin"
    );
    client.call_ok("ping", json!({}));
}

#[test]
fn invalid_line_returns_one_error_has_no_effect_and_keeps_connection_open() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "order.place", "params": build_order("k")});
    let with_field = |field: &str, value: Value| {
        let mut request = request.clone();
        request[field] = value;
        request.to_string().into_bytes()
    };
    let invalid_request =
        |id: Value, code: i32, path: &str| json!([id, code, "invalid_request", path]);

    for (bytes, expected) in [
        (b"order.place".to_vec(), invalid_request(json!(null), -32700, "")),
        (format!("{request}{request}").into(), invalid_request(json!(null), -32700, "")),
        (b"{\"id\":\"\xff\"}".to_vec(), invalid_request(json!(null), -32700, "")),
        (format!("[{request}]").into(), invalid_request(json!(null), -32600, "")),
        (with_field("id", json!(null)), invalid_request(json!(null), -32600, "id")),
        (with_field("jsonrpc", json!("1.0")), invalid_request(json!(1), -32600, "jsonrpc")),
        (with_field("extra", json!(1)), invalid_request(json!(1), -32600, "extra")),
        (with_field("method", json!("order.plaec")), invalid_request(json!(1), -32601, "method")),
        (with_field("params", json!([1])), invalid_request(json!(1), -32602, "params")),
        (
            with_field("params", json!({"store_id": "s", "lines": [{"sku": 1}]})),
            invalid_request(json!(1), -32602, "lines[0].sku"),
        ),
        (vec![b'['; (4 << 20) + 1], json!([null, -32000, "too_large", null])),
        (vec![b'['; 4 << 20], invalid_request(json!(null), -32700, "")),
    ] {
        let response = client.send_and_receive([&bytes[..], b"\n"].concat());
        assert_eq!(summarize_error(&response), expected, "{response}");
    }
    let placed_order = client.send_and_receive(format!("\r\n \n{request}\r\n"));
    assert_eq!(
        (&placed_order["id"], &placed_order["result"]["pickup_number"]),
        (&json!(1), &json!(1))
    );
}

#[test]
fn pipelined_calls_to_one_order_apply_in_order_and_complete_after_half_close() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    let mut requests = String::new();
    for key in 0..100 {
        let order_id = &client.call_ok("order.place", build_order(key))["order_id"];
        requests += &format_request(
            0,
            "payment.approve",
            json!({"order_id": order_id, "payment_id": "p", "amount": 300}),
        );
        for method in ["order.accept", "order.start", "order.ready", "order.pickup"] {
            requests += &format_request(method, method, json!({"order_id": order_id}));
        }
    }
    client.send(requests.trim_end());
    client.stream().shutdown(Shutdown::Write).unwrap();
    let responses: Vec<_> = std::iter::from_fn(|| client.read_response()).collect();
    assert_eq!(responses.len(), 500);
    let is_completed = |response: &&Value| {
        response["id"] == "order.pickup" && response["result"]["status"] == "COMPLETED"
    };
    assert_eq!(responses.iter().filter(is_completed).count(), 100);
}

#[test]
fn client_that_does_not_read_blocks_only_itself_and_loses_no_response() {
    let server = TestServer::start_with_store(&[]);
    let mut stalled_client = server.connect();
    let mut other_client = server.connect();
    let items: Value = (0..100)
        .map(|index| json!({"sku": index.to_string(), "name": "x".repeat(200), "price": 1}))
        .collect();
    other_client.call_ok("menu.put", json!({"menu_id": "big", "items": items}));
    let initial_bytes = server.process.get_resident_bytes();

    // Each response is 28 kB. The padding makes the requests fill the socket buffers quickly.
    let request = " ".repeat(8000) + &format_request(1, "menu.get", json!({"menu_id": "big"}));
    stalled_client.stream().set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let sent_count = (0..20_000)
        .take_while(|_| stalled_client.stream().write_all(request.as_bytes()).is_ok())
        .count();
    assert!(
        sent_count < 20_000,
        "the server read all {sent_count} requests; expected back-pressure"
    );
    other_client.call_ok("order.place", build_order("k"));
    assert!(server.process.get_resident_bytes() < initial_bytes + (24 << 20));
    for _ in 0..sent_count {
        assert_eq!(stalled_client.read_response().unwrap()["result"]["menu_id"], "big");
    }
}

#[test]
fn memory_for_unread_responses_and_partial_lines_is_bounded() {
    let server = TestServer::start_with_store(&[]);
    let mut client = server.connect();
    let skus = (0..4000).map(|index| format!("{index:0100}"));
    let items: Value =
        skus.clone().map(|sku| json!({"sku": sku, "name": "N", "price": 1})).collect();
    client.call_ok("menu.put", json!({"menu_id": "m", "items": items}));
    for sku in skus {
        client.send(format_request(
            1,
            "stock.set",
            json!({"store_id": "s", "sku": sku, "count": 1}),
        ));
    }
    assert_eq!(std::iter::from_fn(|| client.read_response()).take(4000).count(), 4000);
    let initial_bytes = server.process.get_resident_bytes();

    let stalled_client = server.connect();
    stalled_client.send(format_request(1, "stock.get", json!({"store_id": "s"})).repeat(300));
    let send_partial_line = |_| {
        let client = server.connect();
        client.stream().set_write_timeout(Some(Duration::from_millis(20))).unwrap();
        let _ = client.stream().write_all(&vec![b' '; 4_000_000]);
        client
    };
    let _partial_line_clients: Vec<_> = (0..80).map(send_partial_line).collect();
    client.call_ok("stock.get", json!({"store_id": "s"}));
    assert!(server.process.get_resident_bytes() < initial_bytes + (250 << 20));
}

#[test]
fn idle_connection_is_closed() {
    let server = TestServer::start_with_store(&["--idle-timeout=2s"]);
    let mut unauthenticated_client = server.connect_unauthenticated();
    let mut idle_client = server.connect();
    let mut active_client = server.connect();
    for _ in 0..12 {
        std::thread::sleep(Duration::from_millis(200));
        active_client.call_ok("ping", json!({}));
    }
    assert_eq!((unauthenticated_client.read_response(), idle_client.read_response()), (None, None));
}

#[test]
fn connection_over_limit_receives_overloaded_error() {
    let server = TestServer::start_with_descriptor_limit(128);
    let mut clients: Vec<_> = (0..32).map(|_| server.connect()).collect();
    assert_eq!(
        server.connect_unauthenticated().read_response().unwrap()["error"]["data"]["code"],
        "overloaded"
    );
    clients.pop();
    let hello = format_request(1, "hello", json!({"token": server.read_admin_token()}));
    wait_until("a connection is accepted", || {
        let mut client = server.connect_unauthenticated();
        client.stream().write_all(hello.as_bytes()).is_ok()
            && client.read_response().is_some_and(|response| response["result"].is_object())
    });
}

#[test]
fn descriptor_exhaustion_keeps_open_connections_working_and_accepting_resumes() {
    let server = TestServer::start_with_store(&[]);
    let mut open_client = server.connect();
    let spare_client = server.connect();
    let limit = Rlimit { current: Some(40), maximum: Some(40) };
    prlimit(Some(server.process.pid()), Resource::Nofile, limit).unwrap();
    let excess_clients: Vec<_> = (0..40).map(|_| server.connect_unauthenticated()).collect();
    server.process.wait_for_log("cannot accept connections");
    // These fill the active segment and the preallocated one while no other can be opened.
    for key in 0..700 {
        let mut order = build_order(key);
        order["note"] = json!("x".repeat(1000));
        open_client.call_ok("order.place", order);
    }
    drop((excess_clients, spare_client));
    server.connect().call_ok("store.list", json!({}));
    assert_eq!(
        server.kill_and_restart().connect().call_ok("order.place", build_order("next"))["pickup_number"],
        701
    );
}
