//! `docket backup` and `docket restore`.

use std::{fs, path::Path, process::Stdio, time::Duration};

use crate::harness::*;

/// Pickup numbers start at 1, so this is also the number of orders.
fn get_latest_pickup_number(server: &TestServer) -> Value {
    server.connect().call_ok("order.list", json!({"limit": 1}))["orders"][0]["pickup_number"].take()
}

#[test]
fn incremental_backup_restores_to_any_point_in_its_range() {
    for is_trimmed in [false, true] {
        let server = TestServer::start_with_store(&[if is_trimmed {
            "--log-retain=0s"
        } else {
            "--log-retain=forever"
        }]);
        server.place_orders(0..3000);
        assert_eq!(get_latest_pickup_number(&server), 3000);
        wait_until("the first segment exists only if the log is not trimmed", || {
            server.directory.path().join("data/wal/000000000001.wal").exists() != is_trimmed
        });
        let (_, first_range) = create_backup(&server);
        server.place_orders(3000..3010);
        std::thread::sleep(Duration::from_millis(2));
        let restore_time = jiff::Timestamp::now().to_string();
        std::thread::sleep(Duration::from_millis(2));
        server.place_orders(3010..3020);
        let (output, second_range) = create_backup(&server);
        assert!(
            output.contains(" KiB.") && second_range["from"] == first_range["from"],
            "{output}"
        );
        server.place_orders(3020..3030);

        let lsn = (first_range["to"]["lsn"].as_u64().unwrap() + 3).to_string();
        for (until, expected) in
            [(&[][..], 3020), (&["--until", &restore_time], 3010), (&["--until", &lsn], 3003)]
        {
            let restored_server = start_from_backup(&server, until, &[]);
            assert_eq!(
                (get_latest_pickup_number(&restored_server), restored_server.read_admin_token()),
                (json!(expected), server.read_admin_token())
            );
            assert_eq!(
                restored_server.connect().call_ok("order.place", build_order(7))["replayed"],
                true
            );
            let placed_order = restored_server
                .kill_and_restart()
                .connect()
                .call_ok("order.place", build_order(3025));
            assert!(placed_order["pickup_number"].as_u64() > Some(3030), "{placed_order}");
        }
        let run_failing_command =
            |arguments: &[&str]| run_docket_expecting(server.directory.path(), arguments, 1);
        let early_restore = ["restore", "--from=backup", "--data-dir=new", "--until=12"];
        if is_trimmed {
            assert!(run_failing_command(&early_restore).contains("can restore only from record"));
        } else {
            assert_eq!(
                get_latest_pickup_number(&start_from_backup(&server, &early_restore[3..], &[])),
                10
            );
        }
        assert!(
            run_failing_command(&["restore", "--from=backup", "--data-dir=new", "--until=9999"])
                .contains("can restore only")
        );
        assert!(run_failing_command(&["restore", "--from=backup"]).contains("not empty"));
        assert!(run_failing_command(&["backup", "--to=."]).contains("not empty"));
        assert!(
            run_failing_command(&[
                "serve",
                "--data-dir=backup",
                ANY_PORT_FLAGS[0],
                ANY_PORT_FLAGS[1]
            ])
            .contains("is a backup")
        );
    }
}

