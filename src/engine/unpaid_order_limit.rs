//! Limits the unpaid orders of each customer and guest, because each one reserves stock and a slot.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::domain::{Caller, CallerName, CommandError};

const MAX_UNPAID_ORDERS: usize = 5;
const RETRY_AFTER_SECONDS: u64 = 60;

#[derive(Default)]
pub struct UnpaidOrderLimiter {
    order_counts: RefCell<HashMap<CallerName, usize>>,
}

impl UnpaidOrderLimiter {
    /// Fails if `caller` is a shopper, and `new_order_count` more orders would exceed the limit.
    pub fn check_limit(&self, caller: &Caller, new_order_count: usize) -> Result<(), CommandError> {
        if !caller.role.is_shopper() {
            return Ok(());
        }
        if new_order_count > MAX_UNPAID_ORDERS {
            let message = format!(
                "a customer can check out at most {MAX_UNPAID_ORDERS} stores at a time, \
                 got {new_order_count}"
            );
            return Err(CommandError::invalid_request("line_ids", message));
        }
        let order_count = self.order_counts.borrow().get(&caller.name).copied().unwrap_or(0);
        if order_count + new_order_count > MAX_UNPAID_ORDERS {
            return Err(CommandError::RateLimited {
                message: "a customer can have at most 5 unpaid orders; pay for one or cancel it",
                retry_after_seconds: RETRY_AFTER_SECONDS,
            });
        }
        Ok(())
    }

    pub fn add_order(&self, shopper: &CallerName) {
        *self.order_counts.borrow_mut().entry(shopper.clone()).or_default() += 1;
    }

    pub fn remove_order(&self, shopper: &CallerName) {
        let mut order_counts = self.order_counts.borrow_mut();
        if let Some(order_count @ 2..) = order_counts.get_mut(shopper) {
            *order_count -= 1;
        } else {
            order_counts.remove(shopper);
        }
    }
}
