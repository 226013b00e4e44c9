//! No response is sent before its record is durable, and no acknowledged change is lost.

use docket_wal::sim::{Fault, SimDisk};

use crate::harness::*;

#[test]
fn responses_wait_for_commit_of_the_changes_they_reveal() {
    let engine = TestEngine::with_store();
    engine.set_stock("bread", 1);
    let order = engine.place_coffee_order();
    let unrelated_order = engine.place_coffee_order();
    let approval = with_fields(
        engine.build_params(&order, "payment.approve"),
        json!({"idempotency_key": "k"}),
    );
    engine.add_to_cart(MEMBER_CART, "bread", 1);
    engine.disk.set_syncs_blocked(true);
    let mut pending = [
        ("payment.approve", approval.clone()),
        ("payment.approve", approval),
        ("order.get", order.clone()),
        ("payment.decline", order),
        ("order.place", build_order(&[("bread", 1)])),
        ("order.place", build_order(&[("bread", 1)])),
        ("stock.get", json!({"store_id": "s"})),
        ("menu.put", with_fields(build_menu(), json!({"menu_id": "new"}))),
        ("menu.get", json!({"menu_id": "new"})),
        ("store.put", with_fields(build_store(), json!({"store_id": "t"}))),
        ("store.get", json!({"store_id": "t"})),
        ("store.list", json!({})),
        ("cart.get", build_cart_params(MEMBER_CART)),
        ("cart.checkout", build_cart_params(MEMBER_CART)),
        (
            "cart.add",
            json!({"cart_id": GUEST_CART, "store_id": "s", "sku": "coffee", "quantity": 1}),
        ),
        ("cart.merge", json!({"cart_id": "user:other", "from": GUEST_CART})),
        ("cart.get", build_cart_params(GUEST_CART)),
        ("token.create", json!({"name": "new", "role": "viewer"})),
        ("token.list", json!({})),
    ]
    .map(|(method, params)| {
        let response = engine.send_request(method, params);
        engine.run_until_idle();
        (method, response)
    });
    assert_eq!(
        engine.get_status(&unrelated_order),
        "PENDING_PAYMENT",
        "a read of committed state must not wait"
    );
    for (method, response) in &mut pending {
        assert!(response.try_recv().is_err(), "{method} responded before the commit");
    }
    engine.disk.set_syncs_blocked(false);
    assert_eq!(
        pending
            .into_iter()
            .filter_map(|(_, response)| engine.wait_for_response(response).ok())
            .count(),
        17
    );
}

#[test]
fn error_response_waits_for_commit_of_menu_change() {
    let engine = TestEngine::with_store();
    engine.disk.set_syncs_blocked(true);
    let _pending_put = engine.send_request("menu.put", json!({"menu_id": "m", "items": []}));
    let mut pending_order = engine.send_request("order.place", build_order(&[("coffee", 1)]));
    engine.run_until_idle();
    assert!(pending_order.try_recv().is_err());
    engine.disk.set_syncs_blocked(false);
    assert_eq!(engine.wait_for_response(pending_order).unwrap_err()["code"], "unknown_item");
}

/// In the script, the `order_id` to replace with the id of the most recently placed order.
const LAST_ORDER_ID: &str = "$";

/// Returns calls that set up a store, then place, pay for and resolve eight orders.
fn build_script() -> Vec<(&'static str, Value)> {
    let order = json!({"order_id": LAST_ORDER_ID});
    let large_note = json!({"note": "x".repeat(1000)});
    let approval = with_fields(order.clone(), json!({"payment_id": "p", "amount": 3500}));
    let mut calls = vec![
        ("menu.put", build_menu()),
        ("store.put", build_store()),
        ("stock.set", json!({"store_id": "s", "sku": "bread", "count": 9})),
    ];
    for method in ["order.accept", "order.reject", "order.cancel", "order.fail"].repeat(2) {
        let place_params = with_fields(build_order(&[("bread", 1)]), large_note.clone());
        calls.extend([
            ("order.place", place_params),
            ("payment.approve", approval.clone()),
            (method, order.clone()),
        ]);
    }
    calls
}

