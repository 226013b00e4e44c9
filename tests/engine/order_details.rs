//! The order details that a kitchen reads: refunded quantities and option groups.

use crate::harness::*;

fn refund_units(engine: &TestEngine, order: &Value, line_id: u8, quantity: u8) -> Value {
    let lines = json!({"lines": [{"line_id": line_id, "quantity": quantity}]});
    engine.call_ok("refund.request", with_fields(order.clone(), lines))
}

#[test]
fn line_refund_appears_in_order_event_and_feed() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_order(build_order(&[("coffee", 1), ("bread", 3)]));
    engine.run_commands(&order, "payment.approve order.accept");
    engine.call_ok(
        "payment.approve",
        with_fields(order.clone(), json!({"payment_id": "stray", "amount": 9})),
    );
    let (_, mut feed) = engine.subscribe("feed.subscribe", json!({"store_id": "s"}));
    let assert_refunded = |engine: &TestEngine, amount: u64, quantity: u8| {
        let snapshot =
            engine.call_ok("feed.subscribe", json!({"store_id": "s"}))["orders"][0].take();
        let listed_order = engine.call_ok("order.list", json!({}))["orders"][0].take();
        for order_state in [snapshot, listed_order, engine.get_order(&order)] {
            assert_eq!(order_state["refunded_amount"], amount);
            assert_eq!(
                collect_field(&order_state["lines"], "refunded_quantity"),
                json!([0, quantity])
            );
        }
    };
    assert_refunded(&engine, 0, 0);
    refund_units(&engine, &order, 2, 2);
    let expected = json!({
        "lines": [{"line_id": 2, "quantity": 2, "amount": 7000}],
        "settled_by": "payments",
        "refunded_amount": 7000,
        "refunded_quantities": [{"line_id": 2, "refunded_quantity": 2}],
    });
    assert_has_fields(&engine.receive_events(&mut feed, 1)[0]["data"], expected);
    assert_refunded(&engine, 7000, 2);
    engine.crash_and_restart();
    assert_refunded(&engine, 7000, 2);
    engine.run_commands(&order, "refund.fail");
    assert_refunded(&engine, 0, 0);
}

#[test]
fn units_refunded_before_preparation_return_stock_once() {
    for (method, expected_counts) in [("order.cancel", [10, 10]), ("order.start", [9, 7])] {
        let mut engine = TestEngine::with_store();
        for sku in ["coffee", "bread"] {
            engine.set_stock(sku, 10);
        }
        let order = engine.place_order(build_order(&[("coffee", 1), ("bread", 5)]));
        engine.run_commands(&order, "payment.approve");
        refund_units(&engine, &order, 2, 1);
        assert_eq!(engine.get_stock()["bread"], 6);
        engine.run_commands(&order, "order.accept refund.fail");
        engine.checkpoint_and_evict();
        engine.crash_and_restart();
        refund_units(&engine, &order, 2, 2);
        assert_eq!(
            engine.get_stock()["bread"],
            7,
            "the failed refund's unit must not be returned twice"
        );
        engine.run_commands(&order, method);
        if method == "order.start" {
            refund_units(&engine, &order, 2, 1);
        }
        assert_eq!(
            engine.get_stock(),
            json!({"coffee": expected_counts[0], "bread": expected_counts[1]})
        );
        assert_eq!(engine.stop_and_audit(), json!([]));
    }
}

#[test]
fn option_details_include_group() {
    let engine = TestEngine::with_store();
    let build_group = |id, name| {
        let option = json!({"id": format!("{id}-onion"), "name": "Onion", "price": 0});
        json!({"id": id, "name": name, "min": 0, "max": 1, "options": [option]})
    };
    let groups = [build_group("add", "Add"), build_group("omit", "Leave out")];
    let item = json!({"sku": "burger", "name": "Burger", "price": 1, "option_groups": groups});
    engine.call_ok("menu.put", json!({"menu_id": "m", "items": [item]}));
    let line = json!({"sku": "burger", "quantity": 1, "options": ["omit-onion"]});
    let order = engine.place_order(json!({"store_id": "s", "lines": [line]}));
    let expected = json!({"name": "Onion", "group_id": "omit", "group_name": "Leave out"});
    assert_has_fields(&engine.get_order(&order)["lines"][0]["option_details"][0], expected.clone());
    assert_has_fields(
        &engine.read_event_data("order.placed")[0]["lines"][0]["option_details"][0],
        expected,
    );
}
