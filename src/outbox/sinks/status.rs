//! The status of a sink: what its worker publishes, what `sink.list` returns, and its alerts.

use docket_wal::Lsn;
use schemars::JsonSchema;
use serde::Serialize;

use super::{gap::Gap, log_chain::LogChain};
use crate::{
    domain::{
        Label, Timestamp,
        alert::{AlertChange, AlertKind},
    },
    outbox::Sequence,
};

/// The lag at which `sink_behind` is raised.
const LAG_ALERT_SECONDS: f64 = 60.0;
pub const MAX_LISTED_PARKED_SUBJECTS: usize = 100;

/// The status that a worker publishes to the engine's thread.
#[derive(Default)]
pub struct WorkerStatus {
    /// Every event up to this sequence is delivered, parked or filtered out.
    pub cursor: Sequence,
    /// The time of the first record after `cursor`, if there is one.
    pub next_record_time: Option<Timestamp>,
    pub is_stopped: bool,
    pub is_held: bool,
    /// If the sink restarted from its cursor file, it would read no record up to this LSN.
    pub done_lsn: Lsn,
    pub gaps: Vec<Gap>,
    /// Whether the alert for the last of `gaps` has yet to be raised.
    pub has_new_gap: bool,
    pub report: DeliveryReport,
}

/// The part of the status that the delivery strategy supplies.
#[derive(Default)]
pub struct DeliveryReport {
    /// The first event that has been read, and is neither delivered nor parked.
    pub first_pending: Option<Sequence>,
    pub error: Option<String>,
    pub parked_event_count: usize,
    pub parked_subjects: Vec<ParkedSubject>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ParkedSubject {
    pub subject: String,
    /// The sequence of the event that exhausted its retries.
    pub sequence: Sequence,
    #[serde(rename = "type")]
    pub event_type: String,
    pub error: String,
    /// The number of parked events of this subject, including the failed event.
    #[serde(rename = "events")]
    pub event_count: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SinkList {
    pub sinks: Vec<SinkStatus>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SinkStatus {
    pub name: Label,
    kind: &'static str,
    state: SinkState,
    /// Every event up to this sequence is delivered, parked or filtered out.
    cursor: Sequence,
    pub lag: Lag,
    error: Option<String>,
    pub parked_events: usize,
    /// The first 100 parked subjects.
    parked: Vec<ParkedSubject>,
    gaps: Vec<Gap>,
}

#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SinkState {
    Shipping,
    Retrying,
    Stopped,
    /// Paused after a restore, until `restore.release`.
    Held,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Lag {
    /// The number of log records after the cursor.
    pub records: u64,
    /// The age of the first record after the cursor.
    pub seconds: f64,
}

impl WorkerStatus {
    /// Returns the alert for the newest gap of the sink called `sink_name`, once for each new gap.
    pub fn take_gap_alert(&mut self, sink_name: &str) -> Option<AlertChange> {
        let gap = self.gaps.last()?;
        std::mem::take(&mut self.has_new_gap).then(|| gap.build_alert(sink_name))
    }

    /// Builds the sink's entry in `sink.list`, with its lag measured against `chain` at `now`.
    pub fn build_sink_status(
        &self,
        name: &Label,
        kind: &'static str,
        chain: &LogChain,
        now: Timestamp,
    ) -> SinkStatus {
        let lag_duration = self.next_record_time.map(|time| now.duration_since(time));
        SinkStatus {
            name: name.clone(),
            kind,
            state: match self.report.error {
                _ if self.is_held => SinkState::Held,
                Some(_) if self.is_stopped => SinkState::Stopped,
                Some(_) => SinkState::Retrying,
                None => SinkState::Shipping,
            },
            cursor: self.cursor,
            lag: Lag {
                records: chain.count_records_after(self.cursor.get_last_complete_lsn()),
                seconds: lag_duration.unwrap_or_default().as_secs_f64(),
            },
            error: self.report.error.clone(),
            parked_events: self.report.parked_event_count,
            parked: self.report.parked_subjects.clone(),
            gaps: self.gaps.clone(),
        }
    }
}

impl SinkStatus {
    /// The alerts that are derived from a sink's status.
    pub const ALERT_KINDS: [AlertKind; 3] =
        [AlertKind::SinkBehind, AlertKind::SinkStopped, AlertKind::EventsParked];

    /// Returns a change that raises or clears each of [`Self::ALERT_KINDS`]. The details contain
    /// no varying figure, because each change of an alert is logged.
    pub fn build_alert_changes(&self) -> impl Iterator<Item = AlertChange> {
        let behind_detail = (self.lag.seconds >= LAG_ALERT_SECONDS)
            .then(|| format!("the sink's lag is at least {LAG_ALERT_SECONDS} seconds"));
        let stopped_detail = self.error.clone().filter(|_| self.state == SinkState::Stopped);
        let parked_detail = (self.parked_events > 0)
            .then(|| "events exhausted their retries and are parked; see sink.list".into());
        Self::ALERT_KINDS
            .into_iter()
            .zip([behind_detail, stopped_detail, parked_detail])
            .map(|(kind, detail)| kind.build_change(&self.name, detail))
    }
}