#[test]
fn restore_reuses_no_sequence_and_holds_refunds_and_sinks_until_released() {
    let redis = Redis::start(&[]);
    let mut server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    let [accepted_order, rejected_order] =
        [1, 2].map(|key| server.connect().place_paid_order(build_order(key)));
    wait_until_cursor_saved(&server);
    create_backup(&server);
    server.place_orders(10..60);
    server.wait_until_delivered();
    server.process.terminate();

    // The second restore of the same backup must not reuse the first restore's sequences either.
    for _ in 0..2 {
        let previous_events = redis.read_events();
        let restored_server =
            start_from_backup(&server, &[], &[&redis.format_sink_flag(""), "--restart-grace=1ms"])
                .kill_and_restart();
        let mut client = restored_server.connect();
        let mut feed = restored_server.connect();
        let after = &previous_events.last().unwrap()["sequence"];
        let snapshot = feed.call_ok("feed.subscribe", json!({"store_id": "s", "after": after}));
        assert!(
            snapshot["orders"][1].is_object() && snapshot["sequence"].as_str() > after.as_str()
        );
        client.call_ok("order.reject", rejected_order.clone());
        client.call_ok("order.accept", accepted_order.clone());
        assert_eq!(
            [(); 2].map(|()| feed.read_response().unwrap()["params"]["type"].take()),
            ["order.rejected", "order.accepted"]
        );
        restored_server.wait_for_alerts(&["restored"]);
        restored_server.wait_for_sink("the sink is held", |sink| {
            sink["state"] == "held" && sink["lag"]["records"] == 5
        });
        assert_eq!(redis.read_events(), previous_events);

        client.call_ok("restore.release", json!({}));
        restored_server.wait_until_delivered();
        let added_types = Vec::from_iter(
            redis.read_events()[previous_events.len()..].iter().map(|event| event["type"].clone()),
        );
        let alert_raised = "alert.raised";
        let alert_cleared = "alert.cleared";
        assert_eq!(
            added_types,
            [
                alert_raised,
                alert_raised,
                alert_raised,
                "order.rejected",
                alert_cleared,
                "order.accepted",
                alert_cleared,
                alert_cleared
            ]
        );
        let original_backup = server.directory.path().join("backup");
        let arguments = ["backup", "--to", original_backup.to_str().unwrap()];
        assert!(
            run_docket_expecting(restored_server.directory.path(), &arguments, 1)
                .contains("another log")
        );
    }
}

#[test]
fn events_missing_from_backup_are_reported_as_one_gap_with_one_alert() {
    let redis = Redis::start(&[]);
    let mut server = TestServer::start_with_store(&[&redis.format_sink_flag("")]);
    wait_until_cursor_saved(&server);
    let delivered_count = redis.read_events().len();
    server.process.terminate();
    // The log is not retained for a sink that is not configured.
    let server = TestServer::start(server.directory, vec!["--log-retain=0s".into()]);
    server.place_orders(0..3000);
    assert_eq!(get_latest_pickup_number(&server), 3000);
    wait_until("the first segment is deleted", || {
        !server.directory.path().join("data/wal/000000000001.wal").exists()
    });
    create_backup(&server);
    let backup_events = read_logged_events(&server.directory.path().join("backup"));

    let restored_server = start_from_backup(&server, &[], &[&redis.format_sink_flag("")]);
    restored_server.wait_for_alerts(&["restored", "sink_detached", "timeout_held"]);
    restored_server
        .connect()
        .call_ok("alert.clear", json!({"kind": "sink_detached", "subject": "events"}));
    let restored_server = restored_server.kill_and_restart();
    restored_server.connect().call_ok("restore.release", json!({}));
    restored_server.wait_until_delivered();
    assert!(redis.read_events()[delivered_count..].starts_with(&backup_events));
    let gaps = restored_server.get_sink()["gaps"].take();
    assert_eq!(gaps.as_array().unwrap().len(), 1);
    assert!(
        restored_server.connect().call_ok("alert.list", json!({}))["counts"]["sink_detached"]
            .is_null()
    );
    assert!(gaps[0]["through"].as_str() < backup_events[0]["sequence"].as_str(), "{gaps}");
}

/// Runs `docket` with `arguments` repeatedly, and kills each run after a longer delay, until one
/// completes. Calls `check_after_kill` after each kill.
fn kill_until_completed(directory: &Path, arguments: &[&str], check_after_kill: impl Fn()) {
    for (kill_count, delay_ms) in
        std::iter::successors(Some(8), |delay_ms| Some(delay_ms * 5 / 4)).enumerate()
    {
        let mut child = create_command(DOCKET_BINARY, directory)
            .args(arguments)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        std::thread::sleep(Duration::from_millis(delay_ms));
        let _ = child.kill();
        let output = child.wait_with_output().unwrap();
        // The previous run may have been killed after it completed its work, just before it exited.
        if output.status.success()
            || String::from_utf8_lossy(&output.stderr)
                .contains("not empty. Specify a new directory, or move")
        {
            return assert!(kill_count > 0);
        }
        assert_eq!(output.status.code(), None, "{output:?}");
        check_after_kill();
    }
}

