//! Stores and menus in version 1.

use serde::Deserialize;

use super::{order::Status, rate::Rate};
use crate::{
    domain::{
        ConfigDuration, Count, Currency, GroupId, Label, LocalDate, MenuId, Money, Name, Note,
        OptionId, OrderId, Quantity, Sku, TimeOfDay, Timestamp, Zone,
        menu::{self, ChoiceCount},
        store::{self, Threshold},
        tax,
    },
    storage::format::upgrade::{Upgrade, frozen_enums, frozen_structs},
};

frozen_structs! {
    Item => menu::Item {
        sku: Sku,
        name: Name,
        price: Money,
        tax_rate_bp: Option<Rate>,
        option_groups: Vec<OptionGroup>,
    }

    OptionGroup => menu::OptionGroup {
        id: GroupId,
        name: Name,
        min: ChoiceCount,
        max: ChoiceCount,
        options: Vec<ItemOption>,
    }

    ItemOption => menu::ItemOption { id: OptionId, name: Name, price: Money }

    Store => store::Store {
        config: Box<StoreConfig>,
        inventory: Inventory,
        pickup_numbers: Vec<(LocalDate, u32)>,
        slot_bookings: Vec<(Timestamp, u64)>,
        pause: Option<Pause>,
        breaker: Breaker,
    } + {
        day_floor: None,
        is_awaiting_terminal: false,
        number_floor: None,
        has_changed_charges: false,
    }

    StoreConfig => store::StoreConfig {
        name: Name,
        currency: Currency,
        time_zone: Zone,
        menu_id: MenuId,
        price_overrides: Vec<(Sku, Money)>,
        tax: Option<Tax>,
        prep_time: ConfigDuration,
        business_day_starts: TimeOfDay,
        timeouts: Timeouts,
        customer_cancel_until: Status,
        minimum_order: Option<Money>,
        slot_capacity: Option<Count>,
        hours: Option<Week>,
        special_hours: Vec<(LocalDate, Vec<Period>)>,
        shortcuts: Shortcuts,
        breaker: BreakerConfig,
        require_terminal: bool,
    } + { fulfillments: None, customer_channels: store::get_default_customer_channels() }

    // Version 1 has no rounding settings, so a store gets the defaults.
    Tax => tax::Tax {
        rate_bp: Rate,
        included: bool,
    } + { rounding: tax::Rounding::HalfUp, scope: tax::TaxScope::Order }

    Timeouts => store::Timeouts {
        payment: ConfigDuration,
        accept: ConfigDuration,
        pickup: ConfigDuration,
    }

    Week => store::Week {
        mon: Vec<Period>,
        tue: Vec<Period>,
        wed: Vec<Period>,
        thu: Vec<Period>,
        fri: Vec<Period>,
        sat: Vec<Period>,
        sun: Vec<Period>,
    }

    Shortcuts => store::Shortcuts { auto_accept: Vec<Label>, skip_start: bool, late_pickup: bool }

    BreakerConfig => store::BreakerConfig {
        enabled: bool,
        threshold: Threshold,
        pause: ConfigDuration,
    }

    Breaker => store::Breaker {
        consecutive_timeouts: u32,
        paused_until: Option<Timestamp>,
        probe_order_id: Option<OrderId>,
    }

    Pause => store::Pause { until: Option<Timestamp>, reason: Option<Note> }

    Inventory => store::Inventory {
        counts: Vec<(Sku, StockEntry)>,
        epoch: u64,
        suspensions: Vec<(SuspensionTarget, Suspension)>,
    }

    StockEntry => store::StockEntry { count: Count, set_in_epoch: u64 }

    Suspension => store::Suspension { until: Option<Timestamp> } + { ends_with_day: false }
}

frozen_enums! {
    SuspensionTarget => store::SuspensionTarget { Sku(sku: Sku), OptionId(option_id: OptionId) }
}

#[derive(Deserialize)]
pub struct Menu {
    items: Vec<Item>,
}

impl Upgrade<menu::Menu> for Menu {
    fn upgrade(self) -> menu::Menu {
        menu::Menu::new(self.items.upgrade())
    }
}

#[derive(Deserialize)]
pub struct Period(TimeOfDay, TimeOfDay);

impl Upgrade<store::Period> for Period {
    fn upgrade(self) -> store::Period {
        store::Period(self.0, self.1)
    }
}

#[derive(Deserialize)]
pub enum StoreEvent {
    Configured(Box<StoreConfig>),
    StockSet { sku: Sku, count: Option<Count> },
    StockAdjusted { sku: Sku, to: Count },
    StockReturned { sku: Sku, quantity: Quantity },
    Suspended { target: SuspensionTarget, suspension: Suspension },
    Resumed { target: SuspensionTarget },
    Paused(Option<Pause>),
    SlotFreed(Timestamp),
    BreakerChanged(Breaker),
    BreakerPaused(Option<Timestamp>),
}

impl Upgrade<store::StoreEvent> for StoreEvent {
    fn upgrade(self) -> store::StoreEvent {
        use store::StoreEvent as Current;
        match self {
            Self::Configured(config) => Current::Configured {
                config: config.upgrade(),
                day_floor: None,
                changes_charges: false,
            },
            Self::StockSet { sku, count } => Current::StockSet { sku, count },
            Self::StockAdjusted { sku, to } => Current::StockAdjusted { sku, to },
            Self::StockReturned { sku, quantity } => Current::StockReturned { sku, quantity },
            Self::Suspended { target, suspension } => {
                Current::Suspended { target: target.upgrade(), suspension: suspension.upgrade() }
            }
            Self::Resumed { target } => Current::Resumed { target: target.upgrade() },
            Self::Paused(pause) => Current::Paused(pause.upgrade()),
            Self::SlotFreed(slot) => Current::SlotFreed(slot),
            Self::BreakerChanged(breaker) => Current::BreakerChanged(breaker.upgrade()),
            Self::BreakerPaused(until) => Current::BreakerPaused(until),
        }
    }
}
