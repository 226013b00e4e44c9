//! Tax rates and rounding.

use docket::domain::Role;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};

use crate::harness::*;

const ROUNDINGS: [&str; 3] = ["half_up", "half_even", "down"];
const SCOPES: [&str; 2] = ["order", "line"];

/// Places an order of one unit on each of `line_count` lines, and returns it.
fn place_taxed_order(engine: &TestEngine, tax: Value, price: u64, line_count: usize) -> Value {
    engine.configure_store(json!({"tax": tax, "price_overrides": {"coffee": price}}));
    engine.get_order(&engine.place_order(build_order(&vec![("coffee", 1); line_count])))
}

fn build_added_tax(rate_bp: impl Into<Value>) -> Value {
    json!({"rate_bp": rate_bp.into(), "included": false})
}

#[test]
fn rate_allows_two_decimals_and_integer_rate_serializes_as_integer() {
    let mut engine = TestEngine::with_store();
    let order = place_taxed_order(&engine, build_added_tax(887.5), 20_000, 1);
    assert_eq!(order["total"], 21_775);
    engine.crash_and_restart();
    assert_eq!(
        engine.get_order(&json!({"order_id": order["order_id"]}))["lines"][0]["tax_rate_bp"],
        887.5
    );
    for (input, expected) in
        [("825", "825"), ("825.00", "825"), ("0.07", "0.07"), ("9999.99", "9999.99")]
    {
        let rate: Value = serde_json::from_str(input).unwrap();
        let result = engine.call_ok(
            "store.put",
            with_fields(build_store(), json!({"tax": build_added_tax(rate)})),
        );
        assert_eq!(result["tax"]["rate_bp"].to_string(), expected);
    }
    for rate in [json!(887.555), json!(-0.01), json!(10_000.01), json!("887.5")] {
        let error = engine.call_expect_error(
            "store.put",
            with_fields(build_store(), json!({"tax": build_added_tax(rate)})),
            "invalid_request",
        );
        assert_eq!(error["path"], "tax.rate_bp");
    }
}

#[test]
fn default_rounding_is_half_up_once_per_rate() {
    let engine = TestEngine::with_store();
    let order = place_taxed_order(&engine, build_added_tax(800), 105, 3);
    assert_eq!(order["tax"], json!(25));
    assert_eq!(collect_field(&order["lines"], "tax"), json!([9, 8, 8]));
    assert_eq!(place_taxed_order(&engine, build_added_tax(500), 250, 1)["tax"], 13);
}

#[test]
fn tax_depends_on_rounding_and_scope() {
    let engine = TestEngine::with_store();
    // Each of three lines has a tax of 42.5.
    for (scope, expected_taxes) in [("order", [128, 128, 127]), ("line", [129, 126, 126])] {
        for (rounding, expected) in ROUNDINGS.into_iter().zip(expected_taxes) {
            let tax =
                with_fields(build_added_tax(1000), json!({"rounding": rounding, "scope": scope}));
            assert_eq!(
                place_taxed_order(&engine, tax, 425, 3)["tax"],
                expected,
                "{rounding} {scope}"
            );
        }
    }
}

fn get_number(value: &Value) -> i128 {
    value.as_i64().unwrap().into()
}

/// Asserts that the tax on `lines`, which have one rate, is the exact tax rounded by `rounding`.
fn assert_rounded_once(lines: &[&Value], is_included: bool, rounding: &str) {
    let rate = (lines[0]["tax_rate_bp"].as_f64().unwrap() * 100.0).round() as i128;
    let divisor = 1_000_000 + if is_included { rate } else { 0 };
    let get_error = |line: &&Value| {
        let net = get_number(&line["total"]) - get_number(&line["discount"]);
        get_number(&line["tax"]) * divisor - net * rate
    };
    assert!(lines.iter().all(|line| get_error(line).abs() < divisor), "{lines:?}");
    let error: i128 = lines.iter().map(get_error).sum();
    let tax: i128 = lines.iter().map(|line| get_number(&line["tax"])).sum();
    let is_rounded = match rounding {
        "down" => -divisor < error && error <= 0,
        "half_up" => -divisor < 2 * error && 2 * error <= divisor,
        _ => 2 * error.abs() < divisor || 2 * error.abs() == divisor && tax % 2 == 0,
    };
    assert!(is_rounded, "{rounding}: {lines:?}");
}

/// Refunds each unit of `order` by line in a random order, and returns the sum of the refunds.
fn refund_every_unit(engine: &TestEngine, order: &Value, rng: &mut Xoshiro256PlusPlus) -> i128 {
    let mut line_ids = Vec::new();
    for line in order["lines"].as_array().unwrap() {
        line_ids.extend(vec![&line["line_id"]; get_number(&line["quantity"]) as usize]);
    }
    line_ids.shuffle(rng);
    let build_call = |line_ids: &[&Value]| {
        let lines = Vec::from_iter(
            line_ids.iter().map(|line_id| json!({"line_id": line_id, "quantity": 1})),
        );
        ("refund.request", json!({"order_id": order["order_id"], "lines": lines}))
    };
    let results = engine.call_concurrently(line_ids.chunks(rng.random_range(1..4)).map(build_call));
    results.into_iter().map(|result| get_number(&result.unwrap()["amount"])).sum()
}

#[test]
fn line_taxes_sum_to_order_tax_and_unit_refunds_sum_to_total() {
    let mut engine = TestEngine::with_store();
    for seed in 0..240 {
        println!("seed {seed}");
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed as u64);
        let rounding = ROUNDINGS[seed % 3];
        let scope = SCOPES[seed / 3 % 2];
        let is_included = seed / 6 % 2 == 0;
        let rates =
            [json!(1000), json!(f64::from(rng.random_range(0..=1_000_000)) / 100.0), json!(500)];
        let skus = ["a", "b", "c", "d", "e", "f"];
        let items = skus.iter().zip(rates.iter().cycle()).map(|(sku, rate)| {
            let price = rng.random_range(4..400) * 5;
            json!({"sku": sku, "name": sku, "price": price, "tax_rate_bp": rate})
        });
        let items = Value::from_iter(items);
        engine.act_as_admin();
        engine.call_ok("menu.put", json!({"menu_id": "m", "items": items}));
        let tax =
            json!({"rate_bp": 0, "included": is_included, "rounding": rounding, "scope": scope});
        engine.configure_store(json!({"tax": tax}));
        let lines = Vec::from_iter(
            (0..rng.random_range(1..8))
                .map(|_| (skus[rng.random_range(0..6)], rng.random_range(1..4))),
        );
        let discount = if rng.random() { rng.random_range(0..15) } else { 0 };
        engine.act_as(Role::Terminal, "till");
        let order_params =
            engine.place_order(with_fields(build_order(&lines), json!({"discount": discount})));
        engine.run_commands(&order_params, "payment.approve");

        let order = engine.get_order(&order_params);
        let mut lines = Vec::from_iter(order["lines"].as_array().unwrap());
        assert_eq!(
            get_number(&order["tax"]),
            lines.iter().map(|line| get_number(&line["tax"])).sum()
        );
        lines.sort_by_key(|line| line["tax_rate_bp"].to_string());
        for group in lines.chunk_by(|first, second| {
            scope == "order" && first["tax_rate_bp"] == second["tax_rate_bp"]
        }) {
            assert_rounded_once(group, is_included, rounding);
        }
        assert_eq!(refund_every_unit(&engine, &order, &mut rng), get_number(&order["total"]));
        assert_eq!(engine.get_order(&order_params)["refunded_amount"], order["total"]);
    }
}
