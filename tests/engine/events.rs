//! The events that each change produces, and their schemas.

use std::collections::{BTreeMap, BTreeSet};

use docket::{
    domain::Role,
    outbox::events::{EVENT_TYPES, build_display_schema},
};

use crate::{format, harness::*};

fn read_order_events(engine: &TestEngine, order: &Value) -> Value {
    engine
        .read_events()
        .into_iter()
        .filter(|event| event["data"]["order_id"] == order["order_id"])
        .collect()
}

#[test]
fn each_order_path_emits_expected_events() {
    let engine = TestEngine::with_store();
    for (methods, expected) in [
        (COMMANDS_TO_PICKUP, "order.paid order.accepted order.started order.ready order.completed"),
        ("payment.begin payment.decline", "payment.begun order.payment_failed"),
        ("order.cancel payment.approve", "order.canceled payment.recorded refund.requested"),
        (
            "payment.approve payment.approve order.reject refund.complete refund.complete",
            "order.paid order.rejected refund.requested refund.completed order.refunded",
        ),
        (
            "payment.approve order.cancel refund.fail refund.request",
            "order.paid order.canceled refund.requested refund.failed order.failed refund.requested",
        ),
        ("payment.approve order.fail", "order.paid order.failed refund.requested"),
    ] {
        let order = engine.place_coffee_order();
        engine.run_commands(&order, methods);
        assert_eq!(
            format_event_types(&read_order_events(&engine, &order)),
            format!("order.placed {expected}")
        );
    }
}

#[test]
fn placed_and_paid_events_include_order_details() {
    let engine = TestEngine::with_store();
    let order = engine.place_order(build_coffee_order(json!({"customer_id": "c", "note": "\n"})));
    engine.run_commands(&order, "payment.approve");
    let events = read_order_events(&engine, &order);
    let mut details = engine.get_order(&order);
    let history_fields = ["payments", "refunds", "timeline", "refusals"];
    details.as_object_mut().unwrap().retain(|name, _| !history_fields.contains(&name.as_str()));
    assert_has_fields(
        &events[1],
        json!({"specversion": "1.0", "subject": order["order_id"], "time": get_start_time()}),
    );
    assert_has_fields(&events[1]["data"], details.clone());
    assert_has_fields(&events[1]["data"], json!({"total": 4500, "currency": "KRW", "version": 2}));
    assert_has_fields(
        &events[0]["data"],
        json!({"lines": details["lines"], "status": "PENDING_PAYMENT"}),
    );
}

#[test]
fn one_command_emits_an_event_for_each_transition() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"shortcuts": {"auto_accept": ["app"], "skip_start": true}}));
    let order =
        engine.place_order(with_fields(build_order(&[("water", 1)]), json!({"channel": "app"})));
    engine.run_commands(&order, "order.ready");
    let events = read_order_events(&engine, &order);
    assert_eq!(
        format_event_types(&events),
        "order.placed order.paid order.accepted order.started order.ready"
    );
    assert_eq!(collect_field(&collect_field(&events, "data"), "version"), json!([1, 2, 3, 4, 5]));
}

#[test]
fn refund_request_is_retried_with_backoff_until_settled() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.call_ok(
        "payment.approve",
        with_fields(order.clone(), json!({"payment_id": "p", "amount": 4500, "method": "card"})),
    );
    engine.run_commands(&order, "order.reject");
    for (delay_seconds, attempt_count) in [(29, 1), (1, 2), (59, 2), (1, 3)] {
        engine.advance_time(seconds(delay_seconds));
        assert_eq!(
            engine.read_event_data("refund.requested").as_array().unwrap().len(),
            attempt_count
        );
    }
    engine.crash_and_restart();
    engine.advance_time(seconds(120));
    let requests = engine.read_event_data("refund.requested");
    let order_state = engine.get_order(&order);
    assert_eq!(collect_field(&requests, "attempt"), json!([1, 2, 3, 4]));
    let refund = json!({
        "refund_id": order_state["refunds"][0]["refund_id"],
        "version": order_state["version"],
    });
    assert_has_fields(
        &requests[3],
        with_fields(
            refund,
            json!({"payment_id": "p", "method": "card", "reported_by": "admin", "amount": 4500}),
        ),
    );
    engine.run_commands(&order, "refund.complete");
    engine.advance_time(seconds(7200));
    assert_eq!(engine.read_event_data("refund.requested"), requests);
}

#[test]
fn largest_checkout_emits_all_its_events() {
    let engine = TestEngine::with_store();
    for store_id in (0..200).map(|index| index.to_string()) {
        engine
            .configure_store(json!({"store_id": store_id, "shortcuts": {"auto_accept": ["app"]}}));
        engine.add_to_cart_with(MEMBER_CART, "water", 1, json!({"store_id": store_id}));
    }
    engine.call_ok(
        "cart.checkout",
        with_fields(build_cart_params(MEMBER_CART), json!({"channel": "app"})),
    );
    assert_eq!(engine.read_event_data("order.accepted").as_array().unwrap().len(), 200);
}

fn compile_validator(schema: schemars::Schema) -> impl Fn(&Value) -> Result<(), String> {
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    compiler.enable_format_assertions();
    compiler.add_resource("schema.json", schema.into()).unwrap();
    let index = compiler.compile("schema.json", &mut schemas).unwrap();
    move |event| schemas.validate(event, index).map_err(|error| format!("{error:#}: {event}"))
}

#[test]
fn every_event_type_occurs_and_matches_only_its_own_schema() {
    let mut engine = format::open_v1_fixture();
    let order = engine.place_order(build_order(&[("bun", 1)]));
    engine.run_commands(&order, "payment.approve");
    let line_refund_params =
        with_fields(order.clone(), json!({"lines": [{"line_id": 1, "quantity": 1}]}));
    let refund = engine.call_ok("refund.request", line_refund_params);
    let report = with_fields(order, json!({"external_refund_id": "re-1"}));
    engine.call_ok(
        "refund.record",
        with_fields(report.clone(), json!({"payment_id": "p1", "amount": refund["amount"]})),
    );
    engine
        .call_ok("refund.complete", with_fields(report, json!({"refund_id": refund["refund_id"]})));
    engine.add_to_cart(GUEST_CART, "bun", 1);
    engine.call_ok("cart.checkout", build_cart_params(GUEST_CART));
    engine.call_ok("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}));
    engine.advance_time(seconds(30));
    let validators = BTreeMap::from_iter(
        EVENT_TYPES
            .iter()
            .map(|event_type| (event_type.name, compile_validator(event_type.build_schema()))),
    );
    let events = engine.read_events();
    for event in &events {
        let match_count = validators.iter().filter(|(_, validate)| validate(event).is_ok()).count();
        assert_eq!(validators[event["type"].as_str().unwrap()](event), Ok(()));
        assert_eq!(match_count, 1);
    }
    let collect_strings =
        |field: &str| Vec::from_iter(events.iter().map(|event| event[field].as_str().unwrap()));
    assert_eq!(BTreeSet::from_iter(collect_strings("type")), validators.into_keys().collect());
    assert_eq!(BTreeSet::from_iter(collect_strings("id")).len(), events.len());
    assert!(
        collect_strings("sequence")
            .is_sorted_by(|previous, next| previous < next && previous.len() == 20)
    );

    engine.act_as(Role::Display, "screen");
    let (_, mut feed) = engine.subscribe("feed.subscribe", json!({"store_id": "s", "after": "0"}));
    let validate = compile_validator(build_display_schema());
    for event in engine.receive_events(&mut feed, 1).as_array().unwrap().iter() {
        validate(event).unwrap();
    }
}
