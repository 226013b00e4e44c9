//! Order timeouts: their deadlines, races with commands, and restarts.

use std::time::Duration;

use docket::{
    domain::{Timestamp, order::Cause},
    storage::RecordPayload,
};

use crate::harness::*;

const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn each_timeout_fires_at_its_deadline_and_not_before() {
    let default_case = (json!({}), [60, 180, 1200]);
    let custom_case =
        (json!({"timeouts": {"payment": "5s", "accept": "7s", "pickup": "1h"}}), [5, 7, 3600]);
    for (settings, timeouts_seconds) in [default_case, custom_case] {
        let engine = TestEngine::with_store();
        engine.configure_store(settings);
        let cases = [
            ("", "PAYMENT_FAILED"),
            ("payment.approve", "REFUND_IN_PROGRESS"),
            (COMMANDS_TO_READY, "NO_SHOW"),
        ];
        for ((methods, final_status), timeout_seconds) in cases.into_iter().zip(timeouts_seconds) {
            let order = engine.place_coffee_order();
            engine.run_commands(&order, methods);
            let before = engine.get_order(&order);
            assert_eq!(
                before["deadline"],
                json!(engine.clock.now.get() + seconds(timeout_seconds))
            );
            engine.advance_time(seconds(timeout_seconds) - MILLISECOND);
            assert_eq!(engine.get_order(&order), before);
            engine.advance_time(MILLISECOND);
            let after = engine.get_order(&order);
            assert_has_fields(&after, json!({"status": final_status, "deadline": null}));
            let last_entry = after["timeline"].as_array().unwrap().last().unwrap();
            assert_has_fields(
                last_entry,
                json!({"cause": "timeout", "actor": "system", "at": before["deadline"]}),
            );
            assert_eq!(after["refunds"] != json!([]), final_status == "REFUND_IN_PROGRESS");
        }
    }
}

#[test]
fn each_of_100_orders_logs_either_accept_or_timeout_once() {
    let engine = TestEngine::with_store();
    let results =
        engine.call_concurrently((0..100).map(|_| ("order.place", build_order(&[("coffee", 1)]))));
    let orders: Vec<_> = results
        .into_iter()
        .map(|result| json!({"order_id": result.unwrap()["order_id"]}))
        .collect();
    let payment = json!({"payment_id": "p", "amount": 4500});
    engine.call_concurrently(
        orders.iter().map(|order| ("payment.approve", with_fields(order.clone(), payment.clone()))),
    );
    // The acceptances are still in their mailboxes when every deadline passes.
    let pending_accepts: Vec<_> = orders
        .iter()
        .step_by(2)
        .map(|order| engine.send_request("order.accept", order.clone()))
        .collect();
    engine.advance_time(seconds(180));
    for pending in pending_accepts {
        engine.wait_for_response(pending).unwrap();
    }
    engine.advance_time(seconds(3600));

    let timelines: Vec<_> = orders
        .iter()
        .map(|order| collect_field(&engine.get_order(order)["timeline"], "to"))
        .collect();
    let records = engine.read_log_records();
    for (index, (order, timeline)) in orders.iter().zip(timelines).enumerate() {
        let (cause, final_status) =
            [(Cause::Accept, "ACCEPTED"), (Cause::Timeout, "REFUND_IN_PROGRESS")][index % 2];
        assert_eq!(timeline, json!(["PENDING_PAYMENT", "PENDING_STORE_ACCEPT", final_status]));
        let causes = records.iter().filter_map(|record| match &record.payload {
            RecordPayload::Order { order_id, change, .. }
                if json!(order_id) == order["order_id"] =>
            {
                Some(change.cause)
            }
            _ => None,
        });
        assert_eq!(
            causes.filter(|cause| *cause != Cause::Reminder).collect::<Vec<_>>(),
            [Cause::ApprovePayment, cause]
        );
    }
}

#[test]
fn command_queued_before_timeout_wins() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    let accept = engine.send_request("order.accept", order.clone());
    engine.advance_time_without_running(seconds(180));

    assert_eq!(engine.wait_for_response(accept).unwrap()["status"], "ACCEPTED");
    assert_has_fields(
        &engine.get_order(&order),
        json!({"status": "ACCEPTED", "version": 3, "refusals": [], "refunds": []}),
    );
}

