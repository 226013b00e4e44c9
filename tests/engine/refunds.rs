//! Refunds by line and by amount, and their cap.

use crate::harness::*;

fn place_completed_order(engine: &TestEngine, params: Value) -> Value {
    let order = engine.place_order(params);
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    order
}

fn with_amount(order: &Value, amount: u64) -> Value {
    with_fields(order.clone(), json!({"amount": amount}))
}

fn with_line_units(order: &Value, line_id: u8, quantity: u8) -> Value {
    with_fields(order.clone(), json!({"lines": [{"line_id": line_id, "quantity": quantity}]}))
}

#[test]
fn unit_refunds_of_discounted_line_sum_to_its_cost() {
    let engine = TestEngine::with_store();
    let order = place_completed_order(
        &engine,
        with_fields(build_order(&[("bread", 3)]), json!({"discount": 1000})),
    );
    let refunds: Value =
        (0..3).map(|_| engine.call_ok("refund.request", with_line_units(&order, 1, 1))).collect();
    assert_eq!(collect_field(&refunds, "amount"), json!([3167, 3167, 3166]));
    engine.call_expect_error(
        "refund.request",
        with_line_units(&order, 1, 1),
        "refund_exceeds_payment",
    );
    assert_eq!(engine.get_status(&order), "COMPLETED");
}

#[test]
fn line_refund_includes_added_tax_and_excludes_fees_and_tip() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"tax": {"rate_bp": 1000, "included": false}}));
    let fields = json!({"tip": 700, "fees": [{"name": "Bag", "amount": 100}]});
    let order = place_completed_order(
        &engine,
        with_fields(build_order(&[("coffee", 2), ("bagel", 1)]), fields),
    );
    assert_eq!(engine.call_ok("refund.request", with_line_units(&order, 1, 2))["amount"], 9900);
    engine.call_expect_error(
        "refund.request",
        with_line_units(&order, 1, 1),
        "refund_exceeds_payment",
    );
    assert_eq!(engine.call_ok("refund.request", with_line_units(&order, 2, 1))["amount"], 3000);
    assert_eq!(engine.call_ok("refund.request", order)["amount"], 800);
}

#[test]
fn concurrent_requests_with_same_key_create_one_refund() {
    let engine = TestEngine::with_store();
    let order = place_completed_order(&engine, build_order(&[("coffee", 1)]));
    let call =
        ("refund.request", with_fields(with_amount(&order, 392), json!({"idempotency_key": "k"})));
    let results = engine.call_concurrently([call.clone(), call]);
    assert_eq!(results[1], Ok(with_fields(results[0].clone().unwrap(), json!({"replayed": true}))));
    assert_eq!(collect_field(&engine.get_order(&order)["refunds"], "amount"), json!([392]));
}

#[test]
fn cap_counts_pending_refunds_and_excludes_permanent_failures() {
    let engine = TestEngine::with_store();
    let order = place_completed_order(&engine, build_order(&[("coffee", 1)]));
    let first_refund = engine.call_ok("refund.request", with_amount(&order, 4000));
    let first_refund = with_fields(order.clone(), json!({"refund_id": first_refund["refund_id"]}));
    engine.call_ok("refund.fail", first_refund.clone());
    let error = engine.call_expect_error(
        "refund.request",
        with_amount(&order, 501),
        "refund_exceeds_payment",
    );
    assert_eq!(error["refundable"], 500);

    engine.call_ok("refund.fail", with_fields(first_refund.clone(), json!({"permanent": true})));
    assert_eq!(engine.call_ok("refund.request", order.clone())["amount"], 4500);
    // The failed refund did complete, so it is recorded even though it exceeds the cap.
    engine.call_ok("refund.complete", first_refund.clone());
    engine.call_ok("refund.fail", with_fields(first_refund, json!({"permanent": true})));
    assert_eq!(
        collect_field(&engine.get_order(&order)["refunds"], "status"),
        json!(["completed", "pending"])
    );
    engine.call_expect_error("refund.request", with_amount(&order, 1), "refund_exceeds_payment");
}

#[test]
fn ending_paid_order_refunds_balance_and_waits_for_every_refund() {
    for (method, pending_status, final_status) in
        [("order.cancel", "REFUND_IN_PROGRESS", "REFUNDED"), ("order.fail", "FAILED", "FAILED")]
    {
        let engine = TestEngine::with_store();
        let order = engine.place_coffee_order();
        engine.run_commands(&order, "payment.approve order.accept");
        let partial_refund = engine.call_ok("refund.request", with_amount(&order, 500));
        engine.run_commands(&order, method);
        assert_eq!(
            collect_field(&engine.get_order(&order)["refunds"], "amount"),
            json!([500, 4000])
        );
        engine.run_commands(&order, "refund.complete");
        assert_eq!(engine.get_status(&order), pending_status);
        let completion =
            with_fields(order.clone(), json!({"refund_id": partial_refund["refund_id"]}));
        assert_eq!(engine.call_ok("refund.complete", completion)["status"], final_status);
    }
}

#[test]
fn order_with_zero_balance_is_refunded_immediately() {
    let engine = TestEngine::with_store();
    let [cancelled_order, failed_order] = [(); 2].map(|()| engine.place_coffee_order());
    engine.run_commands(
        &cancelled_order,
        "payment.approve refund.request refund.complete order.cancel",
    );
    engine.run_commands(&failed_order, "payment.approve order.fail refund.complete refund.request");
    for order in [cancelled_order, failed_order] {
        let order_state = engine.get_order(&order);
        assert_eq!(order_state["status"], "REFUNDED");
        assert_eq!(collect_field(&order_state["refunds"], "amount"), json!([4500]));
    }
}

#[test]
fn invalid_refund_request_is_rejected() {
    let engine = TestEngine::with_store();
    let order = place_completed_order(&engine, build_order(&[("coffee", 1), ("water", 1)]));
    for (params, path) in [
        (with_fields(with_line_units(&order, 1, 1), json!({"amount": 5})), "amount"),
        (with_amount(&order, 0), "amount"),
        (with_line_units(&order, 3, 1), "lines[0].line_id"),
        (with_line_units(&order, 2, 1), "lines"),
        (with_fields(order.clone(), json!({"lines": []})), "lines"),
    ] {
        assert_eq!(
            engine.call_expect_error("refund.request", params, "invalid_request")["path"],
            path
        );
    }
    engine.call_expect_error(
        "refund.request",
        with_fields(order.clone(), json!({"payment_id": "other"})),
        "not_found",
    );
    assert_eq!(engine.get_order(&order)["refunds"], json!([]));
}

#[test]
fn refunding_extra_payment_leaves_no_show_status() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let extra_payment = with_fields(order.clone(), json!({"payment_id": "stray"}));
    engine.run_commands(&order, COMMANDS_TO_READY);
    engine.call_ok("payment.approve", with_amount(&extra_payment, 100));
    engine.run_commands(&order, "refund.fail order.no_show");
    assert_eq!(engine.call_ok("refund.request", extra_payment)["amount"], 100);
    engine.run_commands(&order, "refund.complete");
    assert_eq!(engine.get_status(&order), "NO_SHOW");
}
