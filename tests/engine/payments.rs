//! Every reported payment is accepted, refunded or logged.

use docket::{domain::Role, storage::RecordPayload};

use crate::harness::*;

fn build_approval(order: &Value, payment_id: &str, amount: u64) -> Value {
    with_fields(order.clone(), json!({"payment_id": payment_id, "amount": amount}))
}

#[test]
fn repeated_late_approval_is_refunded_once() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.advance_time(seconds(60));
    let results: Value = (0..3)
        .map(|_| engine.call_ok("payment.approve", build_approval(&order, "p", 4500)))
        .collect();
    assert_eq!(collect_field(&results, "outcome"), json!(["refunding", "duplicate", "duplicate"]));
    assert_eq!(results[2]["first_outcome"], "refunding");
    let order_state = engine.get_order(&order);
    assert_eq!(collect_field(&order_state["refunds"], "amount"), json!([4500]));
    assert_has_fields(
        &results[0],
        json!({"refund_id": order_state["refunds"][0]["refund_id"], "amount": 4500}),
    );
    assert_eq!(
        collect_field(&order_state["timeline"], "to"),
        json!(["PENDING_PAYMENT", "PAYMENT_FAILED", "PAYMENT_FAILED"])
    );
    engine.run_commands(&order, "refund.complete");
    assert_eq!(engine.get_status(&order), "PAYMENT_FAILED");
}

#[test]
fn concurrent_duplicate_approvals_are_accepted_once() {
    let engine = TestEngine::with_store();
    engine.set_stock("coffee", 5);
    let order = engine.place_coffee_order();
    let build_duplicate = |index: u8| {
        with_fields(
            build_approval(&order, "p", 4500),
            json!({"idempotency_key": index.to_string()}),
        )
    };
    let results =
        engine.call_concurrently((0..10).map(|index| ("payment.approve", build_duplicate(index))));
    assert_eq!(results[0].as_ref().unwrap()["outcome"], "accepted");
    for result in &results[1..] {
        assert_has_fields(
            result.as_ref().unwrap(),
            json!({"outcome": "duplicate", "first_outcome": "accepted"}),
        );
    }
    let order_state = engine.get_order(&order);
    assert_has_fields(&order_state, json!({"version": 2, "refunds": []}));
    assert_eq!(collect_field(&order_state["payments"], "payment_id"), json!(["p"]));
    assert_eq!(engine.get_stock(), json!({"coffee": 4}));
}

#[test]
fn second_payment_is_refunded_and_order_continues() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let first_result = engine.call_ok("payment.approve", build_approval(&order, "first", 4500));
    let second_result = engine.call_ok("payment.approve", build_approval(&order, "second", 4500));
    assert_has_fields(
        &second_result,
        json!({
            "outcome": "refunding",
            "status": first_result["status"],
            "deadline": first_result["deadline"],
        }),
    );
    engine
        .run_commands(&order, "order.accept refund.complete order.start order.ready order.pickup");
    let order_state = engine.get_order(&order);
    assert_eq!(order_state["status"], "COMPLETED");
    assert_eq!(collect_field(&order_state["refunds"], "payment_id"), json!(["second"]));
}

#[test]
fn wrong_amount_is_refunded_online_and_rejected_at_counter() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let underpayment_result =
        engine.call_ok("payment.approve", build_approval(&order, "short", 45));
    assert_has_fields(
        &underpayment_result,
        json!({"outcome": "refunding", "status": "PENDING_PAYMENT"}),
    );
    assert_eq!(collect_field(&engine.get_order(&order)["refunds"], "amount"), json!([45]));
    for role in [Role::Terminal, Role::Kiosk] {
        engine.act_as(role, "counter");
        let order = engine.place_coffee_order();
        engine.call_expect_error(
            "payment.approve",
            build_approval(&order, "cash", 450_000),
            "payment_conflict",
        );
        assert_eq!(
            engine.call_ok("payment.approve", build_approval(&order, "cash", 4500))["outcome"],
            "accepted"
        );
        assert_eq!(engine.get_order(&order)["refunds"], json!([]));
    }
}

#[test]
fn failed_approval_is_logged() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.call_ok("payment.approve", build_approval(&order, "p", 4500));
    engine.call_expect_error(
        "payment.approve",
        build_approval(&order, "p", 4501),
        "payment_conflict",
    );
    let unknown_order = json!({"order_id": "01900000-0000-7000-8000-000000000000"});
    engine.call_expect_error(
        "payment.approve",
        build_approval(&unknown_order, "stray", 900),
        "not_found",
    );
    let logged_amounts =
        engine.read_log_records().into_iter().filter_map(|record| match record.payload {
            RecordPayload::CommandFailed { failed_command, .. } => {
                Some(failed_command.approval?.amount.0)
            }
            _ => None,
        });
    assert_eq!(logged_amounts.collect::<Vec<_>>(), [4501, 900]);
}

#[test]
fn payment_begin_extends_deadline_once() {
    let engine = TestEngine::with_store();
    let [paid_order, cancelled_order, abandoned_order] =
        [(); 3].map(|()| engine.place_coffee_order());
    for order in [&paid_order, &cancelled_order, &abandoned_order] {
        engine.run_commands(order, "payment.begin");
    }
    engine.advance_time(seconds(70));
    engine.run_commands(&cancelled_order, "order.cancel");
    assert_eq!(
        engine.call_ok("payment.approve", build_approval(&paid_order, "p1", 4500))["outcome"],
        "accepted"
    );
    let late_result =
        engine.call_ok("payment.approve", build_approval(&cancelled_order, "p1", 4500));
    assert_has_fields(&late_result, json!({"outcome": "refunding", "status": "CANCELED"}));

    // The deadline is extended only once.
    engine.call_ok(
        "payment.begin",
        with_fields(abandoned_order.clone(), json!({"payment_id": "another"})),
    );
    engine.advance_time(seconds(229));
    assert_eq!(engine.get_status(&abandoned_order), "PENDING_PAYMENT");
    engine.advance_time(seconds(1));
    assert_eq!(engine.get_status(&abandoned_order), "PAYMENT_FAILED");
}

#[test]
fn decline_after_approval_is_ignored() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    assert_has_fields(
        &engine.call_ok("payment.decline", order),
        json!({"outcome": "ignored", "version": 2}),
    );
}

#[test]
fn zero_total_order_is_paid_and_refunded_immediately() {
    let engine = TestEngine::with_store();
    let result = engine.call_ok("order.place", build_coffee_order(json!({"discount": 4500})));
    assert_has_fields(&result, json!({"status": "PENDING_STORE_ACCEPT", "total": 0, "version": 2}));
    let order = json!({"order_id": result["order_id"]});
    assert_eq!(collect_field(&engine.get_order(&order)["payments"], "amount"), json!([0]));
    engine.run_commands(&order, "order.reject");
    assert_has_fields(&engine.get_order(&order), json!({"status": "REFUNDED", "refunds": []}));
}

#[test]
fn duplicate_approval_ignores_expected_version() {
    let engine = TestEngine::with_store();
    let params = with_fields(
        build_approval(&engine.place_coffee_order(), "p", 4500),
        json!({"expected_version": 1}),
    );
    let results: Value =
        (0..2).map(|_| engine.call_ok("payment.approve", params.clone())).collect();
    assert_eq!(collect_field(&results, "outcome"), json!(["accepted", "duplicate"]));
}
