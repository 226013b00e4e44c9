//! Store and order subscriptions: no gaps, no duplicates, and no event before its commit.

use docket::domain::Role;
use futures_util::FutureExt;

use crate::harness::*;

const SUBSCRIBE_METHOD: &str = "feed.subscribe";

/// Returns parameters that resume after the sequence `after`.
fn build_resume_params(after: &Value) -> Value {
    json!({"store_id": "s", "after": after})
}

/// Returns parameters that start from a snapshot of the open orders.
fn build_snapshot_params() -> Value {
    build_resume_params(&Value::Null)
}

#[test]
fn feed_starts_with_open_orders_and_includes_orders_from_payment() {
    let engine = TestEngine::with_store();
    engine.create_store("t");
    let [unpaid_order, accepted_order, completed_order] =
        [(); 3].map(|()| engine.place_coffee_order());
    engine.run_commands(&accepted_order, "payment.approve order.accept");
    engine.run_commands(&completed_order, COMMANDS_TO_PICKUP);
    let (snapshot, mut feed) = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    assert_eq!(collect_field(&snapshot["orders"], "order_id"), json!([accepted_order["order_id"]]));
    assert_has_fields(&engine.get_order(&accepted_order), snapshot["orders"][0].clone());

    engine.run_commands(&unpaid_order, "payment.decline payment.approve");
    engine.run_commands(
        &engine.place_order(build_coffee_order(json!({"store_id": "t"}))),
        COMMANDS_TO_PICKUP,
    );
    engine.set_stock("bread", 1);
    engine.place_order(build_order(&[("water", 1)]));
    engine.run_commands(&accepted_order, "order.start");
    engine.call_ok("store.pause", json!({"store_id": "s"}));
    let events = engine.receive_events(&mut feed, 3);
    assert_eq!(format_event_types(&events), "order.paid order.started store.paused");
    assert!(events.as_array().unwrap().iter().all(|event| engine.read_events().contains(event)));
    assert_eq!(engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params()).0["paused"], true);
}

#[test]
fn events_and_snapshots_wait_for_commit() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let approval = engine.build_params(&order, "payment.approve");
    let (_, mut feed) = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    engine.disk.set_syncs_blocked(true);
    let _pending_approval = engine.send_request("payment.approve", approval);
    engine.run_until_idle();
    let mut pending_subscriptions = [
        engine.send_request(SUBSCRIBE_METHOD, build_snapshot_params()),
        engine.send_request("order.subscribe", order),
    ];
    engine.run_until_idle();
    assert!(feed.receive_events().now_or_never().is_none());
    assert!(pending_subscriptions.iter_mut().all(|pending| pending.try_recv().is_err()));
    engine.disk.set_syncs_blocked(false);
    assert_eq!(format_event_types(&engine.receive_events(&mut feed, 1)), "order.paid");
}

#[test]
fn display_resumes_across_restart_and_receives_each_redacted_event_once() {
    let mut engine = TestEngine::with_store();
    let (snapshot, _) = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    for index in 0..30 {
        let order = engine.place_order(build_coffee_order(json!({"customer_id": "c"})));
        engine.run_commands(&order, "payment.approve");
        if index == 14 {
            engine.crash_and_restart();
        }
    }
    engine.act_as(Role::Display, "screen");
    let (resume_response, mut feed) =
        engine.subscribe(SUBSCRIBE_METHOD, build_resume_params(&snapshot["sequence"]));
    assert_eq!(resume_response, json!({"sequence": snapshot["sequence"]}));
    let snapshot_order =
        engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params()).0["orders"][0].take();
    engine.act_as_admin();
    engine.call_ok("store.pause", json!({"store_id": "s", "reason": "Inspection"}));

    let events = engine.receive_events(&mut feed, 31);
    let data = collect_field(&events, "data");
    assert_eq!(
        collect_field(&data, "pickup_number"),
        Value::from_iter((1..=30).map(Some).chain([None]))
    );
    let expected = json!({
        "order_id": events[0]["subject"],
        "pickup_number": 1,
        "status": "PENDING_STORE_ACCEPT",
    });
    assert_eq!(
        [&data[0], &snapshot_order, &data[30]],
        [&expected, &expected, &json!({"paused": true, "until": null})]
    );
    assert!(engine.read_events().iter().any(|full_event| full_event["id"] == events[0]["id"]));
}

#[test]
fn feed_resumes_after_any_event_even_within_a_record() {
    let engine = TestEngine::with_store();
    engine.create_store("t");
    let (_, mut live_feed) = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    for store_id in ["s", "t"] {
        engine.add_to_cart_with(MEMBER_CART, "water", 1, json!({"store_id": store_id}));
    }
    engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART));
    engine
        .run_commands(&engine.place_coffee_order(), "payment.approve order.reject refund.complete");
    engine.call_ok("store.pause", json!({"store_id": "s"}));
    let all_events = engine.receive_events(&mut live_feed, 7);
    let all_events = all_events.as_array().unwrap();
    for received_count in 1..all_events.len() {
        let (_, mut feed) = engine.subscribe(
            SUBSCRIBE_METHOD,
            build_resume_params(&all_events[received_count - 1]["sequence"]),
        );
        assert_eq!(
            engine.receive_events(&mut feed, all_events.len() - received_count),
            json!(all_events[received_count..])
        );
    }
    let future_sequence = json!("99999999999999999999");
    let (snapshot, _) = engine.subscribe(SUBSCRIBE_METHOD, build_resume_params(&future_sequence));
    assert!(snapshot["orders"].is_array());
    assert_eq!(
        engine.call_expect_error(
            SUBSCRIBE_METHOD,
            build_resume_params(&json!(7)),
            "invalid_request"
        )["path"],
        "after"
    );
}