#[test]
fn sigkill_during_checkpoint_backup_or_restore_loses_no_order() {
    let mut server = TestServer::start_with_store(&[]);
    for round in 0..8 {
        server.place_orders(round * 400..round * 400 + 400);
        // Startup begins a checkpoint of the replayed records.
        server = server.kill_and_restart();
        std::thread::sleep(Duration::from_millis(round.pow(2) as u64));
        server = server.kill_and_restart();
    }
    assert_eq!(get_latest_pickup_number(&server), 3200);
    server.place_orders(3200..4000);
    kill_until_completed(server.directory.path(), &["backup", "--to=backup"], || ());

    let directory = create_temp_directory();
    let backup_path = server.directory.path().join("backup");
    kill_until_completed(directory.path(), &build_restore_arguments(&backup_path), || {
        if directory.path().join("data/restoring").exists() {
            assert!(
                run_docket_expecting(
                    directory.path(),
                    &["serve", ANY_PORT_FLAGS[0], ANY_PORT_FLAGS[1]],
                    1
                )
                .contains("did not finish")
            );
        }
    });
    let restored_server = TestServer::start(directory, Vec::new());
    restored_server.place_orders(0..4000);
    assert_eq!(get_latest_pickup_number(&restored_server), 4000);
}

#[test]
fn version_1_backup_restores_with_its_sink_cursors() {
    let directory = create_temp_directory();
    let fixture_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/v1");
    run_docket_expecting(directory.path(), &build_restore_arguments(&fixture_path), 0);
    let redis = Redis::start(&[]);
    let receiver = WebhookReceiver::start();
    let webhook_flag = receiver.format_flag("");
    let redis_table = redis.format_sink_flag("").replace("--sink=[", ", ");
    let both_sinks = format!("{}{redis_table}", webhook_flag.strip_suffix(']').unwrap());
    let server = TestServer::start(directory, vec![both_sinks]);
    assert_eq!(server.connect().call_ok("store.get", json!({"store_id": "s"}))["name"], "Broadway");
    server.wait_for_sink("the sink has a parked event", |sink| {
        sink["parked"][0]["type"] == "menu.changed"
    });
    server.connect().call_ok("sink.retry", json!({"name": "hook"}));
    server.connect().call_ok("restore.release", json!({}));
    wait_until("the parked event is delivered", || {
        receiver.list_event_types(&json!({"order_id": "m"}), SUCCESS_STATUSES) == "menu.changed"
    });
    let mut expected_events = read_logged_events(&fixture_path);
    expected_events.retain(|event| event["type"] != "refund.requested");
    assert!(expected_events.len() > 50);
    wait_until("the stream is filled", || redis.read_events().starts_with(&expected_events));
    let list = server.connect().call_ok("sink.list", json!({}));
    assert_eq!([&list["sinks"][0]["gaps"], &list["sinks"][1]["gaps"]], [&json!([]); 2]);
    receiver.set_status_rule(|_| 503);

    // A backup without its manifest is a valid data directory.
    let directory = create_temp_directory();
    assert!(
        create_command("cp", directory.path())
            .arg("-r")
            .arg(fixture_path)
            .arg("data")
            .status()
            .unwrap()
            .success()
    );
    fs::remove_file(directory.path().join("data/backup.json")).unwrap();
    TestServer::start(directory, vec![webhook_flag])
        .wait_for_sink("the sink lists its parked event", |sink| {
            sink["parked"][0]["type"] == "menu.changed"
        });
}

#[test]
fn corrupt_archive_fails_backup_and_restore_rebuilds_it_from_complete_log() {
    let mut server = TestServer::start_with_store(&[]);
    server.connect().place_paid_order(build_order(1));
    server.process.terminate();
    create_backup(&server);
    for directory in ["data", "backup"] {
        let archive =
            rusqlite::Connection::open(server.directory.path().join(directory).join("archive.db"))
                .unwrap();
        archive.execute_batch("UPDATE orders SET image = substr(image, 2)").unwrap();
    }
    assert!(
        run_docket_expecting(server.directory.path(), &["backup", "--to=other"], 1)
            .contains("checksum")
    );

    // Each restore of a restored server's backup starts at a higher sequence.
    let restored_server = start_from_backup(&server, &[], &[]);
    assert_eq!(get_latest_pickup_number(&restored_server), 1);
    create_backup(&restored_server);
    let get_feed_sequence = |server: TestServer| {
        server.connect().call_ok("feed.subscribe", json!({"store_id": "s"}))["sequence"].to_string()
    };
    assert!(
        get_feed_sequence(start_from_backup(&restored_server, &[], &[]))
            < get_feed_sequence(start_from_backup(&restored_server, &[], &[]))
    );
}
