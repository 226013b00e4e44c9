//! Idempotency keys: a retry returns the first result and has no second effect.

use docket::domain::Role;

use crate::harness::*;

fn with_shared_key(params: Value) -> Value {
    with_key(params, "k")
}

#[test]
fn retry_returns_first_result_after_later_changes_and_restarts() {
    let mut engine = TestEngine::with_store();
    engine.set_stock("coffee", 1);
    let place_params = with_shared_key(build_order(&[("coffee", 1)]));
    let place_result = engine.call_ok("order.place", place_params.clone());
    let order = json!({"order_id": place_result["order_id"]});
    let approval = with_shared_key(engine.build_params(&order, "payment.approve"));
    let approval_result = engine.call_ok("payment.approve", approval.clone());
    engine.run_commands(&order, "order.accept order.start order.ready order.pickup");
    for _ in 0..2 {
        assert_eq!(engine.call_ok("order.place", place_params.clone()), as_replayed(&place_result));
        assert_eq!(
            engine.call_ok("payment.approve", approval.clone()),
            as_replayed(&approval_result)
        );
        assert_eq!(engine.get_order(&order)["version"], 6);
        engine.crash_and_restart_after(seconds(86_400));
    }
}

#[test]
fn fingerprint_ignores_field_order_and_whitespace() {
    let engine = TestEngine::with_store();
    let [first_result, second_result] = [
        r#"{"idempotency_key":"k","store_id":"s","lines":[{"sku":"coffee","quantity":1}],"metadata":{"a":1,"b":2}}"#,
        r#"{ "metadata": {"b": 2, "a": 1}, "lines": [ {"quantity": 1, "options": [], "sku": "\u0063offee"} ],
             "note": null, "store_id": "s", "idempotency_key": "k" }"#,
    ]
    .map(|text| engine.wait_for_response(engine.send_raw_request("order.place", text)).unwrap());
    assert_eq!(second_result, as_replayed(&first_result));
}

#[test]
fn different_request_with_same_key_conflicts() {
    let engine = TestEngine::with_store();
    let order = engine.place_order(with_shared_key(build_order(&[("coffee", 1)])));
    engine.call_expect_error(
        "order.place",
        with_shared_key(build_order(&[("coffee", 2)])),
        "idempotency_conflict",
    );
    engine.run_commands(&order, "payment.approve");
    engine.call_ok("order.accept", with_shared_key(order.clone()));
    engine.call_expect_error("order.start", with_shared_key(order.clone()), "idempotency_conflict");
    assert_eq!(engine.get_status(&order), "ACCEPTED");
}

#[test]
fn failed_request_is_reevaluated_on_retry() {
    let engine = TestEngine::with_store();
    engine.set_stock("coffee", 0);
    engine.call_expect_error(
        "order.place",
        with_shared_key(build_order(&[("coffee", 1)])),
        "out_of_stock",
    );
    engine.set_stock("coffee", 1);
    let order = engine.place_order(with_shared_key(build_order(&[("coffee", 1)])));
    engine.call_expect_error("order.accept", with_shared_key(order.clone()), "invalid_transition");
    engine.run_commands(&order, "payment.approve");
    assert_has_fields(
        &engine.call_ok("order.accept", with_shared_key(order)),
        json!({"status": "ACCEPTED", "version": 3}),
    );
}

#[test]
fn key_is_scoped_to_caller_and_target() {
    let mut engine = TestEngine::with_store();
    engine.call_ok("store.put", with_fields(build_store(), json!({"store_id": "t"})));
    let place_params = with_shared_key(build_order(&[("coffee", 1)]));
    let mut orders = vec![
        engine.place_order(place_params.clone()),
        engine.place_order(with_fields(place_params.clone(), json!({"store_id": "t"}))),
    ];
    for (role, name) in [(Role::Backend, "app"), (Role::Backend, "web"), (Role::Customer, "app")] {
        engine.act_as(role, name);
        orders.push(engine.place_order(place_params.clone()));
    }
    assert_eq!(
        orders.iter().map(Value::to_string).collect::<std::collections::HashSet<_>>().len(),
        5
    );
}

#[test]
fn retried_put_does_not_overwrite_later_put() {
    let mut engine = TestEngine::with_store();
    let stock_params =
        json!({"store_id": "s", "sku": "coffee", "count": 7, "idempotency_key": "count"});
    let calls = [
        ("menu.put", with_shared_key(build_menu())),
        ("store.put", with_shared_key(build_store())),
        ("stock.set", stock_params),
    ];
    let first_results = engine.call_concurrently(calls.clone());
    engine.set_stock("coffee", 3);
    engine.configure_store(json!({"name": "Renamed"}));
    engine.call_ok("menu.put", json!({"menu_id": "m", "items": []}));
    engine.crash_and_restart();
    for (first_result, retry_result) in
        first_results.into_iter().zip(engine.call_concurrently(calls))
    {
        assert_eq!(retry_result, Ok(as_replayed(&first_result.unwrap())));
    }
    assert_eq!(engine.get_stock(), json!({"coffee": 3}));
    assert_eq!(engine.call_ok("store.get", json!({"store_id": "s"}))["name"], "Renamed");
    assert_eq!(engine.call_ok("menu.get", json!({"menu_id": "m"}))["items"], json!([]));
}

#[test]
fn command_completes_after_caller_drops_response() {
    let engine = TestEngine::with_store();
    engine.set_stock("coffee", 1);
    let order = engine.place_coffee_order();
    drop(engine.send_request("order.cancel", order.clone()));
    assert_eq!(engine.get_status(&order), "CANCELED");
    assert_eq!(engine.get_stock(), json!({"coffee": 1}));
}
