//! Webhook sinks, against a receiver with configurable failures.

use std::time::{Duration, Instant, SystemTime};

use crate::harness::*;

const SECOND_SECRET: &str = "whsec_YW5vdGhlciBzZWNyZXQgb2YgYSB0ZXN0IHNpbms=";

#[test]
fn standard_webhooks_library_verifies_every_signature() {
    let receiver = WebhookReceiver::start();
    let secrets = format!("{:?}", [WEBHOOK_SECRET, SECOND_SECRET]);
    let server = TestServer::start_with_store(&[&receiver
        .format_flag("")
        .replace(&format!("{WEBHOOK_SECRET:?}"), &secrets)]);
    let mut korean_order = build_order("k");
    korean_order["note"] = "얼음 조금\n\"please\"".into();
    server.connect().place_paid_order(korean_order);
    server.wait_until_delivered();
    let requests = json!(*receiver.requests.lock());
    assert_eq!(requests[0]["headers"]["webhook-id"], requests[0]["event"]["id"]);
    let run_verifier = |requests: String| {
        let path = server.directory.path().join("requests.json");
        std::fs::write(&path, requests).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/binary/verify_webhooks.py");
        create_tool_command("python", server.directory.path())
            .args([script, WEBHOOK_SECRET, SECOND_SECRET])
            .stdin(std::fs::File::open(path).unwrap())
            .output()
            .unwrap()
    };
    assert_eq!(assert_exit_status(run_verifier(requests.to_string()), 0), "2\n");
    assert!(
        assert_exit_status(run_verifier(requests.to_string().replace("300", "301")), 1)
            .contains("VerificationError")
    );
}

#[test]
fn failing_event_is_parked_with_later_events_of_its_order_until_retry_or_discard() {
    for (status, method) in
        [(500, "sink.retry"), (NO_RESPONSE, "sink.retry"), (302, "sink.discard")]
    {
        let receiver = WebhookReceiver::start();
        receiver.set_status_rule(move |event| {
            if event["type"] == "order.paid" && event["data"]["pickup_number"] == 1 {
                status
            } else {
                200
            }
        });
        let server = receiver.start_server();
        let mut client = server.connect();
        let stuck_order = client.place_paid_order(build_order("stuck"));
        client.call_ok("order.accept", stuck_order.clone());
        wait_until("delivery is attempted", || {
            receiver.list_event_types(&stuck_order, ALL_STATUSES).contains("order.paid")
        });
        let other_order = client.place_paid_order(build_order("other"));
        // A timeout is treated as an outage, unless the receiver accepts another event meanwhile.
        wait_until("the event is parked", || {
            client.place_paid_order(build_order(rand::random::<u64>()));
            client.call_ok("sink.list", json!({}))["sinks"][0]["parked_events"] != 0
        });
        server.wait_for_alerts(&["events_parked"]);
        assert_eq!(
            receiver.list_event_types(&other_order, SUCCESS_STATUSES),
            "order.placed order.paid"
        );

        let mut server = server;
        server.process.terminate();
        let server = server.kill_and_restart();
        let mut client = server.connect();
        client.call_ok("order.start", stuck_order.clone());
        let parked_event = server
            .wait_for_sink("three events are parked", |sink| sink["parked_events"] == 3)["parked"]
            [0]
        .take();
        assert_eq!(
            [&parked_event["subject"], &parked_event["type"]],
            [&stuck_order["order_id"], &json!("order.paid")]
        );
        assert_eq!(
            receiver.list_event_types(&stuck_order, ALL_STATUSES),
            "order.placed order.paid"
        );

        receiver.set_status_rule(|_| 200);
        let (params, expected_count, paid_type) = match method {
            "sink.retry" => (json!({"name": "hook"}), 3, "order.paid "),
            _ => (json!({"name": "hook", "sequence": parked_event["sequence"]}), 1, ""),
        };
        assert_eq!(client.call_ok(method, params)["events"], expected_count);
        server.wait_for_alerts(&[]);
        server.wait_until_delivered();
        assert_eq!(
            receiver.list_event_types(&stuck_order, SUCCESS_STATUSES),
            format!("order.placed {paid_type}order.accepted order.started")
        );
    }
}

#[test]
fn outage_parks_no_event_and_crash_during_outage_loses_none() {
    for status in [503, 500, 521, 401] {
        assert_outage_parks_nothing(status);
    }
}

