//! The JSON of the active alerts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::alert::{Alert, AlertKind, Alerts};

const MAX_ALERTS_PER_KIND: usize = 200;

/// The active alerts.
#[derive(Debug, Serialize, JsonSchema)]
pub struct AlertList {
    /// The first 200 alerts of each kind, sorted by subject.
    alerts: Vec<Alert>,
    /// The number of active alerts of each kind, including those that are not listed.
    counts: BTreeMap<AlertKind, usize>,
}

/// Returns the result of `alert.list`.
pub fn build_list(alerts: &Alerts) -> AlertList {
    let listed_alerts =
        alerts.0.values().flat_map(|by_subject| by_subject.values().take(MAX_ALERTS_PER_KIND));
    AlertList { alerts: listed_alerts.cloned().collect(), counts: alerts.count_by_kind() }
}
