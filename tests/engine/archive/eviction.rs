//! Evicted orders, carts and keys behave as they did in memory.

use crate::harness::*;

#[test]
fn evicted_orders_carts_and_keys_are_loaded_on_demand() {
    for should_crash in [false, true] {
        let mut engine = TestEngine::with_store();
        let place_params = with_key(build_order(&[("coffee", 1)]), "k");
        let add_fields = json!({"idempotency_key": "k"});
        let first_result = engine.call_ok("order.place", place_params.clone());
        let completed_order = json!({"order_id": first_result["order_id"]});
        let declined_order = engine.place_coffee_order();
        let _open_order = engine.place_coffee_order();
        engine.run_commands(&completed_order, COMMANDS_TO_READY);
        let pickup_result = engine.call_ok("order.pickup", with_key(completed_order.clone(), "k"));
        engine.run_commands(&declined_order, "payment.decline");
        let guest_cart = engine.add_to_cart_with(GUEST_CART, "bread", 2, add_fields.clone());
        let completed_state = engine.get_order(&completed_order);
        let mut evict_and_count = || {
            engine.checkpoint_and_evict();
            if should_crash {
                engine.crash_and_restart();
            }
            engine.count_in_memory()
        };
        assert_eq!(evict_and_count(), InMemoryCounts { orders: 1, carts: 0 });

        assert_eq!(engine.get_order(&completed_order), completed_state);
        assert_eq!(engine.call_ok("order.place", place_params), as_replayed(&first_result));
        assert_eq!(
            engine.call_ok("order.pickup", with_key(completed_order.clone(), "k")),
            as_replayed(&pickup_result)
        );
        assert_eq!(
            engine.add_to_cart_with(GUEST_CART, "bread", 2, add_fields),
            as_replayed(&guest_cart)
        );
        engine.call_expect_error(
            "order.place",
            with_key(build_order(&[("bread", 1)]), "k"),
            "idempotency_conflict",
        );
        engine.checkpoint_and_evict();
        assert_eq!(
            engine.count_in_memory(),
            InMemoryCounts { orders: 1, carts: 0 },
            "reads must not keep orders or carts in memory"
        );

        let approval =
            with_fields(declined_order.clone(), json!({"payment_id": "p", "amount": 4500}));
        let results = engine.call_concurrently([
            ("payment.approve", approval.clone()),
            ("payment.approve", approval),
            ("refund.request", completed_order.clone()),
            ("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART})),
        ]);
        let results = Value::from_iter(results.into_iter().map(Result::unwrap));
        assert_eq!(
            collect_field(&results, "outcome"),
            json!(["refunding", "duplicate", null, null])
        );
        assert_eq!(results[2]["amount"], json!(4500));
        assert_eq!(format_lines(&results[3]["lines"]), "bread×2");
        engine.checkpoint_and_evict();
        engine.crash_and_restart();
        assert_eq!(
            engine.count_in_memory(),
            InMemoryCounts { orders: 3, carts: 0 },
            "a pending refund keeps its order open"
        );
    }
}

#[test]
fn idle_cart_is_evicted_automatically() {
    let mut engine = TestEngine::with_store();
    engine.add_to_cart(MEMBER_CART, "coffee", 1);
    engine = TestEngine::recover_from_log(engine.cut_power().disk, get_start_time()).unwrap();
    assert_eq!(engine.count_in_memory(), InMemoryCounts { orders: 0, carts: 1 });
    engine.wait_until(|| {
        engine.advance_time(seconds(10));
        engine.count_in_memory() == InMemoryCounts { orders: 0, carts: 0 }
    });
    assert_eq!(format_lines(&engine.get_cart(MEMBER_CART)["lines"]), "coffee×1");
}
