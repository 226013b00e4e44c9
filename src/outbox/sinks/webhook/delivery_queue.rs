//! The webhook's undelivered events, in one FIFO queue for each subject. A subject's events are
//! delivered in order, and no subject blocks another. Only sequences are stored; each attempt reads
//! its event from the log.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    domain::Timestamp,
    outbox::{
        Sequence,
        sinks::status::{DeliveryReport, MAX_LISTED_PARKED_SUBJECTS, ParkedSubject},
    },
    storage::SinkAction,
};

/// The sink stops reading the log while this many events are queued, including parked events.
const MAX_QUEUED_EVENTS: usize = 100_000;

/// Each subject is in exactly one state: ready, in flight, scheduled for a retry, or parked. A parked
/// subject stays parked while its first event is retried.
#[derive(Default)]
pub struct DeliveryQueue {
    /// No queue in this map is empty.
    by_subject: BTreeMap<String, SubjectQueue>,
    ready_subjects: VecDeque<String>,
    /// Subjects ordered by the time of their next attempt.
    scheduled_retries: BTreeSet<(Instant, String)>,
    /// Whether the last call of `take_next_event` returned a retry.
    last_was_retry: bool,
    event_count: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct SubjectQueue {
    events: VecDeque<Sequence>,
    /// `Some` while the subject is parked.
    parked: Option<ParkedFailure>,
    #[serde(skip)]
    failures: FailureCounts,
}

/// The failed attempts to deliver a subject's first event.
#[derive(Default)]
pub struct FailureCounts {
    pub last_failed_at: Option<Instant>,
    pub total_count: usize,
    /// The number of failures for which another request had succeeded since the previous failure.
    pub isolated_count: usize,
}

/// The last failure of a parked subject's first event.
#[derive(Serialize, Deserialize)]
pub struct ParkedFailure {
    #[serde(rename = "type")]
    pub event_type: String,
    pub error: String,
    /// Absent from cursor files of release 0.1.0.
    pub failed_at: Option<Timestamp>,
}

impl SubjectQueue {
    fn get_first_sequence(&self) -> Sequence {
        *self.events.front().expect("an empty subject queue is removed")
    }

    fn clear_failures(&mut self) {
        self.failures = FailureCounts::default();
        self.parked = None;
    }
}

impl DeliveryQueue {
    /// Restores the queue from `state`, which [`DeliveryQueue::to_state`] returned.
    pub fn from_state(state: &Value) -> serde_json::Result<DeliveryQueue> {
        BTreeMap::deserialize(state).map(DeliveryQueue::from_subject_queues)
    }

    /// Returns the state for the cursor file.
    pub fn to_state(&self) -> Value {
        json!(self.by_subject)
    }

    /// Makes every subject that is not parked ready, in the order of their first events.
    fn from_subject_queues(by_subject: BTreeMap<String, SubjectQueue>) -> DeliveryQueue {
        let mut unparked =
            Vec::from_iter(by_subject.iter().filter(|(_, queue)| queue.parked.is_none()));
        unparked.sort_by_key(|(_, queue)| queue.events.front());
        let ready_subjects = unparked.into_iter().map(|(subject, _)| subject.clone()).collect();
        let event_count = by_subject.values().map(|queue| queue.events.len()).sum();
        DeliveryQueue { by_subject, ready_subjects, event_count, ..DeliveryQueue::default() }
    }

    /// Returns the lowest queued sequence, including parked events.
    pub fn get_first_sequence(&self) -> Option<Sequence> {
        self.by_subject.values().map(SubjectQueue::get_first_sequence).min()
    }

    /// Discards each event for which `is_kept` is false. A subject that loses its first event is
    /// unparked. Every subject that was in flight or scheduled for a retry becomes ready.
    pub fn retain_events(&mut self, is_kept: impl Fn(Sequence) -> bool) {
        self.by_subject.retain(|_, queue| {
            if queue.parked.is_some() && !is_kept(queue.get_first_sequence()) {
                queue.parked = None;
            }
            queue.events.retain(|sequence| is_kept(*sequence));
            !queue.events.is_empty()
        });
        *self = DeliveryQueue::from_subject_queues(std::mem::take(&mut self.by_subject));
    }

    pub fn list_events(&self) -> BTreeSet<Sequence> {
        self.by_subject.values().flat_map(|queue| &queue.events).copied().collect()
    }

    /// Returns true if fewer than `target_count` subjects are ready and the queue is not full.
    pub fn needs_events(&self, target_count: usize) -> bool {
        self.ready_subjects.len() < target_count && self.event_count < MAX_QUEUED_EVENTS
    }

    pub fn push_event(&mut self, subject: &str, sequence: Sequence) {
        let queue = self.by_subject.entry(subject.into()).or_default();
        queue.events.push_back(sequence);
        self.event_count += 1;
        if queue.events.len() == 1 {
            self.ready_subjects.push_back(subject.into());
        }
    }

