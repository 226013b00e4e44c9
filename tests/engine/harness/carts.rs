//! Shorthands for cart commands.

use super::{TestEngine, Value, build_cart_params, json, with_fields};

impl TestEngine {
    /// Adds `quantity` units of `sku` from store `s` to `cart_id`, and returns the cart.
    #[track_caller]
    pub fn add_to_cart(&self, cart_id: &str, sku: &str, quantity: u8) -> Value {
        self.add_to_cart_with(cart_id, sku, quantity, json!({}))
    }

    /// Like [`Self::add_to_cart`], with `fields` added to the parameters.
    #[track_caller]
    pub fn add_to_cart_with(&self, cart_id: &str, sku: &str, quantity: u8, fields: Value) -> Value {
        let params = json!({"cart_id": cart_id, "store_id": "s", "sku": sku, "quantity": quantity});
        self.call_ok("cart.add", with_fields(params, fields))
    }

    /// Checks out `cart_id`, and returns `{"order_id": …}` for the first order.
    #[track_caller]
    pub fn check_out(&self, cart_id: &str) -> Value {
        let result = self.call_ok("cart.checkout", build_cart_params(cart_id));
        json!({"order_id": result["orders"][0]["order_id"]})
    }

    pub fn get_cart(&self, cart_id: &str) -> Value {
        self.call_ok("cart.get", build_cart_params(cart_id))
    }
}
