//! Merges lines into a cart: those of a guest cart at login, or of an order that ended unpaid.

use std::{borrow::Cow, collections::BTreeMap};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::EnumCount;

use super::{Cart, CartChange, CartId, CartLine, CartLineId, CartList, LineKey, PriceSnapshot};
use crate::domain::{
    CommandError, Quantity, Sku, StoreId,
    order::{Line, OrderDetails},
};

/// The `line_id` of a line that is not yet in a cart. Real ids start at 1.
const UNASSIGNED_LINE_ID: CartLineId = CartLineId(0);

/// Determines the quantity of a line that is in both carts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeStrategy {
    #[default]
    Sum,
    GuestWins,
    MemberWins,
}

/// The parameters of `cart.merge`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergeCart {
    /// The guest cart whose lines are merged.
    pub from: CartId,
}

impl MergeCart {
    /// Returns an error unless `from` is a guest cart and `target` is a user cart.
    pub fn validate(&self, target: &CartId) -> Result<(), CommandError> {
        match (&self.from, target) {
            (CartId::Guest(_), CartId::User(_)) => Ok(()),
            (CartId::Guest(_), _) => Err(CommandError::invalid_request(
                "cart_id",
                format_args!("expected a user's cart, got {target}"),
            )),
            (source, _) => Err(CommandError::invalid_request(
                "from",
                format_args!("expected a guest's cart, got {source}"),
            )),
        }
    }
}

/// The changes that a merge makes to the guest's cart and to the member's cart.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MergeChange {
    pub guest: CartChange,
    pub member: CartChange,
    pub adjustments: Box<[Adjustment]>,
}

/// Reports a guest line that was neither copied unchanged nor added in full to the member's line.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Adjustment {
    pub kind: AdjustmentKind,
    /// The line's id in the member's cart, or in the guest's cart if `kind` is `left_behind`.
    pub line_id: CartLineId,
    pub store_id: StoreId,
    pub sku: Sku,
    pub guest_quantity: Quantity,
    pub member_quantity: Option<Quantity>,
    /// The line's quantity after the merge.
    pub quantity: Quantity,
}

/// How a merge adjusted a guest line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AdjustmentKind {
    Capped,
    GuestWon,
    MemberWon,
    MovedToSaved,
    LeftBehind,
}

/// Accumulates the changes to a cart as lines are merged into it.
struct LineMerger<'a> {
    /// Unchanged lines are borrowed. New and changed lines are owned.
    lines: HashMap<(CartList, &'a LineKey), Cow<'a, CartLine>>,
    /// The number of lines in each list, indexed by `CartList as usize`.
    line_counts: [usize; CartList::COUNT],
    last_line_id: u32,
}

