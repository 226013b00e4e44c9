//! After any crash, the Redis stream has every event exactly once and in order.

use std::{collections::BTreeMap, fs, sync::Arc, time::Duration};

use docket::{outbox::events, storage::format};
use docket_wal::{Entry, LogReader, Lsn, OsDisk};

use crate::harness::*;

/// Stops `server`, and asserts that the stream in `redis` has exactly the events in the log.
#[track_caller]
fn assert_stream_matches_log(mut server: TestServer, redis: &Redis) {
    server.wait_until_delivered();
    server.wait_for_alerts(&[]);
    server.wait_until_delivered();
    assert!(server.process.terminate().success());
    let mut logged_events = Vec::<Value>::new();
    let disk = Arc::new(OsDisk::open_existing(&server.directory.path().join("data/wal")).unwrap());
    let mut tail = LogReader::open_read_only(disk).unwrap().open_tail(Lsn(0)).unwrap();
    let mut collect_events = |entry: Entry<'_>| {
        let record = format::decode_record(entry.bytes).unwrap();
        events::for_each_event(entry.lsn, &record, |event| {
            logged_events.push(serde_json::from_slice(&event.to_json()).unwrap())
        });
    };
    while tail.read_next_batch(&mut collect_events).unwrap() {}
    let delivered_events = redis.read_events();
    assert!(
        delivered_events == logged_events,
        "the stream differs from the log: {} events delivered, {} logged",
        delivered_events.len(),
        logged_events.len()
    );
}

fn get_stream_length(redis: &Redis) -> usize {
    redis.query(&["XLEN", STREAM])
}

#[test]
fn repeated_crashes_during_backlog_lose_and_duplicate_no_event() {
    let mut redis = Redis::start(&[]);
    redis.kill();
    let mut server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    server.place_orders(0..6000);
    let failing_sink = server
        .wait_for_sink("the sink is failing", |sink| sink["lag"]["seconds"].as_f64() > Some(0.0));
    assert!(
        failing_sink["state"] == "retrying"
            && failing_sink["lag"]["records"].as_u64() >= Some(6000),
        "{failing_sink}"
    );
    redis.restart();
    for min_length in [1, 1500, 3000] {
        wait_until(&format!("the stream has {min_length} entries"), || {
            get_stream_length(&redis) >= min_length
        });
        server = server.kill_and_restart();
    }
    assert_stream_matches_log(server, &redis);
}

#[test]
fn stream_is_refilled_after_redis_restarts_empty_or_from_old_snapshot() {
    let mut redis = Redis::start(&[]);
    let server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    for (round, is_idle) in [false, true, false, true].into_iter().enumerate() {
        if round == 2 {
            redis.query::<()>(&["SAVE"]);
        }
        server.place_orders(round * 200..round * 200 + 100);
        server.wait_until_delivered();
        let initial_length = get_stream_length(&redis);
        redis.kill();
        server.place_orders(round * 200 + 100..round * 200 + if is_idle { 100 } else { 200 });
        redis.restart();
        wait_until("the stream is refilled", || get_stream_length(&redis) >= initial_length);
    }
    assert_stream_matches_log(server, &redis);
}

#[test]
fn replica_demotion_or_write_timeout_leaves_no_gap() {
    let redis = Redis::start(&[]);
    let primary = Redis::start(&[]);
    let server = TestServer::start_with_store(&[&redis.format_sink_flag(r#"timeout = "200ms""#)]);
    let port = primary.port.to_string();
    let cases: [[&[&str]; 2]; 2] = [
        [&["REPLICAOF", "127.0.0.1", &port], &["REPLICAOF", "NO", "ONE"]],
        [&["CLIENT", "PAUSE", "60000", "WRITE"], &["CLIENT", "UNPAUSE"]],
    ];
    for (round, [fault, repair]) in cases.into_iter().enumerate() {
        server.wait_until_delivered();
        redis.query::<()>(fault);
        server.place_orders(round * 50..round * 50 + 50);
        server.wait_for_sink("the sink is failing", |sink| sink["state"] == "retrying");
        redis.query::<()>(repair);
    }
    assert_stream_matches_log(server, &redis);
}

#[test]
fn foreign_or_ahead_stream_is_not_written_and_raises_alert() {
    let redis = Redis::start(&[]);
    let server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    server.wait_until_delivered();
    TestServer::start_with_store(&[&redis.format_sink_flag("")]).wait_for_alerts(&["sink_stopped"]);
    let mut server = server;
    for (name, alerts) in [("twin", &["sink_stopped"][..]), ("events", &[])] {
        server.flags = vec![redis.format_sink_flag("").replace("events", name)];
        server = server.kill_and_restart();
        server.wait_for_alerts(alerts);
    }

    redis.query::<String>(&["XADD", STREAM, "*", "event", "{}"]);
    let initial_length = get_stream_length(&redis);
    server.place_orders(0..3);
    server.wait_for_alerts(&["sink_stopped"]);
    assert_eq!(get_stream_length(&redis), initial_length);
    redis.query::<()>(&["DEL", STREAM]);
    server.wait_for_alerts(&[]);
    assert_stream_matches_log(server, &redis);
}

#[test]
fn sink_supports_password_tls_type_filter_and_start_now() {
    let directory = create_temp_directory();
    let port = find_unused_port().to_string();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_string()]).unwrap();
    let [chain_file, key_file] =
        ["chain.pem", "key.pem"].map(|name| directory.path().join(name).display().to_string());
    fs::write(&chain_file, identity.cert.pem()).unwrap();
    fs::write(&key_file, identity.signing_key.serialize_pem()).unwrap();
    let redis = Redis::start(&[
        "--tls-port",
        &port,
        "--tls-auth-clients",
        "no",
        "--tls-cert-file",
        &chain_file,
        "--tls-key-file",
        &key_file,
    ]);
    redis.query::<()>(&["ACL", "SETUSER", "shipper", "on", ">s3cr/t", "~docket:*", "+@all"]);

    let mut server = TestServer::start_with_store(&[]);
    server.connect().place_paid_order(build_order("early"));
    for (password, is_correct) in [("guess", false), ("s3cr%2Ft", true)] {
        server.flags = vec![format!(
            r#"--sink=[{{name = "events", kind = "redis", url = "rediss://shipper:{password}@127.0.0.1:{port}",
                ca_file = "{chain_file}", types = ["order.paid", "stock.*"], start = "now"}}]"#
        )];
        server = server.kill_and_restart();
        server.connect().place_paid_order(build_order(password));
        let sink = server.wait_for_sink("the sink has attempted delivery", |sink| {
            if is_correct { sink["lag"]["records"] == 0 } else { sink["error"].is_string() }
        });
        assert!(!sink.to_string().contains(password), "{sink}");
    }
    let numbers = Vec::from_iter(
        redis.read_events().iter().map(|event| event["data"]["pickup_number"].clone()),
    );
    assert_eq!(numbers, [2, 3]);
}

