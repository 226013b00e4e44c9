//! After a restore, sinks deliver the events that were undelivered at the time of the backup.

use std::{fs, path::PathBuf};

use crate::harness::*;

fn list_backlogs(server: &TestServer) -> Vec<PathBuf> {
    let entries = fs::read_dir(server.directory.path().join("data/sinks")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

/// Waits until the sink of `server` has delivered every event and deleted its backlogs. Asserts
/// that the sink has no gap.
fn wait_until_drained(server: &TestServer) {
    server.wait_until_delivered();
    wait_until("the backlogs are deleted", || list_backlogs(server).is_empty());
    assert_eq!(server.get_sink()["gaps"], json!([]));
    assert!(server.connect().call_ok("alert.list", json!({}))["counts"]["sink_detached"].is_null());
}

/// Asserts that the stream contains `expected_events`, followed by the events that `server` logged.
#[track_caller]
fn assert_stream_continues(mut server: TestServer, redis: &Redis, mut expected_events: Vec<Value>) {
    wait_until_drained(&server);
    assert!(server.process.terminate().success());
    expected_events.extend(read_logged_events(&server.directory.path().join("data")));
    let events = redis.read_events();
    assert!(
        events == expected_events,
        "{} events, expected {}",
        events.len(),
        expected_events.len()
    );
}

/// Returns a stopped server whose backup has `order_count` orders that `redis` has not received.
fn back_up_with_undelivered_orders(redis: &Redis, order_count: usize) -> TestServer {
    let mut server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    wait_until_cursor_saved(&server);
    server.process.terminate();
    let mut server = TestServer::start(server.directory, Vec::new());
    server.place_orders(0..order_count);
    create_backup(&server);
    server.process.terminate();
    server
}

#[test]
fn redis_receives_undelivered_events_once_and_in_order_across_crashes() {
    let redis = Redis::start(&[]);
    let server = back_up_with_undelivered_orders(&redis, 4000);
    let delivered_events = redis.read_events();

    // A startup without the sink must not delete its backlog.
    let mut restored_server = start_from_backup(&server, &[], &[]);
    restored_server.flags = vec![redis.format_sink_flag("")];
    let mut restored_server = restored_server.kill_and_restart();
    let sink = restored_server.wait_for_sink("the sink is held", |sink| sink["state"] == "held");
    assert!((4000..4100).contains(&sink["lag"]["records"].as_u64().unwrap()), "{sink}");
    assert_eq!(redis.read_events(), delivered_events);

    restored_server.connect().call_ok("restore.release", json!({}));
    for min_length in [100, 2000, 4000] {
        wait_until(&format!("the stream has {min_length} entries"), || {
            redis.query::<usize>(&["XLEN", STREAM]) >= min_length
        });
        restored_server = restored_server.kill_and_restart();
    }
    assert_stream_continues(
        restored_server,
        &redis,
        read_logged_events(&server.directory.path().join("backup")),
    );
}

#[test]
fn stream_that_is_ahead_of_backup_or_lost_has_no_duplicate_and_no_gap() {
    for is_stream_lost in [false, true] {
        let redis = Redis::start(&[]);
        let server = back_up_with_undelivered_orders(&redis, 3);
        let mut server = TestServer::start(server.directory, vec![redis.format_sink_flag("")]);
        server.place_orders(3..6);
        server.wait_until_delivered();
        server.process.terminate();
        let mut expected_events = redis.read_events();
        if is_stream_lost {
            redis.query::<()>(&["FLUSHALL"]);
            expected_events = read_logged_events(&server.directory.path().join("backup"));
        }
        let restored_server = start_from_backup(&server, &[], &[&redis.format_sink_flag("")]);
        restored_server.connect().call_ok("restore.release", json!({}));
        assert_stream_continues(restored_server, &redis, expected_events);
    }
}

#[test]
fn undelivered_events_survive_second_backup_and_restore() {
    let redis = Redis::start(&[]);
    let server = back_up_with_undelivered_orders(&redis, 3);
    let first_restored_server = start_from_backup(&server, &[], &[&redis.format_sink_flag("")]);
    first_restored_server.place_orders(3..6);
    create_backup(&first_restored_server);
    let second_restored_server =
        start_from_backup(&first_restored_server, &[], &[&redis.format_sink_flag("")]);
    assert_eq!(list_backlogs(&second_restored_server).len(), 2);
    second_restored_server.connect().call_ok("restore.release", json!({}));
    let backups =
        [&server, &first_restored_server].map(|server| server.directory.path().join("backup"));
    let expected_events = backups.iter().flat_map(|backup| read_logged_events(backup)).collect();
    assert_stream_continues(second_restored_server, &redis, expected_events);
}

#[test]
fn corrupt_backlog_is_named_and_deleting_it_reports_gap() {
    let redis = Redis::start(&[]);
    let server = back_up_with_undelivered_orders(&redis, 3);
    let mut restored_server = start_from_backup(&server, &[], &[&redis.format_sink_flag("")]);
    restored_server.process.terminate();
    let backlog = list_backlogs(&restored_server).remove(0);
    let segment = backlog.join("wal/000000000001.wal");
    let mut bytes = fs::read(&segment).unwrap();
    bytes[200] ^= 1;
    fs::write(segment, bytes).unwrap();
    let output = run_docket(restored_server.directory.path(), &["wal", "verify"]);
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(!output.status.success() && report.contains("sinks/backlog-"), "{report}");

    fs::remove_dir_all(backlog).unwrap();
    let restored_server = restored_server.kill_and_restart();
    restored_server.wait_for_alerts(&["restored", "sink_detached", "timeout_held"]);
}

#[test]
fn parked_and_queued_webhook_events_survive_restore_and_can_be_retried_or_discarded() {
    for command in ["sink.retry", "sink.discard"] {
        let receiver = WebhookReceiver::start();
        let mut server = TestServer::start_with_store(&[&receiver.format_flag("")]);
        let parked_order = park_first_order(&server, &receiver, 500);
        receiver.set_status_rule(|_| 503);
        let waiting_order = server.connect().place_paid_order(build_order("waiting"));
        wait_until("delivery is attempted", || {
            !receiver.list_event_types(&waiting_order, ALL_STATUSES).is_empty()
        });
        server.connect().call_ok("order.accept", waiting_order.clone());
        // The cursor also includes the next order's events, but the restore point precedes them.
        let last_lsn = server.connect().call_ok("stats.get", json!({}))["last_record"].to_string();
        let lost_order = server.connect().place_paid_order(build_order("lost"));
        wait_until("delivery is attempted", || {
            !receiver.list_event_types(&lost_order, ALL_STATUSES).is_empty()
        });
        server.process.terminate();
        create_backup(&server);
        let original_body = receiver.list_bodies(&waiting_order).remove(0);

        receiver.set_status_rule(|_| 200);
        let restored_server =
            start_from_backup(&server, &["--until", &last_lsn], &[&receiver.format_flag("")]);
        restored_server.connect().call_ok("order.start", waiting_order.clone());
        restored_server.connect().call_ok("order.accept", parked_order.clone());
        assert_eq!(receiver.list_event_types(&waiting_order, SUCCESS_STATUSES), "");
        restored_server.connect().call_ok("restore.release", json!({}));
        restored_server.wait_until_delivered();
        assert_eq!(
            receiver.list_event_types(&waiting_order, SUCCESS_STATUSES),
            "order.placed order.paid order.accepted order.started"
        );
        let bodies = receiver.list_bodies(&waiting_order);
        assert_eq!(bodies[bodies.len() - 4], original_body);

        let restored_server = restored_server.kill_and_restart();
        let mut sink = restored_server
            .wait_for_sink("three events are parked", |sink| sink["parked_events"] == 3);
        let mut params = json!({"name": "hook"});
        let mut expected_types = "order.placed order.paid order.accepted";
        if command == "sink.discard" {
            params["sequence"] = sink["parked"][0]["sequence"].take();
            expected_types = "order.paid order.accepted";
        }
        restored_server.connect().call_ok(command, params);
        wait_until_drained(&restored_server);
        assert_eq!(receiver.list_event_types(&parked_order, SUCCESS_STATUSES), expected_types);
        assert_eq!(receiver.list_event_types(&lost_order, SUCCESS_STATUSES), "");
    }
}

#[test]
fn restore_delivers_refund_request_only_if_refund_is_still_pending() {
    let receiver = WebhookReceiver::start();
    let sink_flag = receiver.format_flag("").replace("order.*", "refund.*");
    receiver.set_status_rule(|_| 503);
    let mut server = TestServer::start_with_store(&[&sink_flag]);
    let refund_order = |server: &TestServer, key: &str| {
        let mut params = server.connect().place_paid_order(build_order(key));
        server.connect().call_ok("order.reject", params.clone());
        let mut detail = server.connect().call_ok("order.get", params.clone());
        params["refund_id"] = detail["refunds"][0]["refund_id"].take();
        params
    };
    // The first refund is in the cursor's queue. The sink has not read the other two.
    let queued_refund = refund_order(&server, "queued");
    receiver.wait_for_requests(1);
    server.process.terminate();
    let server = TestServer::start(server.directory, Vec::new());
    let unread_refund = refund_order(&server, "unread");
    let pending_refund = refund_order(&server, "pending");
    create_backup(&server);

    receiver.set_status_rule(|_| 200);
    let restored_server = start_from_backup(&server, &[], &[&sink_flag]);
    for refund in [&queued_refund, &unread_refund] {
        restored_server.connect().call_ok("refund.complete", refund.clone());
    }
    restored_server.connect().call_ok("restore.release", json!({}));
    wait_until("the pending refund is requested", || {
        receiver.list_event_types(&pending_refund, SUCCESS_STATUSES) == "refund.requested"
    });
    wait_until_drained(&restored_server);
    for refund in [&queued_refund, &unread_refund] {
        assert_eq!(receiver.list_event_types(refund, SUCCESS_STATUSES), "refund.completed");
    }
}
