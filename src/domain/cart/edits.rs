//! Commands that add, update, move and remove cart lines.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Cart, CartChange, CartId, CartLine, CartLineId, CartList, LineKey, PriceSnapshot, StoreLookup,
};
use crate::domain::{
    CommandError, Member, Note, OptionId, Quantity, Sku, StoreId,
    menu::{LinePath, MAX_OPTIONS_PER_LINE},
    validation::{List, bounded_integer, deserialize_unit_variant},
};

/// A command that edits one cart's lines.
#[derive(Debug)]
pub enum CartEdit {
    Add(Box<AddLine>),
    Set(SetLine),
    Move(MoveLine),
    /// Empties the `cart` list. The `saved` and `wishlist` lists are unchanged.
    Clear,
}

/// The parameters of `cart.add`.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddLine {
    pub store_id: StoreId,
    pub sku: Sku,
    pub quantity: Quantity,
    #[serde(default)]
    pub options: List<OptionId, 0, MAX_OPTIONS_PER_LINE>,
    pub note: Option<Note>,
    /// The member who added the line. Allowed only in a group cart.
    pub added_by: Option<Member>,
}

bounded_integer!(QuantityOrZero(u8), "a quantity", 0, 99);

/// The parameters that set a cart line's quantity.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetLine {
    pub line_id: CartLineId,
    /// 0 removes the line.
    pub quantity: QuantityOrZero,
}

/// The parameters that move a cart line to another list.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveLine {
    pub line_id: CartLineId,
    #[serde(deserialize_with = "deserialize_unit_variant")]
    pub to: CartList,
}

impl Cart {
    /// Returns the change that `edit` makes to this cart, whose id is `cart_id`. `stores` supplies
    /// current prices.
    pub fn decide_edit(
        &self,
        cart_id: &CartId,
        edit: CartEdit,
        stores: &impl StoreLookup,
    ) -> Result<CartChange, CommandError> {
        Ok(match edit {
            CartEdit::Add(request) => self.decide_add(cart_id, *request, stores)?,
            CartEdit::Set(SetLine { line_id, quantity }) => {
                let line = self.get_line(line_id)?;
                let quantity = Quantity(quantity.0);
                if quantity.0 == 0 {
                    CartChange::from_removed([line_id])
                } else if quantity == line.quantity {
                    CartChange::default()
                } else {
                    CartChange::from_upserted(CartLine { quantity, ..line.clone() })
                }
            }
            CartEdit::Move(MoveLine { line_id, to }) => {
                let line = self.get_line(line_id)?;
                if line.list == to {
                    return Ok(CartChange::default());
                }
                let moved_line = self.combine_line(CartLine { list: to, ..line.clone() })?;
                let removed_line_id = (moved_line.line_id != line_id).then_some(line_id);
                CartChange {
                    upserted: vec![moved_line],
                    ..CartChange::from_removed(removed_line_id)
                }
            }
            CartEdit::Clear => {
                CartChange::from_removed(self.iter_list(CartList::Cart).map(|line| line.line_id))
            }
        })
    }

    /// Adds a line. A sold-out or suspended item can be added; the line's `stock` reports its
    /// state.
    fn decide_add(
        &self,
        cart_id: &CartId,
        request: AddLine,
        stores: &impl StoreLookup,
    ) -> Result<CartChange, CommandError> {
        let AddLine { store_id, sku, quantity, options, note, added_by } = request;
        if added_by.is_some() && !matches!(cart_id, CartId::Group(_)) {
            let message = format!("allowed only in a group cart, not in {cart_id}");
            return Err(CommandError::invalid_request("added_by", message));
        }
        let (price_at_add, snapshot) = stores.with_store(&store_id, |store, menu| {
            let priced_line = store.build_line(&sku, &options, quantity, menu, LinePath(None))?;
            let snapshot = PriceSnapshot::from_store(&priced_line, &store.config);
            Ok::<_, CommandError>((priced_line.unit_price, snapshot))
        })??;
        let line = self.combine_line(CartLine {
            line_id: CartLineId(self.last_line_id.saturating_add(1)),
            list: CartList::Cart,
            key: LineKey::new(store_id, sku, options.0, note, added_by),
            quantity,
            price_at_add,
            price_snapshot: None,
        })?;
        // The caller has just seen the current price, so it replaces the price of an existing line.
        Ok(CartChange::from_upserted(CartLine {
            price_at_add,
            price_snapshot: Some(snapshot),
            ..line
        }))
    }

    /// Returns `line` combined with the line that has the same key in the same list, or unchanged
    /// if there is no such line. Returns an error if the list or the quantity would exceed its
    /// limit.
    fn combine_line(&self, line: CartLine) -> Result<CartLine, CommandError> {
        let Some(existing) = self.iter_list(line.list).find(|other| other.key == line.key) else {
            let limit = line.list.get_max_lines();
            let has_capacity = self.iter_list(line.list).count() < limit;
            return if has_capacity {
                Ok(line)
            } else {
                Err(CommandError::CartLimit { unit: "lines in the target list", limit })
            };
        };

        let quantity = Quantity(existing.quantity.0 + line.quantity.0);
        if quantity > Quantity::MAX {
            return Err(CommandError::CartLimit {
                unit: "units per line",
                limit: Quantity::MAX.0.into(),
            });
        }
        let mut combined = CartLine { quantity, ..existing.clone() };
        if line.was_cheaper_than(existing) {
            combined.copy_price_from(&line);
        }
        Ok(combined)
    }
}
