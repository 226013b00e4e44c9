//! The identity of an authenticated caller, and which orders it may access.

use super::{Caller, Role, StoreId, cart::CartId, order::Order};

/// An authenticated caller and the scope of its credentials.
#[derive(Clone, Debug)]
pub struct Identity {
    pub caller: Caller,
    /// The only store that the caller's token may access. `None` if it is not restricted to one store.
    pub store_id: Option<StoreId>,
    /// The caller's own cart, if the caller is a customer or a guest.
    pub cart_id: Option<CartId>,
    /// The guest cart that a customer had before logging in.
    pub guest_cart_id: Option<CartId>,
}

impl From<Caller> for Identity {
    fn from(caller: Caller) -> Identity {
        Identity { caller, store_id: None, cart_id: None, guest_cart_id: None }
    }
}

impl Identity {
    /// Returns the identity of the customer or guest who owns `cart_id`.
    pub fn from_cart_id(cart_id: CartId) -> Identity {
        let role = if cart_id.is_guest() { Role::Guest } else { Role::Customer };
        let caller = Caller { role, name: cart_id.to_string().as_str().into() };
        Identity { cart_id: Some(cart_id), ..caller.into() }
    }

    /// Returns whether the caller may access `order`. An inaccessible order is `not_found`.
    pub fn can_access_order(&self, order: &Order) -> bool {
        let details = &order.details;
        match self.caller.role {
            Role::Customer | Role::Guest => {
                self.cart_id.as_ref().is_some_and(|cart_id| details.customer.is_owner_of(cart_id))
            }
            Role::Kiosk if order.get_placing_caller() != self.caller => false,
            _ => self.store_id.as_ref().is_none_or(|store_id| *store_id == details.store_id),
        }
    }
}
