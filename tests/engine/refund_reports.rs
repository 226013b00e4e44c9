//! `refund.record`, and reports of refunds that Docket does not know.

use docket::domain::Role;

use crate::harness::*;

const UNKNOWN_ID: &str = "01945f6e-4d00-7000-8000-000000000000";

fn build_record(order: &Value, amount: u64, external_refund_id: &str) -> Value {
    with_fields(
        order.clone(),
        json!({"payment_id": "p1", "amount": amount, "external_refund_id": external_refund_id}),
    )
}

fn place_completed_order(engine: &TestEngine) -> Value {
    let order = engine.place_coffee_order();
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    order
}

fn get_ledger_refunds(engine: &TestEngine) -> Value {
    let totals = &engine.call_ok("ledger.list", json!({}))["totals"][0];
    json!([totals["refunded"], totals["refunds_pending"]])
}

#[test]
fn recorded_refund_counts_once_against_cap_and_is_never_requested() {
    let mut engine = TestEngine::with_store();
    let order = place_completed_order(&engine);
    let first_result = engine.call_ok("refund.record", build_record(&order, 3000, "re-1"));
    engine.checkpoint_and_evict();
    engine.crash_and_restart();
    let second_result = engine.call_ok("refund.record", build_record(&order, 3000, "re-1"));
    assert_eq!(second_result, with_fields(first_result, json!({"outcome": "duplicate"})));
    let error = engine.call_expect_error(
        "refund.record",
        build_record(&order, 2000, "re-1"),
        "refund_conflict",
    );
    assert_eq!(error["expected_amount"], 3000);
    assert_eq!(
        collect_field(&engine.list_alerts("refund_unknown"), "subject"),
        json!([order["order_id"]])
    );
    let excessive_refund = with_fields(order.clone(), json!({"amount": 1501}));
    assert_eq!(
        engine.call_expect_error("refund.request", excessive_refund, "refund_exceeds_payment")["refundable"],
        1500
    );
    engine.advance_time(seconds(3600));
    assert_eq!(engine.read_event_data("refund.requested"), json!([]));
    assert_eq!(
        collect_field(&engine.read_event_data("refund.completed"), "external_refund_id"),
        json!(["re-1"])
    );
    assert_eq!(get_ledger_refunds(&engine), json!([3000, 0]));

    engine.call_ok("refund.record", build_record(&order, 4500, "chargeback"));
    assert_eq!(
        collect_field(&engine.list_alerts("refund_exceeds_payment"), "subject"),
        json!([order["order_id"]])
    );
    assert_eq!(get_ledger_refunds(&engine), json!([7500, 0]));
}

#[test]
fn completed_and_recorded_refund_counts_once_in_any_order() {
    for steps in [
        "complete record",
        "record complete",
        "record_by_id complete",
        "complete_without_id record_by_id record",
        "complete_without_id record complete",
    ] {
        let engine = TestEngine::with_store();
        let order = engine.place_coffee_order();
        engine.run_commands(&order, "payment.approve order.reject");
        let completion = engine.build_params(&order, "refund.complete");
        let record = build_record(&order, 4500, "re-1");
        for step in steps.split(' ') {
            match step {
                "complete_without_id" => engine.call_ok("refund.complete", completion.clone()),
                "complete" => engine.call_ok(
                    "refund.complete",
                    with_fields(completion.clone(), json!({"external_refund_id": "re-1"})),
                ),
                "record" => engine.call_ok("refund.record", record.clone()),
                _ => {
                    engine.call_ok("refund.record", with_fields(record.clone(), completion.clone()))
                }
            };
            engine.checkpoint_and_evict();
        }
        let order_state = engine.get_order(&order);
        assert_has_fields(&order_state, json!({"status": "REFUNDED", "refunded_amount": 4500}));
        assert_eq!(
            collect_field(&order_state["refunds"], "refund_id"),
            json!([completion["refund_id"]]),
            "{steps}"
        );
        assert_eq!(get_ledger_refunds(&engine), json!([4500, 0]), "{steps}");
        assert_eq!(engine.call_ok("alert.list", json!({}))["alerts"], json!([]), "{steps}");
        assert_eq!(engine.stop_and_audit(), json!([]));
    }
}

