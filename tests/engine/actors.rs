//! Starting and stopping actors, and the order in which pipelined requests take effect.

use std::iter;

use crate::harness::*;

/// More than the 256 messages that actix handles in one poll of a mailbox.
const QUEUED_REQUEST_COUNT: usize = 600;

#[test]
fn actor_of_closed_order_handles_every_queued_request_before_it_stops() {
    let engine = TestEngine::with_store();
    let order = engine.place_coffee_order();
    let reads = iter::repeat_n(("order.get", order.clone()), QUEUED_REQUEST_COUNT);
    let cancel = iter::once(("order.cancel", order.clone()));
    for result in engine.call_concurrently(cancel.chain(reads.clone())) {
        assert_eq!(result.unwrap()["status"], "CANCELED");
    }

    engine.checkpoint_and_evict();
    assert_eq!(engine.count_in_memory().orders, 0);
    for result in engine.call_concurrently(reads) {
        assert_eq!(result.unwrap()["status"], "CANCELED");
    }
    engine.run_until_idle();
    assert_eq!(engine.count_in_memory().orders, 0);
}

#[test]
fn rejected_first_put_creates_no_store_and_later_put_succeeds() {
    let engine = TestEngine::with_store();
    let store = with_fields(build_store(), json!({"store_id": "t"}));
    let results = engine.call_concurrently([
        ("store.put", with_fields(store.clone(), json!({"menu_id": "missing"}))),
        ("store.get", json!({"store_id": "t"})),
        ("store.put", store),
        ("store.get", json!({"store_id": "t"})),
    ]);
    let codes = results.into_iter().map(|result| result.err().map(|error| error["code"].clone()));
    assert_eq!(json!(Vec::from_iter(codes)), json!(["not_found", "not_found", null, null]));
}

#[test]
fn pipelined_setup_requests_take_effect_in_order() {
    let engine = TestEngine::with_store();
    // With three requests for each store, some of the dispatcher's batches end after a `store.put`.
    let calls = (0..QUEUED_REQUEST_COUNT / 3).flat_map(|index| {
        let id = format!("new-{index}");
        [
            ("menu.put", with_fields(build_menu(), json!({"menu_id": id}))),
            ("store.put", with_fields(build_store(), json!({"store_id": id, "menu_id": id}))),
            ("token.create", json!({"name": id, "role": "terminal", "store_id": id})),
        ]
    });
    for result in engine.call_concurrently(calls) {
        result.unwrap();
    }
}