#[test]
fn command_queued_behind_timeout_fails() {
    let engine = TestEngine::with_store();
    // With stock to return, the timeout locks the order until the store has handled it.
    engine.set_stock("coffee", 1);
    let order = engine.place_coffee_order();
    engine.run_commands(&order, "payment.approve");
    engine.advance_time_without_running(seconds(180));
    let accept = engine.send_request("order.accept", order.clone());

    assert_eq!(engine.wait_for_response(accept).unwrap_err()["order_status"], "REFUND_IN_PROGRESS");
    assert_eq!(
        collect_field(&engine.get_order(&order)["refusals"], "cause"),
        json!(["order.accept"])
    );
    assert_eq!(engine.get_stock(), json!({"coffee": 1}));
}

#[test]
fn restart_grace_delays_only_deadlines_set_before_restart() {
    let mut engine = TestEngine::with_store();
    let [paid_order, unpaid_order, ready_order] = [(); 3].map(|()| engine.place_coffee_order());
    engine.run_commands(&paid_order, "payment.approve");
    engine.run_commands(&ready_order, COMMANDS_TO_READY);
    engine.configure_store(json!({"timeouts": {"payment": "1s"}}));
    engine.crash_and_restart_after(seconds(600));

    let new_order = engine.place_coffee_order();
    engine.advance_time(RESTART_GRACE - MILLISECOND);
    assert_eq!(engine.get_status(&new_order), "PAYMENT_FAILED");
    assert_eq!(engine.get_status(&unpaid_order), "PENDING_PAYMENT");
    engine.run_commands(&paid_order, "order.accept");
    engine.advance_time(MILLISECOND);
    assert_eq!(engine.get_status(&unpaid_order), "PAYMENT_FAILED");
    engine.advance_time(seconds(600) - RESTART_GRACE - MILLISECOND);
    assert_eq!(engine.get_status(&ready_order), "READY_FOR_PICKUP");
    engine.advance_time(MILLISECOND);
    assert_eq!(engine.get_status(&ready_order), "NO_SHOW");
}

#[test]
fn timers_ignore_wall_clock_jump() {
    for jump_hours in [-48, 48] {
        let engine = TestEngine::with_store();
        let order = engine.place_coffee_order();
        engine.clock.now.update(|now| Timestamp(now.0 + jump_hours * 3_600_000));
        engine.advance_time(seconds(59));
        assert_eq!(engine.get_status(&order), "PENDING_PAYMENT");
        engine.advance_time(seconds(1));
        assert_eq!(engine.get_status(&order), "PAYMENT_FAILED");
    }
}

#[test]
fn timeout_setting_change_keeps_existing_deadlines() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    engine.configure_store(json!({"timeouts": {"payment": "1s"}}));
    engine.advance_time(seconds(59));
    assert_eq!(engine.get_status(&order), "PENDING_PAYMENT");
}

#[test]
fn delivery_order_has_no_pickup_timeout() {
    let engine = TestEngine::with_store();
    let order = engine.place_order(build_coffee_order(json!({"fulfillment": "delivery"})));
    engine.run_commands(&order, COMMANDS_TO_READY);
    engine.advance_time(seconds(86_400));
    assert_has_fields(
        &engine.get_order(&order),
        json!({"status": "READY_FOR_PICKUP", "deadline": null}),
    );
}

#[test]
fn deactivated_orders_keep_deadlines_and_keys() {
    let engine = TestEngine::with_store();
    // More orders than the engine keeps active.
    let results =
        engine.call_concurrently((0..8300).map(|_| ("order.place", build_order(&[("coffee", 1)]))));
    let orders: Vec<_> = results
        .into_iter()
        .map(|result| json!({"order_id": result.unwrap()["order_id"]}))
        .collect();
    let payment = json!({"payment_id": "p", "amount": 4500, "idempotency_key": "k"});
    let build_approval_call =
        |order: &Value| ("payment.approve", with_fields(order.clone(), payment.clone()));
    let first_result =
        engine.call_concurrently(orders.iter().map(build_approval_call)).swap_remove(0).unwrap();

    assert_eq!(
        engine.call_ok("payment.approve", build_approval_call(&orders[0]).1),
        as_replayed(&first_result)
    );
    engine.run_commands(&orders[1], "order.accept");
    engine.advance_time(seconds(180));
    engine.wait_until(|| engine.get_status(orders.last().unwrap()) == "REFUND_IN_PROGRESS");
    let results = engine.call_concurrently(orders.iter().map(|order| ("order.get", order.clone())));
    for (index, result) in results.into_iter().enumerate() {
        let status = if index == 1 { "ACCEPTED" } else { "REFUND_IN_PROGRESS" };
        assert_has_fields(&result.unwrap(), json!({"status": status, "version": 3}));
    }
}