    /// Marks a subject as in flight, and returns it with its first event. Retries that are due at
    /// `retry_cutoff` alternate with first attempts; `None` excludes retries.
    ///
    /// The caller must then call `remove_first_event`, `schedule_retry` or `park_subject`.
    pub fn take_next_event(&mut self, retry_cutoff: Option<Instant>) -> Option<(String, Sequence)> {
        let is_retry_due =
            self.get_next_retry_time().is_some_and(|time| Some(time) <= retry_cutoff);
        let is_retry = is_retry_due && (!self.last_was_retry || self.ready_subjects.is_empty());
        self.last_was_retry = is_retry;
        let subject = if is_retry {
            self.scheduled_retries.pop_first().map(|(_, subject)| subject)?
        } else {
            self.ready_subjects.pop_front()?
        };
        let sequence = self.by_subject[&subject].get_first_sequence();
        Some((subject, sequence))
    }

    pub fn get_next_retry_time(&self) -> Option<Instant> {
        self.scheduled_retries.first().map(|(time, _)| *time)
    }

    /// Returns the parked event that failed longest ago, unless that was within `interval` of `now`.
    /// A failure dated after `now` is due, so that a clock correction cannot postpone its retry.
    pub fn find_due_parked(
        &self,
        now: Timestamp,
        interval: Duration,
    ) -> Option<(String, Sequence)> {
        let due_subjects = self.by_subject.iter().filter_map(|(subject, queue)| {
            let failed_at = queue.parked.as_ref()?.failed_at.filter(|time| *time <= now);
            let is_due = failed_at.is_none_or(|time| now.duration_since(time) >= interval);
            is_due.then_some((failed_at, queue.get_first_sequence(), subject))
        });
        let (_, sequence, subject) = due_subjects.min()?;
        Some((subject.clone(), sequence))
    }

    fn get_subject_queue_mut(&mut self, subject: &str) -> &mut SubjectQueue {
        self.by_subject.get_mut(subject).expect("a subject with an undelivered event has a queue")
    }

    /// Returns true if an attempt to deliver the first event of `subject` has failed.
    pub fn has_failed(&self, subject: &str) -> bool {
        self.by_subject[subject].failures.total_count > 0
    }

    pub fn get_failures_mut(&mut self, subject: &str) -> &mut FailureCounts {
        &mut self.get_subject_queue_mut(subject).failures
    }

    /// Removes the first event of `subject`, which becomes ready if it has another.
    pub fn remove_first_event(&mut self, subject: String) {
        self.event_count -= 1;
        let queue = self.get_subject_queue_mut(&subject);
        queue.events.pop_front();
        queue.clear_failures();
        if queue.events.is_empty() {
            self.by_subject.remove(&subject);
        } else {
            self.ready_subjects.push_back(subject);
        }
    }

    pub fn schedule_retry(&mut self, subject: String, retry_at: Instant) {
        self.scheduled_retries.insert((retry_at, subject));
    }

    pub fn park_subject(&mut self, subject: &str, failure: ParkedFailure) {
        self.get_subject_queue_mut(subject).parked = Some(failure);
    }

    fn iter_parked(&self) -> impl Iterator<Item = ParkedSubject> {
        self.by_subject.iter().filter_map(|(subject, queue)| {
            let failure = queue.parked.as_ref()?;
            Some(ParkedSubject {
                subject: subject.clone(),
                sequence: queue.get_first_sequence(),
                event_type: failure.event_type.clone(),
                error: failure.error.clone(),
                event_count: queue.events.len(),
            })
        })
    }

    /// Returns the parked subjects that `action` applies to.
    pub fn select_parked(&self, action: &SinkAction) -> Vec<ParkedSubject> {
        let is_selected = |parked: &ParkedSubject| match action {
            SinkAction::Retry { subject } => {
                subject.as_ref().is_none_or(|subject| *subject == parked.subject)
            }
            SinkAction::Discard { sequence } => parked.sequence.0 == *sequence,
        };
        self.iter_parked().filter(is_selected).collect()
    }

    /// Unparks the subjects that `action` applies to. A discard also removes their first event.
    pub fn apply_command(&mut self, action: &SinkAction) {
        for ParkedSubject { subject, .. } in self.select_parked(action) {
            match action {
                SinkAction::Retry { .. } => {
                    self.get_subject_queue_mut(&subject).clear_failures();
                    self.ready_subjects.push_back(subject);
                }
                SinkAction::Discard { .. } => self.remove_first_event(subject),
            }
        }
    }

    /// Builds a report whose `error` is `None`.
    pub fn build_report(&self) -> DeliveryReport {
        let parked_subjects = self.iter_parked().take(MAX_LISTED_PARKED_SUBJECTS).collect();
        let mut report = DeliveryReport { parked_subjects, ..DeliveryReport::default() };
        for queue in self.by_subject.values() {
            let sequence = queue.get_first_sequence();
            if queue.parked.is_some() {
                report.parked_event_count += queue.events.len();
            } else if report.first_pending.is_none_or(|first_pending| sequence < first_pending) {
                report.first_pending = Some(sequence);
            }
        }
        report
    }
}
