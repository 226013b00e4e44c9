//! One charge that the payment service reports for two checkouts.

use docket::domain::Role;

use crate::harness::*;

fn approve_payment(engine: &mut TestEngine, role: Role, order_id: &Value, payment_id: &str) {
    engine.act_as(role, "payer");
    engine.call_ok(
        "payment.approve",
        json!({"order_id": order_id, "payment_id": payment_id, "amount": 4500}),
    );
    engine.act_as_admin();
}

fn place_and_pay(engine: &mut TestEngine, role: Role, payment_id: &str) {
    // A kiosk may pay only for the orders that it placed.
    engine.act_as(if role == Role::Kiosk { role } else { Role::Backend }, "payer");
    let order = engine.place_coffee_order();
    approve_payment(engine, role, &order["order_id"], payment_id);
}

/// Uses a payment id twice in each way that is not a reuse.
fn pay_without_reuse(engine: &mut TestEngine) {
    for role in [Role::Terminal, Role::Terminal, Role::Kiosk, Role::Payments] {
        place_and_pay(engine, role, "1");
    }
    engine.create_store("t");
    for store_id in ["s", "t"] {
        engine.add_to_cart_with(MEMBER_CART, "coffee", 1, json!({"store_id": store_id}));
    }
    for order in engine.call_ok("cart.checkout", build_cart_params(MEMBER_CART))["orders"]
        .as_array()
        .unwrap()
    {
        approve_payment(engine, Role::Payments, &order["order_id"], "one-checkout");
    }
}

#[test]
fn reused_payment_id_raises_alert_and_fails_audit() {
    for steps_between in ["", "checkpoint", "checkpoint crash"] {
        let mut engine = TestEngine::with_store();
        pay_without_reuse(&mut engine);
        place_and_pay(&mut engine, Role::Payments, "reused");
        for step in steps_between.split_whitespace() {
            if step == "crash" { engine.crash_and_restart() } else { engine.checkpoint_and_evict() }
        }
        place_and_pay(&mut engine, Role::Payments, "reused");
        engine.crash_and_restart();
        engine.advance_time(seconds(5));
        engine.wait_until(|| engine.list_alerts("payment_reused") != json!([]));
        assert_eq!(
            collect_field(&engine.list_alerts("payment_reused"), "subject"),
            json!(["reused"])
        );
        assert_eq!(collect_field(&engine.stop_and_audit(), "subject"), json!(["reused"]));
    }
}

#[test]
fn audit_finds_reuse_that_is_not_yet_archived() {
    let mut engine = TestEngine::with_store();
    pay_without_reuse(&mut engine);
    for _ in 0..2 {
        place_and_pay(&mut engine, Role::Payments, "reused");
    }
    let findings = engine.stop_and_audit();
    assert_eq!(collect_field(&findings, "check"), json!(["payment"]));
    assert_eq!(collect_field(&findings, "subject"), json!(["reused"]));
}
