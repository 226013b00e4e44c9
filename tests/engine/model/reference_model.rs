//! The expected orders, carts, stock and ledger, computed only from acknowledged calls.

use std::{cmp::Reverse, collections::BTreeMap, mem};

use crate::harness::*;

pub const PRODUCTS: [Product; 2] =
    [Product { sku: "coffee", price: 4500 }, Product { sku: "bread", price: 3500 }];
pub const INITIAL_STOCK: u64 = 1_000_000;
const LIST_LIMIT: usize = 1000;

pub struct Product {
    pub sku: &'static str,
    price: u64,
}

/// A quantity for each of `PRODUCTS`.
type Quantities = [u64; PRODUCTS.len()];

pub struct Call {
    pub method: &'static str,
    pub params: Value,
}

#[derive(Default)]
pub struct ReferenceModel {
    /// In the order of the calls that placed them. The order of ids depends on thread timing, so
    /// the generator must not use it.
    pub orders: Vec<Order>,
    carts: BTreeMap<String, Quantities>,
}

pub struct Order {
    pub id: String,
    pub status: &'static str,
    /// The cart that gets the order's lines back if the payment fails.
    pub cart_id: Option<String>,
    quantities: Quantities,
    payment_count: u64,
    refunded_amount: u64,
}

impl ReferenceModel {
    pub fn count_cart_units(&self, cart_id: &str) -> u64 {
        self.carts.get(cart_id).map_or(0, |quantities| quantities.iter().sum())
    }

    /// Applies `call`, which the engine acknowledged with `result`.
    pub fn apply_call(&mut self, call: &Call, result: &Value) {
        let params = &call.params;
        match call.method {
            "order.place" => self.insert_order(result, sum_quantities(&params["lines"]), None),
            "cart.add" => add_quantities(
                self.get_cart_mut(&params["cart_id"]),
                sum_quantities(&json!([params])),
            ),
            "cart.merge" => {
                let quantities = mem::take(self.get_cart_mut(&params["from"]));
                add_quantities(self.get_cart_mut(&params["cart_id"]), quantities);
                let guest_cart_id = Some(to_string(&params["from"]));
                for order in self.orders.iter_mut().filter(|order| order.cart_id == guest_cart_id) {
                    order.cart_id = Some(to_string(&params["cart_id"]));
                }
            }
            "cart.checkout" => {
                let quantities = mem::take(self.get_cart_mut(&params["cart_id"]));
                self.insert_order(
                    &result["orders"][0],
                    quantities,
                    Some(to_string(&params["cart_id"])),
                );
            }
            _ => self.apply_order_command(call),
        }
    }

    fn apply_order_command(&mut self, call: &Call) {
        let order =
            self.orders.iter_mut().find(|order| call.params["order_id"] == order.id).unwrap();
        match call.method {
            "payment.approve" => {
                order.payment_count += 1;
                if order.status == "PENDING_PAYMENT" {
                    order.status = "PENDING_STORE_ACCEPT";
                } else {
                    order.refunded_amount += order.compute_total();
                }
            }
            "payment.decline" => order.fail_payment(&mut self.carts),
            "order.reject" => {
                order.status = "REFUND_IN_PROGRESS";
                order.refunded_amount += order.compute_total();
            }
            "order.accept" => order.status = "ACCEPTED",
            "order.ready" => order.status = "READY_FOR_PICKUP",
            "order.pickup" => order.status = "COMPLETED",
            "refund.request" => order.refunded_amount += call.params["amount"].as_u64().unwrap(),
            method => panic!("the reference model does not implement {method}"),
        }
    }

    pub fn time_out_unpaid_orders(&mut self) {
        for order in self.orders.iter_mut().filter(|order| order.status == "PENDING_PAYMENT") {
            order.fail_payment(&mut self.carts);
        }
    }

    fn get_cart_mut(&mut self, cart_id: &Value) -> &mut Quantities {
        self.carts.entry(to_string(cart_id)).or_default()
    }

    fn insert_order(&mut self, result: &Value, quantities: Quantities, cart_id: Option<String>) {
        let id = to_string(&result["order_id"]);
        assert!(self.orders.iter().all(|order| order.id != id), "duplicate order id {id}");
        let status = "PENDING_PAYMENT";
        self.orders.push(Order {
            id,
            status,
            cart_id,
            quantities,
            payment_count: 0,
            refunded_amount: 0,
        });
    }

