//! A cart's state: its `cart`, `saved` and `wishlist` lines. A cart reserves no stock.

mod checkout;
mod edits;
mod id;
mod line;
mod merge;
mod price_snapshot;
mod priced;

use std::sync::Arc;

pub use checkout::Checkout;
pub use edits::{AddLine, CartEdit, MoveLine, SetLine};
pub use id::{CartId, CartLineId, CartSelector};
pub use line::{CartLine, CartList, LineKey};
pub use merge::{Adjustment, AdjustmentKind, MergeCart, MergeChange, MergeStrategy};
pub use price_snapshot::PriceSnapshot;
pub use priced::{CurrentLinePrice, PricedCart, StockLevel, StoreLookup};
use serde::{Deserialize, Serialize};

use super::{CommandError, Timestamp};

/// The state of one cart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cart {
    /// Incremented by each change that adds, updates or removes a line.
    pub version: u64,
    pub expires_at: Option<Timestamp>,
    /// The lines of all three lists, sorted by id. Responses share the vector, so a change copies
    /// it only while a response is pending.
    pub lines: Arc<Vec<CartLine>>,
    pub last_line_id: u32,
}

/// The effect of one command on one cart.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CartChange {
    /// New lines, and the new state of changed lines.
    pub upserted: Vec<CartLine>,
    /// The ids of removed lines, sorted.
    pub removed: Vec<CartLineId>,
    pub expires_at: Option<Timestamp>,
    /// The cart's version before this change. If it is 0, the cart can be rebuilt without earlier
    /// records.
    pub from_version: u64,
}

impl CartChange {
    /// Returns whether no line is added, updated or removed.
    pub fn is_empty(&self) -> bool {
        self.upserted.is_empty() && self.removed.is_empty()
    }

    fn from_upserted(line: CartLine) -> CartChange {
        CartChange { upserted: vec![line], ..CartChange::default() }
    }

    fn from_removed(line_ids: impl IntoIterator<Item = CartLineId>) -> CartChange {
        CartChange { removed: line_ids.into_iter().collect(), ..CartChange::default() }
    }
}

impl Cart {
    /// Applies `change` without validation.
    pub fn apply(&mut self, change: &CartChange) {
        // If every line is removed, a new vector avoids copying lines that a response shares.
        if change.removed.len() == self.lines.len() {
            self.lines = Arc::new(Vec::with_capacity(change.upserted.len()));
        }
        let lines = Arc::make_mut(&mut self.lines);
        lines.retain(|line| change.removed.binary_search(&line.line_id).is_err());
        for line in &change.upserted {
            match lines.binary_search_by_key(&line.line_id, |line| line.line_id) {
                Ok(index) => lines[index] = line.clone(),
                Err(index) => lines.insert(index, line.clone()),
            }
            self.last_line_id = self.last_line_id.max(line.line_id.0);
        }
        self.version += u64::from(!change.is_empty());
        self.expires_at = change.expires_at;
    }

    /// Returns an error if `expected_version` is given and differs from the cart's version.
    pub fn check_version(&self, expected_version: Option<u64>) -> Result<(), CommandError> {
        let version = self.version;
        match expected_version {
            Some(expected_version) if expected_version != version => {
                Err(CommandError::VersionConflict { expected_version, version, order_status: None })
            }
            _ => Ok(()),
        }
    }

    /// Returns the change that empties every list.
    pub fn build_expiry_change(&self) -> CartChange {
        CartChange::from_removed(self.lines.iter().map(|line| line.line_id))
    }

    fn iter_list(&self, list: CartList) -> impl Iterator<Item = &CartLine> {
        self.lines.iter().filter(move |line| line.list == list)
    }

    /// Returns the line with `line_id` in any list, or a `not_found` error.
    pub fn get_line(&self, line_id: CartLineId) -> Result<&CartLine, CommandError> {
        match self.lines.binary_search_by_key(&line_id, |line| line.line_id) {
            Ok(index) => Ok(&self.lines[index]),
            Err(_) => Err(CommandError::not_found("line", line_id)),
        }
    }
}
