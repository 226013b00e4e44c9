//! The circuit breaker stops new orders to a store whose accept timeouts keep expiring.

use crate::harness::*;

fn place_paid_order(engine: &TestEngine) -> Value {
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    order
}

/// Places `order_count` paid orders, and lets their accept timeout expire.
fn time_out_orders(engine: &TestEngine, order_count: usize) {
    for _ in 0..order_count {
        place_paid_order(engine);
    }
    engine.advance_time(seconds(180));
}

#[track_caller]
fn assert_paused(engine: &TestEngine) {
    engine.call_expect_error("order.place", build_order(&[("coffee", 1)]), "store_paused");
}

#[test]
fn three_consecutive_timeouts_open_breaker_and_a_response_resets_count() {
    let mut engine = TestEngine::with_store();
    for method in ["order.accept", "order.reject"] {
        time_out_orders(&engine, 2);
        engine.run_commands(&place_paid_order(&engine), method);
    }
    time_out_orders(&engine, 2);
    engine.crash_and_restart();
    time_out_orders(&engine, 1);
    assert_paused(&engine);
    engine.crash_and_restart_after(seconds(299));
    assert_paused(&engine);
    assert_has_fields(
        &engine.call_ok("store.get", json!({"store_id": "s"}))["state"],
        json!({"paused": true, "breaker_open": true}),
    );
}

#[test]
fn half_open_breaker_admits_one_probe_order_at_a_time() {
    let mut engine = TestEngine::with_store();
    time_out_orders(&engine, 3);
    engine.advance_time(seconds(300));
    for methods in ["payment.decline", "payment.approve order.cancel"] {
        let probe_order = engine.place_coffee_order();
        engine.crash_and_restart();
        assert_paused(&engine);
        let build_scheduled_order = |delay_seconds: u64| {
            build_coffee_order(
                json!({"pickup_at": engine.clock.now.get() + seconds(600 + delay_seconds)}),
            )
        };
        engine.call_expect_error("order.place", build_scheduled_order(180), "store_paused");
        engine.run_commands(&engine.place_order(build_scheduled_order(181)), "order.cancel");
        engine.run_commands(&probe_order, methods);
    }
    time_out_orders(&engine, 1);
    assert_paused(&engine);
    engine.advance_time(seconds(300));
    engine.run_commands(&place_paid_order(&engine), "order.accept");
    time_out_orders(&engine, 2);
    engine.place_coffee_order();
}

#[test]
fn store_response_or_resume_closes_breaker_immediately() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"breaker": {"threshold": 1, "pause": "1h"}}));
    place_paid_order(&engine);
    engine.advance_time(seconds(100));
    let older_order = place_paid_order(&engine);
    engine.advance_time(seconds(80));
    assert_paused(&engine);
    engine.run_commands(&older_order, "order.accept");
    time_out_orders(&engine, 1);
    assert_paused(&engine);
    engine.call_ok("store.resume", json!({"store_id": "s"}));
    engine.configure_store(json!({"breaker": {"enabled": false}}));
    time_out_orders(&engine, 5);
    engine.place_coffee_order();
}

#[test]
fn auto_accepted_probe_admits_next_probe() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"shortcuts": {"auto_accept": ["kiosk"]}}));
    time_out_orders(&engine, 3);
    engine.advance_time(seconds(300));
    let kiosk_params = build_coffee_order(json!({"channel": "kiosk"}));
    let accepted_order = engine.place_order(kiosk_params.clone());
    engine.run_commands(&accepted_order, "payment.approve");
    engine.place_order(with_fields(kiosk_params, json!({"discount": 4500})));
    engine.place_coffee_order();
    assert_paused(&engine);
    engine.run_commands(&accepted_order, "order.start");
    engine.place_coffee_order();
}
