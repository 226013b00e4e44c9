//! Counter sales, and the channels and fulfillments that a store offers to each role.

use docket::domain::Role;

use crate::harness::*;

/// Store settings, a step that prepares the store, and the expected error code.
type ErrorCase<'a> = (Value, &'a dyn Fn(&TestEngine), &'a str);

fn build_bagel_order(fields: Value) -> Value {
    with_fields(build_order(&[("bagel", 1)]), fields)
}

#[test]
fn immediate_terminal_order_is_blocked_only_by_stock_and_suspensions() {
    let no_settings = json!({});
    let open_breaker = |engine: &TestEngine| {
        engine.run_commands(&engine.place_coffee_order(), "payment.approve");
        engine.advance_time(seconds(180));
    };
    let pause = |engine: &TestEngine| drop(engine.call_ok("store.pause", json!({"store_id": "s"})));
    let no_step = |_: &TestEngine| {};
    let cases: [ErrorCase; 7] = [
        (json!({"hours": {"mon": [["09:00", "12:08"]]}}), &no_step, "store_closed"),
        (json!({"fulfillments": {"pickup": {"hours": {}}}}), &no_step, "store_closed"),
        (no_settings, &pause, "store_paused"),
        (json!({"breaker": {"threshold": 1, "pause": "1h"}}), &open_breaker, "store_paused"),
        (json!({"require_terminal": true}), &no_step, "store_paused"),
        (json!({"slot_capacity": 0}), &no_step, "slot_full"),
        (json!({"minimum_order": 5000}), &no_step, "below_minimum"),
    ];
    for (settings, prepare, code) in cases {
        let mut engine = TestEngine::with_store();
        engine.configure_store(settings);
        prepare(&engine);
        engine.act_as(Role::Kiosk, "kiosk");
        engine.call_expect_error("order.place", build_bagel_order(json!({})), code);
        engine.act_as(Role::Terminal, "till");
        engine.call_expect_error(
            "order.place",
            build_bagel_order(json!({"pickup_at": get_start_time() + seconds(900)})),
            code,
        );
        engine.run_commands(&engine.place_order(build_bagel_order(json!({}))), COMMANDS_TO_PICKUP);
        engine.set_stock("bagel", 0);
        engine.call_expect_error("order.place", build_bagel_order(json!({})), "out_of_stock");
        engine.call_ok("item.suspend", json!({"store_id": "s", "sku": "bagel"}));
        engine.call_expect_error("order.place", build_bagel_order(json!({})), "item_unavailable");
    }
}

#[test]
fn shopper_cannot_use_staff_channel_or_delivery_by_default() {
    let mut engine = TestEngine::with_store();
    engine.configure_store(json!({"shortcuts": {"auto_accept": ["till"]}}));
    let staff_fields = json!({"channel": "till", "fulfillment": "delivery"});
    for (role, name) in [(Role::Guest, GUEST_CART), (Role::Customer, "u")] {
        engine.act_as(role, name);
        engine.add_to_cart("me", "bagel", 1);
        for (fields, code) in [
            (json!({"channel": "till"}), "forbidden"),
            (json!({"fulfillment": "delivery"}), "fulfillment_unavailable"),
        ] {
            engine.call_expect_error("order.place", build_bagel_order(fields.clone()), code);
            engine.call_expect_error(
                "cart.checkout",
                with_fields(build_cart_params("me"), fields),
                code,
            );
        }
        engine.place_order(build_bagel_order(json!({"channel": "web", "fulfillment": "dine_in"})));
    }
    engine.act_as(Role::Backend, "backend");
    engine.place_order(build_bagel_order(staff_fields.clone()));
    engine.act_as_admin();
    engine
        .configure_store(json!({"customer_channels": ["till"], "fulfillments": {"delivery": {}}}));
    engine.act_as(Role::Guest, GUEST_CART);
    engine.place_order(build_bagel_order(staff_fields));
    engine.call_expect_error(
        "order.place",
        build_bagel_order(json!({"channel": "app", "fulfillment": "delivery"})),
        "forbidden",
    );
}

#[test]
fn each_fulfillment_has_its_own_minimum_fees_and_hours() {
    let mut engine = TestEngine::with_store();
    let delivery_fee = json!({"name": "Delivery", "amount": 2000});
    let delivery = json!({
        "minimum_order": 6000, "fees": [delivery_fee], "hours": {"mon": [["13:00", "23:00"]]},
    });
    let pickup = json!({"fees": [{"name": "Bag", "amount": 100}]});
    let fulfillments = json!({"pickup": pickup, "delivery": delivery});
    engine.configure_store(
        json!({"hours": {"mon": [["09:00", "14:00"]]}, "fulfillments": fulfillments}),
    );
    engine.call_expect_error(
        "store.put",
        with_fields(build_store(), json!({"fulfillments": {}})),
        "invalid_request",
    );
    engine.crash_and_restart();
    engine.call_expect_error(
        "order.place",
        build_bagel_order(json!({"fulfillment": "dine_in"})),
        "fulfillment_unavailable",
    );
    assert_eq!(engine.add_to_cart(MEMBER_CART, "bagel", 1)["total"], 3100);
    assert_eq!(
        engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART))["orders"][0]["total"],
        3100
    );

    let build_delivery = |quantity| {
        with_fields(build_order(&[("bagel", quantity)]), json!({"fulfillment": "delivery"}))
    };
    assert_eq!(
        engine.call_expect_error("order.place", build_delivery(2), "store_closed")["next_open"],
        "2027-02-01T04:00:00.000Z"
    );
    let slots = engine.call_ok(
        "store.slots",
        json!({"store_id": "s", "fulfillment": "delivery", "to": "2027-02-02T00:00:00Z"}),
    );
    let expected_slots =
        ["04:15", "04:30", "04:45"].map(|time| format!("2027-02-01T{time}:00.000Z"));
    assert_eq!(collect_field(&slots["slots"], "at"), json!(expected_slots));
    engine.advance_time(seconds(3600));
    engine.call_expect_error("order.place", build_delivery(1), "below_minimum");
    assert_has_fields(
        &engine.get_order(&engine.place_order(build_delivery(2))),
        json!({"total": 8000, "fees": [delivery_fee]}),
    );
    engine.advance_time(seconds(3600));
    engine.call_expect_error("order.place", build_delivery(2), "store_closed");
}

#[test]
fn auto_complete_completes_ready_order_at_pickup_timeout() {
    let engine = TestEngine::with_store();
    let auto_complete = json!({"auto_complete": true});
    engine.configure_store(json!({
        "fulfillments": {"pickup": {}, "dine_in": auto_complete, "delivery": auto_complete},
    }));
    let orders = ["pickup", "dine_in", "delivery"].map(|fulfillment| {
        engine.place_order(build_bagel_order(json!({"fulfillment": fulfillment})))
    });
    for order in orders.iter() {
        engine.run_commands(order, COMMANDS_TO_READY);
    }
    engine.advance_time(seconds(20 * 60));
    assert_eq!(
        orders.map(|order| engine.get_status(&order)),
        ["NO_SHOW", "COMPLETED", "COMPLETED"]
    );
    assert_eq!(engine.list_alerts("courier_late"), json!([]));
    assert_eq!(engine.stop_and_audit(), json!([]));
}
