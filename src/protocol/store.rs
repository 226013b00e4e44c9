//! The JSON of stores, stock and menus.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::{
    Count, Currency, GroupId, MenuId, Money, Name, Note, Rate, Sku, StoreId, Timestamp,
    menu::{self, ChoiceCount, ItemOption},
    store::{Inventory, Pause, Slot, StoreConfig, StoreEvent, StoreStatus, SuspensionTarget},
};

/// A result that belongs to the store `store_id`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}OfStore")]
pub struct WithStoreId<'a, T> {
    pub store_id: &'a StoreId,
    #[serde(flatten)]
    pub body: T,
}

/// A store's configuration, as results and events show it.
pub type Settings<'a> = &'a StoreConfig;

/// A store's configuration and current status.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "State")]
pub struct Store<'a> {
    #[serde(flatten)]
    pub config: Settings<'a>,
    pub state: &'a StoreStatus,
}

/// The configuration of each store.
#[derive(Serialize, JsonSchema)]
pub struct Stores<'a> {
    stores: Vec<WithStoreId<'a, Settings<'a>>>,
}

/// Returns the result of `store.list`.
pub fn build_list(stores: &[(StoreId, Arc<StoreConfig>)]) -> Stores<'_> {
    Stores {
        stores: stores
            .iter()
            .map(|(store_id, config)| WithStoreId { store_id, body: &**config })
            .collect(),
    }
}

/// The stock count of each item whose stock is tracked.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Counts")]
pub struct Stock<'a> {
    pub stock: BTreeMap<&'a Sku, Count>,
}

/// The pickup slots that have capacity.
#[derive(Serialize, JsonSchema)]
pub struct Slots<'a> {
    pub slots: &'a [Slot],
}

/// The result of `menu.put`.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "MenuPut")]
pub struct MenuPutResult<'a> {
    pub menu_id: &'a MenuId,
    pub item_count: &'a usize,
}

/// A menu, as `menu.put` set it.
#[derive(Serialize, JsonSchema)]
pub struct MenuView<'a> {
    pub menu_id: &'a MenuId,
    #[serde(flatten)]
    pub menu: &'a menu::Menu,
}

/// The JSON of a [`StoreEvent`], in command results and events.
#[derive(Serialize)]
#[serde(untagged)]
pub enum StoreChange<'a> {
    Settings(Settings<'a>),
    StockCount(StockCount<'a>),
    Suspension(Suspension<'a>),
    Pause(PauseState<'a>),
}

/// An item's stock count.
#[derive(Serialize, JsonSchema)]
pub struct StockCount<'a> {
    sku: &'a Sku,
    /// Null if the item's stock is not tracked.
    count: Option<Count>,
}

/// Whether an item or an option is suspended.
#[derive(Serialize, JsonSchema)]
pub struct Suspension<'a> {
    #[serde(flatten)]
    target: &'a SuspensionTarget,
    pub suspended: bool,
    until: Option<Timestamp>,
}

/// Whether a store is paused.
#[derive(Serialize, JsonSchema)]
pub struct PauseState<'a> {
    pub paused: bool,
    pub until: Option<Timestamp>,
    reason: Option<&'a Note>,
    /// Present only if `require_terminal` caused the pause.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    awaiting_terminal: bool,
}

