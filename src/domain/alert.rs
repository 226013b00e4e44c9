//! Alerts: conditions that need an operator's attention. An alert is active from when it is raised
//! until it is cleared.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Label, Timestamp,
    validation::{deserialize_unit_variant, display_by_wire_name},
};

/// The condition that an alert reports.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    ApprovalRefused,
    RefundFailed,
    RefundPending,
    RefundExceedsPayment,
    OrderLate,
    CourierLate,
    BreakerOpen,
    SinkBehind,
    SinkStopped,
    EventsParked,
    LowDisk,
    ClockJump,
    SinkDetached,
    ArchiveFailing,
    /// The data was restored from a backup. Refund retries and sinks are held while this is active.
    Restored,
    /// The order does not time out while this is active.
    TimeoutHeld,
    RefundUnknown,
    PaymentReused,
}

/// Identifies an alert. At most one alert is active for each kind and subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlertId {
    #[serde(deserialize_with = "deserialize_unit_variant")]
    pub kind: AlertKind,
    /// An order id, a store id, a sink name, or `server`.
    pub subject: Label,
}

/// The parameters of `alert.clear`.
#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearAlert {
    #[serde(deserialize_with = "deserialize_unit_variant")]
    pub kind: AlertKind,
    pub subject: Label,
    /// The `raised_at` from `alert.list`. If the alert has been raised again since then, it is not
    /// cleared.
    pub raised_at: Option<Timestamp>,
}

/// A charge or a refund that was reported and that no order has recorded.
#[derive(Debug)]
pub struct UnrecordedMoney {
    pub kind: AlertKind,
    /// The alert's subject, unless the alert of another report already uses it.
    pub subject: Label,
    /// Describes the report, and distinguishes it from every other report.
    pub description: String,
    /// The code of the error that the caller received.
    pub code: &'static str,
}

/// Raises, updates or clears one alert.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertChange {
    pub alert: AlertId,
    /// A human-readable description of the condition. `None` clears the alert.
    pub detail: Option<String>,
}

display_by_wire_name!(AlertKind);

impl AlertKind {
    /// Returns the id of the server-wide alert of this kind.
    pub fn to_server_alert_id(self) -> AlertId {
        AlertId { kind: self, subject: "server".into() }
    }

    /// Returns a change that raises this kind of alert for `subject`, or clears it if `detail` is
    /// `None`.
    pub fn build_change(self, subject: &str, detail: Option<String>) -> AlertChange {
        AlertChange { alert: AlertId { kind: self, subject: subject.into() }, detail }
    }
}

/// An active alert.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub kind: AlertKind,
    pub subject: Label,
    pub detail: String,
    pub raised_at: Timestamp,
}

/// The active alerts, by kind and subject.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Alerts(pub BTreeMap<AlertKind, BTreeMap<Label, Alert>>);

impl Alerts {
    pub fn get(&self, id: &AlertId) -> Option<&Alert> {
        self.0.get(&id.kind)?.get(&id.subject)
    }

    pub fn count_by_kind(&self) -> BTreeMap<AlertKind, usize> {
        self.0.iter().map(|(kind, by_subject)| (*kind, by_subject.len())).collect()
    }

    /// Returns the change that raises the alert for `money`. Each report gets its own alert: if the
    /// alert of another report is active under `money.subject`, the subject becomes
    /// `{subject}/{hash of description}`.
    pub fn build_unrecorded_alert(&self, money: &UnrecordedMoney) -> AlertChange {
        let UnrecordedMoney { kind, subject, description, code } = money;
        // Stored alerts are recognized by this prefix, so its wording cannot change.
        let prefix = format!("{description} was refused: ");
        let hash = xxhash_rust::xxh3::xxh3_64(description.as_bytes());
        let plain_id = AlertId { kind: *kind, subject: subject.clone() };
        let hashed_id =
            AlertId { kind: *kind, subject: format!("{subject}/{hash:016x}")[..].into() };
        let is_subject_taken =
            self.get(&plain_id).is_some_and(|alert| !alert.detail.starts_with(&prefix));
        let alert =
            if is_subject_taken || self.get(&hashed_id).is_some() { hashed_id } else { plain_id };
        AlertChange { alert, detail: Some(prefix + code) }
    }

    /// Returns whether applying `change` would raise, update or clear an alert.
    pub fn changes_state(&self, change: &AlertChange) -> bool {
        self.get(&change.alert).map(|alert| &alert.detail) != change.detail.as_ref()
    }

    /// Applies `change`, which was recorded at `raised_at`.
    pub fn apply(&mut self, change: &AlertChange, raised_at: Timestamp) {
        let AlertId { kind, subject } = change.alert.clone();
        let by_subject = self.0.entry(kind).or_default();
        match change.detail.clone() {
            Some(detail) => {
                by_subject.insert(subject.clone(), Alert { kind, subject, detail, raised_at })
            }
            None => by_subject.remove(&subject),
        };
        self.0.retain(|_, by_subject| !by_subject.is_empty());
    }
}