fn assert_outage_parks_nothing(status: u16) {
    let receiver = WebhookReceiver::start();
    receiver.set_status_rule(move |_| status);
    let server = receiver.start_server();
    let mut client = server.connect();
    let first_order = client.place_paid_order(build_order("first"));
    receiver.wait_for_requests(4);
    let sink = server
        .wait_for_sink("the sink is lagging", |sink| sink["lag"]["seconds"].as_f64() > Some(0.0));
    assert!(sink["error"].as_str().unwrap().contains(&status.to_string()), "{sink}");
    let orders = Vec::from_iter(
        (0..100).map(|key| client.place_paid_order(build_order(key))).chain([first_order]),
    );
    assert_eq!(
        server.wait_for_sink("the sink is failing", |sink| sink["state"] == "retrying")["parked_events"],
        0
    );
    let server = server.kill_and_restart();
    receiver.set_status_rule(|_| 200);
    server.wait_until_delivered();
    for order in &orders {
        assert_eq!(receiver.list_event_types(order, SUCCESS_STATUSES), "order.placed order.paid");
    }
}

#[test]
fn many_orders_failing_with_503_do_not_block_other_orders() {
    let receiver = WebhookReceiver::start();
    receiver.set_status_rule(|event| {
        if event["data"]["pickup_number"].as_u64() <= Some(40) { 503 } else { 200 }
    });
    let server = receiver.start_server();
    server.place_orders(0..40);
    wait_until("every order has failed", || receiver.count_requests() > 45);
    let healthy_order = server.connect().place_paid_order(build_order("healthy"));
    wait_until("the healthy order is delivered", || {
        receiver.list_event_types(&healthy_order, SUCCESS_STATUSES) == "order.placed order.paid"
    });
}

#[test]
fn one_delivery_before_an_outage_parks_nothing() {
    let receiver = WebhookReceiver::start();
    receiver.set_status_rule(|event| if event["data"]["pickup_number"] == 1 { 500 } else { 200 });
    let server = receiver.start_server();
    server.place_orders(0..1);
    receiver.wait_for_requests(2);
    server.place_orders(1..2);
    receiver.wait_for_requests(5);
    let sink = server.wait_for_sink("the sink is failing", |sink| sink["state"] == "retrying");
    assert_eq!(sink["parked_events"], 0);
}

#[test]
fn sink_without_cursor_starts_now_unless_start_is_beginning() {
    let receiver = WebhookReceiver::start();
    let mut server = TestServer::start_with_store(&[]);
    let old_order = server.connect().place_paid_order(build_order("old"));
    server.flags = vec![receiver.format_flag("")];
    // The sink delivers nothing before the crash, and must still persist its start position.
    receiver.set_status_rule(|_| 503);
    let server = server.kill_and_restart();
    let new_order = server.connect().place_paid_order(build_order("new"));
    let mut server = server.kill_and_restart();
    receiver.set_status_rule(|_| 200);
    server.wait_until_delivered();
    assert_eq!(receiver.list_event_types(&new_order, SUCCESS_STATUSES), "order.placed order.paid");
    assert_eq!(receiver.list_event_types(&old_order, ALL_STATUSES), "");

    server.flags =
        vec![receiver.format_flag("start = 'beginning'").replace("\"hook\"", "'renamed'")];
    server.kill_and_restart().wait_until_delivered();
    assert_eq!(receiver.list_event_types(&old_order, SUCCESS_STATUSES), "order.placed order.paid");
}

