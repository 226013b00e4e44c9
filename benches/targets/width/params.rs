//! Builders for the parameters of individual calls.

use serde_json::{Value, json};

/// Returns a random UUID, for an idempotency key or a cart id.
pub fn generate_id() -> String {
    uuid::Uuid::from_u128(rand::random()).to_string()
}

/// Returns parameters that select the first store.
pub fn build_store_params() -> Value {
    json!({"store_id": "0"})
}

/// Returns `order.place` parameters for the first `line_count` menu items at the first store.
pub fn build_order_params(line_count: u64) -> Value {
    let lines = (0..line_count).map(|sku| json!({"sku": sku.to_string(), "quantity": 1}));
    json!({"idempotency_key": generate_id(), "store_id": "0", "lines": Vec::from_iter(lines)})
}

/// Returns `cart.add` parameters that add `sku` from the first store to the cart `cart_id`.
pub fn build_cart_add_params(cart_id: &str, sku: u64) -> Value {
    json!({
        "idempotency_key": generate_id(), "cart_id": cart_id,
        "store_id": "0", "sku": sku.to_string(), "quantity": 1,
    })
}
