//! Invalid input is rejected with the path of its field, and changes no state.

use crate::harness::*;

#[test]
fn invalid_field_is_reported_with_its_path() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let build_place_call = |fields| ("order.place", build_coffee_order(fields));
    let build_line_call = |fields| {
        build_place_call(
            json!({"lines": [with_fields(json!({"sku": "coffee", "quantity": 1}), fields)]}),
        )
    };
    let build_store_call = |fields| ("store.put", with_fields(build_store(), fields));
    let item = json!({"sku": "a", "name": "A", "price": 1});
    let build_menu_call = |items| ("menu.put", json!({"menu_id": "m", "items": items}));
    let option = json!({"id": "o", "name": "O", "price": 0});
    let group = json!({"id": "g", "name": "G", "min": 2, "max": 1, "options": [option]});
    let record_count = engine.read_log_records().len();
    for ((method, params), path) in [
        (build_line_call(json!({"quantity": 0})), "lines[0].quantity"),
        (build_line_call(json!({"quantity": 100})), "lines[0].quantity"),
        (build_line_call(json!({"quantity": 1.5})), "lines[0].quantity"),
        (build_line_call(json!({"quantity": "1"})), "lines[0].quantity"),
        (build_line_call(json!({"price": 1})), "lines[0].price"),
        (build_line_call(json!({"note": "가".repeat(334)})), "lines[0].note"),
        (build_line_call(json!({"options": [7]})), "lines[0].options[0]"),
        (build_place_call(json!({"lines": [{"sku": "coffee"}]})), "lines[0].quantity"),
        (build_place_call(json!({"lines": [["coffee", 1]]})), "lines[0]"),
        (build_place_call(json!({"lines": []})), "lines"),
        (build_place_call(build_order(&[("coffee", 1); 201])), "lines"),
        (build_place_call(json!({"tip": -1})), "tip"),
        (build_place_call(json!({"tip": 1u64 << 53})), "tip"),
        (build_place_call(json!({"discount": 4501})), "discount"),
        (build_place_call(json!({"fulfillment": "drone"})), "fulfillment"),
        (build_place_call(json!({"metadata": {"a": "x".repeat(4096)}})), "metadata"),
        (build_place_call(json!({"metadata": []})), "metadata"),
        (build_place_call(json!({"store_id": 7})), "store_id"),
        (build_place_call(json!({"customer_id": "x".repeat(129)})), "customer_id"),
        (build_place_call(json!({"idempotency_key": null})), "idempotency_key"),
        (build_place_call(json!({"idempotency_key": "x".repeat(256)})), "idempotency_key"),
        (build_place_call(json!({"colour": "red"})), "colour"),
        (("order.accept", json!({})), "order_id"),
        (("order.accept", json!({"order_id": "17"})), "order_id"),
        (
            ("order.accept", with_fields(order.clone(), json!({"expected_version": -1}))),
            "expected_version",
        ),
        (
            (
                "payment.approve",
                with_fields(order.clone(), json!({"payment_id": "p", "amount": 45.0})),
            ),
            "amount",
        ),
        (("stock.set", json!({"store_id": "s", "sku": "coffee"})), "count"),
        (build_place_call(json!({"fulfillment": {"delivery": null}})), "fulfillment"),
        (build_place_call(json!({"tip": (1u64 << 53) - 1})), "tip"),
        (build_store_call(json!({"prep_time": "18446744073709551615s 1000ms"})), "prep_time"),
        (build_store_call(json!({"prep_time": "-5m"})), "prep_time"),
        (build_store_call(json!({"currency": "WON"})), "currency"),
        (build_store_call(json!({"time_zone": "Seoul"})), "time_zone"),
        (build_store_call(json!({"timeouts": {"accept": 60}})), "timeouts.accept"),
        (build_store_call(json!({"timeouts": {"accept": "0s"}})), "timeouts.accept"),
        (build_store_call(json!({"business_day_starts": "25:00"})), "business_day_starts"),
        (build_store_call(json!({"customer_cancel_until": "REFUNDED"})), "customer_cancel_until"),
        (build_menu_call(json!([item, item])), "items[1].sku"),
        (
            build_menu_call(json!([with_fields(item.clone(), json!({"option_groups": [group]}))])),
            "items[0].option_groups[0].min",
        ),
    ] {
        let error = engine.call_expect_error(method, params, "invalid_request");
        assert_eq!(error["path"], path, "{error}");
    }
    assert_eq!(engine.read_log_records().len(), record_count + 1, "only the approval is logged");
}

#[test]
fn duplicate_field_is_rejected() {
    let engine = TestEngine::with_store();
    for (text, path) in [
        (r#"{"store_id":"s","store_id":"t","sku":"coffee","count":1}"#, "store_id"),
        (r#"{"store_id":"s","sku":"coffee","count":1,"count":2}"#, "count"),
    ] {
        assert_eq!(
            engine.wait_for_response(engine.send_raw_request("stock.set", text)).unwrap_err()["path"],
            path
        );
    }
}

#[test]
fn caller_supplied_text_round_trips_unchanged() {
    let mut engine = TestEngine::with_store();
    let text = "\"\\\n\u{0}\u{2028} =SUM(A1) <i>얼음 적게</i> 🧊";
    let metadata = r#"{"big":123456789012345678901234567890,"deep":[{"price":1.10}]}"#;
    let fields = json!({
        "note": text, "customer_id": text, "channel": text, "external_id": text,
        "metadata": serde_json::from_str::<Value>(metadata).unwrap(),
    });
    let order = engine.place_order(build_coffee_order(fields.clone()));
    engine.run_commands(&order, "order.cancel");
    engine.crash_and_restart();
    assert_has_fields(&engine.get_order(&order), fields);
    assert_eq!(engine.get_order(&order)["metadata"].to_string(), metadata);
}
