//! Store events. They are part of the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Breaker, DayFloor, NumberFloor, StoreConfig, Suspension, SuspensionTarget};
use crate::domain::{
    Count, LocalDate, Note, Quantity, Sku, StoreId, Timestamp,
    alert::{AlertChange, AlertKind},
};

/// A change to a store, as the log stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum StoreEvent {
    Configured {
        config: Arc<StoreConfig>,
        day_floor: Option<DayFloor>,
        /// Whether the currency, the tax or the default fees changed. Cart lines of format version
        /// 1 have no price snapshot, so checkout relies on this flag for them. Always false in
        /// version 1 records.
        changes_charges: bool,
    },
    /// Staff set the count, which supersedes the stock that earlier orders reserved.
    StockSet {
        sku: Sku,
        count: Option<Count>,
    },
    StockAdjusted {
        sku: Sku,
        to: Count,
    },
    /// An order returned stock that it had reserved.
    StockReturned {
        sku: Sku,
        quantity: Quantity,
    },
    Suspended {
        target: SuspensionTarget,
        suspension: Suspension,
    },
    Resumed {
        target: SuspensionTarget,
    },
    /// Staff paused the store. `None` means that they resumed it, which also closes the breaker.
    Paused(Option<Pause>),
    /// An order released its booking of the slot that starts at this time.
    SlotFreed(Timestamp),
    BreakerChanged(Breaker),
    /// The breaker paused the store until this time, or with `None` ended its pause. Not emitted
    /// during a staff pause.
    BreakerPaused(Option<Timestamp>),
    /// The `require_terminal` pause began, ended, or is announced again.
    TerminalAwaited {
        is_awaited: bool,
        /// The store's effective pause after this event, from any cause.
        pause: Option<Pause>,
    },
    /// After a restore, the next pickup number of `day` follows `last_number`.
    PickupNumbersSkipped {
        day: LocalDate,
        last_number: u32,
    },
    NumberFloorRaised(NumberFloor),
}

/// A period during which a store accepts no new orders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// When the pause ends. `None` means that it is indefinite.
    pub until: Option<Timestamp>,
    pub reason: Option<Note>,
}

impl StoreEvent {
    /// Returns whether this event publishes the store's pause state to its feed.
    pub fn announces_pause(&self) -> bool {
        use StoreEvent::{BreakerPaused, Paused, TerminalAwaited};
        matches!(self, Paused(_) | BreakerPaused(_) | TerminalAwaited { .. })
    }

    /// Returns the change that this event makes to the `breaker_open` alert of `store_id`, if any.
    pub fn build_breaker_alert(&self, store_id: &StoreId) -> Option<AlertChange> {
        let is_open = match self {
            StoreEvent::BreakerChanged(breaker) => breaker.paused_until.is_some(),
            StoreEvent::Configured { config, .. } if !config.breaker.enabled => false,
            StoreEvent::Paused(None) => false,
            _ => return None,
        };
        let detail =
            is_open.then(|| "several consecutive orders reached the accept timeout".into());
        Some(AlertKind::BreakerOpen.build_change(store_id, detail))
    }
}