impl<'a> LineMerger<'a> {
    fn new(cart: &'a Cart) -> LineMerger<'a> {
        let lines = cart.lines.iter().map(|line| ((line.list, &line.key), Cow::Borrowed(line)));
        let mut line_counts = [0; CartList::COUNT];
        for line in cart.lines.iter() {
            line_counts[line.list as usize] += 1;
        }
        LineMerger { lines: lines.collect(), line_counts, last_line_id: cart.last_line_id }
    }

    /// Returns the list that `line` can be merged into: one that has a line with the same key, or
    /// capacity for a new line. The `cart` list overflows into `saved`.
    fn find_target_list(&self, line: &CartLine) -> Option<CartList> {
        let overflow_list = (line.list == CartList::Cart).then_some(CartList::Saved);
        [line.list].into_iter().chain(overflow_list).find(|list| {
            self.line_counts[*list as usize] < list.get_max_lines()
                || self.lines.contains_key(&(*list, &line.key))
        })
    }

    /// Merges `line` into `list`. Returns the resulting line, and its previous quantity if it
    /// existed.
    fn merge_line(
        &mut self,
        line: &'a CartLine,
        list: CartList,
        strategy: MergeStrategy,
    ) -> (&CartLine, Option<Quantity>) {
        let mut previous_quantity = None;
        let entry = self.lines.entry((list, &line.key)).and_modify(|existing| {
            let quantity = match strategy {
                MergeStrategy::Sum => {
                    Quantity(existing.quantity.0 + line.quantity.0).min(Quantity::MAX)
                }
                MergeStrategy::GuestWins => line.quantity,
                MergeStrategy::MemberWins => existing.quantity,
            };
            previous_quantity = Some(existing.quantity);
            if quantity != existing.quantity {
                existing.to_mut().quantity = quantity;
            }
            if line.was_cheaper_than(existing) {
                existing.to_mut().copy_price_from(line);
            }
        });
        let merged_line = entry.or_insert_with(|| {
            self.line_counts[list as usize] += 1;
            self.last_line_id = self.last_line_id.saturating_add(1);
            Cow::Owned(CartLine { line_id: CartLineId(self.last_line_id), list, ..line.clone() })
        });
        (merged_line, previous_quantity)
    }

    fn into_change(self) -> CartChange {
        let changed_lines = self.lines.into_values().filter_map(|line| match line {
            Cow::Owned(line) => Some((line.line_id, line)),
            Cow::Borrowed(_) => None,
        });
        CartChange {
            upserted: BTreeMap::from_iter(changed_lines).into_values().collect(),
            ..CartChange::default()
        }
    }
}

impl Cart {
    /// Returns the changes that merge `guest` into this cart under `strategy`. A merge cannot fail:
    /// a line that fits in no list stays in `guest`.
    pub fn decide_merge(&self, guest: &Cart, strategy: MergeStrategy) -> MergeChange {
        use AdjustmentKind::*;

        if guest.lines.is_empty() {
            return MergeChange::default();
        }
        let mut merger = LineMerger::new(self);
        let mut moved_line_ids = Vec::new();
        let mut adjustments = Vec::new();
        // The guest's saved lines are merged first, so that they take priority over lines that
        // overflow from `cart` into `saved`.
        let lists = [CartList::Saved, CartList::Wishlist, CartList::Cart];
        for line in lists.into_iter().flat_map(|list| guest.iter_list(list)) {
            let target_list = merger.find_target_list(line);
            let (merged_line, previous_quantity) = match target_list {
                Some(list) if list == line.list => merger.merge_line(line, list, strategy),
                Some(list) => merger.merge_line(line, list, MergeStrategy::Sum),
                None => (line, None),
            };
            moved_line_ids.extend(target_list.map(|_| line.line_id));
            let kind = match (previous_quantity, strategy) {
                _ if target_list.is_none() => LeftBehind,
                _ if merged_line.list != line.list => MovedToSaved,
                (Some(_), MergeStrategy::GuestWins) => GuestWon,
                (Some(_), MergeStrategy::MemberWins) => MemberWon,
                (Some(existing), MergeStrategy::Sum)
                    if existing.0 + line.quantity.0 > merged_line.quantity.0 =>
                {
                    Capped
                }
                _ => continue,
            };
            adjustments.push(Adjustment {
                kind,
                line_id: merged_line.line_id,
                store_id: line.key.store_id.clone(),
                sku: line.key.sku.clone(),
                guest_quantity: line.quantity,
                member_quantity: previous_quantity,
                quantity: merged_line.quantity,
            });
        }
        moved_line_ids.sort_unstable();
        MergeChange {
            guest: CartChange::from_removed(moved_line_ids),
            member: merger.into_change(),
            adjustments: adjustments.into(),
        }
    }

    /// Returns the change that restores the lines of the order with `details`, which ended unpaid.
    /// No line may be lost, so `saved` receives the lines that do not fit in `cart`, even beyond
    /// its own limit.
    pub fn decide_restore_lines(&self, details: &OrderDetails) -> CartChange {
        let build_cart_line = |line: &Line| {
            let options = line.options.iter().map(|option| option.id.clone()).collect();
            CartLine {
                line_id: UNASSIGNED_LINE_ID,
                list: CartList::Cart,
                key: LineKey::new(
                    details.store_id.clone(),
                    line.sku.clone(),
                    options,
                    line.note.clone(),
                    line.added_by.clone(),
                ),
                quantity: line.quantity,
                price_at_add: line.unit_price,
                price_snapshot: Some(PriceSnapshot::from_order(line, details)),
            }
        };
        let lines: Vec<_> = details.lines.iter().map(build_cart_line).collect();
        let mut merger = LineMerger::new(self);
        for line in &lines {
            let exceeds_max_quantity = |list| {
                let existing = merger.lines.get(&(list, &line.key));
                existing
                    .is_some_and(|existing| existing.quantity.0 + line.quantity.0 > Quantity::MAX.0)
            };
            let list = merger.find_target_list(line).filter(|list| !exceeds_max_quantity(*list));
            merger.merge_line(line, list.unwrap_or(CartList::Saved), MergeStrategy::Sum);
        }
        merger.into_change()
    }
}
