//! Each alert is raised on its condition, survives a restart, and is cleared.

use docket::{
    domain::alert::{AlertChange, AlertKind},
    storage::RecordPayload,
};

use crate::harness::*;

/// Returns the kind of each active alert, and asserts that the alert events imply the same count.
#[track_caller]
fn list_active_kinds(engine: &TestEngine) -> Value {
    let mut active_by_events = std::collections::BTreeSet::new();
    for event in engine.read_events() {
        let alert = format!("{} {}", event["data"]["kind"], event["subject"]);
        match event["type"].as_str().unwrap() {
            "alert.raised" => drop(active_by_events.insert(alert)),
            "alert.cleared" => {
                assert!(active_by_events.remove(&alert), "{alert} was cleared but never raised")
            }
            _ => {}
        }
    }
    let kinds = collect_field(&engine.call_ok("alert.list", json!({}))["alerts"], "kind");
    assert_eq!(kinds.as_array().unwrap().len(), active_by_events.len());
    kinds
}

#[test]
fn late_order_and_late_courier_raise_alerts_that_survive_restart() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_order(build_coffee_order(json!({"fulfillment": "delivery"})));
    engine.run_commands(&order, "payment.approve order.accept");
    for (kind, methods) in
        [("order_late", "order.start order.ready"), ("courier_late", "order.pickup")]
    {
        engine.advance_time(seconds(20 * 60 - 1));
        assert_eq!(list_active_kinds(&engine), json!([]));
        engine.advance_time(seconds(1));
        list_active_kinds(&engine);
        engine.crash_and_restart();
        assert_has_fields(
            &engine.call_ok("alert.list", json!({}))["alerts"][0],
            json!({"kind": kind, "subject": order["order_id"]}),
        );
        engine.run_commands(&order, methods);
    }
    assert_eq!(list_active_kinds(&engine), json!([]));
}

#[test]
fn refund_alerts_track_pending_failed_replaced_and_duplicate_refunds() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve order.reject");
    let first_completion = engine.build_params(&order, "refund.complete");
    for _ in 0..119 {
        engine.advance_time(seconds(30));
    }
    assert_eq!(list_active_kinds(&engine), json!([]));
    engine.advance_time(seconds(30));
    assert_eq!(list_active_kinds(&engine), json!(["refund_pending"]));
    engine.run_commands(&order, "refund.fail");
    assert_eq!(list_active_kinds(&engine), json!(["refund_failed"]));
    engine.run_commands(&order, "refund.request");
    assert_eq!(
        list_active_kinds(&engine),
        json!([]),
        "a pending replacement must not be requested again"
    );
    engine.run_commands(&order, "refund.complete");
    assert_eq!(list_active_kinds(&engine), json!([]));
    engine.call_ok("refund.complete", first_completion);
    assert_eq!(list_active_kinds(&engine), json!(["refund_exceeds_payment"]));
}

#[test]
fn unrelated_refund_does_not_clear_refund_failed() {
    for methods in [["refund.fail", "refund.complete"], ["refund.complete", "refund.fail"]] {
        let engine = TestEngine::with_store();
        let order = engine.place_coffee_order();
        engine.run_commands(&order, COMMANDS_TO_PICKUP);
        let request_refund = |amount| {
            engine.call_ok("refund.request", with_fields(order.clone(), json!({"amount": amount})))
                ["refund_id"]
                .take()
        };
        let small_refund_id = request_refund(1000);
        let large_refund_id = request_refund(2000);
        for method in methods {
            let fields = if method == "refund.fail" {
                json!({"refund_id": small_refund_id, "permanent": true})
            } else {
                json!({"refund_id": large_refund_id})
            };
            engine.call_ok(method, with_fields(order.clone(), fields));
        }
        assert_eq!(list_active_kinds(&engine), json!(["refund_failed"]));
    }
}

#[test]
fn refund_failed_detail_reports_unrefunded_amount() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    engine.run_commands(&order, "refund.request refund.fail");
    let get_detail = || engine.call_ok("alert.list", json!({}))["alerts"][0]["detail"].to_string();
    assert!(get_detail().contains("of 4500 from payment p1 failed"));
    engine.call_ok("refund.request", with_fields(order.clone(), json!({"amount": 1500})));
    assert!(get_detail().contains("request 3000"));
    engine.run_commands(&order, "refund.fail");
    assert!(get_detail().contains("request 4500"));
}

