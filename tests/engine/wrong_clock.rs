//! A wall clock that is temporarily wrong by a year loses no data and blocks no timer.

use std::time::Duration;

use docket::domain::{DAY, OrderId, Timestamp};

use crate::harness::*;

const YEAR_MS: i64 = 365 * DAY.as_millis() as i64;
const OTHER_GUEST: &str = "guest:00000000-0000-4000-8000-000000000002";

fn jump_clock(engine: &TestEngine, offset_ms: i64) {
    engine.clock.now.update(|now| Timestamp(now.0 + offset_ms));
    engine.advance_time(Duration::ZERO);
}

fn clear_alert(engine: &TestEngine) {
    engine.call_ok("alert.clear", json!({"kind": "clock_jump", "subject": "server"}));
}

fn place_closed_order(engine: &TestEngine, key: &str) -> Value {
    let order = engine.place_order(build_coffee_order(json!({"idempotency_key": key})));
    engine.run_commands(&order, "order.cancel");
    order
}

fn list_order_ids(engine: &TestEngine, query: Value) -> Value {
    collect_field(&engine.call_ok("order.list", query)["orders"], "order_id")
}

#[test]
fn order_ids_follow_corrected_clock_and_all_orders_are_found() {
    for should_restart in [false, true] {
        let mut engine = TestEngine::with_store();
        let order_before_jump = place_closed_order(&engine, "before");
        jump_clock(&engine, YEAR_MS);
        let order_during_jump = place_closed_order(&engine, "during");
        jump_clock(&engine, 1000 - YEAR_MS);
        clear_alert(&engine);
        if should_restart {
            engine.checkpoint_and_evict();
            engine.crash_and_restart();
        }
        let order_after_jump = place_closed_order(&engine, "after");
        let order_id: OrderId =
            serde_json::from_value(order_after_jump["order_id"].clone()).unwrap();
        assert_eq!(order_id.get_row(0).get_time(), get_start_time() + seconds(1));

        // A year later, a new id has the same time and counter as the id from the wrong clock.
        jump_clock(&engine, YEAR_MS - 1000);
        let order_next_year = place_closed_order(&engine, "later");
        engine.checkpoint_and_evict();
        engine.crash_and_restart();
        let newest_first =
            [&order_next_year, &order_after_jump, &order_during_jump, &order_before_jump];
        let order_ids = newest_first.map(|order| engine.get_order(order)["order_id"].take());
        for query in [json!({}), json!({"store_id": "s"})] {
            assert_eq!(list_order_ids(&engine, query.clone()), json!(order_ids));
            let first_day_query = with_fields(
                query.clone(),
                json!({"from": get_start_time(), "to": get_start_time() + DAY}),
            );
            assert_eq!(
                list_order_ids(&engine, first_day_query),
                json!([order_ids[1], order_ids[3]])
            );
            let cursor =
                engine.call_ok("order.list", with_fields(query.clone(), json!({"limit": 2})))["next_cursor"]
                    .take();
            assert_eq!(
                list_order_ids(&engine, with_fields(query, json!({"cursor": cursor}))),
                json!(order_ids[2..])
            );
        }
        assert_eq!(engine.stop_and_audit(), json!([]));
    }
}

#[test]
fn retention_expires_data_from_wrong_clock_period_on_time() {
    for offset_ms in [YEAR_MS, -YEAR_MS] {
        let mut engine = TestEngine::with_store();
        engine.settings.guest_cart_ttl = DAY;
        engine.settings.retention.orders = Some(DAY);
        engine.settings.retention.log = Some(DAY);
        engine.crash_and_restart();
        place_closed_order(&engine, "before");
        jump_clock(&engine, offset_ms);
        let orders_during_jump = Vec::from_iter(
            (0..40).map(|index| place_closed_order(&engine, &format!("during-{index}"))),
        );
        engine.add_to_cart(GUEST_CART, "bread", 1);
        engine.checkpoint_and_evict();
        jump_clock(&engine, -offset_ms);
        clear_alert(&engine);
        let first_segment_count = engine.disk.read_files().len();
        for index in 0..40 {
            place_closed_order(&engine, &format!("after-{index}"));
        }
        engine.add_to_cart(OTHER_GUEST, "bread", 1);
        engine.checkpoint_and_evict();

        engine.advance_time(DAY - seconds(60));
        engine.checkpoint_and_evict();
        assert_eq!(format_lines(&engine.get_cart(GUEST_CART)["lines"]), "bread×1");
        let retry_params = build_coffee_order(json!({"idempotency_key": "during-0"}));
        assert_eq!(engine.call_ok("order.place", retry_params.clone())["replayed"], true);
        engine.get_order(&orders_during_jump[0]);

        engine.checkpoint_and_evict();
        engine.crash_and_restart_after(seconds(120));

        engine.wait_until(|| {
            engine.checkpoint_and_evict();
            ["orders", "carts", "keys"].map(|table| engine.count_archive_rows(table)) == [0; 3]
                && engine.disk.read_files().len() < first_segment_count
        });
        assert_eq!(engine.stop_and_audit(), json!([]));
    }
}

#[test]
fn scheduled_orders_pauses_and_refund_retries_survive_forward_clock_jump() {
    let mut engine = TestEngine::with_store();
    engine.configure_store(json!({"slot_capacity": 2, "breaker": {"threshold": 1}}));
    let scheduled_params =
        build_coffee_order(json!({"pickup_at": get_start_time() + seconds(7200)}));
    for _ in 0..2 {
        engine.run_commands(
            &engine.place_order(scheduled_params.clone()),
            "payment.approve order.accept",
        );
    }
    jump_clock(&engine, YEAR_MS);
    let [rejected_order, ignored_order] = [(); 2].map(|()| engine.place_coffee_order());
    engine.run_commands(&rejected_order, "payment.approve");
    engine.run_commands(&ignored_order, "payment.approve");
    engine.call_ok(
        "order.reject",
        with_fields(rejected_order.clone(), json!({"sold_out": ["bread"]})),
    );
    engine.advance_time(seconds(180));
    jump_clock(&engine, -YEAR_MS);
    let refund = with_fields(
        engine.build_params(&rejected_order, "refund.complete"),
        json!({"permanent": false}),
    );
    engine.call_ok("refund.fail", refund.clone());
    clear_alert(&engine);
    engine.run_until_idle();
    engine.checkpoint_and_evict();
    engine.crash_and_restart();

    let count_requests = || {
        let requests = collect_field(&engine.read_event_data("refund.requested"), "refund_id");
        requests
            .as_array()
            .unwrap()
            .iter()
            .filter(|refund_id| **refund_id == refund["refund_id"])
            .count()
    };
    let request_count = count_requests();
    engine.advance_time(seconds(300));
    assert_eq!(count_requests(), request_count + 1);
    engine.call_expect_error("order.place", scheduled_params, "slot_full");
    engine.call_expect_error("order.place", build_order(&[("bread", 1)]), "item_unavailable");
    engine.advance_time(DAY);
    engine.place_order(build_order(&[("bread", 1)]));
}
