//! Shorthands for order commands. An `order` parameter is the object `{"order_id": …}`.

use super::{TestEngine, Value, build_order, json, with_fields};

impl TestEngine {
    /// Places an order with `params`, and returns `{"order_id": …}`.
    #[track_caller]
    pub fn place_order(&self, params: Value) -> Value {
        json!({"order_id": self.call_ok("order.place", params)["order_id"]})
    }

    pub fn place_coffee_order(&self) -> Value {
        self.place_order(build_order(&[("coffee", 1)]))
    }

    pub fn get_order(&self, order: &Value) -> Value {
        self.call_ok("order.get", order.clone())
    }

    pub fn get_status(&self, order: &Value) -> Value {
        self.get_order(order)["status"].take()
    }

    /// Returns well-formed parameters for `method` on `order`. They refer to payment `p1` and to
    /// the order's last refund, or to an unknown refund id if it has no refund.
    pub fn build_params(&self, order: &Value, method: &str) -> Value {
        let state = self.get_order(order);
        let last_refund = state["refunds"].as_array().unwrap().last();
        let refund_id = last_refund.map_or(&order["order_id"], |refund| &refund["refund_id"]);
        let fields = match method {
            "payment.begin" => json!({"payment_id": "p1"}),
            "payment.approve" => json!({"payment_id": "p1", "amount": state["total"]}),
            "refund.complete" => json!({"refund_id": refund_id}),
            "refund.record" => {
                json!({"payment_id": "p1", "amount": 1, "external_refund_id": "re-1"})
            }
            "refund.fail" => json!({"refund_id": refund_id, "permanent": true}),
            _ => json!({}),
        };
        with_fields(order.clone(), fields)
    }

    /// Calls each of the space-separated `methods` on `order`, and asserts that it succeeds.
    #[track_caller]
    pub fn run_commands(&self, order: &Value, methods: &str) {
        for method in methods.split_whitespace() {
            self.call_ok(method, self.build_params(order, method));
        }
    }
}
