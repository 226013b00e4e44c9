//! Menus, and validation of the options that a line selects. Many stores may share one menu.

use std::{fmt, sync::OnceLock};

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CommandError, GroupId, Money, Name, OptionId, Rate, Sku,
    order::ChosenOption,
    validation::{List, bounded_integer, deserialize_object_list},
};

/// The items that the stores with this menu can sell.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Menu {
    #[serde(deserialize_with = "deserialize_object_list")]
    pub items: List<Item, 0, 100_000>,
    /// Built on first use.
    #[serde(skip)]
    lookups_by_sku: OnceLock<HashMap<Sku, ItemLookup>>,
}

/// A menu item.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Item {
    pub sku: Sku,
    pub name: Name,
    pub price: Money,
    /// Overrides the store's tax rate.
    pub tax_rate_bp: Option<Rate>,
    #[serde(default, deserialize_with = "deserialize_object_list")]
    pub option_groups: List<OptionGroup, 0, 100>,
}

bounded_integer!(ChoiceCount(u32), "a number of choices", 0, 1_000_000);

/// A set of options, of which a line must select from `min` to `max`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OptionGroup {
    pub id: GroupId,
    pub name: Name,
    pub min: ChoiceCount,
    pub max: ChoiceCount,
    #[serde(deserialize_with = "deserialize_object_list")]
    pub options: List<ItemOption, 1, 1000>,
}

/// An option of an item. Its `price` is added to the item's price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ItemOption {
    pub id: OptionId,
    pub name: Name,
    pub price: Money,
}

/// The maximum number of options that one cart or order line can select.
pub const MAX_OPTIONS_PER_LINE: usize = 100;

/// The location of an item in its menu, and of each option in the item.
#[derive(Debug)]
struct ItemLookup {
    item_index: usize,
    option_positions: HashMap<OptionId, OptionPosition>,
}

#[derive(Clone, Copy, Debug)]
struct OptionPosition {
    group_index: usize,
    option_index: usize,
}

/// The prefix of a line's field paths in error messages: `lines[index].`, or empty for `None`,
/// which means that the line's fields are at the top level of the request.
#[derive(Clone, Copy)]
pub struct LinePath(pub Option<usize>);

impl fmt::Display for LinePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |index| write!(formatter, "lines[{index}]."))
    }
}

/// A menu item, with the index of its options.
pub struct MenuEntry<'a> {
    pub item: &'a Item,
    lookup: &'a ItemLookup,
}

impl Menu {
    pub fn new(items: List<Item, 0, 100_000>) -> Menu {
        Menu { items, lookups_by_sku: OnceLock::new() }
    }

    /// Returns an error if an id is duplicated or an item's option groups cannot be satisfied.
    pub fn validate(&self) -> Result<(), CommandError> {
        let mut skus = HashSet::default();
        for (item_index, item) in self.items.iter().enumerate() {
            if !skus.insert(&item.sku) {
                return Err(CommandError::invalid_request(
                    format_args!("items[{item_index}].sku"),
                    format_args!("duplicate SKU {:?}", &*item.sku),
                ));
            }
            item.validate_groups(item_index)?;
        }
        Ok(())
    }

    /// Returns the item with `sku`, or an `unknown_item` error for the request field at `path`.
    pub fn find_item(
        &self,
        sku: &Sku,
        path: impl fmt::Display,
    ) -> Result<MenuEntry<'_>, CommandError> {
        match self.get_lookups().get(sku) {
            Some(lookup) => Ok(MenuEntry { item: &self.items[lookup.item_index], lookup }),
            None => Err(CommandError::UnknownItem { path: path.to_string(), sku: sku.clone() }),
        }
    }

    /// Returns whether any item has the option `option_id`.
    pub fn has_option(&self, option_id: &OptionId) -> bool {
        self.get_lookups().values().any(|lookup| lookup.option_positions.contains_key(option_id))
    }

    fn get_lookups(&self) -> &HashMap<Sku, ItemLookup> {
        self.lookups_by_sku.get_or_init(|| {
            let items = self.items.iter().enumerate();
            items.map(|(index, item)| (item.sku.clone(), ItemLookup::new(item, index))).collect()
        })
    }
}

impl ItemLookup {
    fn new(item: &Item, item_index: usize) -> ItemLookup {
        let mut option_positions = HashMap::default();
        for (group_index, group) in item.option_groups.iter().enumerate() {
            for (option_index, option) in group.options.iter().enumerate() {
                option_positions
                    .insert(option.id.clone(), OptionPosition { group_index, option_index });
            }
        }
        ItemLookup { item_index, option_positions }
    }
}

impl Item {
    /// Validates the option groups. `item_index` is the item's index in its menu, for error paths.
    fn validate_groups(&self, item_index: usize) -> Result<(), CommandError> {
        let mut group_ids = HashSet::default();
        let mut option_ids = HashSet::default();
        let mut required_count = 0;
        for (group_index, group) in self.option_groups.iter().enumerate() {
            let build_error = |field: &str, message: String| {
                let path = format!("items[{item_index}].option_groups[{group_index}].{field}");
                CommandError::invalid_request(path, message)
            };
            let OptionGroup { id, min, max, .. } = group;
            required_count += min.0 as usize;
            if !group_ids.insert(id) {
                return Err(build_error("id", format!("duplicate group id {:?}", &**id)));
            }
            if min > max {
                return Err(build_error("min", format!("{min} exceeds the max of {max}")));
            }
            if required_count > MAX_OPTIONS_PER_LINE {
                let message = format!(
                    "{required_count} required options exceed the limit of {MAX_OPTIONS_PER_LINE}"
                );
                return Err(build_error("min", message));
            }
            for (option_index, option) in group.options.iter().enumerate() {
                if !option_ids.insert(&option.id) {
                    let message = format!("duplicate option id {:?}", &*option.id);
                    return Err(build_error(&format!("options[{option_index}].id"), message));
                }
            }
        }
        Ok(())
    }
}

impl MenuEntry<'_> {
    /// Returns the options with `option_ids`. Returns an error for the line at `path` if an id is
    /// unknown, or if the number selected from a group is outside its `min..=max`.
    pub fn resolve_options(
        &self,
        option_ids: &[OptionId],
        path: LinePath,
    ) -> Result<Box<[ChosenOption]>, CommandError> {
        let groups = &self.item.option_groups;
        let build_error = |group: Option<&OptionGroup>, message| CommandError::InvalidOptions {
            path: format!("{path}options"),
            sku: self.item.sku.clone(),
            group_id: group.map(|group| group.id.clone()),
            message,
        };
        let mut counts = vec![0; groups.len()];
        let mut options = Vec::with_capacity(option_ids.len());
        for id in option_ids {
            let Some(&OptionPosition { group_index, option_index }) =
                self.lookup.option_positions.get(id)
            else {
                return Err(build_error(
                    None,
                    format!("{:?} is not an option of this item", &**id),
                ));
            };
            counts[group_index] += 1;
            let ItemOption { id, name, price } = groups[group_index].options[option_index].clone();
            let group_id = Some(groups[group_index].id.clone());
            let group_name = Some(groups[group_index].name.clone());
            options.push(ChosenOption { id, name, price, group_id, group_name });
        }
        for (group, count) in groups.iter().zip(counts) {
            let OptionGroup { id, min, max, .. } = group;
            if !(min.0..=max.0).contains(&count) {
                let message =
                    format!("group {:?} requires {min} to {max} choices, got {count}", &**id);
                return Err(build_error(Some(group), message));
            }
        }
        Ok(options.into())
    }
}
