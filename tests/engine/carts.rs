//! Editing and reading one cart.

use crate::harness::*;

const DAY_SECONDS: u64 = 86_400;

fn build_line_params(line_id: u32, fields: Value) -> Value {
    with_fields(json!({"cart_id": MEMBER_CART, "line_id": line_id}), fields)
}

#[test]
fn reading_unused_cart_appends_no_record() {
    let engine = TestEngine::with_store();
    let record_count = engine.read_log_records().len();
    for cart_id in [GUEST_CART, MEMBER_CART, "group:lunch"] {
        let expected = json!({
            "cart_id": cart_id, "version": 0, "total": 0, "expires_at": null,
            "lines": [], "saved": [], "wishlist": [],
        });
        assert_has_fields(&engine.get_cart(cart_id), expected);
        engine.call_ok("cart.clear", build_cart_params(cart_id));
    }
    assert_eq!(engine.read_log_records().len(), record_count);
    for cart_id in ["u", "user:", "guest:7", "shop:1", "me"] {
        assert_eq!(
            engine.call_expect_error("cart.get", build_cart_params(cart_id), "invalid_request")["path"],
            "cart_id"
        );
    }
}

#[test]
fn line_identity_is_store_sku_option_multiset_note_and_member() {
    let engine = TestEngine::with_store();
    engine.create_store("t");
    let with_options = |fields| with_fields(json!({"options": ["large", "shot"]}), fields);
    for fields in [
        json!({}),
        json!({"options": ["shot", "large"], "note": ""}),
        json!({"options": ["large", "shot", "shot"]}),
        json!({"note": "hot"}),
        json!({"store_id": "t"}),
        json!({"added_by": "a"}),
        json!({"added_by": "a"}),
    ] {
        engine.add_to_cart_with("group:g", "latte", 1, with_options(fields));
    }
    assert_eq!(
        collect_field(&engine.get_cart("group:g")["lines"], "quantity"),
        json!([2, 1, 1, 1, 2])
    );
    let add_params =
        json!({"cart_id": MEMBER_CART, "store_id": "s", "sku": "latte", "quantity": 1});
    engine.call_expect_error(
        "cart.add",
        with_fields(add_params.clone(), with_options(json!({"added_by": "a"}))),
        "invalid_request",
    );
    assert_eq!(
        engine.call_expect_error("cart.add", add_params.clone(), "invalid_options")["path"],
        "options"
    );
    engine.call_expect_error(
        "cart.add",
        with_fields(add_params.clone(), json!({"sku": "tea"})),
        "unknown_item",
    );
    engine.call_expect_error(
        "cart.add",
        with_fields(add_params, json!({"store_id": "none"})),
        "not_found",
    );
}

#[test]
fn lines_can_be_set_moved_and_cleared() {
    let mut engine = TestEngine::with_store();
    for sku in ["coffee", "bread", "bagel", "water"] {
        engine.add_to_cart(MEMBER_CART, sku, 1);
    }
    engine.call_ok("cart.set", build_line_params(1, json!({"quantity": 3})));
    engine.call_ok("cart.set", build_line_params(4, json!({"quantity": 0})));
    engine.call_expect_error("cart.set", build_line_params(4, json!({"quantity": 1})), "not_found");
    engine.call_ok("cart.move", build_line_params(2, json!({"to": "saved"})));
    engine.call_ok("cart.move", build_line_params(3, json!({"to": "wishlist"})));
    assert_eq!(engine.add_to_cart(MEMBER_CART, "bread", 2)["lines"][1]["line_id"], 5);
    assert_eq!(
        engine.call_ok("cart.move", build_line_params(5, json!({"to": "saved"})))["total"],
        13_500
    );
    let cleared_cart = engine.call_ok("cart.clear", build_cart_params(MEMBER_CART));
    assert_eq!(
        ["lines", "saved", "wishlist"].map(|list| format_lines(&cleared_cart[list])),
        ["", "bread×3", "bagel×1"]
    );
    assert_eq!(cleared_cart["version"], 11);
    engine.crash_and_restart();
    assert_eq!(engine.get_cart(MEMBER_CART), cleared_cart);
}

