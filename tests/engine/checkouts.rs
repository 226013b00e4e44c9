//! A checkout is atomic: it places an order at every store in the cart, or at none.

use docket::domain::cart::MergeStrategy;
use docket_wal::sim::{Fault, SimDisk};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::harness::*;

fn build_checkout(fields: Value) -> Value {
    with_fields(build_cart_params(MEMBER_CART), fields)
}

fn get_order_params(checkout: &Value, index: usize) -> Value {
    json!({"order_id": checkout["orders"][index]["order_id"]})
}

/// Returns an engine whose member cart has a coffee from store `t` and a bread from store `s`.
/// Each is the last unit in stock.
fn start_with_two_stores() -> TestEngine {
    let engine = TestEngine::with_store();
    engine.create_store("t");
    engine.set_stock("bread", 1);
    engine.call_ok("stock.set", json!({"store_id": "t", "sku": "coffee", "count": 1}));
    engine.add_to_cart_with(MEMBER_CART, "coffee", 1, json!({"store_id": "t"}));
    engine.add_to_cart(MEMBER_CART, "bread", 1);
    engine
}

#[test]
fn checkout_places_all_orders_and_empties_cart_in_one_record() {
    let mut engine = start_with_two_stores();
    let record_count = engine.read_log_records().len();
    let keyed_params = build_checkout(json!({"idempotency_key": "k", "expected_total": 8000}));
    let checkout = engine.call_ok("cart.checkout", keyed_params.clone());
    assert_eq!(engine.read_log_records().len(), record_count + 1);
    assert_eq!(collect_field(&checkout["orders"], "store_id"), json!(["s", "t"]));
    assert_eq!(collect_field(&checkout["orders"], "total"), json!([3500, 4500]));
    for _ in 0..2 {
        let order_state = engine.get_order(&get_order_params(&checkout, 1));
        assert_has_fields(
            &order_state,
            json!({"customer_id": "u", "cart_id": MEMBER_CART, "status": "PENDING_PAYMENT"}),
        );
        assert_eq!(order_state["timeline"][0]["cause"], "cart.checkout");
        assert_eq!(engine.get_stock(), json!({"bread": 0}));
        assert_eq!(engine.call_ok("cart.checkout", keyed_params.clone()), as_replayed(&checkout));
        engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "cart_empty");
        engine.crash_and_restart();
    }
}

#[test]
fn error_at_last_store_leaves_first_store_unchanged() {
    let engine = start_with_two_stores();
    let cart_before = engine.get_cart(MEMBER_CART);
    for (fields, code) in [
        (json!({"expected_total": 7999}), "price_changed"),
        (json!({"discount": 1}), "invalid_request"),
        (json!({"tip": 1}), "invalid_request"),
        (json!({"fees": [{"name": "Bag", "amount": 1}]}), "invalid_request"),
        (json!({"customer_id": "v"}), "invalid_request"),
        (json!({"line_ids": [9]}), "not_found"),
    ] {
        engine.call_expect_error("cart.checkout", build_checkout(fields), code);
    }
    engine.call_ok("store.pause", json!({"store_id": "t"}));
    assert_eq!(
        engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "store_paused")["store_id"],
        "t"
    );
    assert_eq!(engine.get_cart(MEMBER_CART), cart_before);
    assert_eq!(engine.get_stock(), json!({"bread": 1}));
    let checkout =
        engine.call_ok("cart.checkout", build_checkout(json!({"line_ids": [2], "tip": 500})));
    assert_has_fields(&checkout["orders"][0], json!({"pickup_number": 1, "total": 4000}));
    assert_eq!(format_lines(&engine.get_cart(MEMBER_CART)["lines"]), "coffee×1");
}

#[test]
fn error_path_uses_line_index_in_cart() {
    let engine = start_with_two_stores();
    engine.call_ok("item.suspend", json!({"store_id": "s", "sku": "bread"}));
    assert_eq!(
        engine.call_expect_error(
            "cart.checkout",
            build_cart_params(MEMBER_CART),
            "item_unavailable"
        )["path"],
        "lines[1].sku"
    );
}

#[test]
fn price_increase_fails_checkout_and_decrease_is_charged() {
    let engine = start_with_two_stores();
    engine.configure_store(json!({"price_overrides": {"bread": 3600}}));
    let changes = json!([{"line_id": 2, "sku": "bread", "price_at_add": 3500, "unit_price": 3600}]);
    assert_has_fields(
        &engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "price_changed"),
        json!({"total": 8100, "changes": changes}),
    );
    engine.configure_store(json!({"price_overrides": {"bread": 3000}}));
    assert_eq!(
        engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART))["orders"][0]["total"],
        3000
    );
}