#[test]
fn replaced_recorded_refund_can_be_reported_again() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve order.reject");
    let completion = engine.build_params(&order, "refund.complete");
    let record = with_fields(build_record(&order, 4500, "re-1"), json!({"refund_id": UNKNOWN_ID}));
    let keyed_record = with_fields(record.clone(), json!({"idempotency_key": "record"}));
    let first_result = engine.call_ok("refund.record", keyed_record.clone());
    engine
        .call_ok("refund.complete", with_fields(completion, json!({"external_refund_id": "re-1"})));
    assert_has_fields(&engine.call_ok("refund.record", keyed_record), first_result);
    assert_has_fields(
        &engine.call_ok("refund.record", record),
        json!({"outcome": "duplicate", "amount": 4500}),
    );
    assert_eq!(engine.call_ok("alert.list", json!({}))["alerts"], json!([]));
}

#[test]
fn duplicate_record_clears_refund_unknown_alert() {
    let mut engine = TestEngine::with_store();
    let order = place_completed_order(&engine);
    let record = build_record(&order, 3000, "re-1");
    engine.call_ok("refund.record", record.clone());
    let completion = with_fields(order.clone(), json!({"refund_id": UNKNOWN_ID}));
    engine.call_expect_error("refund.complete", completion.clone(), "not_found");
    let unkeyed_record =
        with_fields(with_fields(record, completion), json!({"idempotency_key": null}));
    assert_eq!(engine.call_ok("refund.record", unkeyed_record)["outcome"], "duplicate");
    engine.crash_and_restart();
    assert_eq!(engine.list_alerts("refund_unknown"), json!([]));
}

#[test]
fn recording_balance_of_failed_refund_marks_order_refunded() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve order.reject refund.fail");
    assert_eq!(
        engine.call_ok("refund.record", build_record(&order, 500, "re-1"))["status"],
        "FAILED"
    );
    assert_eq!(
        engine.call_ok("refund.record", build_record(&order, 4000, "re-2"))["status"],
        "REFUNDED"
    );
    assert_eq!(engine.list_alerts("refund_failed"), json!([]));
    assert_eq!(engine.read_event_data("order.rejected").as_array().unwrap().len(), 1);
    assert_eq!(engine.stop_and_audit(), json!([]));
}

#[test]
fn unknown_refund_id_raises_alert_until_recorded() {
    let engine = TestEngine::with_store();
    let order = place_completed_order(&engine);
    let completion = with_fields(order.clone(), json!({"refund_id": UNKNOWN_ID}));
    engine.call_expect_error("refund.complete", completion.clone(), "not_found");
    assert_eq!(
        collect_field(&engine.list_alerts("refund_unknown"), "subject"),
        json!([UNKNOWN_ID])
    );
    engine.call_ok(
        "refund.record",
        with_fields(build_record(&order, 3000, "re-1"), completion.clone()),
    );
    assert_eq!(engine.list_alerts("refund_unknown"), json!([]));
    assert_eq!(engine.call_ok("refund.complete", completion)["amount"], 3000);

    let unknown_order = json!({"order_id": UNKNOWN_ID});
    engine.call_expect_error("refund.record", build_record(&unknown_order, 1, "re-2"), "not_found");
    engine.call_expect_error(
        "refund.record",
        with_fields(build_record(&order, 1, "re-3"), json!({"amount": "1.00"})),
        "invalid_request",
    );
    assert_eq!(
        collect_field(&engine.list_alerts("refund_unknown"), "subject"),
        json!([UNKNOWN_ID, "unreadable"])
    );
}

#[test]
fn terminal_records_refunds_only_for_its_own_payments() {
    let mut engine = TestEngine::with_store();
    let paid_online = place_completed_order(&engine);
    engine.act_as(Role::Terminal, "till");
    let paid_at_till = place_completed_order(&engine);
    engine.call_expect_error("refund.record", build_record(&paid_online, 1, "re-1"), "forbidden");
    engine.call_ok("refund.record", build_record(&paid_at_till, 1, "re-1"));
    for order in [paid_online, paid_at_till] {
        engine.run_commands(&order, "refund.request");
    }
    assert_eq!(
        collect_field(&engine.read_event_data("refund.requested"), "settled_by"),
        json!(["payments", "store"])
    );
}
