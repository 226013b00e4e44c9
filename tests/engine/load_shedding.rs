//! Load shedding, when more requests are pending than the engine admits.

use docket::engine::MAX_PENDING_REQUESTS;

use crate::harness::*;

#[test]
fn new_orders_are_shed_while_open_orders_finish() {
    let engine = TestEngine::with_store();
    let open_order = engine.place_coffee_order();
    engine.run_commands(&open_order, COMMANDS_TO_READY);
    engine.disk.set_syncs_blocked(true);
    let admitted_order = engine.send_request("order.place", build_order(&[("coffee", 1)]));
    let send_read = || engine.send_request("stock.get", json!({"store_id": "s"}));
    let pending_reads =
        Vec::from_iter(std::iter::repeat_with(send_read).take(MAX_PENDING_REQUESTS));

    let shed_params = with_fields(build_order(&[("bread", 1)]), json!({"idempotency_key": "k"}));
    engine.call_expect_error("order.place", shed_params.clone(), "overloaded");
    engine.call_expect_error("cart.checkout", build_cart_params(MEMBER_CART), "overloaded");
    let pending_pickup = engine.send_request("order.pickup", open_order);
    engine.disk.set_syncs_blocked(false);
    assert_eq!(engine.wait_for_response(pending_pickup).unwrap()["status"], "COMPLETED");
    assert_eq!(engine.wait_for_response(admitted_order).unwrap()["pickup_number"], 2);
    assert!(pending_reads.into_iter().all(|pending| engine.wait_for_response(pending).is_ok()));
    assert_has_fields(&engine.call_ok("order.place", shed_params), json!({"pickup_number": 3}));
}
