//! The order workload that every server receives.

use super::bytes::{UuidText, format_uuid};

/// The price of every menu item.
pub const ITEM_PRICE: u64 = 4500;
/// The initial stock count of each item at each store.
pub const INITIAL_STOCK: u64 = 1_000_000;

/// One command in the lifecycle of an order.
pub struct Step {
    pub method: &'static str,
    /// The part of the HTTP path after the order id.
    pub route: &'static str,
    /// The name of the step in the Redis scripts and the PostgreSQL functions.
    pub event: &'static str,
    /// The status of the order after the step.
    pub status: &'static str,
}

/// The index of `order.place` in [`STEPS`].
pub const PLACE_STEP: usize = 0;
/// The index of `payment.approve` in [`STEPS`].
pub const PAYMENT_STEP: usize = 1;

/// The lifecycle of a completed order.
#[rustfmt::skip]
pub const STEPS: [Step; 6] = [
    Step { method: "order.place",     route: "",          event: "Checkout",          status: "PENDING_PAYMENT" },
    Step { method: "payment.approve", route: "/payments", event: "PaymentApproved",   status: "PENDING_STORE_ACCEPT" },
    Step { method: "order.accept",    route: "/accept",   event: "StoreAccepted",     status: "ACCEPTED" },
    Step { method: "order.start",     route: "/start",    event: "KdsStartedCooking", status: "IN_PREPARATION" },
    Step { method: "order.ready",     route: "/ready",    event: "PickupReady",       status: "READY_FOR_PICKUP" },
    Step { method: "order.pickup",    route: "/pickup",   event: "CustomerPickedUp",  status: "COMPLETED" },
];

/// Returns the steps that a store performs after the payment.
pub fn get_fulfillment_steps() -> &'static [Step] {
    &STEPS[PAYMENT_STEP + 1..]
}

/// The progress of one order or cart through its commands.
#[derive(Clone)]
pub struct Job {
    /// The sequence number of the job in its run. Redis and PostgreSQL use it as the order id.
    pub number: u64,
    pub step_index: usize,
    /// The order id that Docket assigned.
    pub order_id: UuidText,
}

impl Default for Job {
    fn default() -> Job {
        Job { number: 0, step_index: 0, order_id: [0; _] }
    }
}

/// The parameters of generated orders. Store ids and SKUs are numbers, starting at 0.
#[derive(Clone, Copy)]
pub struct OrderWorkload {
    pub store_count: u64,
    pub item_count: u64,
    /// The number of lines in each order.
    pub line_count: u64,
    /// The number of [`STEPS`] that each order goes through.
    pub step_count: usize,
}

impl OrderWorkload {
    /// The only workload that the Redis scripts and the PostgreSQL schema support.
    pub const DEFAULT: OrderWorkload =
        OrderWorkload { store_count: 200, item_count: 100, line_count: 3, step_count: STEPS.len() };

    /// Returns a random store id.
    pub fn pick_store(&self) -> u64 {
        rand::random_range(..self.store_count)
    }

    /// Returns a random SKU for line `line_index`. Each line has its own range of the menu, so the
    /// SKUs of an order are distinct and ascending.
    pub fn pick_item(&self, line_index: u64) -> u64 {
        let start = line_index * self.item_count / self.line_count;
        let end = (line_index + 1) * self.item_count / self.line_count;
        rand::random_range(start..end)
    }

    /// Returns the total price of each order.
    pub fn get_order_total(&self) -> u64 {
        ITEM_PRICE * self.line_count
    }
}

/// Returns a random customer id.
pub fn pick_customer() -> u64 {
    rand::random_range(..1_000_000)
}

/// Returns a random idempotency key.
pub fn generate_idempotency_key() -> UuidText {
    format_uuid(rand::random())
}
