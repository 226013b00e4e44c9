//! Authorization: which requests a caller may send, and which fields of a result it may see. An
//! order's actor checks access to that order.

use crate::{
    domain::{CommandError, CustomerId, Identity, Money, Role, StoreId, cart::CartId},
    engine::{CartRequest, Request, StoreRequest},
    protocol::{CommandResult, outputs::StoreOutput},
};

const MAX_ADMIN_REQUEST_BYTES: usize = 4 << 20;
const MAX_REQUEST_BYTES: usize = 256 << 10;

/// Returns the size of the largest request that `role` may send.
pub fn get_max_request_bytes(role: Role) -> usize {
    if role == Role::Admin { MAX_ADMIN_REQUEST_BYTES } else { MAX_REQUEST_BYTES }
}

/// Fails unless `role` is the admin or one of the `allowed_roles` of `command_name`.
pub fn check_role(
    command_name: &str,
    allowed_roles: &[Role],
    role: Role,
) -> Result<(), CommandError> {
    if role == Role::Admin || allowed_roles.contains(&role) {
        return Ok(());
    }
    Err(CommandError::forbidden(format!("role `{role}` may not call `{command_name}`")))
}

/// Restricts `request` to the store or the cart of `identity`. It fills in the caller's own store or
/// customer id where the request omits it.
pub fn authorize_request(request: &mut Request, identity: &Identity) -> Result<(), CommandError> {
    use Request::*;
    let is_shopper = identity.caller.role.is_shopper();
    match request {
        Store(store_id, StoreRequest::PlaceOrder(order, _)) if is_shopper => {
            check_store(store_id, identity)?;
            check_shopper_prices(order.discount, order.fees.len())?;
            restrict_customer(&mut order.customer_id, identity)
        }
        Store(store_id, _) => check_store(store_id, identity),
        Cart(cart_id, _) if is_shopper && identity.cart_id.as_ref() != Some(cart_id) => {
            Err(CommandError::not_found("cart", cart_id))
        }
        Cart(_, CartRequest::CheckOut(checkout, _)) if is_shopper => {
            check_shopper_prices(checkout.discount, checkout.fees.len())?;
            restrict_customer(&mut checkout.customer_id, identity)
        }
        ListOrders(query, _) if is_shopper => restrict_customer(&mut query.customer_id, identity),
        ListOrders(query, _) => restrict_store(&mut query.store_id, identity),
        ListLedger(query, _) => restrict_store(&mut query.store_id, identity),
        // There is no catch-all arm, so that each new request needs a decision here.
        Cart(..)
        | Order(..)
        | MergeCart(..)
        | PutMenu(..)
        | GetMenu(..)
        | ListStores(_)
        | WriteToken(..)
        | ListTokens(_)
        | ListAlerts(_)
        | ClearAlert(..)
        | ListSinks(_)
        | ResolveDeadLetters(..)
        | GetStats(..)
        | GetCaller(_)
        | InvalidReport(_) => Ok(()),
    }
}

/// Fails if `identity` belongs to a store other than `store_id`.
fn check_store(store_id: &StoreId, identity: &Identity) -> Result<(), CommandError> {
    match &identity.store_id {
        Some(own_store_id) if own_store_id != store_id => Err(CommandError::forbidden(format!(
            "this token is for store {own_store_id}, not store {store_id}"
        ))),
        _ => Ok(()),
    }
}

/// Defaults `store_id` to the store of `identity`, and fails if it names another store.
fn restrict_store(store_id: &mut Option<StoreId>, identity: &Identity) -> Result<(), CommandError> {
    match store_id {
        Some(store_id) => return check_store(store_id, identity),
        None => store_id.clone_from(&identity.store_id),
    }
    Ok(())
}

/// Fails if a customer or a guest has set a `discount` or any fee.
fn check_shopper_prices(discount: Option<Money>, fee_count: usize) -> Result<(), CommandError> {
    if discount > Some(Money::ZERO) || fee_count > 0 {
        return Err(CommandError::forbidden(
            "a customer or a guest may not set `discount` or `fees`",
        ));
    }
    Ok(())
}

/// Sets `customer_id` to the id of `shopper`, and fails if it names another customer.
fn restrict_customer(
    customer_id: &mut Option<CustomerId>,
    shopper: &Identity,
) -> Result<(), CommandError> {
    let own_id = match &shopper.cart_id {
        Some(CartId::User(user_id)) => Some(user_id),
        _ => None,
    };
    if let Some(requested_id) = customer_id
        && own_id != Some(requested_id)
    {
        let message = format!("customer_id {requested_id} is not the caller's own");
        return Err(CommandError::forbidden(message));
    }
    *customer_id = own_id.cloned();
    Ok(())
}

/// Removes from `result` the fields that `role` may not see.
pub fn redact_result(mut result: CommandResult, role: Role) -> CommandResult {
    if !role.is_shopper() {
        return result;
    }
    if let Err(CommandError::OutOfStock { available, .. }) = &mut result {
        *available = None;
    }
    if let Ok(response) = &mut result
        && let Some(store) = response.downcast_mut::<StoreOutput>()
    {
        store.status.pause_reason = None;
    }
    result
}