/// Sets the price of bread to `price`, and adds one to `cart_id`.
fn add_bread_at(engine: &TestEngine, cart_id: &str, price: u64) -> Value {
    engine.configure_store(json!({"price_overrides": {"bread": price}}));
    engine.add_to_cart(cart_id, "bread", 1)
}

/// Asserts that the member's only line keeps a `price_at_add` of 3500, before and after a restart,
/// until a unit is added at 3700.
fn assert_price_increase_is_detected(mut engine: TestEngine) {
    engine.configure_store(json!({"price_overrides": {"bread": 3600}}));
    for _ in 0..2 {
        let error = engine.call_expect_error(
            "cart.checkout",
            build_cart_params(MEMBER_CART),
            "price_changed",
        );
        assert_eq!(collect_field(&error["changes"], "price_at_add"), json!([3500]));
        engine.crash_and_restart();
    }
    assert_eq!(
        collect_field(&add_bread_at(&engine, MEMBER_CART, 3700)["lines"], "price_at_add"),
        json!([3700])
    );
    engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART));
}

#[test]
fn merge_of_equal_lines_keeps_lower_price_at_add() {
    for strategy in [MergeStrategy::Sum, MergeStrategy::GuestWins, MergeStrategy::MemberWins] {
        for (guest_price, member_price) in [(3500, 3600), (3600, 3500)] {
            let mut engine = TestEngine::with_store();
            engine.settings.merge_strategy = strategy;
            engine.crash_and_restart();
            add_bread_at(&engine, GUEST_CART, guest_price);
            add_bread_at(&engine, MEMBER_CART, member_price);
            engine.call_ok("cart.merge", build_checkout(json!({"from": GUEST_CART})));
            assert_price_increase_is_detected(engine);
        }
    }
}

#[test]
fn move_onto_equal_line_keeps_lower_price_at_add() {
    for (moved_price, existing_price) in [(3500, 3600), (3600, 3500)] {
        let engine = TestEngine::with_store();
        add_bread_at(&engine, MEMBER_CART, moved_price);
        engine.call_ok("cart.move", build_checkout(json!({"line_id": 1, "to": "saved"})));
        add_bread_at(&engine, MEMBER_CART, existing_price);
        engine.call_ok("cart.move", build_checkout(json!({"line_id": 1, "to": "cart"})));
        assert_price_increase_is_detected(engine);
    }
}

#[test]
fn line_restored_onto_equal_line_keeps_lower_price_at_add() {
    let engine = TestEngine::with_store();
    add_bread_at(&engine, MEMBER_CART, 3500);
    let order =
        get_order_params(&engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART)), 0);
    add_bread_at(&engine, MEMBER_CART, 3600);
    engine.run_commands(&order, "payment.decline");
    assert_price_increase_is_detected(engine);
}

#[test]
fn lines_of_unpaid_order_are_restored_exactly_once() {
    for (methods, expected_lines) in [
        ("payment.decline", "latte×3"),
        ("order.cancel payment.approve refund.complete", "latte×3"),
        ("", "latte×3"),
        ("payment.approve order.reject", "latte×1"),
    ] {
        let mut engine = TestEngine::with_store();
        let line_fields = json!({"options": ["shot", "small"], "note": "hot", "added_by": "a"});
        engine.add_to_cart_with("group:g", "latte", 2, line_fields.clone());
        let order =
            get_order_params(&engine.call_ok("cart.checkout", build_cart_params("group:g")), 0);
        assert_eq!(engine.get_order(&order)["lines"][0]["added_by"], "a");
        engine.add_to_cart_with("group:g", "latte", 1, line_fields);
        engine.run_commands(&order, methods);
        engine.advance_time(seconds(60));
        for _ in 0..2 {
            assert_eq!(
                format_lines(&engine.get_cart("group:g")["lines"]),
                expected_lines,
                "{methods}"
            );
            engine.crash_and_restart();
        }
    }
}

#[test]
fn checkout_and_decline_are_atomic_at_every_crash_point() {
    let engine = start_with_two_stores();
    let run = |disk: &SimDisk, _| {
        let engine = TestEngine::recover_from_log(disk.clone(), get_start_time()).ok()?;
        let checkout = engine
            .try_wait_for_response(
                engine.send_request("cart.checkout", build_cart_params(MEMBER_CART)),
            )?
            .unwrap();
        engine.try_wait_for_response(
            engine.send_request("payment.decline", get_order_params(&checkout, 0)),
        )
    };
    let check = |disk, operation, decline_result: Option<CallResult>| {
        let engine = TestEngine::recover_from_log(disk, get_start_time()).unwrap();
        let stock_counts = [
            engine.get_stock()["bread"].clone(),
            engine.call_ok("stock.get", json!({"store_id": "t"}))["stock"]["coffee"].clone(),
        ];
        let actual = json!([format_lines(&engine.get_cart(MEMBER_CART)["lines"]), stock_counts]);
        let valid_states =
            [json!(["bread×1", [1, 0]]), json!(["", [0, 0]]), json!(["coffee×1 bread×1", [1, 1]])];
        assert!(
            valid_states[..if decline_result.is_some() { 1 } else { 3 }].contains(&actual),
            "crash at {operation}: {actual}"
        );
    };
    assert!(inject_fault_at_each_operation(&engine.disk, Fault::Crash, run, check) > 4);
}

