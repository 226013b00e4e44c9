//! Feeds over TCP and as server-sent events.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::harness::*;

/// Subscribes to store `s` from the sequence `after`. Returns the result and the connection.
fn subscribe(server: &TestServer, token: &Value, after: Value) -> (Value, RpcClient) {
    let mut client = server.connect_unauthenticated();
    client.call_ok("hello", json!({"token": token["token"]}));
    (client.call_ok("feed.subscribe", json!({"store_id": "s", "after": after})), client)
}

/// Returns the next event, or `None` if the connection is closed.
fn read_event(client: &mut RpcClient) -> Option<Value> {
    let mut notification = client.read_response()?;
    assert_eq!(
        json!([notification["jsonrpc"], notification["method"], notification.get("id")]),
        json!(["2.0", "event", null])
    );
    Some(notification["params"].take())
}

/// Reads events, and returns the pickup number of each `order.paid`, up to `last_number`.
fn read_paid_numbers(client: &mut RpcClient, last_number: u64) -> Vec<u64> {
    let mut pickup_numbers = Vec::new();
    while pickup_numbers.last() != Some(&last_number) {
        let event = read_event(client).unwrap();
        pickup_numbers.extend(
            event["data"]["pickup_number"].as_u64().filter(|_| event["type"] == "order.paid"),
        );
    }
    pickup_numbers
}

#[test]
fn terminals_that_subscribe_under_load_receive_each_order_exactly_once() {
    let server = TestServer::start_with_store(&[]);
    let token = server.create_token("terminal");
    let placed_count = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = server.connect();
            while placed_count.load(Relaxed) < 300 {
                client.place_paid_order(build_order(placed_count.fetch_add(1, Relaxed)));
            }
        });
        for join_at_count in (0..280).step_by(20) {
            let server = &server;
            let token = &token;
            let placed_count = &placed_count;
            scope.spawn(move || {
                wait_until(&format!("{join_at_count} orders are placed"), || {
                    placed_count.load(Relaxed) >= join_at_count
                });
                let (snapshot, mut client) =
                    subscribe(server, token, json!((join_at_count % 40 == 0).then_some("0")));
                let open_orders = snapshot["orders"].as_array().into_iter().flatten();
                let mut pickup_numbers = Vec::from_iter(
                    open_orders.map(|order| order["pickup_number"].as_u64().unwrap()),
                );
                if pickup_numbers.len() < 300 {
                    pickup_numbers.extend(read_paid_numbers(&mut client, 300));
                }
                assert_eq!(pickup_numbers, Vec::from_iter(1..=300));
            });
        }
    });
}

#[test]
fn stalled_subscriber_is_disconnected_without_blocking_others_and_can_resume() {
    let server = TestServer::start_with_store(&[]);
    let token = server.create_token("terminal");
    let [(snapshot, mut stalled_client), (_, mut reading_client)] =
        [(); 2].map(|()| subscribe(&server, &token, Value::Null));
    let mut client = server.connect();
    // Each event is 200 kB, so the total exceeds the socket buffers and the subscriber's queue.
    for number in 1..=100 {
        let mut large_order = build_order(number);
        large_order["lines"] =
            json!(vec![json!({"sku": "bun", "quantity": 1, "note": "x".repeat(900)}); 200]);
        client.place_paid_order(large_order);
        assert_eq!(read_paid_numbers(&mut reading_client, number), [number]);
    }
    let received_events = Vec::from_iter(std::iter::from_fn(|| read_event(&mut stalled_client)));
    let after = received_events.last().unwrap_or(&snapshot)["sequence"].clone();
    assert!(received_events.len() < 100);
    assert_eq!(
        read_paid_numbers(&mut subscribe(&server, &token, after).1, 100),
        Vec::from_iter(received_events.len() as u64 + 1..=100)
    );
}

#[test]
fn subscription_ends_on_unsubscribe_second_hello_or_token_revocation() {
    let server = TestServer::start_with_store(&[]);
    let token = server.create_token("terminal");
    let mut admin = server.connect();
    let [mut unsubscribed_client, mut reauthenticated_client, mut resubscribed_client] =
        [(); 3].map(|()| subscribe(&server, &token, Value::Null).1);
    unsubscribed_client.call_ok("feed.unsubscribe", json!({"store_id": "s"}));
    unsubscribed_client.send(
        format_request(1, "feed.subscribe", json!({"store_id": "s"}))
            + &format_request(2, "feed.unsubscribe", json!({"store_id": "s"})),
    );
    assert!(
        unsubscribed_client.read_response().is_some()
            && unsubscribed_client.read_response().is_some()
    );
    reauthenticated_client
        .call_ok("hello", json!({"token": server.create_token("kiosk")["token"]}));
    resubscribed_client.call_ok("feed.subscribe", json!({"store_id": "s"}));
    admin.place_paid_order(build_order(1));
    assert_eq!(read_paid_numbers(&mut resubscribed_client, 1), [1]);
    for client in [&mut unsubscribed_client, &mut reauthenticated_client] {
        assert_eq!(client.call_ok("ping", json!({})), json!({}));
    }
    admin.call_ok("token.revoke", json!({"token_id": token["token_id"]}));
    admin.place_paid_order(build_order(2));
    assert_eq!(resubscribed_client.read_response(), None);
}

