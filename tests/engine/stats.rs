//! The counters and rates of `stats.get`, for all stores and for each store.

use crate::harness::*;

fn get_stats(engine: &TestEngine) -> Value {
    engine.call_ok("stats.get", json!({}))
}

#[test]
fn rates_cover_orders_that_reached_each_stage_in_last_hour() {
    let engine = TestEngine::with_store();
    engine.create_store("quiet");
    for methods in [
        COMMANDS_TO_PICKUP,
        COMMANDS_TO_PICKUP,
        COMMANDS_TO_PICKUP,
        COMMANDS_TO_READY,
        "payment.approve order.reject",
        "payment.approve",
        "payment.decline",
        "",
        "order.cancel",
    ] {
        engine.run_commands(&engine.place_coffee_order(), methods);
    }
    assert_has_fields(
        &get_stats(&engine)["open"],
        json!({
            "PENDING_PAYMENT": 1,
            "PENDING_STORE_ACCEPT": 1,
            "READY_FOR_PICKUP": 1,
            "REFUND_IN_PROGRESS": 1,
        }),
    );
    engine.advance_time(seconds(1200));
    let stats = get_stats(&engine);
    assert_eq!(
        stats["rates"],
        json!({
            "payment_failure": 0.25,
            "rejection": 1.0 / 6.0,
            "timeout": 1.0 / 6.0,
            "no_show": 0.25,
        })
    );
    assert_has_fields(
        &stats["totals"],
        json!({"placed": 9, "paid": 6, "canceled": 1, "completed": 3}),
    );
    assert_eq!(collect_field(&stats["stores"], "store_id"), json!(["s", "quiet"]));
    assert_eq!(stats["stores"][0]["rates"], stats["rates"]);
    assert_eq!(stats["stores"][1]["rates"]["timeout"], Value::Null);
    assert_eq!(
        collect_field(
            &engine.call_ok("stats.get", json!({"store_id": "quiet"}))["stores"],
            "store_id"
        ),
        json!(["quiet"])
    );
    assert_eq!(
        collect_field(&engine.call_ok("stats.get", json!({"limit": 1}))["stores"], "store_id"),
        json!(["s"])
    );
    engine.call_expect_error("stats.get", json!({"store_id": "none"}), "not_found");

    engine.advance_time(seconds(3600));
    let later_stats = get_stats(&engine);
    assert_eq!(later_stats["last_hour"]["placed"], json!(0));
    assert_eq!(later_stats["totals"]["placed"], json!(9));
}

#[test]
fn dwell_time_spans_restart() {
    let mut engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.advance_time(seconds(10));
    engine.run_commands(&order, "payment.begin");
    engine.crash_and_restart_after(seconds(20));
    assert_eq!(get_stats(&engine)["stores"][0]["open"]["PENDING_PAYMENT"], 1);
    engine.run_commands(&order, "payment.approve");
    engine.advance_time(seconds(5));
    let stats = get_stats(&engine);
    assert_has_fields(&stats["dwell_seconds"]["PENDING_PAYMENT"], json!({"count": 1, "sum": 30.0}));
    assert_has_fields(&stats["open"], json!({"PENDING_PAYMENT": 0, "PENDING_STORE_ACCEPT": 1}));
    assert_eq!(stats["command_seconds"]["order"]["count"], json!(1));
    assert_eq!(stats["sync_seconds"]["count"], json!(1));
    assert!(
        stats["series"].as_array().unwrap().len() == 1
            && stats["series"][0]["command_p99_seconds"].is_number()
    );
}

#[test]
fn stats_count_carts_breaker_trips_and_archive_lookups() {
    let engine = TestEngine::with_store();
    engine.configure_store(json!({"breaker": {"threshold": 1}}));
    engine.add_to_cart(GUEST_CART, "coffee", 2);
    engine.add_to_cart(GUEST_CART, "bread", 1);
    engine.call_ok("cart.merge", json!({"cart_id": MEMBER_CART, "from": GUEST_CART}));
    engine.set_stock("coffee", 1);
    engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "out_of_stock");
    engine.set_stock("coffee", 2);
    let order = engine.check_out(MEMBER_CART);
    engine.run_commands(&order, "payment.approve");
    engine.advance_time(seconds(180));
    engine.run_commands(&order, "refund.complete");
    engine.checkpoint_and_evict();
    engine.get_order(&order);
    let stats = get_stats(&engine);
    assert_has_fields(
        &stats["carts"],
        json!({
            "created": 2,
            "stored": 2,
            "merged": 1,
            "checked_out": 1,
            "sold_out_at_checkout": 1,
        }),
    );
    assert_eq!(stats["carts"]["lines_at_checkout"]["p50"], 2.0);
    assert_has_fields(
        &stats,
        json!({"breaker_trips": 1, "alerts": {"breaker_open": 1}, "refusals": {"out_of_stock": 1}}),
    );
    assert_has_fields(&stats["stores"][0], json!({"paused": true, "breaker_open": true}));
    assert_has_fields(&stats["order_lookups"], json!({"archive": 1, "nowhere": 0}));
}

#[test]
fn stats_response_waits_for_commit() {
    let engine = TestEngine::with_store();
    engine.disk.set_syncs_blocked(true);
    let _pending_order = engine.send_request("order.place", build_order(&[("coffee", 1)]));
    engine.run_until_idle();
    let mut pending_stats = engine.send_request("stats.get", json!({}));
    engine.run_until_idle();
    assert!(pending_stats.try_recv().is_err());
    engine.disk.set_syncs_blocked(false);
    assert_eq!(engine.wait_for_response(pending_stats).unwrap()["totals"]["placed"], 1);
}
