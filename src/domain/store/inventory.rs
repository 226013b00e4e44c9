//! A store's inventory: stock counts, and suspensions of items and options.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{
    Count, OptionId, Sku, Timestamp,
    menu::{Item, OptionGroup},
};

/// Determines which menu items a store can currently sell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// The items whose stock is tracked.
    pub counts: HashMap<Sku, StockEntry>,
    /// The number of times that `stock.set` has been applied.
    pub epoch: u64,
    pub suspensions: HashMap<SuspensionTarget, Suspension>,
}

/// The stock of one tracked item.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StockEntry {
    pub count: Count,
    /// The inventory's `epoch` after the last `stock.set` of this item.
    pub set_in_epoch: u64,
}

/// Makes an item or an option unavailable.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspension {
    /// When the suspension ends. `None` means that it lasts until `item.resume`.
    pub until: Option<Timestamp>,
    /// Whether `until` is the start of the next business day, computed from the server's clock.
    pub ends_with_day: bool,
}

/// The item or option that is suspended. An option is suspended on every item that has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SuspensionTarget {
    Sku(Sku),
    OptionId(OptionId),
}

impl Inventory {
    /// Returns the stock count of `sku`, or `None` if its stock is not tracked and so is unlimited.
    pub fn get_count(&self, sku: &Sku) -> Option<Count> {
        self.counts.get(sku).map(|entry| entry.count)
    }

    pub fn iter_counts(&self) -> impl Iterator<Item = (&Sku, Count)> {
        self.counts.iter().map(|(sku, entry)| (sku, entry.count))
    }

    /// Returns whether `sku` is not suspended at `at`.
    pub fn is_item_offered(&self, sku: &Sku, at: Timestamp) -> bool {
        self.suspensions.is_empty() || !self.is_suspended(&SuspensionTarget::Sku(sku.clone()), at)
    }

    /// Returns whether `option_id` is not suspended at `at`.
    pub fn is_option_offered(&self, option_id: &OptionId, at: Timestamp) -> bool {
        !self.is_suspended(&SuspensionTarget::OptionId(option_id.clone()), at)
    }

    /// Returns whether one unit of `item` can be ordered at `at`, with some selection of options.
    pub fn can_sell(&self, item: &Item, at: Timestamp) -> bool {
        let is_satisfiable = |group: &OptionGroup| {
            group.min.0 == 0
                || group.options.iter().any(|option| self.is_option_offered(&option.id, at))
        };
        self.is_item_offered(&item.sku, at)
            && self.get_count(&item.sku) != Some(Count(0))
            && item.option_groups.iter().all(is_satisfiable)
    }

    fn is_suspended(&self, target: &SuspensionTarget, at: Timestamp) -> bool {
        let suspension = self.suspensions.get(target);
        suspension.is_some_and(|suspension| suspension.until.is_none_or(|until| at < until))
    }

    /// Returns whether the stock of `sku` is tracked, and has not been set after `epoch`.
    pub(super) fn is_count_unset_since(&self, sku: &Sku, epoch: u64) -> bool {
        self.counts.get(sku).is_some_and(|entry| entry.set_in_epoch <= epoch)
    }

    /// Sets the stock of `sku` to `count`, or stops tracking it if `count` is `None`.
    pub(super) fn set_count(&mut self, sku: &Sku, count: Option<Count>) {
        self.epoch += 1;
        match count {
            Some(count) => {
                self.counts.insert(sku.clone(), StockEntry { count, set_in_epoch: self.epoch })
            }
            None => self.counts.remove(sku),
        };
    }

    /// Replaces the stock count of `sku` with the result of `update`, if its stock is tracked.
    pub(super) fn update_count(&mut self, sku: &Sku, update: impl FnOnce(u64) -> u64) {
        if let Some(entry) = self.counts.get_mut(sku) {
            entry.count = Count(update(entry.count.0)).min(Count::MAX);
        }
    }

    pub(super) fn suspend(&mut self, target: &SuspensionTarget, suspension: Suspension) {
        self.suspensions.insert(target.clone(), suspension);
    }

    pub(super) fn resume(&mut self, target: &SuspensionTarget) {
        self.suspensions.remove(target);
    }
}