/// Starts an engine on `disk` and sends the whole script, as a client that retries every call does.
/// Asserts that each result in `acknowledged` is replayed, and appends the new results to it.
/// Returns false if a disk fault stopped the run. `context` is the message of a failed assertion.
fn run_script(disk: &SimDisk, acknowledged: &mut Vec<Value>, context: &str) -> bool {
    let engine = match TestEngine::recover_from_log(disk.clone(), get_start_time()) {
        Err(error) if matches!(error.downcast_ref(), Some(docket_wal::Error::Io { .. })) => {
            return false;
        }
        engine => engine.expect(context),
    };
    let mut order_id = Value::Null;
    for (index, (method, mut params)) in build_script().into_iter().enumerate() {
        params["idempotency_key"] = json!(index.to_string());
        if params["order_id"] == LAST_ORDER_ID {
            params["order_id"] = order_id;
        }
        let Some(result) = engine.try_wait_for_response(engine.send_request(method, params)) else {
            return false;
        };
        let result = result.expect(context);
        order_id = result["order_id"].clone();
        match acknowledged.get(index) {
            Some(first_result) => {
                assert_eq!(result, as_replayed(first_result), "{context}")
            }
            None => acknowledged.push(result),
        }
    }
    assert_eq!(engine.get_stock(), json!({"bread": 7}), "{context}");
    assert_eq!(acknowledged.last().unwrap()["pickup_number"], 8, "{context}");
    true
}

#[test]
fn fault_at_every_disk_operation_and_during_recovery_loses_no_acknowledged_call() {
    for fault in [Fault::Crash, Fault::IoError] {
        let run_until_fault = |disk: &SimDisk, operation| {
            let mut acknowledged = Vec::new();
            run_script(disk, &mut acknowledged, &format!("{fault:?} at {operation}"));
            acknowledged
        };
        let operation_count = inject_fault_at_each_operation(
            &SimDisk::new(1),
            fault,
            run_until_fault,
            |disk, first_operation, acknowledged| {
                let recover = |disk: &SimDisk, _| {
                    drop(TestEngine::recover_from_log(disk.clone(), get_start_time()))
                };
                let finish_script = |disk, second_operation, ()| {
                    let context = format!(
                        "{fault:?} at {first_operation}, then a crash at {second_operation}"
                    );
                    assert!(run_script(&disk, &mut acknowledged.clone(), &context), "{context}");
                };
                assert!(
                    inject_fault_at_each_operation(&disk, Fault::Crash, recover, finish_script) > 0
                );
            },
        );
        assert!(operation_count > 2 * build_script().len() as u64);
    }
}

#[test]
fn stock_is_returned_exactly_once_at_every_crash_point() {
    let engine = TestEngine::with_store();
    engine.set_stock("bread", 1);
    let order = engine.place_order(build_order(&[("bread", 1)]));
    let closing_methods = ["payment.decline", "order.cancel", "timeout"];
    for first_index in 0..closing_methods.len() {
        let close_order = |disk: &SimDisk, _| {
            let engine = TestEngine::recover_from_log(disk.clone(), get_start_time()).ok()?;
            for method in
                closing_methods.iter().cycle().skip(first_index).take(closing_methods.len())
            {
                match *method {
                    "timeout" => engine.advance_time_without_running(seconds(60)),
                    method => drop(engine.send_request(method, order.clone())),
                }
            }
            engine.try_wait_for_response(engine.send_request("order.get", order.clone()))
        };
        let check = |disk, operation, observed_result: Option<CallResult>| {
            let engine = TestEngine::recover_from_log(disk, get_start_time()).unwrap();
            assert!(
                observed_result.is_none_or(|result| result == Ok(engine.get_order(&order))),
                "crash at {operation}"
            );
            engine.advance_time(seconds(60));
            assert_eq!(engine.get_order(&order)["version"], 2, "crash at {operation}");
            assert_eq!(engine.get_stock(), json!({"bread": 1}), "crash at {operation}");
        };
        assert!(inject_fault_at_each_operation(&engine.disk, Fault::Crash, close_order, check) > 2);
    }
}

#[test]
fn low_disk_space_rejects_new_orders_while_open_orders_finish() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let wait_for_storage_full = |is_full: bool| {
        let place_invalid_order =
            || engine.call("order.place", build_order(&[("tea", 1)])).unwrap_err();
        engine.wait_until(|| (place_invalid_order()["code"] == "storage_full") == is_full);
    };
    engine.disk.set_capacity(LOG_OPTIONS.reserve_bytes);
    wait_for_storage_full(true);
    engine.call_expect_error("order.place", build_order(&[("coffee", 1)]), "storage_full");
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    engine.disk.set_capacity(u64::MAX);
    wait_for_storage_full(false);
    engine.place_coffee_order();
}
