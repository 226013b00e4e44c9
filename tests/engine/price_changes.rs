//! A checkout never charges more than the shopper saw, and can require a cart version.

use docket::domain::Role;

use crate::harness::*;

fn build_settings(price: u64, rate_bp: u64, included: bool) -> Value {
    json!({"price_overrides": {"coffee": price}, "tax": {"rate_bp": rate_bp, "included": included}})
}

#[test]
fn checkout_fails_if_line_cost_rises_or_currency_changes() {
    let tax_added = build_settings(1000, 1000, false);
    let with_rounding = |rounding| {
        with_fields(
            build_settings(1005, 0, false),
            json!({"tax": {"rate_bp": 1000, "included": false, "rounding": rounding}}),
        )
    };
    let with_fee = |amount: u64| {
        let fees = json!([{"name": "Service", "amount": amount}]);
        with_fields(
            build_settings(1000, 0, false),
            json!({"fulfillments": {"pickup": {"fees": fees}}}),
        )
    };
    for (settings_at_add, settings, should_fail, total) in [
        (with_fee(100), with_fee(500), true, 1500),
        (with_fee(500), with_fee(100), false, 1100),
        (tax_added.clone(), build_settings(1000, 2000, false), true, 1200),
        (tax_added.clone(), build_settings(990, 2000, false), true, 1188),
        (build_settings(1000, 1000, true), tax_added.clone(), true, 1100),
        (tax_added.clone(), with_fields(tax_added.clone(), json!({"currency": "USD"})), true, 1100),
        (with_rounding("down"), with_rounding("half_up"), true, 1106),
        (with_rounding("half_up"), with_rounding("down"), false, 1105),
        (tax_added.clone(), build_settings(1000, 500, false), false, 1050),
        (tax_added.clone(), build_settings(900, 2000, false), false, 1080),
        (build_settings(1000, 1000, true), build_settings(1000, 2000, true), false, 1000),
    ] {
        let mut engine = TestEngine::with_store();
        engine.configure_store(settings_at_add);
        engine.add_to_cart(GUEST_CART, "coffee", 1);
        engine.configure_store(settings.clone());
        engine.call_ok("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}));
        engine.checkpoint_and_evict();
        engine.crash_and_restart();
        let mut request = with_fields(
            build_cart_params(MEMBER_CART),
            json!({"tip": 7, "fees": [{"name": "Bag", "amount": 3}]}),
        );
        if should_fail {
            let error = engine.call_expect_error("cart.checkout", request.clone(), "price_changed");
            assert_eq!(collect_field(&error["changes"], "sku"), json!(["coffee"]));
            request["expected_total"] = error["total"].clone();
        }
        assert_eq!(
            engine.call_ok("cart.checkout", request)["orders"][0]["total"],
            total + 10,
            "{settings}"
        );
    }
}

#[test]
fn item_tax_rate_increase_is_detected_on_restored_lines() {
    let engine = TestEngine::with_store();
    engine.configure_store(build_settings(1000, 1000, false));
    engine.add_to_cart(MEMBER_CART, "coffee", 1);
    let order_id =
        engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART))["orders"][0]["order_id"]
            .take();
    engine.call_ok("payment.decline", json!({"order_id": order_id}));
    let mut new_menu = build_menu();
    new_menu["items"][0]["tax_rate_bp"] = json!(1000.5);
    engine.call_ok("menu.put", new_menu);
    engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "price_changed");
}

#[test]
fn every_cart_write_checks_expected_version() {
    let mut engine = TestEngine::with_store();
    engine.act_as(Role::Backend, "backend");
    let approved_version = engine.add_to_cart(MEMBER_CART, "coffee", 5)["version"].take();
    let version = engine.call_ok(
        "cart.set",
        with_fields(build_cart_params(MEMBER_CART), json!({"line_id": 1, "quantity": 1})),
    )["version"]
        .take();
    engine.add_to_cart(GUEST_CART, "bread", 1);
    for (method, params) in [
        ("cart.checkout", json!({"discount": 4000})),
        ("cart.add", json!({"store_id": "s", "sku": "bread", "quantity": 1})),
        ("cart.set", json!({"line_id": 1, "quantity": 2})),
        ("cart.move", json!({"line_id": 1, "to": "saved"})),
        ("cart.clear", json!({})),
        ("cart.merge", json!({"from": GUEST_CART})),
    ] {
        let stale_params = with_fields(
            params,
            json!({"cart_id": MEMBER_CART, "expected_version": approved_version}),
        );
        assert_eq!(
            engine.call_expect_error(method, stale_params, "version_conflict")["version"],
            version
        );
    }
    let current_params = with_fields(
        build_cart_params(MEMBER_CART),
        json!({"expected_version": version, "idempotency_key": "k"}),
    );
    assert_eq!(engine.call_ok("cart.checkout", current_params.clone())["orders"][0]["total"], 4500);
    assert_eq!(engine.call_ok("cart.checkout", current_params)["replayed"], true);
}