#[test]
fn concurrent_checkouts_merges_and_timeouts_do_not_deadlock() {
    const INITIAL_STOCK: u64 = 25;
    for seed in 0..12 {
        println!("seed {seed}");
        let mut engine = TestEngine::with_store();
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut store_ids = ["a", "b", "c", "d"];
        for id in store_ids {
            engine.create_store(id);
            engine.call_ok(
                "stock.set",
                json!({"store_id": id, "sku": "bread", "count": INITIAL_STOCK}),
            );
        }
        let guest_cart_ids =
            (0..8).map(|index| format!("guest:00000000-0000-4000-8000-00000000000{index}"));
        let cart_ids: Vec<_> =
            guest_cart_ids.chain((0..8).map(|index| format!("user:{index}"))).collect();
        let mut added_count = 0;
        let mut orders = Vec::new();
        for _ in 0..5 {
            let mut calls = Vec::new();
            for id in &cart_ids {
                store_ids.shuffle(&mut rng);
                for store_id in &store_ids[..rng.random_range(0..=4)] {
                    engine.add_to_cart_with(id, "bread", 1, json!({"store_id": store_id}));
                    added_count += 1;
                }
                calls.push(("cart.checkout", build_cart_params(id)));
                let member_cart = &cart_ids[rng.random_range(8..16)];
                let guest_cart = &cart_ids[rng.random_range(0..8)];
                calls.push(("cart.merge", json!({"cart_id": member_cart, "from": guest_cart})));
            }
            calls.extend(
                orders.iter().step_by(3).map(|order: &Value| ("order.cancel", order.clone())),
            );
            calls.shuffle(&mut rng);
            engine.advance_time_without_running(seconds(40));
            for result in engine.call_concurrently(calls).into_iter().flatten() {
                orders.extend(
                    (0..result["orders"].as_array().map_or(0, Vec::len))
                        .map(|index| get_order_params(&result, index)),
                );
            }
        }
        let read_state = |engine: &TestEngine| {
            let orders: Vec<_> = orders.iter().map(|order| engine.get_order(order)).collect();
            let counts = store_ids.map(|id| {
                engine.call_ok("stock.get", json!({"store_id": id}))["stock"]["bread"]
                    .as_u64()
                    .unwrap()
            });
            (orders, cart_ids.iter().map(|id| engine.get_cart(id)).collect::<Vec<_>>(), counts)
        };
        let live_state = read_state(&engine);
        let (live_orders, live_carts, stock_counts) = &live_state;
        let count_units = |cart_or_order: &Value| -> u64 {
            cart_or_order["lines"]
                .as_array()
                .unwrap()
                .iter()
                .map(|line| line["quantity"].as_u64().unwrap())
                .sum()
        };
        let ordered_count: u64 = live_orders
            .iter()
            .filter(|order| order["status"] == "PENDING_PAYMENT")
            .map(count_units)
            .sum();
        assert_eq!(
            ordered_count + live_carts.iter().map(count_units).sum::<u64>(),
            added_count,
            "every added unit must be in one cart or one order"
        );
        assert_eq!(
            ordered_count + stock_counts.iter().sum::<u64>(),
            4 * INITIAL_STOCK,
            "stock must be conserved"
        );
        assert!(ordered_count > 0);
        engine.crash_and_restart();
        assert_eq!(
            read_state(&engine),
            live_state,
            "the recovered state differs from the live state"
        );
    }
}

#[test]
fn restored_line_over_quantity_limit_moves_to_saved_list() {
    let engine = TestEngine::with_store();
    engine.add_to_cart(MEMBER_CART, "coffee", 60);
    let checkout = engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART));
    engine.add_to_cart(MEMBER_CART, "coffee", 50);
    engine.run_commands(&get_order_params(&checkout, 0), "payment.decline");
    let cart = engine.get_cart(MEMBER_CART);
    assert_eq!(
        [format_lines(&cart["lines"]), format_lines(&cart["saved"])],
        ["coffee×50", "coffee×60"]
    );
}