#[test]
fn invalid_settings_are_named_in_error() {
    let receiver = WebhookReceiver::start();
    let directory = create_temp_directory();
    let replace_secret =
        |value| receiver.format_flag("").replace(&format!("{WEBHOOK_SECRET:?}"), value);
    for (flag, expected) in [
        (replace_secret("[]"), "secret is an empty list"),
        (replace_secret(&format!("['{WEBHOOK_SECRET}', 'hunter2']")), "secret[1]: expected whsec_"),
        (replace_secret("[['hunter2']]"), "secret: expected a string or a list"),
        (receiver.format_flag("parked_retry_interval = '0s'"), "parked_retry_interval"),
    ] {
        let arguments = ["serve", SMALL_SEGMENTS_FLAG, ANY_PORT_FLAGS[0], ANY_PORT_FLAGS[1], &flag];
        let error = run_docket_expecting(directory.path(), &arguments, 2);
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn parked_event_is_retried_automatically_also_after_restart() {
    let receiver = WebhookReceiver::start();
    let mut server =
        TestServer::start_with_store(&[&receiver.format_flag("parked_retry_interval = '100ms'")]);
    let parked_order = park_first_order(&server, &receiver, 500);
    receiver.wait_for_requests(2);
    server.wait_for_alerts(&["events_parked"]);

    server.process.terminate();
    let server = server.kill_and_restart();
    server.wait_for_sink("the sink is still parked", |sink| sink["parked_events"] == 2);
    receiver.set_status_rule(|_| 200);
    server.wait_for_alerts(&[]);
    server.wait_until_delivered();
    assert_eq!(
        receiver.list_event_types(&parked_order, SUCCESS_STATUSES),
        "order.placed order.paid"
    );
}

#[test]
fn delayed_refund_request_is_delivered_only_while_refund_is_pending() {
    let receiver = WebhookReceiver::start();
    receiver.set_status_rule(|_| 503);
    let directory = create_temp_directory();
    let flags = vec![receiver.format_flag("").replace("order.*", "refund.requested")];
    let mut serve = build_faketime_command(directory.path());
    serve.env("FAKETIME", "-2m").args(&flags);
    let server =
        TestServer { process: ServerProcess::spawn(&mut serve), directory, flags }.with_store();
    let mut client = server.connect();
    let [settled_before_restart, settled_after_restart, pending_order] =
        ["a", "b", "c"].map(|key| {
            let order = client.place_paid_order(build_order(key));
            client.call_ok("order.reject", order.clone());
            order
        });
    let record_refund = |server: &TestServer, order: &Value| {
        let mut client = server.connect();
        let refund = client.call_ok("order.get", order.clone())["refunds"][0].clone();
        let record = json!({
            "order_id": order["order_id"],
            "refund_id": refund["refund_id"],
            "payment_id": refund["payment_id"],
            "amount": refund["amount"],
            "external_refund_id": "dashboard",
        });
        client.call_ok("refund.record", record);
    };
    record_refund(&server, &settled_before_restart);

    let server = server.kill_and_restart();
    record_refund(&server, &settled_after_restart);
    let count_attempts = |order| receiver.list_bodies(order).len();
    // A request that was in flight when its refund was recorded must not succeed.
    let attempt_count = count_attempts(&pending_order);
    wait_until("the pending request is retried", || {
        count_attempts(&pending_order) > attempt_count + 1
    });
    receiver.set_status_rule(|_| 200);
    server.wait_until_delivered();
    assert_eq!(receiver.list_event_types(&settled_before_restart, SUCCESS_STATUSES), "");
    assert_eq!(receiver.list_event_types(&settled_after_restart, SUCCESS_STATUSES), "");

    assert!(
        receiver.list_event_types(&pending_order, SUCCESS_STATUSES).starts_with("refund.requested")
    );
}

#[test]
fn parked_event_can_be_discarded_while_its_retry_is_in_flight() {
    let receiver = WebhookReceiver::start();
    let server =
        TestServer::start_with_store(&[&receiver.format_flag("parked_retry_interval = '100ms'")]);
    let parked_order = park_first_order(&server, &receiver, 500);
    receiver
        .set_status_rule(|event| if event["type"] == "order.placed" { NO_RESPONSE } else { 200 });
    wait_until("a retry hangs", || !receiver.list_event_types(&parked_order, 0..1).is_empty());
    let sequence = server.get_sink()["parked"][0]["sequence"].take();
    server.connect().call_ok("sink.discard", json!({"name": "hook", "sequence": sequence}));
    // Longer than the request's timeout, whose failure must not be applied to the next event.
    std::thread::sleep(Duration::from_millis(1200));
    server.wait_until_delivered();
    server.wait_for_alerts(&[]);
    assert_eq!(receiver.list_event_types(&parked_order, SUCCESS_STATUSES), "order.paid");
}

#[test]
fn discard_is_logged_and_idempotent_and_survives_crash_before_cursor_is_saved() {
    let receiver = WebhookReceiver::start();
    let mut server = receiver.start_server();
    let parked_order = park_first_order(&server, &receiver, 500);
    let sequence = server.get_sink()["parked"][0]["sequence"].take();
    server.process.terminate();
    let cursor_path = server.directory.path().join("data/sinks/hook.json");
    let old_cursor = std::fs::read(&cursor_path).unwrap();
    let mut server = server.kill_and_restart();

    receiver.set_status_rule(|_| 503);
    let discard = json!({"name": "hook", "sequence": sequence, "idempotency_key": "k"});
    let first_result = json!({"name": "hook", "events": 1});
    let replayed_result = json!({"name": "hook", "events": 1, "replayed": true});
    let mut client = server.connect();
    client.send(format_request(1, "sink.discard", discard.clone()).repeat(2));
    assert_eq!(client.read_response().unwrap()["result"], first_result);
    assert_eq!(client.read_response().unwrap()["result"], replayed_result);

    // The first restart replays the record. The second finds it in a checkpoint.
    for is_graceful in [false, true] {
        if is_graceful {
            server.process.terminate();
        }
        drop(server.process);
        std::fs::write(&cursor_path, &old_cursor).unwrap();
        server = TestServer::start(server.directory, server.flags);
        let mut client = server.connect();
        assert_eq!(client.call_ok("sink.list", json!({}))["sinks"][0]["parked_events"], 0);
        assert_eq!(client.call_ok("sink.discard", discard.clone()), replayed_result);
        let retry =
            format_request(1, "sink.retry", json!({"name": "hook", "idempotency_key": "k"}));
        assert_eq!(client.send_and_receive(retry)["error"]["data"]["code"], "idempotency_conflict");
    }
    receiver.set_status_rule(|_| 200);
    server.wait_until_delivered();
    assert_eq!(receiver.list_event_types(&parked_order, SUCCESS_STATUSES), "order.paid");

    let dump = run_docket_expecting(server.directory.path(), &["wal", "dump"], 0);
    let records = Vec::from_iter(dump.lines().filter(|record| record.contains("sink.discard")));
    assert_eq!(records.len(), 1, "{dump}");
    let subject = parked_order["order_id"].as_str().unwrap();
    for expected in ["admin", "hook", "order.placed", subject, sequence.as_str().unwrap()] {
        assert!(records[0].contains(expected), "{expected}: {}", records[0]);
    }
}

#[test]
fn retry_is_logged_and_its_replay_releases_no_event() {
    let receiver = WebhookReceiver::start();
    let server = receiver.start_server();
    park_first_order(&server, &receiver, 500);
    let retry = json!({"name": "hook", "idempotency_key": "k"});
    let mut client = server.connect();
    assert_eq!(client.call_ok("sink.retry", retry.clone())["events"], 2);
    wait_until("the event is parked again", || {
        client.place_paid_order(build_order(rand::random::<u64>()));
        client.call_ok("sink.list", json!({}))["sinks"][0]["parked_events"] == 2
    });
    assert_eq!(
        client.call_ok("sink.retry", retry),
        json!({"name": "hook", "events": 2, "replayed": true})
    );
    assert_eq!(client.call_ok("sink.list", json!({}))["sinks"][0]["parked_events"], 2);
    let dump = run_docket_expecting(server.directory.path(), &["wal", "dump"], 0);
    assert_eq!(dump.matches("sink.retry").count(), 1, "{dump}");
}

#[test]
fn status_429_pauses_every_subject_until_retry_after() {
    let delay = Duration::from_secs(2);
    let skewed_time = SystemTime::UNIX_EPOCH + Duration::from_hours(1);
    let skewed_headers = format!(
        "Date: {}\r\nRetry-After: {}\r\n",
        httpdate::fmt_http_date(skewed_time),
        httpdate::fmt_http_date(skewed_time + delay)
    );
    for (headers, min_pause) in
        [("Retry-After: 2\r\n", delay), (&skewed_headers, delay), ("", Duration::from_secs(1))]
    {
        let receiver = WebhookReceiver::start();
        *receiver.response_headers.lock() = headers.into();
        receiver.set_status_rule(|_| 429);
        let server = receiver.start_server();
        let started_at = Instant::now();
        server.place_orders(0..1);
        server.wait_for_sink("the sink is rate limited", |sink| sink["state"] == "retrying");
        receiver.set_status_rule(|_| 200);
        let other_order = server.connect().place_paid_order(build_order("other"));
        wait_until("another subject is sent", || {
            !receiver.list_event_types(&other_order, ALL_STATUSES).is_empty()
        });
        assert!(started_at.elapsed() >= min_pause, "{headers}");
        server.wait_until_delivered();
    }
}
