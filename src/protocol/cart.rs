//! The JSON of a cart, and of the orders that a checkout placed.

use schemars::JsonSchema;
use serde::Serialize;

use super::order::{self, OrderSummary};
use crate::{
    domain::{
        Currency, Member, Money, Name, Note, OptionId, Quantity, Sku, StoreId, Timestamp,
        cart::{self, Adjustment, CartId, CartLineId, CurrentLinePrice, PricedCart, StockLevel},
    },
    storage::PlacedReceipt,
};

/// A cart, with current prices and stock levels.
#[derive(Serialize, JsonSchema)]
pub struct Cart<'a> {
    cart_id: &'a CartId,
    version: u64,
    /// The amount that checkout would charge for the purchasable lines. Null if the lines are in
    /// several currencies.
    total: Option<Money>,
    currency: Option<Currency>,
    expires_at: Option<Timestamp>,
    lines: Vec<CartLine<'a>>,
    saved: Vec<CartLine<'a>>,
    wishlist: Vec<CartLine<'a>>,
    /// The adjustments that a merge made. Present until the cart next changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    adjustments: Option<&'a [Adjustment]>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    replayed: bool,
}

/// A line in a cart.
#[derive(Serialize, JsonSchema)]
struct CartLine<'a> {
    line_id: CartLineId,
    store_id: &'a StoreId,
    sku: &'a Sku,
    name: &'a Name,
    options: &'a [OptionId],
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a Note>,
    #[serde(skip_serializing_if = "Option::is_none")]
    added_by: Option<&'a Member>,
    quantity: Quantity,
    unit_price: Money,
    price_at_add: Money,
    /// Present only if it differs from the cart's `currency`.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<Currency>,
    stock: StockLevel,
}

/// Returns the JSON of `cart`, with the `adjustments` of its last merge. `replayed` marks the
/// response to a retried request.
pub fn build_cart<'a>(
    cart: &'a PricedCart,
    adjustments: Option<&'a [Adjustment]>,
    replayed: bool,
) -> Cart<'a> {
    let &PricedCart { ref cart_id, version, expires_at, total, currency, .. } = cart;
    let mut lists = [Vec::with_capacity(cart.iter_lines().len()), Vec::new(), Vec::new()];
    for (line, price) in cart.iter_lines() {
        lists[line.list as usize].push(build_line(line, price, currency));
    }
    let [lines, saved, wishlist] = lists;
    Cart {
        cart_id,
        version,
        total,
        currency,
        expires_at,
        lines,
        saved,
        wishlist,
        adjustments,
        replayed,
    }
}

fn build_line<'a>(
    line: &'a cart::CartLine,
    price: &'a CurrentLinePrice,
    cart_currency: Option<Currency>,
) -> CartLine<'a> {
    let &CurrentLinePrice { ref name, unit_price, currency, stock, .. } = price;
    CartLine {
        line_id: line.line_id,
        store_id: &line.key.store_id,
        sku: &line.key.sku,
        name,
        options: &line.key.options,
        note: line.key.note.as_ref(),
        added_by: line.key.added_by.as_ref(),
        quantity: line.quantity,
        unit_price,
        price_at_add: line.price_at_add,
        currency: Some(currency).filter(|currency| Some(*currency) != cart_currency),
        stock,
    }
}

/// The orders that a checkout placed, one for each store.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Checkout")]
pub struct CheckoutResult<'a> {
    orders: Vec<OrderSummary<'a>>,
}

/// Returns the result of `cart.checkout`.
pub fn build_checkout_result(orders: &[(StoreId, PlacedReceipt)]) -> CheckoutResult<'_> {
    CheckoutResult {
        orders: orders
            .iter()
            .map(|(store_id, receipt)| order::build_placed_summary(store_id, receipt))
            .collect(),
    }
}
