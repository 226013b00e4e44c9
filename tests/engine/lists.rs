//! `order.list` and `ledger.list`, over both in-memory and archived orders.

use docket::domain::{DAY, Role, Timestamp};

use crate::harness::*;

/// Returns the items on every page of `method` for `query`. Calls `between_pages` between pages.
fn read_all_pages(
    engine: &TestEngine,
    method: &str,
    mut query: Value,
    mut between_pages: impl FnMut(),
) -> Value {
    let mut items = Vec::new();
    loop {
        let mut page = engine.call_ok(method, query.clone());
        items.append(
            page[if method == "order.list" { "orders" } else { "entries" }].as_array_mut().unwrap(),
        );
        query["cursor"] = page["next_cursor"].take();
        if query["cursor"].is_null() {
            return items.into();
        }
        between_pages();
    }
}

/// Returns the concatenated `note` of each order that matches `query`.
fn list_notes(engine: &TestEngine, query: Value) -> String {
    let items =
        read_all_pages(engine, "order.list", with_fields(query, json!({"limit": 2})), || ());
    items.as_array().unwrap().iter().map(|order| order["note"].as_str().unwrap()).collect()
}

#[test]
fn order_list_applies_each_filter_and_caller_scope() {
    let mut engine = TestEngine::with_store();
    engine.create_store("t");
    let place_and_run = |engine: &TestEngine, note, fields, methods| {
        engine.run_commands(
            &engine.place_order(build_coffee_order(with_fields(fields, json!({"note": note})))),
            methods,
        );
        engine.advance_time(seconds(1));
    };
    place_and_run(&engine, "a", json!({"customer_id": "u"}), COMMANDS_TO_PICKUP);
    place_and_run(
        &engine,
        "b",
        json!({"store_id": "t", "customer_id": "u", "external_id": "x"}),
        "payment.approve",
    );
    place_and_run(&engine, "c", json!({"customer_id": "v"}), "payment.decline");
    engine.checkpoint_and_evict();
    engine.act_as(Role::Guest, GUEST_CART);
    place_and_run(&engine, "d", json!({}), "");
    engine.act_as(Role::Kiosk, "k");
    place_and_run(&engine, "e", json!({}), "payment.approve");
    engine.act_as_admin();
    for _ in 0..2 {
        for (query, expected) in [
            (json!({}), "edcba"),
            (json!({"store_id": "s"}), "edca"),
            (json!({"store_id": "none"}), ""),
            (json!({"customer_id": "u"}), "ba"),
            (json!({"customer_id": "u", "store_id": "s"}), "a"),
            (json!({"payment_id": "p1"}), "eba"),
            (json!({"external_id": "x"}), "b"),
            (json!({"status": "PENDING_STORE_ACCEPT"}), "eb"),
            (json!({"status": "PENDING_STORE_ACCEPT", "store_id": "t"}), "b"),
            (json!({"status": "COMPLETED"}), "a"),
            (json!({"pickup_number": 1}), "ba"),
            (json!({"pickup_number": 2, "store_id": "s"}), "c"),
            (
                json!({"from": get_start_time() + seconds(1), "to": get_start_time() + seconds(3)}),
                "cb",
            ),
            (json!({"store_id": "s", "to": get_start_time()}), ""),
        ] {
            assert_eq!(list_notes(&engine, query.clone()), expected, "{query}");
        }
        engine.crash_and_restart();
    }
    for (role, name, expected) in [
        (Role::Customer, "u", "ba"),
        (Role::Guest, GUEST_CART, "d"),
        (Role::Kiosk, "k", "e"),
        (Role::Terminal, "t", "edca"),
    ] {
        engine.act_as(role, name);
        assert_eq!(list_notes(&engine, json!({})), expected);
    }
    engine.act_as(Role::Customer, "v");
    assert_eq!(list_notes(&engine, json!({"payment_id": "p1"})), "");
    engine.call_expect_error("order.list", json!({"customer_id": "u"}), "forbidden");
    assert_eq!(
        engine.call_expect_error("order.list", json!({"cursor": "next"}), "invalid_request")["path"],
        "cursor"
    );
}

#[test]
fn pagination_has_no_gaps_or_duplicates_under_concurrent_changes() {
    let engine = TestEngine::with_store();
    let mut orders = Vec::from_iter((0..450).map(|_| engine.place_coffee_order()));
    for order in orders.iter() {
        engine.run_commands(order, "payment.approve");
    }
    let expected = Value::from_iter(orders.iter().rev().map(|order| order["order_id"].clone()));
    for (method, query) in [("ledger.list", json!({})), ("order.list", json!({"store_id": "s"}))] {
        let items = read_all_pages(&engine, method, query, || {
            engine.run_commands(
                &orders.pop().unwrap(),
                "order.accept order.start order.ready order.pickup",
            );
            engine.add_to_cart(MEMBER_CART, "coffee", 1);
            if method == "order.list" {
                engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART));
            }
            engine.checkpoint_and_evict();
        });
        assert_eq!(collect_field(&items, "order_id"), expected);
    }
}