    /// Asserts that every read from `engine` agrees with this model.
    pub fn assert_matches(&self, engine: &TestEngine) {
        let calls = self.orders.iter().map(|order| ("order.get", json!({"order_id": order.id})));
        for (order, result) in self.orders.iter().zip(engine.call_concurrently(calls)) {
            let actual = result
                .unwrap_or_else(|error| panic!("acknowledged order {} is lost: {error}", order.id));
            order.assert_matches(&actual);
        }
        for (cart_id, quantities) in &self.carts {
            assert_eq!(
                sum_quantities(&engine.get_cart(cart_id)["lines"]),
                *quantities,
                "cart {cart_id}"
            );
        }
        self.assert_stock_matches(engine);
        self.assert_order_list_matches(engine);
        let ledger = engine.call_ok("ledger.list", json!({"business_day": "2027-02-01"}));
        let paid_amount: u64 = self.orders.iter().map(Order::compute_paid_amount).sum();
        assert_eq!(ledger["totals"][0]["paid"].as_u64().unwrap_or(0), paid_amount);
    }

    fn assert_stock_matches(&self, engine: &TestEngine) {
        let mut reserved = Quantities::default();
        for order in &self.orders {
            if !["PAYMENT_FAILED", "REFUND_IN_PROGRESS"].contains(&order.status) {
                add_quantities(&mut reserved, order.quantities);
            }
        }
        let expected = PRODUCTS
            .iter()
            .zip(reserved)
            .map(|(product, count)| (product.sku, INITIAL_STOCK - count));
        assert_eq!(engine.get_stock(), Value::from_iter(expected));
    }

    fn assert_order_list_matches(&self, engine: &TestEngine) {
        let page = engine.call_ok("order.list", json!({"store_id": "s", "limit": LIST_LIMIT}));
        let mut newest_first = Vec::from_iter(&self.orders);
        newest_first.sort_by_key(|order| Reverse(&order.id));
        newest_first.truncate(LIST_LIMIT);
        let expected_ids = Value::from_iter(newest_first.iter().map(|order| order.id.as_str()));
        let expected_statuses = Value::from_iter(newest_first.iter().map(|order| order.status));
        assert_eq!(collect_field(&page["orders"], "order_id"), expected_ids);
        assert_eq!(collect_field(&page["orders"], "status"), expected_statuses);
    }
}

impl Order {
    pub fn compute_total(&self) -> u64 {
        self.quantities
            .iter()
            .zip(PRODUCTS)
            .map(|(quantity, product)| quantity * product.price)
            .sum()
    }

    fn compute_paid_amount(&self) -> u64 {
        self.payment_count * self.compute_total()
    }

    /// Ends the order unpaid, and restores its lines to its cart in `carts`.
    fn fail_payment(&mut self, carts: &mut BTreeMap<String, Quantities>) {
        self.status = "PAYMENT_FAILED";
        if let Some(cart_id) = &self.cart_id {
            add_quantities(carts.get_mut(cart_id).unwrap(), self.quantities);
        }
    }

    /// Asserts that `actual`, a result of `order.get`, agrees with this order.
    fn assert_matches(&self, actual: &Value) {
        let sum_amounts = |field: &str| -> u64 {
            let entries = actual[field].as_array().unwrap();
            entries.iter().map(|entry| entry["amount"].as_u64().unwrap()).sum()
        };
        assert_eq!(actual["status"], self.status, "{actual}");
        assert_eq!(sum_quantities(&actual["lines"]), self.quantities, "{actual}");
        assert_eq!(sum_amounts("payments"), self.compute_paid_amount(), "{actual}");
        assert_eq!(sum_amounts("refunds"), self.refunded_amount, "{actual}");
    }
}

fn add_quantities(totals: &mut Quantities, quantities: Quantities) {
    for (total, quantity) in totals.iter_mut().zip(quantities) {
        *total += quantity;
    }
}

/// Returns the total quantity of each product in the JSON array `lines`.
fn sum_quantities(lines: &Value) -> Quantities {
    PRODUCTS.map(|product| {
        let product_lines =
            lines.as_array().unwrap().iter().filter(|line| line["sku"] == product.sku);
        product_lines.map(|line| line["quantity"].as_u64().unwrap()).sum()
    })
}

fn to_string(value: &Value) -> String {
    value.as_str().unwrap().into()
}