#[test]
fn each_unrecorded_charge_has_an_alert_and_clear_checks_raised_at() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let fail_approval = |params: Value| engine.call("payment.approve", params).unwrap_err();
    let list_alerts = || engine.call_ok("alert.list", json!({}))["alerts"].take();
    let build_stale_approval = |payment_id| {
        with_fields(
            order.clone(),
            json!({"payment_id": payment_id, "amount": 4500, "expected_version": 9}),
        )
    };
    fail_approval(build_stale_approval("first"));
    let first_alert = list_alerts()[0].take();
    assert_has_fields(
        &first_alert,
        json!({
            "subject": order["order_id"],
            "detail": "payment first of KRW 4,500 was refused: version_conflict",
        }),
    );
    for _ in 0..2 {
        fail_approval(build_stale_approval("second"));
        for payment_id in ["a", "b", "c"] {
            fail_approval(json!({"order_id": "A-12", "payment_id": payment_id, "amount": 1}));
        }
        assert_eq!(list_active_kinds(&engine).as_array().unwrap().len(), 5);
    }
    let clear_params = json!({
        "kind": first_alert["kind"],
        "subject": first_alert["subject"],
        "raised_at": first_alert["raised_at"],
    });
    engine.call_ok("alert.clear", clear_params.clone());
    fail_approval(build_stale_approval("second"));
    assert_eq!(list_active_kinds(&engine).as_array().unwrap().len(), 4);
    assert!(list_alerts().to_string().contains("payment second"));

    // A second operator repeats the clear after a third charge has reused the alert's subject.
    engine.advance_time(seconds(1));
    fail_approval(build_stale_approval("third"));
    engine.call_expect_error("alert.clear", clear_params, "alert_changed");
    assert_eq!(list_active_kinds(&engine).as_array().unwrap().len(), 5);
}

#[test]
fn approval_refused_is_active_until_cleared() {
    let mut engine = TestEngine::with_store();
    let unknown_order_id = "01945f6e-3c00-7000-8000-000000000000";
    for payment_id in ["p", "p", "q"] {
        engine.call_expect_error(
            "payment.approve",
            json!({"order_id": unknown_order_id, "payment_id": payment_id, "amount": 9}),
            "not_found",
        );
    }
    engine.crash_and_restart();
    assert_eq!(
        collect_field(&engine.read_event_data("alert.raised"), "detail"),
        json!(["payment p of 9 was refused: not_found", "payment q of 9 was refused: not_found"])
    );
    let alert = json!({"kind": "approval_refused", "subject": unknown_order_id});
    let keyed_params = with_fields(alert.clone(), json!({"idempotency_key": "k"}));
    engine.call_ok("alert.clear", keyed_params.clone());
    engine.crash_and_restart();
    assert_eq!(list_active_kinds(&engine), json!(["approval_refused"]));
    assert_eq!(engine.call_ok("alert.clear", keyed_params)["replayed"], json!(true));
    engine.call_expect_error("alert.clear", alert, "not_found");
}

