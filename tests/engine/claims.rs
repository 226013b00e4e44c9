//! A merge transfers the guest's orders and idempotency keys to the user.

use docket::domain::Role;

use crate::harness::*;

fn log_in(engine: &mut TestEngine) {
    engine.act_as(Role::Backend, "backend");
    engine.call_ok("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}));
    engine.act_as(Role::Customer, "u");
}

#[test]
fn merge_claims_guest_orders_in_memory_and_in_archive() {
    for steps_before_login in ["", "crash", "checkpoint", "checkpoint crash"] {
        let mut engine = TestEngine::with_store();
        engine.act_as(Role::Guest, GUEST_CART);
        engine.add_to_cart("me", "bread", 1);
        let orders =
            [engine.check_out("me"), engine.place_coffee_order(), engine.place_coffee_order()];
        engine.act_as_admin();
        engine.run_commands(&orders[0], COMMANDS_TO_PICKUP);
        engine.run_commands(&orders[1], "payment.approve");
        for step in steps_before_login.split_whitespace() {
            if step == "crash" { engine.crash_and_restart() } else { engine.checkpoint_and_evict() }
        }
        log_in(&mut engine);
        engine.act_as_admin();
        assert_eq!(
            engine.call_ok("feed.subscribe", json!({"store_id": "s"}))["orders"][0]["customer_id"],
            "u"
        );
        assert_eq!(
            collect_field(&engine.read_event_data("order.claimed"), "customer_id"),
            json!(["u", "u", "u"])
        );
        engine.crash_and_restart();

        engine.act_as(Role::Guest, GUEST_CART);
        assert_eq!(engine.call_ok("order.list", json!({}))["orders"], json!([]));
        for order in &orders {
            for method in ["order.get", "order.cancel", "order.subscribe"] {
                engine.call_expect_error(method, order.clone(), "not_found");
            }
        }
        engine.act_as(Role::Customer, "u");
        assert_eq!(
            collect_field(&engine.call_ok("order.list", json!({}))["orders"], "pickup_number"),
            json!([3, 2, 1])
        );
        engine.call_ok("order.cancel", orders[2].clone());
        assert_eq!(engine.stop_and_audit(), json!([]));
    }
}

#[test]
fn replayed_merge_does_not_claim_later_orders() {
    let mut engine = TestEngine::with_store();
    let merge = json!({"cart_id": MEMBER_CART, "from": GUEST_CART, "idempotency_key": "login"});
    let orders = [false, true].map(|is_replay| {
        engine.act_as(Role::Guest, GUEST_CART);
        let order = engine.place_coffee_order();
        engine.act_as_admin();
        assert_eq!(engine.call_ok("cart.merge", merge.clone())["replayed"] == true, is_replay);
        engine.crash_and_restart();
        order
    });
    assert_eq!(
        orders.map(|order| engine.get_order(&order)["customer_id"].take()),
        [json!("u"), json!(null)]
    );
}

#[test]
fn claim_closes_guest_subscription_before_later_events() {
    let mut engine = TestEngine::with_store();
    engine.act_as(Role::Guest, GUEST_CART);
    let order = engine.place_coffee_order();
    let (_, mut feed) = engine.subscribe("order.subscribe", order.clone());
    log_in(&mut engine);
    engine.call_ok("order.cancel", order);
    assert!(
        futures_util::FutureExt::now_or_never(feed.receive_events())
            .is_some_and(|events| events.is_none())
    );
}

#[test]
fn unpaid_claimed_order_restores_lines_to_user_cart() {
    for is_concurrent in [false, true] {
        let mut engine = TestEngine::with_store();
        engine.act_as(Role::Guest, GUEST_CART);
        engine.add_to_cart("me", "bread", 2);
        let order = engine.check_out("me");
        engine.checkpoint_and_evict();
        engine.act_as_admin();
        let calls = [
            ("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART})),
            ("payment.decline", order),
        ];
        if is_concurrent {
            assert!(engine.call_concurrently(calls).iter().all(Result::is_ok));
        } else {
            for (method, params) in calls {
                engine.call_ok(method, params);
            }
        }
        assert_eq!(
            [MEMBER_CART, GUEST_CART]
                .map(|cart_id| format_lines(&engine.get_cart(cart_id)["lines"])),
            ["bread×2", ""]
        );
    }
}

#[test]
fn merge_does_not_claim_order_with_explicit_customer_id() {
    let mut engine = TestEngine::with_store();
    engine.add_to_cart(GUEST_CART, "bread", 1);
    let params = with_fields(build_cart_params(GUEST_CART), json!({"customer_id": "v"}));
    let order_id = engine.call_ok("cart.checkout", params)["orders"][0]["order_id"].take();
    log_in(&mut engine);
    engine.call_expect_error("order.get", json!({"order_id": order_id}), "not_found");
    engine.act_as(Role::Customer, "v");
    engine.get_order(&json!({"order_id": order_id}));
}

#[test]
fn guest_request_retried_after_login_is_replayed() {
    let mut engine = TestEngine::with_store();
    engine.act_as(Role::Guest, GUEST_CART);

    let add_bread = json!({"cart_id": "me", "store_id": "s", "sku": "bread", "quantity": 1});
    let calls = [
        ("order.place", with_key(build_order(&[("coffee", 1)]), "place")),
        ("cart.add", with_key(add_bread.clone(), "first")),
        ("cart.checkout", with_key(build_cart_params("me"), "checkout")),
        ("cart.add", with_key(add_bread, "second")),
        ("order.cancel", with_key(engine.place_coffee_order(), "cancel")),
    ];
    let results = calls.clone().map(|(method, params)| engine.call_ok(method, params));
    log_in(&mut engine);
    for _ in 0..2 {
        engine.act_as(Role::Customer, "u");
        for ((method, params), first_result) in calls.iter().zip(&results) {
            let actual = engine.call_ok(method, params.clone());
            assert_eq!(actual["replayed"], true, "{method}");
            for field in ["order_id", "orders"] {
                assert_eq!(actual[field], first_result[field], "{method}");
            }
        }
        assert_eq!(format_lines(&engine.get_cart("me")["lines"]), "bread×1");
        engine.checkpoint_and_evict();
        engine.crash_and_restart();
    }
    engine.act_as(Role::Customer, "someone-else");
    assert_ne!(
        engine.call_ok("order.place", calls[0].1.clone())["order_id"],
        results[0]["order_id"]
    );
}

#[test]
fn repeated_merge_appends_no_record_and_backend_keys_are_not_transferred() {
    let mut engine = TestEngine::with_store();
    engine.act_as(Role::Backend, "backend");
    let key_field = json!({"idempotency_key": "k"});
    engine.add_to_cart_with(GUEST_CART, "bread", 1, key_field.clone());
    engine.call_ok("cart.checkout", build_cart_params(GUEST_CART));
    log_in(&mut engine);
    let record_count = engine.read_log_bytes().len();
    log_in(&mut engine);
    assert_eq!(engine.read_log_bytes().len(), record_count);
    engine.act_as(Role::Backend, "backend");
    assert_eq!(
        format_lines(&engine.add_to_cart_with(MEMBER_CART, "bread", 1, key_field)["lines"]),
        "bread×1"
    );
}
