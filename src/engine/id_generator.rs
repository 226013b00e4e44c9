//! Generates the ids of orders, refunds and tokens. The same seed and times give the same ids.

use std::cell::{Cell, RefCell};

use rand::{RngExt, rngs::StdRng};
use uuid::Uuid;

use crate::domain::{OrderId, OrderRow, Timestamp};

pub struct IdGenerator {
    rng: RefCell<StdRng>,
    /// The last row allocated. The order with that row may still be in an unfinished checkout.
    last_order_row: Cell<OrderRow>,
}

impl IdGenerator {
    /// Returns a generator whose orders have rows after `last_order_row`.
    pub fn new(rng: StdRng, last_order_row: OrderRow) -> IdGenerator {
        IdGenerator { rng: RefCell::new(rng), last_order_row: Cell::new(last_order_row) }
    }

    /// Returns the id and the row of an order that is placed at `now`.
    pub fn allocate_order_id(&self, now: Timestamp) -> (OrderId, OrderRow) {
        let row = self.last_order_row.get().get_next(now);
        self.last_order_row.set(row);
        (OrderId::from_row(row, self.rng.borrow_mut().random()), row)
    }

    pub fn get_last_order_row(&self) -> OrderRow {
        self.last_order_row.get()
    }

    /// Makes the time in later order ids follow the wall clock from `now`, even if the clock has
    /// moved back. Returns a row that is below every later order's.
    pub fn reset_order_rows(&self, now: Timestamp) -> OrderRow {
        self.last_order_row.update(|row| row.reset_to(now));
        self.last_order_row.get()
    }

    /// Returns a UUIDv7 for a refund or a token that is created at `now`.
    pub fn generate_uuid(&self, now: Timestamp) -> Uuid {
        let random_bytes = self.rng.borrow_mut().random();
        uuid::Builder::from_unix_timestamp_millis(now.0 as u64, &random_bytes).into_uuid()
    }
}
