//! A cart line, and comparisons of the price at which it was added.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CartLineId, PriceSnapshot};
use crate::domain::{
    Member, Money, Note, OptionId, Quantity, Rate, Sku, StoreId,
    order::{Fulfillment, Line, MAX_LINES, OrderDetails},
    store::Store,
    tax::TaxMethod,
};

/// The maximum number of lines in `saved`, and separately in `wishlist`.
const MAX_SAVED_LINES: usize = 1000;

/// A line in one of a cart's lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CartLine {
    pub line_id: CartLineId,
    pub list: CartList,
    pub key: LineKey,
    pub quantity: Quantity,
    /// The unit price when the line was added. Combining two lines keeps the lower price, so that
    /// checkout still detects an increase.
    pub price_at_add: Money,
    /// The currency, tax and fees that applied to `price_at_add`. `None` in format version 1.
    pub price_snapshot: Option<PriceSnapshot>,
}

/// One of a cart's three lists. Only the lines in `cart` are checked out.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::EnumCount,
)]
#[serde(rename_all = "snake_case")]
pub enum CartList {
    Cart,
    Saved,
    Wishlist,
}

/// The fields that identify a line's content. Lines with equal keys in one list are combined.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LineKey {
    pub sku: Sku,
    pub store_id: StoreId,
    /// Sorted, so that the order of selection does not affect equality.
    pub options: Box<[OptionId]>,
    pub note: Option<Note>,
    pub added_by: Option<Member>,
}

impl LineKey {
    pub(super) fn new(
        store_id: StoreId,
        sku: Sku,
        mut options: Vec<OptionId>,
        note: Option<Note>,
        added_by: Option<Member>,
    ) -> LineKey {
        options.sort_unstable();
        let note = note.filter(|note| !note.is_empty());
        LineKey { sku, store_id, options: options.into(), note, added_by }
    }
}

impl CartList {
    pub(super) fn get_max_lines(self) -> usize {
        match self {
            CartList::Cart => MAX_LINES,
            CartList::Saved | CartList::Wishlist => MAX_SAVED_LINES,
        }
    }
}

impl CartLine {
    /// Returns whether this line's unit price at add time, including tax, is lower than `other`'s.
    pub(super) fn was_cheaper_than(&self, other: &CartLine) -> bool {
        match (&self.price_snapshot, &other.price_snapshot) {
            (Some(snapshot), Some(other_snapshot)) => {
                snapshot.get_exact_cost(self.price_at_add)
                    < other_snapshot.get_exact_cost(other.price_at_add)
            }
            _ => self.price_at_add < other.price_at_add,
        }
    }

    /// Copies `price_at_add` and `price_snapshot` from `other`.
    pub(super) fn copy_price_from(&mut self, other: &CartLine) {
        self.price_at_add = other.price_at_add;
        self.price_snapshot.clone_from(&other.price_snapshot);
    }

    /// Returns whether `order_line`, this line as placed at `store` in the order with `details`,
    /// costs more than the shopper was shown or is in another currency.
    pub(super) fn has_price_change(
        &self,
        order_line: &Line,
        details: &OrderDetails,
        store: &Store,
    ) -> bool {
        if order_line.unit_price > self.price_at_add {
            return true;
        }
        let tax_method = details.charges.tax_method;
        let Some(snapshot) = &self.price_snapshot else {
            // A line from format version 1 has no snapshot, so assume a change whenever its tax may
            // have changed.
            let has_item_rate = order_line.tax_rate > Rate(0)
                && order_line.tax_rate != store.config.get_tax().rate_bp;
            return store.has_changed_charges || has_item_rate && !tax_method.included;
        };
        // A cart shows only the default fulfillment's fees, so only those fees are compared.
        let has_higher_fees = details.fulfillment == Fulfillment::default()
            && store.config.sum_default_fees() > snapshot.fees.to_u128();
        let cost_at_add = snapshot.get_exact_cost(self.price_at_add);
        let cost = tax_method.get_exact_cost(order_line.unit_price, order_line.tax_rate);
        let is_rounded_higher = || {
            let old_method = TaxMethod { included: tax_method.included, ..snapshot.tax_method };
            !tax_method.included
                && old_method != tax_method
                && old_method.assign_taxes(&mut details.lines.clone()) < details.charges.tax
        };
        snapshot.currency != details.currency
            || has_higher_fees
            || cost > cost_at_add
            || cost == cost_at_add && is_rounded_higher()
    }
}