impl<'a> PauseState<'a> {
    fn new(pause: Option<&'a Pause>, awaiting_terminal: bool) -> PauseState<'a> {
        PauseState {
            paused: pause.is_some(),
            until: pause.and_then(|pause| pause.until),
            reason: pause.and_then(|pause| pause.reason.as_ref()),
            awaiting_terminal,
        }
    }
}

/// Returns the JSON of `event`, or `None` if the event is internal and clients never see it.
pub fn build_change(event: &StoreEvent) -> Option<StoreChange<'_>> {
    let build_suspension =
        |target, suspended, until| StoreChange::Suspension(Suspension { target, suspended, until });
    Some(match event {
        StoreEvent::Configured { config, .. } => StoreChange::Settings(config),
        StoreEvent::StockSet { sku, count } => {
            StoreChange::StockCount(StockCount { sku, count: *count })
        }
        StoreEvent::StockAdjusted { sku, to } => {
            StoreChange::StockCount(StockCount { sku, count: Some(*to) })
        }
        StoreEvent::Suspended { target, suspension } => {
            build_suspension(target, true, suspension.until)
        }
        StoreEvent::Resumed { target } => build_suspension(target, false, None),
        StoreEvent::Paused(pause) => StoreChange::Pause(PauseState::new(pause.as_ref(), false)),
        StoreEvent::TerminalAwaited { is_awaited, pause } => {
            StoreChange::Pause(PauseState::new(pause.as_ref(), *is_awaited))
        }
        &StoreEvent::BreakerPaused(until) => StoreChange::Pause(PauseState {
            paused: until.is_some(),
            until,
            ..PauseState::new(None, false)
        }),
        StoreEvent::StockReturned { .. }
        | StoreEvent::SlotFreed(_)
        | StoreEvent::PickupNumbersSkipped { .. }
        | StoreEvent::NumberFloorRaised(_)
        | StoreEvent::BreakerChanged(_) => return None,
    })
}

/// A menu with one store's prices, tax rates and availability.
#[derive(Serialize, JsonSchema)]
pub struct PricedMenu<'a> {
    menu_id: &'a MenuId,
    currency: Currency,
    tax_included: bool,
    items: Vec<PricedItem<'a>>,
}

/// A menu item with one store's price and availability.
#[derive(Serialize, JsonSchema)]
struct PricedItem<'a> {
    sku: &'a Sku,
    name: &'a Name,
    price: Money,
    tax_rate_bp: Rate,
    available: bool,
    option_groups: Vec<OfferedGroup<'a>>,
}

/// An option group with the availability of each option.
#[derive(Serialize, JsonSchema)]
struct OfferedGroup<'a> {
    id: &'a GroupId,
    name: &'a Name,
    min: ChoiceCount,
    max: ChoiceCount,
    options: Vec<OfferedOption<'a>>,
}

/// An option and whether it is available.
#[derive(Serialize, JsonSchema)]
struct OfferedOption<'a> {
    #[serde(flatten)]
    option: &'a ItemOption,
    available: bool,
}

/// A snapshot of the state that determines a store's prices and availability at time `at`.
#[derive(Debug)]
pub struct StoreMenu {
    pub store_id: StoreId,
    pub config: Arc<StoreConfig>,
    pub menu: Arc<menu::Menu>,
    pub inventory: Inventory,
    pub at: Timestamp,
}

/// Returns the menu of `store` with its prices and availability.
pub fn build_priced_menu(store: &StoreMenu) -> WithStoreId<'_, PricedMenu<'_>> {
    let StoreMenu { store_id, config, menu, .. } = store;
    let items = menu.items.iter().map(|item| build_priced_item(item, store)).collect();
    let tax_included = config.get_tax().included;
    WithStoreId {
        store_id,
        body: PricedMenu {
            menu_id: &config.menu_id,
            currency: config.currency,
            tax_included,
            items,
        },
    }
}

fn build_priced_item<'a>(item: &'a menu::Item, store: &StoreMenu) -> PricedItem<'a> {
    let StoreMenu { config, inventory, at, .. } = store;
    let build_option = |option: &'a ItemOption| OfferedOption {
        option,
        available: inventory.is_option_offered(&option.id, *at),
    };
    let build_group = |group: &'a menu::OptionGroup| OfferedGroup {
        id: &group.id,
        name: &group.name,
        min: group.min,
        max: group.max,
        options: group.options.iter().map(build_option).collect(),
    };
    PricedItem {
        sku: &item.sku,
        name: &item.name,
        price: config.get_price(item),
        tax_rate_bp: config.get_tax_rate(item),
        available: inventory.can_sell(item, *at),
        option_groups: item.option_groups.iter().map(build_group).collect(),
    }
}
