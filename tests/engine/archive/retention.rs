//! Retention deletes expired keys, carts, orders and log segments, and nothing else.

use std::time::Duration;

use docket::domain::DAY;
use docket_wal::Lsn;

use crate::harness::*;

#[test]
fn expired_keys_and_guest_carts_are_deleted_in_background() {
    let engine = TestEngine::with_store();
    let place_params = with_key(build_order(&[("coffee", 1)]), "k");
    let add_fields = json!({"idempotency_key": "k"});
    let first_order = engine.place_order(place_params.clone());
    for id in [GUEST_CART, MEMBER_CART] {
        engine.add_to_cart_with(id, "bread", 1, add_fields.clone());
    }
    engine.checkpoint_and_evict();
    engine.advance_time(DAY - seconds(1));
    engine.checkpoint_and_evict();
    assert_eq!(engine.place_order(place_params.clone()), first_order);
    engine.advance_time(DAY * 6 + seconds(1));
    engine.wait_until(|| {
        engine.checkpoint_and_evict();
        ["keys", "keys_index", "carts", "carts_index"].map(|table| engine.count_archive_rows(table))
            == [0, 0, 1, 1]
    });
    assert_eq!(engine.read_event_data("cart.expired"), json!([build_cart_params(GUEST_CART)]));
    assert_ne!(engine.place_order(place_params), first_order);
    assert_eq!(
        format_lines(&engine.add_to_cart_with(MEMBER_CART, "bread", 1, add_fields)["lines"]),
        "bread×2"
    );
}

#[test]
fn retention_deletes_old_orders_and_segments_but_ignores_clock_jumps() {
    let mut engine = TestEngine::with_store();
    engine.settings.retention.orders = Some(DAY * 10);
    engine.settings.retention.log = Some(DAY * 5);
    engine.crash_and_restart();
    let large_order = build_coffee_order(json!({"note": "x".repeat(1000)}));
    let orders = [(); 12].map(|()| engine.place_order(large_order.clone()));
    for order in orders[1..].iter() {
        engine.run_commands(order, COMMANDS_TO_PICKUP);
    }
    engine.run_commands(&orders[0], "payment.approve order.accept");
    engine.add_to_cart(GUEST_CART, "bread", 1);
    engine.checkpoint_and_evict();

    for jumps_while_stopped in [true, false] {
        engine.clock.now.update(|now| now + DAY * 365);
        if !jumps_while_stopped {
            engine.advance_time(seconds(5));
            engine.checkpoint_and_evict();
        }
        for _ in 0..2 {
            engine.crash_and_restart();
            engine.advance_time(seconds(5));
            engine.checkpoint_and_evict();
        }
        assert_eq!(engine.count_archive_rows("orders"), 12);
        assert_eq!(engine.get_last_deleted_lsn(), Lsn(0));
        assert_eq!(format_lines(&engine.get_cart(GUEST_CART)["lines"]), "bread×1");
        engine.clock.now.set(get_start_time() + DAY * if jumps_while_stopped { 0 } else { 6 });
        engine.crash_and_restart();
        engine.advance_time(Duration::ZERO);
        engine.call_ok("alert.clear", json!({"kind": "clock_jump", "subject": "server"}));
    }
    engine.wait_until(|| engine.get_last_deleted_lsn() > Lsn(40));
    engine.run_commands(&orders[1], "refund.request refund.complete");
    let totals =
        engine.call_ok("ledger.list", json!({"business_day": "2027-02-01"}))["totals"].take();
    engine.advance_time(DAY * 5);
    engine.wait_until(|| engine.count_archive_rows("orders") == 2);
    engine.crash_and_restart();
    engine.call_expect_error("order.get", orders[2].clone(), "not_found");
    assert_eq!(
        collect_field(
            &engine.call_ok("order.list", json!({"store_id": "s"}))["orders"],
            "pickup_number"
        ),
        json!([2, 1])
    );
    assert_eq!(
        engine.call_ok("ledger.list", json!({"business_day": "2027-02-01"}))["totals"],
        totals
    );
    assert!(
        engine.subscribe("feed.subscribe", json!({"store_id": "s", "after": "0"})).0["orders"]
            .is_array()
    );
}

#[test]
fn retention_keeps_order_with_unrefunded_balance() {
    let mut engine = TestEngine::with_store();
    engine.settings.retention.orders = Some(DAY);
    engine.crash_and_restart();
    let [unrefunded_order, _] = ["refund.fail", "refund.complete"].map(|method| {
        let order = engine.place_coffee_order();
        engine.run_commands(&order, &format!("payment.approve order.reject {method}"));
        order
    });
    engine.checkpoint_and_evict();
    engine.advance_time(DAY * 2);
    engine.wait_until(|| engine.count_archive_rows("orders") < 2);
    engine.run_commands(&unrefunded_order, "refund.request refund.complete");
    assert_eq!(engine.get_status(&unrefunded_order), "REFUNDED");
}