#[test]
fn malformed_approval_raises_alert_without_unknown_fields() {
    let mut engine = TestEngine::with_store();
    let charge = json!({"order_id": "A-12", "payment_id": "p", "amount": 4500});
    engine.call_expect_error("payment.approve", charge.clone(), "invalid_request");
    let order = engine.place_coffee_order();
    let malformed_charge = with_fields(with_fields(charge, order.clone()), json!({"card": "4111"}));
    assert_eq!(
        engine.call_expect_error("payment.approve", malformed_charge, "invalid_request")["path"],
        "card"
    );
    engine.crash_and_restart();
    let format_detail =
        |order| format!(r#"payment "p" of 4500 for order {order} was refused: invalid_request"#);
    let known_order = format!("{}, which is in KRW,", order["order_id"]);
    assert_eq!(
        collect_field(&engine.read_event_data("alert.raised"), "detail"),
        json!([format_detail(r#""A-12""#), format_detail(&known_order)])
    );
    assert_eq!(list_active_kinds(&engine), json!(["approval_refused", "approval_refused"]));
}

#[test]
fn breaker_open_clears_whenever_breaker_closes() {
    for method in ["store.resume", "store.put", "order.accept"] {
        let engine = TestEngine::with_store();
        engine.configure_store(json!({"breaker": {"threshold": 1}}));
        engine.run_commands(&engine.place_coffee_order(), "payment.approve");
        for delay_seconds in [180, 300] {
            engine.advance_time(seconds(delay_seconds));
        }
        assert_eq!(list_active_kinds(&engine), json!(["breaker_open"]));
        engine.call_expect_error(
            "alert.clear",
            json!({"kind": "breaker_open", "subject": "s"}),
            "invalid_request",
        );
        match method {
            "store.resume" => drop(engine.call_ok(method, json!({"store_id": "s"}))),
            "store.put" => engine.configure_store(json!({"breaker": {"enabled": false}})),
            _ => engine.run_commands(&engine.place_coffee_order(), "payment.approve order.accept"),
        }
        assert_eq!(list_active_kinds(&engine), json!([]), "{method}");
        assert_eq!(
            collect_field(&engine.read_event_data("store.resumed"), "paused"),
            json!([false]),
            "{method}"
        );
    }
}

#[test]
fn wall_clock_jump_in_either_direction_raises_alert() {
    let engine = TestEngine::with_store();
    engine.advance_time(seconds(3600));
    for (jump_ms, expected_count) in [(5_000, 0), (-3_600_000, 1), (60_000, 2)] {
        engine.clock.now.update(|now| docket::domain::Timestamp(now.0 + jump_ms));
        engine.advance_time(seconds(1));
        assert_eq!(
            collect_field(&engine.read_event_data("alert.raised"), "kind"),
            json!(vec!["clock_jump"; expected_count])
        );
    }
}

#[test]
fn restart_with_clock_behind_does_not_extend_deadlines() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let engine =
        TestEngine::start(engine.cut_power(), get_start_time() - seconds(3600), DEFAULT_SETTINGS)
            .unwrap();
    engine.advance_time(seconds(59));
    assert_eq!(list_active_kinds(&engine), json!(["clock_jump"]));
    assert_eq!(engine.get_status(&order), json!("PENDING_PAYMENT"));
    engine.advance_time(seconds(1));
    assert_eq!(engine.get_status(&order), "PAYMENT_FAILED");
}

/// Restarts `engine` on a log that ends with a record of `alert`.
fn restart_with_alert(engine: &TestEngine, alert: AlertChange) -> TestEngine {
    let storage = engine.cut_power();
    storage.append_system_record(get_start_time(), RecordPayload::Alerts, vec![alert]);
    TestEngine::start(storage, get_start_time(), DEFAULT_SETTINGS).unwrap()
}

#[test]
fn startup_clears_refund_failed_if_replacement_is_pending() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    engine.run_commands(&order, "refund.request refund.fail refund.request");
    // Release 0.1.0 kept the alert in this state.
    let order_id = order["order_id"].as_str().unwrap();
    let alert = AlertKind::RefundFailed.build_change(order_id, Some("failed for good".into()));
    assert_eq!(restart_with_alert(&engine, alert).list_alerts("refund_failed"), json!([]));
}

#[test]
fn held_timeout_fires_when_cleared_if_reminder_was_also_overdue() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    let order_id = order["order_id"].as_str().unwrap();
    engine = restart_with_alert(
        &engine,
        AlertKind::TimeoutHeld.build_change(order_id, Some("held".into())),
    );
    // The timeout and the reminder are both deferred to the end of the grace period.
    engine.crash_and_restart_after(seconds(3600));
    engine.advance_time(DEFAULT_SETTINGS.restart_grace);
    assert_eq!(engine.get_status(&order), "PENDING_STORE_ACCEPT");

    engine.call_ok("alert.clear", json!({"kind": "timeout_held", "subject": order_id}));
    engine.advance_time(seconds(0));
    assert_eq!(engine.get_status(&order), "REFUND_IN_PROGRESS");
}

#[test]
fn refund_retries_continue_if_timeout_fires_at_same_instant() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, COMMANDS_TO_READY);
    engine.call_ok("refund.request", with_fields(order.clone(), json!({"amount": 100})));
    // The timeout and the retry are both deferred to the end of the grace period.
    engine.crash_and_restart_after(seconds(3 * 3600));
    engine.advance_time(DEFAULT_SETTINGS.restart_grace);

    assert_eq!(engine.get_status(&order), "NO_SHOW");
    assert_eq!(
        collect_field(&engine.read_event_data("refund.requested"), "attempt"),
        json!([1, 2])
    );
}

#[test]
fn refund_hold_after_restore_does_not_block_other_timers() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve order.accept");
    engine.call_ok("refund.request", with_fields(order.clone(), json!({"amount": 100})));
    let engine = restart_with_alert(
        &engine,
        AlertKind::Restored.build_change("server", Some("restored".into())),
    );
    let list_attempts = || collect_field(&engine.read_event_data("refund.requested"), "attempt");
    for _ in 0..20 {
        engine.advance_time(seconds(60));
    }
    assert_eq!(list_active_kinds(&engine), json!(["order_late", "restored"]));
    assert_eq!(list_attempts(), json!([1]));
    engine.call_ok("refund.request", with_fields(order, json!({"amount": 50})));
    let totals = engine.read_event_data("order.refund_totals_changed");
    assert_eq!(
        collect_field(&totals, "refunded_amount"),
        json!([150]),
        "totals must be published during the hold"
    );
    engine.call_ok("restore.release", json!({}));
    engine.advance_time(seconds(5));
    assert_eq!(list_attempts(), json!([1, 2]));
}

#[test]
fn low_disk_clears_when_space_is_freed() {
    let engine = TestEngine::with_store();
    for (capacity, expected) in
        [(LOG_OPTIONS.reserve_bytes, json!(["low_disk"])), (u64::MAX, json!([]))]
    {
        engine.disk.set_capacity(capacity);
        engine.wait_until(|| {
            collect_field(&engine.call_ok("alert.list", json!({}))["alerts"], "kind") == expected
        });
    }
}
