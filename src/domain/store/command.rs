//! Store commands and their parameters.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{StoreConfig, SuspensionTarget};
use crate::domain::{
    CommandError, Count, Delta, Note, OptionId, Sku, Timestamp, order::Fulfillment,
    validation::deserialize_unit_variant,
};

/// A command that changes a store's configuration, inventory or pause.
#[derive(Debug)]
pub enum StoreCommand {
    Put(Arc<StoreConfig>),
    SetStock(SetStock),
    AdjustStock(AdjustStock),
    Suspend(Suspend),
    /// Ends the suspension of an item or an option.
    Resume(Resume),
    Pause(PauseStore),
    /// `store.resume`: ends the pause and closes the breaker.
    EndPause,
}

/// The parameters of `store.pause`.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseStore {
    /// When the pause ends. If absent, it lasts until `store.resume`.
    pub until: Option<Timestamp>,
    pub reason: Option<Note>,
}

/// Selects the pickup slots to list.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSlots {
    /// The start of the range. Defaults to now.
    pub from: Option<Timestamp>,
    /// The end of the range, at most 31 days after `from`. Defaults to 7 days after `from`.
    pub to: Option<Timestamp>,
    /// The fulfillment whose hours apply. Defaults to `pickup`.
    #[serde(default, deserialize_with = "deserialize_unit_variant")]
    pub fulfillment: Option<Fulfillment>,
}

/// The parameters of `stock.set`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetStock {
    pub sku: Sku,
    /// The number of units in stock, or null to stop tracking the item's stock. Required.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schemars(required, extend("type" = ["integer", "null"]))]
    pub count: Option<Count>,
}

/// The parameters of `stock.adjust`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AdjustStock {
    pub sku: Sku,
    pub delta: Delta,
}

/// The parameters of `item.suspend`. Exactly one of `sku` and `option_id` is required.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Suspend {
    pub sku: Option<Sku>,
    pub option_id: Option<OptionId>,
    pub until: Option<Timestamp>,
}

/// The parameters of `item.resume`. Exactly one of `sku` and `option_id` is required.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    pub sku: Option<Sku>,
    pub option_id: Option<OptionId>,
}

impl SuspensionTarget {
    /// Returns an error unless exactly one of `sku` and `option_id` is given.
    pub(super) fn from_params(
        sku: Option<Sku>,
        option_id: Option<OptionId>,
    ) -> Result<SuspensionTarget, CommandError> {
        match (sku, option_id) {
            (Some(sku), None) => Ok(SuspensionTarget::Sku(sku)),
            (None, Some(option_id)) => Ok(SuspensionTarget::OptionId(option_id)),
            _ => Err(CommandError::invalid_request(
                "sku",
                "exactly one of sku and option_id is required",
            )),
        }
    }
}
