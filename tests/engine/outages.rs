//! Deadlines that pass while the server is stopped or stalled.

use crate::harness::*;

fn place_paid_orders(engine: &TestEngine) -> [Value; 3] {
    [(); 3].map(|()| {
        let order = engine.place_coffee_order();
        engine.run_commands(&order, "payment.approve");
        order
    })
}

fn stall(engine: &TestEngine, duration_seconds: u64) {
    engine.clock.has_stalled.set(true);
    engine.advance_time(seconds(duration_seconds));
}

fn get_last_entry(engine: &TestEngine, order: &Value) -> Value {
    engine.get_order(order)["timeline"].as_array().unwrap().last().unwrap().clone()
}

fn is_breaker_open(engine: &TestEngine) -> bool {
    engine.call_ok("store.get", json!({"store_id": "s"}))["state"]["breaker_open"] == true
}

#[test]
fn timeouts_during_outage_report_server_unavailable_and_do_not_open_breaker() {
    for is_stall in [false, true] {
        let mut engine = TestEngine::with_store();
        let orders = place_paid_orders(&engine);
        if is_stall {
            stall(&engine, 600)
        } else {
            engine.crash_and_restart_after(seconds(600))
        }
        engine.advance_time(RESTART_GRACE);
        for order in &orders {
            let expected = json!({
                "to": "REFUND_IN_PROGRESS",
                "cause": "timeout",
                "reason": "server_unavailable",
            });
            assert_has_fields(&get_last_entry(&engine, order), expected);
        }
        assert!(!is_breaker_open(&engine));

        // After a short outage most of the accept timeout remains, so the breaker counts these.
        let orders = place_paid_orders(&engine);
        if is_stall {
            stall(&engine, 3)
        } else {
            engine.crash_and_restart_after(seconds(3))
        }
        engine.advance_time(seconds(180));
        assert_eq!(get_last_entry(&engine, &orders[0])["reason"], Value::Null);
        assert!(is_breaker_open(&engine));
    }
}

#[test]
fn stall_grants_restart_grace_once_per_deadline() {
    let engine = TestEngine::with_store();
    let [accepted_order, ignored_order, _] = place_paid_orders(&engine);
    engine.advance_time(seconds(179));
    stall(&engine, 3);
    engine.run_commands(&accepted_order, "order.accept");
    stall(&engine, RESTART_GRACE.as_secs() - 1);
    assert_eq!(engine.get_status(&ignored_order), "PENDING_STORE_ACCEPT");
    engine.advance_time(seconds(1));
    assert_eq!(
        [engine.get_status(&accepted_order), engine.get_status(&ignored_order)],
        ["ACCEPTED", "REFUND_IN_PROGRESS"]
    );
}
