//! Order totals: options, discounts, tax, fees and tips.

use crate::harness::*;

fn build_latte_order(options: Value) -> Value {
    json!({"store_id": "s", "lines": [{"sku": "latte", "quantity": 2, "options": options}]})
}

#[test]
fn krw_amounts_are_unscaled_integers_in_every_response() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    assert_eq!(engine.call_ok("order.reject", order.clone())["total"].to_string(), "4500");
    let order_state = engine.get_order(&order);
    assert_eq!(order_state["currency"], "KRW");
    let menu = engine.call_ok("store.menu", json!({"store_id": "s"}));
    let amount_pointers = [
        "/total",
        "/subtotal",
        "/lines/0/unit_price",
        "/lines/0/total",
        "/payments/0/amount",
        "/refunds/0/amount",
    ];
    for amount in amount_pointers
        .map(|pointer| order_state.pointer(pointer).unwrap())
        .into_iter()
        .chain([&menu["items"][0]["price"]])
    {
        assert_eq!(amount.to_string(), "4500");
    }
}

#[test]
fn options_add_to_unit_price_and_may_repeat() {
    let engine = TestEngine::with_store();
    let order_state =
        engine.get_order(&engine.place_order(build_latte_order(json!(["large", "shot", "shot"]))));
    let expected =
        json!({"unit_price": 6700, "total": 13400, "options": ["large", "shot", "shot"]});
    assert_has_fields(&order_state["lines"][0], expected);
}

#[test]
fn option_group_enforces_membership_and_count() {
    let engine = TestEngine::with_store();
    for options in [
        json!([]),
        json!(["small", "large"]),
        json!(["jam"]),
        json!(["small", "jam"]),
        json!(["small", "shot", "shot", "shot"]),
    ] {
        assert_eq!(
            engine.call_expect_error("order.place", build_latte_order(options), "invalid_options")
                ["path"],
            "lines[0].options"
        );
    }
}

#[test]
fn total_applies_discount_then_tax_then_fees_and_tip() {
    let engine = TestEngine::with_store();
    let fields =
        json!({"discount": 1000, "tip": 300, "fees": [{"name": "Delivery", "amount": 2000}]});
    let order = with_fields(build_order(&[("coffee", 1), ("bread", 2), ("bagel", 1)]), fields);
    // The exact shares are 310.3, 241.4 twice and 206.9. The bagel has no tax.
    for (included, taxes, total) in [(false, [419, 652, 0], 16_871), (true, [381, 592, 0], 15_800)]
    {
        engine.configure_store(json!({"tax": {"rate_bp": 1000, "included": included}}));
        let order_state = engine.get_order(&engine.place_order(order.clone()));
        assert_eq!(collect_field(&order_state["lines"], "discount"), json!([310, 483, 207]));
        assert_eq!(collect_field(&order_state["lines"], "tax"), json!(taxes));
        assert_has_fields(
            &order_state,
            json!({"subtotal": 14_500, "tax": taxes.iter().sum::<u64>(), "total": total}),
        );
    }
}

#[test]
fn prices_are_frozen_at_placement_and_expected_total_detects_increase() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let mut new_menu = build_menu();
    new_menu["items"][0]["price"] = json!(5000);
    engine.call_ok("menu.put", new_menu);
    engine.crash_and_restart();
    assert_eq!(engine.get_order(&order)["total"], 4500);
    let with_expected_total = |total| build_coffee_order(json!({"expected_total": total}));
    assert_eq!(
        engine.call_expect_error("order.place", with_expected_total(4500), "price_changed")["total"],
        5000
    );
    assert_eq!(engine.call_ok("order.place", with_expected_total(6000))["total"], 5000);
}

#[test]
fn amounts_are_limited_to_javascript_safe_integers() {
    let engine = TestEngine::with_store();
    let max_amount = (1u64 << 53) - 1;
    engine.configure_store(json!({"price_overrides": {"coffee": max_amount}}));
    assert_eq!(engine.call_ok("order.place", build_order(&[("coffee", 1)]))["total"], max_amount);
    engine.call_expect_error("order.place", build_order(&[("coffee", 99); 200]), "invalid_request");
    engine.call_expect_error(
        "order.place",
        build_coffee_order(json!({"tip": 1})),
        "invalid_request",
    );
}