#[test]
fn list_order_and_time_filter_survive_backward_clock_jump() {
    let mut engine = TestEngine::with_store();
    let earlier_time = Timestamp(get_start_time().0 - 3_600_000);
    engine.place_order(build_coffee_order(json!({"note": "a"})));
    engine.clock.now.set(earlier_time);
    engine.crash_and_restart();
    engine.place_order(build_coffee_order(json!({"note": "b"})));
    assert_eq!(list_notes(&engine, json!({})), "ba");
    assert_eq!(
        list_notes(&engine, json!({"from": earlier_time, "to": earlier_time + seconds(1)})),
        "b"
    );
}

#[test]
fn ledger_assigns_amounts_to_business_day_of_transfer() {
    let mut engine = TestEngine::with_store();
    engine.configure_store(
        json!({"store_id": "t", "currency": "USD", "time_zone": "America/New_York"}),
    );
    let complete_order = |engine: &TestEngine, store_id, method| {
        let order = engine.place_order(build_coffee_order(json!({"store_id": store_id})));
        engine.call_ok(
            "payment.approve",
            with_fields(
                order.clone(),
                json!({"payment_id": "p1", "amount": 4500, "method": method}),
            ),
        );
        engine.run_commands(&order, "order.accept order.start order.ready order.pickup");
        order
    };
    let [order, ..] = [("s", "card"), ("s", "card"), ("s", "cash"), ("t", "card")]
        .map(|(store_id, method)| complete_order(&engine, store_id, method));
    engine.call_ok("refund.request", with_fields(order.clone(), json!({"amount": 500})));
    let list_totals = |engine: &TestEngine, query| {
        let totals = engine.call_ok("ledger.list", query)["totals"].take();
        let build_row = |total: &Value| {
            json!([
                total["currency"],
                total["method"],
                total["paid"],
                total["refunded"],
                total["refunds_pending"],
                total["net"]
            ])
        };
        Value::from_iter(totals.as_array().unwrap().iter().map(build_row))
    };
    let cash_row = json!(["KRW", "cash", 4500, 0, 0, 4500]);
    let usd_row = json!(["USD", "card", 4500, 0, 0, 4500]);
    assert_eq!(
        list_totals(&engine, json!({})),
        json!([["KRW", "card", 9000, 0, 500, 9000], cash_row, usd_row])
    );

    let orders_with_pending_refund =
        read_all_pages(&engine, "order.list", json!({"refund_pending": true}), || ());
    assert_eq!(collect_field(&orders_with_pending_refund, "order_id"), json!([order["order_id"]]));
    engine.advance_time(DAY);
    engine.run_commands(&order, "refund.complete");
    engine.crash_and_restart();
    assert_eq!(list_totals(&engine, json!({"business_day": "2027-01-31"})), json!([usd_row]));
    engine.act_as(Role::Terminal, "till");
    assert_eq!(
        list_totals(&engine, json!({"business_day": "2027-02-01"})),
        json!([["KRW", "card", 9000, 0, 0, 9000], cash_row])
    );
    assert_eq!(list_totals(&engine, json!({})), json!([["KRW", "card", 0, 500, 0, -500]]));
    let entries = read_all_pages(&engine, "ledger.list", json!({}), || ());
    assert_eq!(collect_field(&entries, "kind"), json!(["refund"]));
    assert_has_fields(
        &entries[0],
        with_fields(
            order,
            json!({"amount": 500, "business_day": "2027-02-02", "at": get_start_time() + DAY}),
        ),
    );
}

#[test]
fn lists_overlay_unsaved_orders_without_checkpoint() {
    let mut engine = TestEngine::with_store();
    let place_paid_order = |engine: &TestEngine, note: usize| {
        let order = engine.place_order(build_coffee_order(json!({"note": note.to_string()})));
        engine.run_commands(&order, "payment.approve");
        order
    };
    let list_everything = |engine: &TestEngine| {
        let queries = [
            json!({}),
            json!({"store_id": "s"}),
            json!({"status": "PENDING_STORE_ACCEPT"}),
            json!({"refund_pending": true}),
        ];
        let ledger = engine.call_ok("ledger.list", json!({}));
        (queries.map(|query| list_notes(engine, query)), ledger)
    };
    let saved_orders = [0, 1, 2, 3, 4].map(|note| place_paid_order(&engine, note));
    engine.checkpoint_and_evict();
    // The oldest, a middle and the newest archived order change, and two orders are new.
    engine.run_commands(&saved_orders[0], "order.reject");
    engine.run_commands(&saved_orders[2], "order.accept");
    engine.run_commands(&saved_orders[4], "order.reject");
    place_paid_order(&engine, 5);
    let newest_order = place_paid_order(&engine, 6);
    assert_eq!(list_everything(&engine).0, ["6543210", "6543210", "6531", "40"]);

    // These orders are already in the overlay.
    engine.run_commands(&saved_orders[4], "refund.complete");
    engine.run_commands(&newest_order, "order.reject");
    let (notes, ledger) = list_everything(&engine);
    assert_eq!(notes, ["6543210", "6543210", "531", "60"]);
    assert_has_fields(
        &ledger["totals"][0],
        json!({"paid": 7 * 4500, "refunded": 4500, "refunds_pending": 2 * 4500}),
    );
    assert_eq!(engine.count_archive_rows("orders"), 5);

    let expected = (notes, ledger);
    engine.crash_and_restart();
    assert_eq!(list_everything(&engine), expected);
    engine.checkpoint_and_evict();
    assert_eq!(engine.count_archive_rows("orders"), 7);
    assert_eq!(list_everything(&engine), expected);
}
