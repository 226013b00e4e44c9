//! Stock is reserved atomically, and returned exactly once.

use crate::harness::*;

#[test]
fn last_unit_is_reserved_by_one_of_fifty_concurrent_orders() {
    let engine = TestEngine::with_store();
    engine.set_stock("bread", 1);
    let results =
        engine.call_concurrently((0..50).map(|_| ("order.place", build_order(&[("bread", 1)]))));
    let failures = results
        .iter()
        .filter(|result| result.as_ref().is_err_and(|error| error["code"] == "out_of_stock"));
    assert!(results[0].is_ok());
    assert_eq!(failures.count(), 49);
    assert_eq!(engine.get_stock(), json!({"bread": 0}));
}

#[test]
fn stock_for_all_lines_is_reserved_atomically() {
    let engine = TestEngine::with_store();
    engine.set_stock("bread", 3);
    engine.set_stock("coffee", 5);
    let order = build_order(&[("bread", 2), ("coffee", 1), ("bread", 2)]);
    assert_has_fields(
        &engine.call_expect_error("order.place", order, "out_of_stock"),
        json!({"sku": "bread", "available": 3}),
    );
    assert_eq!(engine.get_stock(), json!({"bread": 3, "coffee": 5}));
    let result =
        engine.call_ok("order.place", build_order(&[("bread", 2), ("water", 99), ("bread", 1)]));
    assert_eq!(result["pickup_number"], json!(1));
    assert_eq!(engine.get_stock(), json!({"bread": 0, "coffee": 5}));
}

#[test]
fn stock_is_returned_only_before_preparation() {
    let engine = TestEngine::with_store();
    for (methods, expected_count) in [
        ("payment.decline", 5),
        ("order.cancel payment.approve refund.complete", 5),
        ("payment.approve order.reject refund.fail refund.request refund.complete", 5),
        ("payment.approve order.accept order.cancel refund.complete", 5),
        ("payment.approve order.accept order.fail", 5),
        ("payment.approve order.accept order.start order.cancel", 3),
        (COMMANDS_TO_PICKUP, 3),
    ] {
        engine.set_stock("bread", 5);
        engine.run_commands(&engine.place_order(build_order(&[("bread", 2)])), methods);
        assert_eq!(engine.get_stock(), json!({"bread": expected_count}), "{methods}");
    }
}

#[test]
fn stock_set_overrides_earlier_reservations() {
    let engine = TestEngine::with_store();
    for sku in ["bread", "coffee", "bagel"] {
        engine.set_stock(sku, 5);
    }
    let order =
        engine.place_order(build_order(&[("bread", 1), ("coffee", 1), ("bagel", 1), ("water", 1)]));
    engine.set_stock("bread", 9);
    engine.set_stock("water", 9);
    engine.set_stock("bagel", Value::Null);
    engine.call_ok("stock.adjust", json!({"store_id": "s", "sku": "coffee", "delta": 10}));
    engine.run_commands(&order, "order.cancel");
    assert_eq!(engine.get_stock(), json!({"bread": 9, "coffee": 15, "water": 9}));
}

#[test]
fn adjustment_requires_tracked_sku_and_cannot_go_negative() {
    let engine = TestEngine::with_store();
    let build_adjustment = |delta| json!({"store_id": "s", "sku": "bread", "delta": delta});
    engine.call_expect_error("stock.adjust", build_adjustment(1), "invalid_request");
    engine.set_stock("bread", 2);
    engine.call_expect_error("stock.adjust", build_adjustment(-3), "out_of_stock");
    assert_eq!(engine.call_ok("stock.adjust", build_adjustment(-2))["count"], 0);
    engine.call_expect_error(
        "stock.set",
        json!({"store_id": "s", "sku": "braed", "count": 1}),
        "unknown_item",
    );
}

#[test]
fn sold_out_lasts_until_next_business_day() {
    let engine = TestEngine::with_store();
    let order = engine.place_order(build_order(&[("bread", 1)]));
    engine.run_commands(&order, "payment.approve");
    engine.call_expect_error(
        "order.reject",
        with_fields(order.clone(), json!({"sold_out": ["braed"]})),
        "unknown_item",
    );
    engine.call_ok("order.reject", with_fields(order, json!({"sold_out": ["bread"]})));
    engine.place_order(with_fields(
        build_order(&[("bread", 1)]),
        json!({"pickup_at": "2027-02-02T12:00:00+09:00"}),
    ));
    engine.advance_time(seconds(16 * 3600 - 1));
    engine.call_expect_error("order.place", build_order(&[("bread", 1)]), "item_unavailable");
    engine.advance_time(seconds(1));
    engine.place_order(build_order(&[("bread", 1)]));
}

#[test]
fn reject_accepts_sold_out_sku_that_was_removed_from_menu() {
    let engine = TestEngine::with_store();
    let order = engine.place_order(build_order(&[("bread", 1)]));
    engine.run_commands(&order, "payment.approve");
    engine.call_ok("menu.put", json!({"menu_id": "m", "items": [build_menu()["items"][0]]}));
    let result = engine.call_ok("order.reject", with_fields(order, json!({"sold_out": ["bread"]})));
    assert_eq!(result["status"], "REFUND_IN_PROGRESS");
}

#[test]
fn items_and_options_can_be_suspended_and_resumed() {
    let engine = TestEngine::with_store();
    let jam_order =
        json!({"store_id": "s", "lines": [{"sku": "bagel", "quantity": 1, "options": ["jam"]}]});
    for target in
        [json!({"store_id": "s", "sku": "bagel"}), json!({"store_id": "s", "option_id": "jam"})]
    {
        engine.call_ok("item.suspend", target.clone());
        engine.call_expect_error("order.place", jam_order.clone(), "item_unavailable");
        engine.call_ok("item.resume", target);
        engine.place_order(jam_order.clone());
    }
}