#[test]
fn full_cart_rejects_new_lines_but_allows_edits() {
    let engine = TestEngine::with_store();
    let build_add_params = |note: u32, quantity: u8| {
        let line = json!({"sku": "coffee", "quantity": quantity, "note": note.to_string()});
        with_fields(line, json!({"cart_id": MEMBER_CART, "store_id": "s"}))
    };
    assert!(
        engine
            .call_concurrently((0..200).map(|note| ("cart.add", build_add_params(note, 1))))
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(
        engine.call_expect_error("cart.add", build_add_params(200, 1), "cart_limit")["limit"],
        200
    );
    engine.call_ok("cart.add", build_add_params(0, 98));
    assert_eq!(
        engine.call_expect_error("cart.add", build_add_params(0, 1), "cart_limit")["limit"],
        99
    );
    engine.call_ok("cart.move", build_line_params(2, json!({"to": "saved"})));
    engine.call_ok("cart.add", build_add_params(200, 1));
    engine.call_expect_error(
        "cart.move",
        build_line_params(2, json!({"to": "cart"})),
        "cart_limit",
    );
}

#[test]
fn read_shows_current_price_and_stock_and_totals_available_lines() {
    let engine = TestEngine::with_store();
    engine.add_to_cart(MEMBER_CART, "coffee", 2);
    engine.add_to_cart(MEMBER_CART, "bread", 4);
    engine.add_to_cart_with(MEMBER_CART, "bread", 4, json!({"note": "warm"}));
    engine.add_to_cart(MEMBER_CART, "bagel", 1);
    engine.add_to_cart(MEMBER_CART, "water", 1);
    engine.add_to_cart_with(MEMBER_CART, "latte", 1, json!({"options": ["small"]}));
    engine.configure_store(
        json!({"price_overrides": {"coffee": 5000}, "tax": {"rate_bp": 1000, "included": false}}),
    );
    engine.set_stock("coffee", 5);
    engine.set_stock("bread", 7);
    engine.set_stock("bagel", 0);
    engine.call_ok("item.suspend", json!({"store_id": "s", "sku": "water"}));
    let mut shorter_menu = build_menu();
    shorter_menu["items"].as_array_mut().unwrap().remove(3);
    engine.call_ok("menu.put", shorter_menu);

    let cart = engine.get_cart(MEMBER_CART);
    assert_eq!(
        collect_field(&cart["lines"], "stock"),
        json!(["low", "in_stock", "low", "sold_out", "unavailable", "unavailable"])
    );
    assert_has_fields(
        &cart["lines"][0],
        json!({"name": "아메리카노", "unit_price": 5000, "price_at_add": 4500}),
    );
    assert_has_fields(&cart, json!({"total": 26_400, "currency": "KRW"}));
    let checkout_params =
        json!({"cart_id": MEMBER_CART, "line_ids": [1, 2], "expected_total": 26_400});
    assert_eq!(engine.call_ok("cart.checkout", checkout_params)["orders"][0]["total"], 26_400);
}

#[test]
fn cart_with_two_currencies_has_no_total() {
    let engine = TestEngine::with_store();
    engine.call_ok(
        "store.put",
        with_fields(build_store(), json!({"store_id": "t", "currency": "USD"})),
    );
    engine.add_to_cart(MEMBER_CART, "coffee", 1);
    assert_has_fields(
        &engine.add_to_cart_with(MEMBER_CART, "coffee", 1, json!({"store_id": "t"})),
        json!({"total": null, "currency": null}),
    );
    engine.call_expect_error(
        "cart.checkout",
        json!({"cart_id": MEMBER_CART, "expected_total": 9000}),
        "invalid_request",
    );
}

#[test]
fn retried_edit_is_idempotent_and_returns_current_cart() {
    let mut engine = TestEngine::with_store();
    let key_field = json!({"idempotency_key": "k"});
    engine.add_to_cart_with(MEMBER_CART, "coffee", 1, key_field.clone());
    let current_cart = engine.add_to_cart(MEMBER_CART, "bread", 1);
    engine.crash_and_restart();
    assert_eq!(
        engine.add_to_cart_with(MEMBER_CART, "coffee", 1, key_field.clone()),
        as_replayed(&current_cart)
    );
    engine.call_expect_error(
        "cart.clear",
        with_fields(build_cart_params(MEMBER_CART), key_field),
        "idempotency_conflict",
    );
}

#[test]
fn guest_cart_expires_after_ttl_and_member_cart_never_expires() {
    let mut engine = TestEngine::with_store();
    engine.add_to_cart(MEMBER_CART, "coffee", 1);
    engine.add_to_cart(GUEST_CART, "coffee", 1);
    engine.advance_time(seconds(6 * DAY_SECONDS));
    assert_eq!(
        engine.add_to_cart(GUEST_CART, "bread", 1)["expires_at"],
        "2027-02-14T03:00:00.000Z"
    );
    engine.advance_time(seconds(2 * DAY_SECONDS));
    engine.crash_and_restart_after(seconds(DAY_SECONDS));
    engine.clock.now.update(|now| now + seconds(365 * DAY_SECONDS));
    engine.advance_time(seconds(4 * DAY_SECONDS - 1));
    engine.call_ok("alert.clear", json!({"kind": "clock_jump", "subject": "server"}));
    assert_eq!(
        format_lines(&engine.get_cart(GUEST_CART)["lines"]),
        "coffee×1 bread×1",
        "a wall-clock jump must not expire the cart"
    );
    engine.advance_time(seconds(1));
    for _ in 0..2 {
        assert_has_fields(
            &engine.get_cart(GUEST_CART),
            json!({"lines": [], "version": 0, "expires_at": null}),
        );
        assert_eq!(format_lines(&engine.get_cart(MEMBER_CART)["lines"]), "coffee×1");
        engine.crash_and_restart();
    }
}

#[test]
fn idempotency_keys_outlive_expired_cart() {
    let mut engine = TestEngine::with_store();
    engine.settings.guest_cart_ttl = seconds(60);
    engine.crash_and_restart();
    let add_with_key =
        || engine.add_to_cart_with(GUEST_CART, "coffee", 1, json!({"idempotency_key": "k"}));
    add_with_key();
    engine.advance_time(seconds(60));
    assert_has_fields(&add_with_key(), json!({"lines": [], "replayed": true}));
}
