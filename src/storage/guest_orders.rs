//! An index of the guests' orders that are not in the archive yet, so that a merge can find them.

use docket_wal::Lsn;
use foldhash::HashMap;
use uuid::Uuid;

use crate::domain::{OrderId, order::OrderDetails};

/// Maps each guest to their orders, each with the LSN of the record that placed it.
#[derive(Debug, Default)]
pub struct GuestOrders(HashMap<Uuid, Vec<(Lsn, OrderId)>>);

impl GuestOrders {
    /// Adds the order with `details`, placed at `lsn`, if it belongs to a guest.
    pub fn insert_order(&mut self, lsn: Lsn, details: &OrderDetails) {
        if let Some(guest_id) = details.customer.guest_id {
            self.0.entry(guest_id).or_default().push((lsn, details.order_id));
        }
    }

    pub fn list_orders(&self, guest_id: Uuid) -> Vec<OrderId> {
        let orders = self.0.get(&guest_id).into_iter().flatten();
        orders.map(|(_, order_id)| *order_id).collect()
    }

    /// Removes the orders that a checkpoint through `checkpoint_lsn` has saved.
    pub fn remove_saved(&mut self, checkpoint_lsn: Lsn) {
        self.0.retain(|_, orders| {
            orders.retain(|(lsn, _)| *lsn > checkpoint_lsn);
            !orders.is_empty()
        });
    }
}
