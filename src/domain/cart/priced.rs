//! Prices a cart for reading, with current prices and stock levels.

use std::sync::Arc;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Cart, CartId, CartLine, CartList};
use crate::domain::{
    CommandError, Currency, Money, Name, StoreId, Timestamp,
    menu::{LinePath, Menu},
    order::Line,
    pricing::{self, PricingInputs},
    store::Store,
};

/// An item whose stock count is at or below this threshold is `low`.
const LOW_STOCK_THRESHOLD: u64 = 5;

/// The stock count of an item whose stock is not tracked.
const UNLIMITED_STOCK: u64 = u64::MAX;
/// Read access to any store and its menu.
pub trait StoreLookup {
    /// Calls `read` with the store `store_id` and its menu, or returns a `not_found` error.
    fn with_store<T>(
        &self,
        store_id: &StoreId,
        read: impl FnOnce(&Store, &Menu) -> T,
    ) -> Result<T, CommandError>;
}

/// A cart with the current price and stock level of each line.
#[derive(Debug)]
pub struct PricedCart {
    pub cart_id: CartId,
    pub version: u64,
    pub expires_at: Option<Timestamp>,
    /// The amount that checkout would charge for the purchasable lines. `None` if the lines are in
    /// several currencies, or the sum is 2^53 or more.
    pub total: Option<Money>,
    pub currency: Option<Currency>,
    lines: Arc<Vec<CartLine>>,
    /// One entry for each of `lines`, sorted by `line_index`.
    current_prices: Vec<CurrentLinePrice>,
}

/// A cart line's current name, price and stock level.
#[derive(Debug)]
pub struct CurrentLinePrice {
    /// The line's index in the cart's `lines`.
    line_index: usize,
    pub name: Name,
    pub unit_price: Money,
    pub currency: Currency,
    pub stock: StockLevel,
}

/// Whether a cart line's item is currently available.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StockLevel {
    InStock,
    Low,
    SoldOut,
    Unavailable,
}

impl PricedCart {
    /// Returns the lines of all three lists, in id order.
    pub fn iter_lines(&self) -> impl ExactSizeIterator<Item = (&CartLine, &CurrentLinePrice)> {
        self.current_prices.iter().map(|price| (&self.lines[price.line_index], price))
    }
}

impl Cart {
    /// Prices this cart, whose id is `cart_id`, with the menus and inventories in `stores` at
    /// `now`.
    pub fn to_priced(
        &self,
        cart_id: &CartId,
        stores: &impl StoreLookup,
        now: Timestamp,
    ) -> PricedCart {
        let get_store_id = |index: &usize| &self.lines[*index].key.store_id;
        let mut line_indexes = Vec::from_iter(0..self.lines.len());
        line_indexes.sort_by_key(get_store_id);
        let mut current_prices = Vec::with_capacity(line_indexes.len());
        let mut sum = Some(0);
        for indexes in
            line_indexes.chunk_by(|first, second| get_store_id(first) == get_store_id(second))
        {
            let store_total = stores.with_store(get_store_id(&indexes[0]), |store, menu| {
                self.price_store_lines(indexes, store, menu, now, &mut current_prices)
            });
            let store_total = store_total.expect("a cart line's store is never removed");
            sum = sum.zip(store_total).map(|(sum, store_total)| sum + store_total.to_u128());
        }
        current_prices.sort_unstable_by_key(|price| price.line_index);
        let mut currencies = current_prices
            .iter()
            .filter(|price| self.lines[price.line_index].list == CartList::Cart)
            .map(|price| price.currency);
        let currency = currencies.next();
        let has_single_currency = currencies.all(|other| Some(other) == currency);
        PricedCart {
            cart_id: cart_id.clone(),
            version: self.version,
            expires_at: self.expires_at,
            total: sum.and_then(Money::from_u128).filter(|_| has_single_currency),
            currency: currency.filter(|_| has_single_currency),
            lines: self.lines.clone(),
            current_prices,
        }
    }

    /// Prices the lines at `line_indexes`, which all belong to `store`, and appends the results to
    /// `prices`. Returns the total of the purchasable lines, or `None` if it overflows.
    fn price_store_lines(
        &self,
        line_indexes: &[usize],
        store: &Store,
        menu: &Menu,
        now: Timestamp,
        prices: &mut Vec<CurrentLinePrice>,
    ) -> Option<Money> {
        let path = LinePath(None);
        let total_units: u64 =
            line_indexes.iter().map(|index| u64::from(self.lines[*index].quantity.0)).sum();
        let mut allocated_units = HashMap::default();
        let mut purchasable_lines = Vec::with_capacity(line_indexes.len());
        for &line_index in line_indexes {
            let line = &self.lines[line_index];
            let sku = &line.key.sku;
            let order_line =
                store.build_line(sku, &line.key.options, line.quantity, menu, path).ok();
            let name = get_line_name(line, order_line.as_ref(), menu);
            let unit_price =
                order_line.as_ref().map_or(line.price_at_add, |order_line| order_line.unit_price);
            let offered_line =
                order_line.filter(|order_line| store.check_offered(order_line, path, now).is_ok());
            let is_in_cart = line.list == CartList::Cart;
            let stock_count =
                store.inventory.get_count(sku).map_or(UNLIMITED_STOCK, |count| count.0);
            let units = u64::from(line.quantity.0);
            let mut has_stock = units <= stock_count;
            // Several lines may share one stock count. The map is needed only if they could exceed
            // it.
            if is_in_cart && offered_line.is_some() && stock_count < total_units {
                let allocated: &mut u64 = allocated_units.entry(sku).or_default();
                has_stock = *allocated + units <= stock_count;
                if has_stock {
                    *allocated += units;
                }
            }
            let stock = if offered_line.is_none() {
                StockLevel::Unavailable
            } else if stock_count == 0 {
                StockLevel::SoldOut
            } else if has_stock && stock_count > LOW_STOCK_THRESHOLD {
                StockLevel::InStock
            } else {
                StockLevel::Low
            };
            if is_in_cart && has_stock {
                purchasable_lines.extend(offered_line);
            }
            let currency = store.config.currency;
            prices.push(CurrentLinePrice { line_index, name, unit_price, currency, stock });
        }

        let inputs = PricingInputs {
            discount: Money::ZERO,
            tax_method: store.config.get_tax().get_method(),
            fees: if purchasable_lines.is_empty() { 0 } else { store.config.sum_default_fees() },
            tip: Money::ZERO,
        };
        pricing::compute_charges(&mut purchasable_lines, &inputs).ok().map(|charges| charges.total)
    }
}

/// Returns the name to show for `line`. `order_line` is `None` if the line is no longer valid on
/// `menu`; if its item has been removed, the name is the one at add time, or else the SKU.
fn get_line_name(line: &CartLine, order_line: Option<&Line>, menu: &Menu) -> Name {
    if let Some(order_line) = order_line {
        return order_line.name.clone();
    }
    let menu_name = menu.find_item(&line.key.sku, "").ok().map(|entry| &entry.item.name);
    let name = menu_name.or(line.price_snapshot.as_ref().map(|snapshot| &snapshot.name));
    name.map_or_else(|| (*line.key.sku).into(), Name::clone)
}