#[test]
fn orders_racing_accept_timeout_across_crash_each_get_one_outcome() {
    let redis = Redis::start(&[]);
    let mut server =
        TestServer::start_with_store(&[&redis.format_sink_flag(""), "--restart-grace=100ms"]);
    let mut settings = build_store(json!({"payment": "1h", "accept": "300ms"}));
    settings["breaker"] = json!({"enabled": false});
    let mut client = server.connect();
    client.call_ok("store.put", settings);
    let mut expected = BTreeMap::new();
    let orders = Vec::from_iter((0..100).map(|key| client.place_paid_order(build_order(key))));
    for (index, order) in orders.iter().enumerate().rev() {
        if index == 50 {
            server = server.kill_and_restart();
            client = server.connect();
        }
        std::thread::sleep(Duration::from_millis(3));
        let is_accepted =
            index % 5 != 0 && client.call("order.accept", order.clone())["result"].is_object();
        let event_type = if is_accepted { "order.accepted" } else { "order.rejected" };
        expected.insert(order["order_id"].to_string(), vec![json!(event_type)]);
    }
    wait_until("every order is accepted or rejected", || {
        orders.iter().all(|order| {
            client.call_ok("order.get", order.clone())["status"] != "PENDING_STORE_ACCEPT"
        })
    });
    server.wait_until_delivered();
    let mut actual = BTreeMap::<_, Vec<_>>::new();
    for event in redis
        .read_events()
        .iter()
        .filter(|event| event["type"] == "order.accepted" || event["type"] == "order.rejected")
    {
        actual.entry(event["subject"].to_string()).or_default().push(event["type"].clone());
    }
    assert_eq!(actual, expected);
}

#[test]
fn invalid_settings_and_cursor_of_another_log_are_named_in_error() {
    let redis = Redis::start(&[]);
    let mut server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    server.process.terminate();
    let run_serve = |flag: &str, status| {
        run_docket_expecting(
            server.directory.path(),
            &["serve", SMALL_SEGMENTS_FLAG, ANY_PORT_FLAGS[0], ANY_PORT_FLAGS[1], flag],
            status,
        )
    };
    for (flag, expected) in [
        (format!("--sink=['{}:hunter2']", redis.url()), "a table"),
        (redis.format_sink_flag("timeout = '0s'"), "timeout"),
        (redis.format_sink_flag("max_age = '0s'"), "max_age"),
        (redis.format_sink_flag("streem = 's'"), "streem"),
        (redis.format_sink_flag("types = ['order.payed']"), "order.payed"),
        (redis.format_sink_flag("").replace("events", "../events"), "name must contain only"),
        (redis.format_sink_flag("").replace("redis://", "http://:hunter2@"), "url"),
        (
            redis
                .format_sink_flag("secret = 'hunter2'")
                .replace("redis", "webhook")
                .replace("webhook:", "http:"),
            "secret",
        ),
    ] {
        let error = run_serve(&flag, 2);
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
    fs::remove_dir_all(server.directory.path().join("data/wal")).unwrap();
    fs::remove_file(server.directory.path().join("data/archive.db")).unwrap();
    let error = run_serve(&redis.format_sink_flag(""), 1);
    assert!(error.contains("sinks/events.json") && error.contains("another log"), "{error}");
}
