//! Generates random calls that are valid in the reference model's current state.

use std::collections::BTreeSet;

use rand::{
    RngExt,
    rngs::Xoshiro256PlusPlus,
    seq::{IndexedRandom, IteratorRandom},
};

use super::reference_model::{Call, PRODUCTS, ReferenceModel};
use crate::harness::*;

const MAX_BATCH_SIZE: usize = 8;
/// A cart with this many units is not added to or merged into, which avoids the cart limits.
const MAX_CART_UNITS: u64 = 10;
const RECENT_ORDER_COUNT: usize = 4;

/// A call that must succeed.
struct Candidate {
    call: Call,
    /// The ids of the existing orders and carts that the call may change.
    affected_ids: Vec<String>,
}

/// Returns calls that affect disjoint orders and carts, so that they may run in any order. Their
/// idempotency keys count up from `first_key`.
pub fn generate_batch(
    model: &ReferenceModel,
    rng: &mut Xoshiro256PlusPlus,
    first_key: usize,
) -> Vec<Call> {
    let mut calls = Vec::new();
    let mut used_ids = BTreeSet::new();
    for _ in 0..MAX_BATCH_SIZE {
        if let Some(Candidate { call, affected_ids }) = generate_candidate(model, rng)
            && affected_ids.iter().all(|id| !used_ids.contains(id))
        {
            let key = (first_key + calls.len()).to_string();
            used_ids.extend(affected_ids);
            calls.push(Call { method: call.method, params: with_key(call.params, &key) });
        }
    }
    calls
}

/// Returns `None` if the randomly chosen call is not valid now.
fn generate_candidate(model: &ReferenceModel, rng: &mut Xoshiro256PlusPlus) -> Option<Candidate> {
    let sku = PRODUCTS.choose(rng)?.sku;
    let shopper_index = rng.random_range(0..4);
    let guest_cart_id = GUEST_CART.replace("001", &format!("00{shopper_index}"));
    // Two of the four guests merge into the same member cart.
    let member_cart_id = format!("user:{}", shopper_index % 3);
    let cart_id = [&guest_cart_id, &member_cart_id].choose(rng)?.to_string();
    let (method, params, affected_ids) = match rng.random_range(0..12) {
        0 => ("order.place", build_order(&[(sku, 1), ("bread", 2)]), Vec::new()),
        1..4 if model.count_cart_units(&cart_id) < MAX_CART_UNITS => {
            let params = json!({"cart_id": cart_id, "store_id": "s", "sku": sku, "quantity": 1});
            ("cart.add", params, vec![cart_id])
        }
        4 if model.count_cart_units(&member_cart_id) < MAX_CART_UNITS => {
            let params = json!({"cart_id": member_cart_id, "from": guest_cart_id});
            ("cart.merge", params, vec![member_cart_id, guest_cart_id])
        }
        1..6 if model.count_cart_units(&cart_id) == 0 => return None,
        1..6 => ("cart.checkout", build_cart_params(&cart_id), vec![cart_id]),
        6..10 => return generate_order_command(model, rng, RECENT_ORDER_COUNT),
        _ => return generate_order_command(model, rng, model.orders.len()),
    };
    Some(Candidate { call: Call { method, params }, affected_ids })
}

/// Returns a command for one of the last `order_count` orders, or `None` if it is not valid now.
fn generate_order_command(
    model: &ReferenceModel,
    rng: &mut Xoshiro256PlusPlus,
    order_count: usize,
) -> Option<Candidate> {
    let order = model.orders.iter().rev().take(order_count).choose(rng)?;
    let payment =
        json!({"payment_id": rng.random::<u64>().to_string(), "amount": order.compute_total()});
    let is_happy_path = rng.random_ratio(3, 4);
    let (method, fields) = match (order.status, is_happy_path) {
        ("PENDING_PAYMENT", true) | ("PAYMENT_FAILED", false) => ("payment.approve", payment),
        ("PENDING_PAYMENT", false) => ("payment.decline", json!({})),
        ("PENDING_STORE_ACCEPT", true) => ("order.accept", json!({})),
        ("PENDING_STORE_ACCEPT", false) => ("order.reject", json!({})),
        ("ACCEPTED", _) => ("order.ready", json!({})),
        ("READY_FOR_PICKUP", _) => ("order.pickup", json!({})),
        ("COMPLETED", false) => ("refund.request", json!({"amount": 1})),
        _ => return None,
    };
    let params = with_fields(fields, json!({"order_id": order.id}));
    let affected_ids = [&order.id].into_iter().chain(&order.cart_id).cloned().collect();
    Some(Candidate { call: Call { method, params }, affected_ids })
}