#[test]
fn cancelling_scheduled_order_emits_event_and_removes_it_from_snapshot() {
    let engine = TestEngine::with_store();
    let order =
        engine.place_order(build_coffee_order(json!({"pickup_at": "2027-02-02T03:00:00Z"})));
    engine.run_commands(&order, "payment.approve");
    let (snapshot, mut feed) = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    assert_eq!(snapshot["orders"][0]["order_id"], order["order_id"]);
    engine.run_commands(&order, "order.cancel");
    assert_eq!(
        format_event_types(&engine.receive_events(&mut feed, 2)),
        "order.canceled refund.requested"
    );
    assert_eq!(engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params()).0["orders"], json!([]));
}

#[test]
fn feed_includes_breaker_and_reminder_events() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"breaker": {"threshold": 1}, "timeouts": {"accept": "40s"}}));
    let (_, mut feed) = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    engine.run_commands(&engine.place_coffee_order(), "payment.approve");
    for delay_seconds in [30, 10] {
        engine.advance_time(seconds(delay_seconds));
    }
    engine.call_ok("store.resume", json!({"store_id": "s"}));
    assert_eq!(
        format_event_types(&engine.receive_events(&mut feed, 6)),
        "order.paid order.reminder order.rejected refund.requested store.paused store.resumed"
    );
}

#[test]
fn order_subscription_starts_from_current_state_or_resumes_past_failed_commands() {
    let mut engine = TestEngine::with_store();
    let [order, other_order] = [(); 2].map(|()| engine.place_coffee_order());
    let (snapshot, mut feed) = engine.subscribe("order.subscribe", order.clone());
    assert_eq!(collect_field(&snapshot["orders"], "status"), json!(["PENDING_PAYMENT"]));
    engine.run_commands(&other_order, COMMANDS_TO_PICKUP);
    engine.call_expect_error("order.ready", order.clone(), "invalid_transition");
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    let live_events = engine.receive_events(&mut feed, 5);
    engine.crash_and_restart();
    let resume_after = |after: &Value| {
        engine.subscribe("order.subscribe", with_fields(order.clone(), json!({"after": after}))).1
    };
    assert_eq!(engine.receive_events(&mut resume_after(&snapshot["sequence"]), 5), live_events);
    assert_eq!(engine.receive_events(&mut resume_after(&json!("0")), 6)[0]["type"], "order.placed");
}

#[test]
fn feed_and_store_get_agree_on_awaiting_terminal() {
    let mut engine = TestEngine::with_store();
    let (_, mut feed) = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    let mut assert_pause_event = |engine: &TestEngine, event_count, expected: Value| {
        let last_event = engine.receive_events(&mut feed, event_count)[event_count - 1].take();
        assert_has_fields(&last_event["data"], expected.clone());
        assert_eq!(
            engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params()).0["paused"],
            expected["paused"]
        );
        assert_eq!(
            engine.call_ok("store.get", json!({"store_id": "s"}))["state"]["paused"],
            expected["paused"]
        );
    };
    let awaiting_terminal = json!({"paused": true, "until": null, "awaiting_terminal": true});
    engine.configure_store(json!({"require_terminal": true}));
    assert_pause_event(&engine, 1, awaiting_terminal.clone());
    engine.call_ok("store.resume", json!({"store_id": "s"}));
    assert_pause_event(&engine, 2, awaiting_terminal.clone());

    engine.act_as(Role::Terminal, "till");
    let terminal = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    assert_eq!(terminal.0["paused"], false);
    engine.act_as_admin();
    assert_pause_event(&engine, 1, json!({"paused": false}));
    drop(terminal);
    engine.advance_time(seconds(60));
    assert_pause_event(&engine, 1, awaiting_terminal);

    // A manual pause remains after `require_terminal` is turned off.
    engine.call_ok("store.pause", json!({"store_id": "s", "reason": "Cleaning"}));
    engine.configure_store(json!({}));
    assert_pause_event(&engine, 3, json!({"paused": true, "reason": "Cleaning"}));
}

#[test]
fn require_terminal_pauses_store_one_minute_after_last_terminal_disconnects() {
    let mut engine = TestEngine::with_store();
    engine.configure_store(json!({"require_terminal": true}));
    let is_accepting_orders = |engine: &TestEngine| {
        let state = engine.call_ok("store.get", json!({"store_id": "s"}))["state"].take();
        let error = engine.call("order.place", build_order(&[("coffee", 1)])).err();
        assert_has_fields(
            &state,
            json!({"paused": error.is_some(), "awaiting_terminal": error.is_some()}),
        );
        if let Some(error) = &error {
            assert_eq!(error["code"], "store_paused");
        }
        error.is_none()
    };
    let mut subscribe_as = |role| {
        engine.act_as(role, "one");
        engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params()).1
    };
    let _non_terminal_feeds = [Role::Display, Role::Admin].map(&mut subscribe_as);
    assert!(!is_accepting_orders(&engine));
    engine.add_to_cart(MEMBER_CART, "coffee", 1);
    engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "store_paused");

    engine.act_as(Role::Terminal, "till");
    let terminal = engine.subscribe(SUBSCRIBE_METHOD, build_snapshot_params());
    engine.advance_time(seconds(600));
    drop(terminal);
    engine.act_as_admin();
    for has_restarted in [false, true] {
        engine.advance_time(seconds(59));
        assert!(is_accepting_orders(&engine), "restarted: {has_restarted}");
        engine.advance_time(seconds(1));
        assert!(!is_accepting_orders(&engine), "restarted: {has_restarted}");
        engine.crash_and_restart();
    }
}
