//! Checkout: splits a cart's lines by store, and places one order at each store.

use std::collections::BTreeMap;

use super::{Cart, CartChange, CartId, CartLine, CartList};
use crate::domain::{
    CommandError, Money, OrderId, PriceIncrease, StoreId,
    menu::Menu,
    order::OrderDetails,
    pricing,
    store::{CheckOut, PlacementContext, RequestedLine, Store},
    validation::List,
};

/// A checkout in progress.
#[derive(Debug)]
pub struct Checkout {
    pub cart_id: CartId,
    request: CheckOut,
    /// The lines of each store whose order is not yet placed.
    lines_by_store: BTreeMap<StoreId, Vec<CheckoutLine>>,
    price_increases: Vec<PriceIncrease>,
    first_order_id: Option<OrderId>,
}

#[derive(Debug)]
struct CheckoutLine {
    /// The line's index in the `cart` list, for error paths.
    cart_index: u8,
    line: CartLine,
}

impl CheckoutLine {
    fn to_requested_line(&self) -> RequestedLine {
        let key = &self.line.key;
        RequestedLine {
            sku: key.sku.clone(),
            quantity: self.line.quantity,
            options: List(key.options.to_vec()),
            note: key.note.clone(),
            cart_index: Some(self.cart_index),
        }
    }
}

impl Cart {
    /// Validates `request` for this cart, whose id is `cart_id`. Returns the checkout, and the
    /// change to apply to the cart if every order is placed.
    pub fn begin_checkout(
        &self,
        cart_id: &CartId,
        mut request: CheckOut,
    ) -> Result<(Checkout, CartChange), CommandError> {
        if let CartId::User(user_id) = cart_id
            && request.customer_id.get_or_insert_with(|| user_id.clone()) != user_id
        {
            return Err(CommandError::invalid_request(
                "customer_id",
                format_args!("must be {:?}, the owner of the cart", &**user_id),
            ));
        }
        // Only lines restored from unpaid orders can take `saved` past its limit, so rejecting
        // further checkouts bounds the excess.
        let limit = CartList::Saved.get_max_lines();
        if self.iter_list(CartList::Saved).count() > limit {
            return Err(CommandError::CartLimit { unit: "saved lines; remove some first", limit });
        }
        for line_id in request.line_ids.iter().flat_map(|ids| ids.iter()) {
            if self.get_line(*line_id)?.list != CartList::Cart {
                let message =
                    format!("line {line_id} is in saved or wishlist; move it to the cart");
                return Err(CommandError::invalid_request("line_ids", message));
            }
        }
        let mut lines_by_store = BTreeMap::<_, Vec<_>>::new();
        let mut line_ids = Vec::new();
        for (line, cart_index) in self.iter_list(CartList::Cart).zip(0..) {
            if request.line_ids.as_ref().is_none_or(|ids| ids.contains(&line.line_id)) {
                lines_by_store
                    .entry(line.key.store_id.clone())
                    .or_default()
                    .push(CheckoutLine { cart_index, line: line.clone() });
                line_ids.push(line.line_id);
            }
        }
        let is_positive = |amount: Option<Money>| amount > Some(Money::ZERO);
        let single_store_fields = [
            ("discount", is_positive(request.discount)),
            ("fees", !request.fees.is_empty()),
            ("tip", is_positive(request.tip)),
        ];
        match (lines_by_store.len(), single_store_fields.iter().find(|(_, is_set)| *is_set)) {
            (0, _) => Err(CommandError::CartEmpty),
            (2.., Some((path, _))) => Err(CommandError::invalid_request(
                path,
                "cannot be split between stores; use line_ids to check out each store separately",
            )),
            _ => {
                let checkout = Checkout {
                    cart_id: cart_id.clone(),
                    request,
                    lines_by_store,
                    price_increases: Vec::new(),
                    first_order_id: None,
                };
                Ok((checkout, CartChange::from_removed(line_ids)))
            }
        }
    }
}

impl Checkout {
    /// Returns the store of the next order, or `None` if all orders are placed. Stores are visited
    /// in ascending id order, which prevents deadlock between checkouts.
    pub fn get_next_store_id(&self) -> Option<&StoreId> {
        self.lines_by_store.keys().next()
    }

    /// Builds the order for `store`, which must be the store that [`Checkout::get_next_store_id`]
    /// returned.
    pub fn place_next_order(
        &mut self,
        store: &Store,
        menu: &Menu,
        placement: PlacementContext<'_>,
    ) -> Result<OrderDetails, CommandError> {
        let (_, lines) = self.lines_by_store.pop_first().expect("the checkout has a next store");
        let requested_lines = lines.iter().map(CheckoutLine::to_requested_line).collect();
        let request = self.request.build_place_request(requested_lines);
        let mut details = store.place_order(placement, request, menu)?;
        details.checkout_id = Some(*self.first_order_id.get_or_insert(placement.order_id));
        details.customer.guest_id = self.cart_id.get_guest_id();
        details.customer.cart_id = Some(Box::new(self.cart_id.clone()));
        for (index, CheckoutLine { line, .. }) in lines.into_iter().enumerate() {
            let unit_price = details.lines[index].unit_price;
            let has_price_change = line.has_price_change(&details.lines[index], &details, store);
            let CartLine { line_id, key, price_at_add, .. } = line;
            details.lines[index].added_by = key.added_by;
            if has_price_change {
                self.price_increases.push(PriceIncrease {
                    line_id,
                    sku: key.sku,
                    price_at_add,
                    unit_price,
                });
            }
        }
        Ok(details)
    }

    /// Returns an error if `orders` cost more than the customer agreed to: more than
    /// `expected_total` or, if that is absent, more than any line cost when it was added.
    pub fn check_total(self, orders: &[&OrderDetails]) -> Result<(), CommandError> {
        let expected_total = self.request.expected_total;
        let has_mixed_currencies =
            orders.iter().any(|details| details.currency != orders[0].currency);
        if has_mixed_currencies && (expected_total.is_some() || !self.price_increases.is_empty()) {
            let message = "the stores' currencies differ, so there is no single total; \
                           use line_ids to check out each store separately";
            return Err(CommandError::invalid_request("expected_total", message));
        }
        let total =
            Money::from_u128(orders.iter().map(|details| details.charges.total.to_u128()).sum());
        let total = total.ok_or_else(|| pricing::build_overflow_error("line_ids"))?;
        if expected_total.map_or(self.price_increases.is_empty(), |expected| total <= expected) {
            return Ok(());
        }
        Err(CommandError::PriceChanged {
            total,
            expected_total,
            changes: Some(self.price_increases),
        })
    }
}
