//! The manual's post-restore procedure duplicates no refund and no counted payment.

use std::time::Duration;

use crate::harness::*;

const TIMEOUT_SECONDS: u64 = 2;

fn call_for_error_code(server: &TestServer, method: &str, params: Value) -> Value {
    server.connect().call(method, params)["error"]["data"]["code"].take()
}

fn list_alert_subjects(server: &TestServer, kind: &str) -> Vec<Value> {
    let list = server.connect().call_ok("alert.list", json!({}));
    let alerts = list["alerts"].as_array().unwrap().iter();
    alerts.filter(|alert| alert["kind"] == kind).map(|alert| alert["subject"].clone()).collect()
}

fn get_order(server: &TestServer, order_params: &Value) -> Value {
    server.connect().call_ok("order.get", order_params.clone())
}

fn place_order(server: &TestServer, key: &str) -> Value {
    json!({"order_id": server.connect().call_ok("order.place", build_order(key))["order_id"]})
}

fn fulfill_order(server: &TestServer, order_params: &Value) {
    for step in ["order.accept", "order.start", "order.ready", "order.pickup"] {
        server.connect().call_ok(step, order_params.clone());
    }
}

fn set_timeouts(server: &TestServer, payment: &str, accept: &str) {
    server
        .connect()
        .call_ok("store.put", build_store(json!({"payment": payment, "accept": accept})));
}

/// Waits until a new order has timed out, so that every earlier deadline has passed too.
fn wait_for_timeouts(server: &TestServer, key: &str) {
    let probe_order = place_order(server, key);
    wait_until("the order times out", || {
        get_order(server, &probe_order)["status"] != "PENDING_PAYMENT"
    });
}

#[test]
fn restore_duplicates_no_refund_and_times_out_no_fulfilled_order() {
    let redis = Redis::start(&[]);
    let flags = [&*redis.format_sink_flag(""), "--restart-grace=1ms"];
    let mut server = TestServer::start_with_store(&flags);
    let items = json!([{"sku": "bun", "name": "Bun", "price": 10_000}]);
    server.connect().call_ok("menu.put", json!({"menu_id": "m", "items": items}));
    let consumer = BackgroundProgram::start(
        create_example_command("redis_consumer", &server).args(["takings.db", &redis.url()]),
    );
    let order_a = server.connect().place_paid_order(build_order("a"));
    fulfill_order(&server, &order_a);
    assert_eq!(consumer.read_line(), "s 10000");
    let timeout = format!("{TIMEOUT_SECONDS}s");
    set_timeouts(&server, &timeout, "1h");
    let order_b = place_order(&server, "b");
    let abandoned_order = place_order(&server, "abandoned");
    let deadline = get_order(&server, &order_b)["deadline"].take();
    let last_lsn = server.connect().call_ok("stats.get", json!({}))["last_record"].to_string();

    // The restore discards every record after `last_lsn`.
    let payment_b = merge_objects(&order_b, json!({"payment_id": "pay-b", "amount": 10_000}));
    server.connect().call_ok("payment.approve", payment_b.clone());
    fulfill_order(&server, &order_b);
    let build_refund_params = |key: &str, amount: u64| {
        merge_objects(&order_a, json!({"idempotency_key": key, "amount": amount}))
    };
    let refund_id =
        server.connect().call_ok("refund.request", build_refund_params("r1", 3000))["refund_id"]
            .take();
    let refund_a = merge_objects(&order_a, json!({"refund_id": refund_id}));
    server.connect().call_ok("refund.complete", refund_a.clone());
    assert_eq!(consumer.read_line(), "s 20000");
    create_backup(&server);
    server.process.terminate();

    let restored_server = start_from_backup(&server, &["--until", &last_lsn], &flags);
    assert_eq!(
        call_for_error_code(&restored_server, "refund.complete", refund_a.clone()),
        "not_found"
    );
    assert_eq!(list_alert_subjects(&restored_server, "refund_unknown"), [refund_id]);
    let record = json!({"payment_id": "p", "amount": 3000, "external_refund_id": "re-1"});
    for _ in 0..2 {
        restored_server
            .connect()
            .call_ok("refund.record", merge_objects(&refund_a, record.clone()));
    }
    restored_server.connect().call_ok("refund.complete", refund_a);
    assert_eq!(list_alert_subjects(&restored_server, "refund_unknown"), [""; 0]);
    assert!(
        call_for_error_code(&restored_server, "refund.request", build_refund_params("r2", 7001))
            .is_string()
    );
    let remainder = merge_objects(&order_a, json!({"idempotency_key": "r3"}));
    assert_eq!(restored_server.connect().call_ok("refund.request", remainder)["amount"], 7000);

    wait_for_timeouts(&restored_server, "before the restart");
    let restored_server = restored_server.kill_and_restart();
    set_timeouts(&restored_server, "100ms", "50ms");
    wait_for_timeouts(&restored_server, "after the restart");
    let held_order = get_order(&restored_server, &order_b);
    assert!(held_order["status"] == "PENDING_PAYMENT" && held_order["deadline"] == deadline);

    restored_server.connect().call_ok("payment.approve", payment_b);
    restored_server.connect().call_ok("restore.release", json!({}));
    wait_for_timeouts(&restored_server, "after the payment");
    assert_eq!(get_order(&restored_server, &order_b)["status"], "PENDING_STORE_ACCEPT");
    assert_eq!(list_alert_subjects(&restored_server, "timeout_held").len(), 2);
    fulfill_order(&restored_server, &order_b);
    assert_eq!(get_order(&restored_server, &order_b)["refunds"], json!([]));
    assert_eq!(
        list_alert_subjects(&restored_server, "timeout_held"),
        [abandoned_order["order_id"].clone()]
    );

    assert_eq!(get_order(&restored_server, &abandoned_order)["status"], "PENDING_PAYMENT");
    let alert = json!({"kind": "timeout_held", "subject": abandoned_order["order_id"]});
    restored_server.connect().call_ok("alert.clear", alert);
    wait_until("the order times out", || {
        get_order(&restored_server, &abandoned_order)["status"] != "PENDING_PAYMENT"
    });

    // The stream has order B's `order.paid` twice. The consumer must count it only once.
    set_timeouts(&restored_server, "1h", "1h");
    let items = json!([{"sku": "bun", "name": "Bun", "price": 1}]);
    restored_server.connect().call_ok("menu.put", json!({"menu_id": "m", "items": items}));
    restored_server.connect().place_paid_order(build_order("c"));
    assert_eq!(consumer.read_line(), "s 20001");
    let is_b_paid =
        |event: &&Value| event["type"] == "order.paid" && event["subject"] == order_b["order_id"];
    assert_eq!(redis.read_events().iter().filter(is_b_paid).count(), 2);
}

