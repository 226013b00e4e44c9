//! Menus, store settings and pickup numbers.

use crate::harness::*;

#[test]
fn item_removed_from_menu_keeps_cart_name_and_existing_price_override() {
    let mut engine = TestEngine::with_store();
    let overrides = json!({"price_overrides": {"bread": 3000}});
    engine.configure_store(overrides.clone());
    engine.add_to_cart(MEMBER_CART, "bread", 1);
    let mut shorter_menu = build_menu();
    shorter_menu["items"].as_array_mut().unwrap().remove(1);
    engine.call_ok("menu.put", shorter_menu);
    engine.checkpoint_and_evict();
    engine.crash_and_restart();
    assert_has_fields(
        &engine.get_cart(MEMBER_CART)["lines"][0],
        json!({"name": "Salt bread", "stock": "unavailable"}),
    );
    engine.configure_store(with_fields(overrides.clone(), json!({"prep_time": "5m"})));
    engine.call_expect_error(
        "store.put",
        with_fields(build_store(), json!({"price_overrides": {"braed": 1}})),
        "unknown_item",
    );
    engine.call_expect_error(
        "store.put",
        with_fields(with_fields(build_store(), overrides), json!({"store_id": "new"})),
        "unknown_item",
    );
}

#[test]
fn settings_change_never_moves_business_day_backwards() {
    let later_day_start = json!({"business_day_starts": "04:00"});
    let earlier_zone = json!({"business_day_starts": "00:00", "time_zone": "Pacific/Honolulu"});
    for settings in [later_day_start, earlier_zone] {
        let mut engine = TestEngine::with_store();
        let complete_order = |engine: &TestEngine| {
            let order = engine.place_coffee_order();
            engine.run_commands(&order, COMMANDS_TO_PICKUP);
            let order_state = engine.get_order(&order);
            json!([order_state["business_day"], order_state["pickup_number"]])
        };
        let get_paid_amount = |engine: &TestEngine, day: Value| {
            engine.call_ok("ledger.list", json!({"business_day": day}))["totals"][0]["paid"].take()
        };
        engine.configure_store(json!({"business_day_starts": "00:00"}));
        complete_order(&engine);
        engine.advance_time(seconds(13 * 3600));
        assert_eq!(complete_order(&engine), json!(["2027-02-02", 1]));
        for _ in 0..2 {
            engine.configure_store(settings.clone());
            engine.crash_and_restart();
        }
        assert_eq!(complete_order(&engine), json!(["2027-02-02", 2]));
        assert_eq!(get_paid_amount(&engine, json!("2027-02-01")), 4500);
        assert_eq!(get_paid_amount(&engine, Value::Null), 9000);
        engine.advance_time(seconds(44 * 3600));
        assert_eq!(complete_order(&engine), json!(["2027-02-03", 1]));
    }
}

#[test]
fn store_and_menu_round_trip_through_get_and_put() {
    let mut engine = TestEngine::with_store();
    let settings = json!({
        "tax": {"rate_bp": 887.5, "included": false, "rounding": "down", "scope": "line"},
        "customer_channels": ["kakao"],
        "prep_time": "7m",
        "minimum_order": 100,
        "special_hours": {"2027-02-06": [["10:00", "14:00"]]},
        "business_day_starts": "05:30",
        "timeouts": {"payment": "300ms", "accept": "90s", "pickup": "1h"},
    });
    engine.configure_store(settings.clone());
    engine.crash_and_restart();
    let mut stored_settings = engine.call_ok("store.get", json!({"store_id": "s"}));
    stored_settings.as_object_mut().unwrap().remove("state");
    assert_has_fields(&stored_settings, with_fields(build_store(), settings));
    assert_eq!(engine.call_ok("store.put", stored_settings.clone()), stored_settings);
    assert_eq!(engine.call_ok("store.list", json!({})), json!({"stores": [stored_settings]}));
    let stored_menu = engine.call_ok("menu.get", json!({"menu_id": "m"}));
    assert_has_fields(&stored_menu["items"][3], build_menu()["items"][3].clone());
    assert_eq!(engine.call_ok("menu.put", stored_menu)["item_count"], 5);
}

#[test]
fn store_put_preserves_stock_and_suspensions() {
    let engine = TestEngine::with_store();
    engine.set_stock("bread", 0);
    engine.call_ok("item.suspend", json!({"store_id": "s", "sku": "water"}));
    engine.configure_store(json!({"price_overrides": {"coffee": 4800}}));
    let items = &engine.call_ok("store.menu", json!({"store_id": "s"}))["items"];
    assert_eq!(collect_field(items, "price"), json!([4800, 3500, 0, 5000, 3000]));
    assert_eq!(collect_field(items, "available"), json!([true, false, false, true, true]));
}

#[test]
fn failed_first_put_creates_no_store() {
    let engine = TestEngine::with_store();
    engine.call_expect_error(
        "store.put",
        with_fields(build_store(), json!({"store_id": "t", "menu_id": "none"})),
        "not_found",
    );
    engine.call_expect_error("store.get", json!({"store_id": "t"}), "not_found");
    engine.call_expect_error("order.place", build_order(&[("tea", 1)]), "unknown_item");
}

#[test]
fn pickup_numbers_increment_per_store_and_business_day_across_restarts() {
    let mut engine = TestEngine::with_store();
    engine.call_ok("store.put", with_fields(build_store(), json!({"store_id": "t"})));
    let take_pickup_number = |engine: &TestEngine, store_id| {
        let order = build_coffee_order(json!({"store_id": store_id}));
        engine.call_ok("order.place", order)["pickup_number"].as_u64().unwrap()
    };
    assert_eq!(
        [
            take_pickup_number(&engine, "s"),
            take_pickup_number(&engine, "s"),
            take_pickup_number(&engine, "t")
        ],
        [1, 2, 1]
    );
    // Restart at 03:59:59, one second before the next business day.
    engine.crash_and_restart_after(seconds(16 * 3600 - 1));
    assert_eq!(take_pickup_number(&engine, "s"), 3);
    engine.advance_time(seconds(1));
    assert_eq!(take_pickup_number(&engine, "s"), 1);
    engine.clock.now.set(get_start_time());
    assert_eq!(
        take_pickup_number(&engine, "s"),
        4,
        "a backward clock jump must not repeat a number"
    );
}