/// A client for server-sent events. It uses HTTP/1.0 to avoid chunked encoding.
struct EventSource(BufReader<TcpStream>);

impl EventSource {
    fn open(server: &TestServer, path: &str, header: &str) -> EventSource {
        let mut stream = server.connect_http();
        write!(stream, "GET {path} HTTP/1.0\r\nAccept: text/event-stream\r\n{header}\r\n\r\n")
            .unwrap();
        let mut source = EventSource(BufReader::new(stream));
        let head = source.read_block();
        assert!(
            head[0].contains(" 200 ") && head.contains(&"content-type: text/event-stream".into()),
            "{head:?}"
        );
        source
    }

    /// Returns the lines before the next blank line.
    fn read_block(&mut self) -> Vec<String> {
        (&mut self.0).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
    }

    /// Returns the next message's id and data, or `None` at the end of the stream. Skips blocks
    /// that have no id or no data.
    fn read_message(&mut self) -> Option<(String, Value)> {
        let block = Some(self.read_block()).filter(|block| !block.is_empty())?;
        let get_field = |name| block.iter().find_map(|line| line.strip_prefix(name));
        match get_field("id: ").zip(get_field("data: ")) {
            Some((id, data)) => Some((id.into(), serde_json::from_str(data).unwrap())),
            None => self.read_message(),
        }
    }
}

#[test]
fn event_stream_accepts_token_in_url_and_resumes_from_last_event_id() {
    let server = TestServer::start_with_store(&[]);
    let token = server.create_token("terminal");
    let path = format!("/v1/stores/s/events?access_token={}", token["token"].as_str().unwrap());
    server.connect().place_paid_order(build_order(1));
    let mut source = EventSource::open(&server, &path, "X: y");
    let (_, mut client) = subscribe(&server, &token, Value::Null);
    let (id, snapshot) = source.read_message().unwrap();
    assert_eq!(
        [&snapshot["sequence"], &snapshot["orders"][0]["pickup_number"]],
        [&json!(id), &json!(1)]
    );
    server.connect().place_paid_order(build_order(2));
    let (id, pushed_event) = source.read_message().unwrap();
    assert_eq!(Some(pushed_event), read_event(&mut client));

    let mut server = server.kill_and_restart();
    server.connect().place_paid_order(build_order(3));
    let resume_stream =
        || EventSource::open(&server, &format!("{path}&after=0"), &format!("Last-Event-ID: {id}"));
    let mut source = resume_stream();
    assert_eq!(source.read_message().unwrap().1["data"]["pickup_number"], 3);
    server.connect().call_ok("token.revoke", json!({"token_id": token["token_id"]}));
    assert_eq!(source.read_message(), None);
    assert_eq!(server.request_http(&format!("GET {path}"), &[], "").status, 401);
    assert_eq!(
        server
            .request_http(
                &format!("GET /v1/stores?access_token={}", server.read_admin_token()),
                &[],
                ""
            )
            .status,
        401
    );

    let mut source = EventSource::open(
        &server,
        "/v1/stores/s/events",
        &format_bearer_header(&server.read_admin_token()),
    );
    assert!(source.read_message().is_some());
    assert!(server.process.terminate().success());
    assert!(source.read_message().is_none());
}

#[test]
fn guest_streams_only_own_order_and_is_rate_limited() {
    let server = TestServer::start_with_store(&["--limits-calls-per-minute=3"]);
    let [owner_cookie, other_cookie] =
        [(); 2].map(|()| server.request_http("GET /v1/carts/me", &[], "").format_cookie_header());
    let placed_order =
        server.request_http("POST /v1/orders", &[&owner_cookie], &build_order(1).to_string()).body;
    let path = format!("/v1/orders/{}/events", placed_order["order_id"].as_str().unwrap());
    let mut source = EventSource::open(&server, &path, &owner_cookie);
    assert_eq!(source.read_message().unwrap().1["orders"][0]["status"], "PENDING_PAYMENT");
    server.connect().call_ok("payment.decline", json!({"order_id": placed_order["order_id"]}));
    assert_eq!(source.read_message().unwrap().1["type"], "order.payment_failed");
    assert_eq!(EventSource::open(&server, &path, &owner_cookie).read_block()[0], ": rate_limited");
    assert_eq!(server.request_http(&format!("GET {path}"), &[&other_cookie], "").status, 404);
    assert_eq!(server.request_http("GET /v1/stores/s/events", &[&other_cookie], "").status, 403);
}

#[test]
fn every_event_schema_is_served() {
    let server = TestServer::start_with_store(&[]);
    let index = server.request_http("GET /schemas", &[], "").body;
    assert!(index["order.paid"].is_string());
    for (name, path) in index.as_object().unwrap() {
        assert_eq!(
            server.request_http(&format!("GET {}", path.as_str().unwrap()), &[], "").body["title"],
            **name
        );
    }
}