#[test]
fn pickup_numbers_are_unique_across_restores_of_one_backup() {
    let server = TestServer::start_with_store(&[]);
    let get_next_pickup_number = |server: &TestServer, key: &str| {
        server.connect().call_ok("order.place", build_order(key))["pickup_number"].as_u64().unwrap()
    };
    let mut numbers = vec![get_next_pickup_number(&server, "in the backup")];
    create_backup(&server);
    numbers.push(get_next_pickup_number(&server, "lost"));
    for _ in 0..2 {
        let restored_server = start_from_backup(&server, &[], &[]);
        numbers.push(get_next_pickup_number(&restored_server, "before the restart"));
        numbers
            .push(get_next_pickup_number(&restored_server.kill_and_restart(), "after the restart"));
        // A restore skips one pickup number for each elapsed second of the day.
        std::thread::sleep(Duration::from_secs(2));
    }
    assert!(numbers.is_sorted_by(|earlier, later| earlier < later), "{numbers:?}");
}

#[test]
fn pickup_number_of_lost_scheduled_order_is_not_reused() {
    let server = TestServer::start_with_store(&[]);
    let mut request = build_order("scheduled");
    request["pickup_at"] = json!(jiff::Timestamp::now() + Duration::from_hours(30 * 24));
    create_backup(&server);
    assert_eq!(server.connect().call_ok("order.place", request.clone())["pickup_number"], 1);
    let restored_server = start_from_backup(&server, &[], &[]).kill_and_restart();
    assert_eq!(restored_server.connect().call_ok("order.place", request)["pickup_number"], 1001);
}

#[test]
fn documented_script_clears_more_than_one_page_of_held_timeouts() {
    let server = TestServer::start_with_store(&[]);
    server.place_orders(0..205);
    create_backup(&server);
    let restored_server = start_from_backup(&server, &[], &[]);
    assert_eq!(
        restored_server.connect().call_ok("alert.list", json!({}))["counts"]["timeout_held"],
        205
    );
    let scripts = extract_code_blocks(include_str!("../../docs/operations/backups.md"), "sh");
    let script = scripts.iter().find(|script| script.contains("timeout_held")).unwrap();
    run_script(restored_server.directory.path(), &restored_server.process, script);
    restored_server.wait_for_alerts(&["restored"]);
}
