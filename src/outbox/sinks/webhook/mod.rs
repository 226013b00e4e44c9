//! The webhook sink, which posts each event to a URL and schedules its retries.
//!
//! An event that keeps failing while other requests succeed is parked, and then retried slowly.
//! While no request succeeds, any failure is an outage, and nothing is parked.

mod delivery_queue;
mod request;
mod throttle;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use futures_util::{FutureExt, future::LocalBoxFuture};
use reqwest::{Certificate, Client, Url, redirect::Policy};
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use self::{
    delivery_queue::{DeliveryQueue, ParkedFailure},
    request::{DeliveryError, Endpoint, Secrets, send_request},
    throttle::{PROBE_INTERVAL, Throttle},
};
use super::{
    delivery::Delivery,
    event_reader::EventReader,
    settings::{StartPosition, read_ca_file, resolve_timeout},
    sink::SinkError,
    status::{DeliveryReport, ParkedSubject},
};
use crate::{domain::ConfigDuration, outbox::Sequence, storage::SinkAction};

/// A receiver acts on each event, so old events such as `refund.requested` must not be replayed.
pub const DEFAULT_START: StartPosition = StartPosition::Now;

const DEFAULT_RETRY_DELAYS_SECONDS: [u64; 6] = [1, 5, 15, 60, 180, 600];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_CONCURRENCY: u16 = 16;
const DEFAULT_PARKED_RETRY_INTERVAL: Duration = Duration::from_mins(10);
/// The minimum time from the failure of one parked event to the retry of another.
const PARKED_RETRY_SPACING: Duration = Duration::from_secs(1);
const MAX_OUTAGE_RETRY_DELAY: Duration = Duration::from_secs(30);
/// The maximum time before control returns to the worker, which runs commands and saves the cursor.
const MAX_POLL_DURATION: Duration = Duration::from_millis(100);

/// The settings of a sink with `kind = "webhook"`.
#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: String,
    secret: Secrets,
    ca_file: Option<PathBuf>,
    timeout: Option<ConfigDuration>,
    /// The delays between an event's attempts.
    retries: Option<Vec<ConfigDuration>>,
    parked_retry_interval: Option<ConfigDuration>,
    concurrency: Option<u16>,
}

impl Config {
    /// Validates the settings. Opens no connection.
    pub fn build_delivery(&self) -> anyhow::Result<WebhookDelivery> {
        let url =
            Url::parse(&self.url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("url: expected a URL that starts with https:// or http://")?;
        let keys = self.secret.decode_keys()?;
        let parked_retry_interval = self
            .parked_retry_interval
            .as_ref()
            .map_or(DEFAULT_PARKED_RETRY_INTERVAL, ConfigDuration::to_duration);
        ensure!(!parked_retry_interval.is_zero(), "parked_retry_interval must be above zero");
        ensure!(self.concurrency != Some(0), "concurrency must be above zero");
        let timeout = resolve_timeout(self.timeout.as_ref(), DEFAULT_TIMEOUT)?;
        let client = Client::builder().timeout(timeout).redirect(Policy::none()).no_proxy();
        let client = match &self.ca_file {
            Some(path) => {
                client.tls_certs_only(Certificate::from_pem_bundle(&read_ca_file(path)?)?)
            }
            None if url.scheme() == "http" => client.tls_certs_only([]),
            None => client,
        };
        let retry_delays = match &self.retries {
            Some(delays) => delays.iter().map(ConfigDuration::to_duration).collect(),
            None => DEFAULT_RETRY_DELAYS_SECONDS.map(Duration::from_secs).into(),
        };
        let client = client.user_agent(concat!("docket/", env!("CARGO_PKG_VERSION"))).build()?;
        Ok(WebhookDelivery {
            endpoint: Endpoint { client, url, keys },
            retry_delays,
            parked_retry_interval,
            throttle: Throttle::new(self.concurrency.unwrap_or(DEFAULT_CONCURRENCY)),
            queue: DeliveryQueue::default(),
            in_flight: JoinSet::new(),
            in_flight_retry_count: 0,
            in_flight_parked: JoinSet::new(),
            next_parked_retry_at: Instant::now(),
            last_success_sent_at: None,
            last_error: None,
        })
    }
}

pub struct WebhookDelivery {
    endpoint: Endpoint,
    retry_delays: Vec<Duration>,
    parked_retry_interval: Duration,
    throttle: Throttle,
    queue: DeliveryQueue,
    in_flight: JoinSet<Attempt>,
    /// The number of retries in `in_flight`. Retries may hang, so they get half of the concurrency.
    in_flight_retry_count: usize,
    /// At most one retry of a parked event. It is separate so that an operator's command can abort it.
    in_flight_parked: JoinSet<Attempt>,
    next_parked_retry_at: Instant,
    /// When the latest successful request was sent.
    last_success_sent_at: Option<Instant>,
    /// The error of the last attempt, if it failed.
    last_error: Option<String>,
}

/// A completed request.
struct Attempt {
    subject: String,
    event_type: &'static str,
    sent_at: Instant,
    result: Result<(), DeliveryError>,
}

impl WebhookDelivery {
    /// Starts every request that is due, then waits for a response, a new record or a retry time.
    async fn poll_requests(&mut self, reader: &mut EventReader) -> Result<(), SinkError> {
        let concurrency = self.throttle.get_concurrency();
        if self.queue.needs_events(concurrency) {
            reader.read_events(concurrency, |event| {
                self.queue.push_event(event.subject, event.sequence)
            })?;
        }
        let now = Instant::now();
        self.send_due_events(reader, now)?;
        self.send_parked_event(reader, now)?;
        let mut wake_at = now + MAX_POLL_DURATION;
        if let Some(retry_at) = self.queue.get_next_retry_time()
            && self.can_send(now)
            && self.can_retry()
        {
            wake_at = wake_at.min(retry_at);
        }
        tokio::select! {
            biased;
            Some(attempt) = self.in_flight_parked.join_next() => self.complete_parked_attempt(attempt?),
            Some(attempt) = self.in_flight.join_next() => self.complete_attempt(attempt?),
            () = reader.wait_for_records(), if self.queue.needs_events(concurrency) => {}
            () = sleep_until(wake_at) => {}
        }
        while let Some(attempt) = self.in_flight.try_join_next() {
            self.complete_attempt(attempt?);
        }
        Ok(())
    }

    fn can_send(&self, now: Instant) -> bool {
        self.throttle.can_send(self.in_flight.len() + self.in_flight_parked.len(), now)
    }

    fn can_retry(&self) -> bool {
        self.in_flight_retry_count < self.throttle.get_concurrency().div_ceil(2)
    }

    fn send_due_events(&mut self, reader: &mut EventReader, now: Instant) -> anyhow::Result<()> {
        while self.can_send(now)
            && let Some((subject, sequence)) =
                self.queue.take_next_event(self.can_retry().then_some(now))
        {
            let attempt = self
                .prepare_attempt(reader, subject.clone(), sequence)
                .inspect_err(|_| self.queue.schedule_retry(subject.clone(), now))?;
            if let Some(attempt) = attempt {
                self.in_flight_retry_count += usize::from(self.queue.has_failed(&subject));
                self.in_flight.spawn(attempt);
            }
        }
        Ok(())
    }

    fn send_parked_event(&mut self, reader: &mut EventReader, now: Instant) -> anyhow::Result<()> {
        if now < self.next_parked_retry_at
            || !self.in_flight_parked.is_empty()
            || !self.can_send(now)
        {
            return Ok(());
        }
        self.next_parked_retry_at = now + PARKED_RETRY_SPACING;
        let wall_time = jiff::Timestamp::now().into();
        if let Some((subject, sequence)) =
            self.queue.find_due_parked(wall_time, self.parked_retry_interval)
            && let Some(attempt) = self.prepare_attempt(reader, subject, sequence)?
        {
            self.in_flight_parked.spawn(attempt);
        }
        Ok(())
    }

    /// Returns the future that posts the event at `sequence`, or drops the event if it is obsolete.
    fn prepare_attempt(
        &mut self,
        reader: &mut EventReader,
        subject: String,
        sequence: Sequence,
    ) -> anyhow::Result<Option<impl Future<Output = Attempt> + use<>>> {
        let pending_refunds = reader.pending_refunds.clone();
        let prepared = reader.read_event(sequence, |event| {
            let is_obsolete =
                pending_refunds.is_obsolete_request(event, jiff::Timestamp::now().into());
            (!is_obsolete).then(|| (event.get_type_name(), self.endpoint.build_request(event)))
        })?;
        let Some((event_type, request)) = prepared else {
            let sink = &*reader.sink_name;
            tracing::info!(sink, subject, %sequence, "skipped a request for a settled refund");
            self.queue.remove_first_event(subject);
            return Ok(None);
        };
        let sent_at = Instant::now();
        self.throttle.record_request(sent_at);
        let build_attempt = move |result| Attempt { subject, event_type, sent_at, result };
        Ok(Some(send_request(request).map(build_attempt)))
    }

    fn complete_attempt(&mut self, attempt: Attempt) {
        self.in_flight_retry_count -= usize::from(self.queue.has_failed(&attempt.subject));
        let Err(error) = &attempt.result else { return self.record_delivery(attempt) };
        self.throttle.record_failure();
        self.record_rate_limit(error);
        self.last_error = Some(error.message.clone());
        let Some(delay) = self.count_failure(&attempt.subject, error) else {
            return self.park_event(&attempt, error);
        };
        // Jitter keeps events that failed together from being retried together.
        let delay = delay.mul_f64(rand::random_range(1.0..1.2)).max(error.retry_after);
        self.queue.schedule_retry(attempt.subject, Instant::now() + delay);
    }

    /// The failure of a parked event is expected, so it is no evidence of an outage.
    fn complete_parked_attempt(&mut self, attempt: Attempt) {
        self.next_parked_retry_at = Instant::now();
        let Err(error) = &attempt.result else { return self.record_delivery(attempt) };
        self.next_parked_retry_at += PARKED_RETRY_SPACING;
        self.record_rate_limit(error);
        self.park_event(&attempt, error);
    }

    fn record_delivery(&mut self, attempt: Attempt) {
        self.last_success_sent_at = self.last_success_sent_at.max(Some(attempt.sent_at));
        self.throttle.record_success();
        self.last_error = None;
        self.queue.remove_first_event(attempt.subject);
    }

    fn record_rate_limit(&mut self, error: &DeliveryError) {
        if error.is_rate_limited {
            self.throttle.record_rate_limit(error.retry_after);
        }
    }

    /// Counts a failure of the first event of `subject`. Returns the delay before its next attempt,
    /// or `None` if it is to be parked.
    fn count_failure(&mut self, subject: &str, error: &DeliveryError) -> Option<Duration> {
        let failures = self.queue.get_failures_mut(subject);
        let previous_failed_at = failures.last_failed_at.replace(Instant::now());
        let has_other_success =
            previous_failed_at.is_some() && self.last_success_sent_at > previous_failed_at;
        failures.total_count += 1;
        if has_other_success && !error.is_rate_limited {
            // The first failure is never isolated, and has used `retry_delays[0]`.
            failures.isolated_count += 1;
            return self.retry_delays.get(failures.isolated_count).copied();
        }
        let delay = self.retry_delays.iter().take(failures.total_count).next_back();
        Some(delay.map_or(PROBE_INTERVAL, |delay| MAX_OUTAGE_RETRY_DELAY.min(*delay)))
    }

    fn park_event(&mut self, attempt: &Attempt, error: &DeliveryError) {
        let failure = ParkedFailure {
            event_type: attempt.event_type.into(),
            error: error.message.clone(),
            failed_at: Some(jiff::Timestamp::now().into()),
        };
        self.queue.park_subject(&attempt.subject, failure);
    }
}

/// Returns `state`, a webhook's saved state, with only the events for which `is_kept` is true.
pub fn filter_queued_events(
    state: &Value,
    mut is_kept: impl FnMut(Sequence) -> anyhow::Result<bool>,
) -> anyhow::Result<Value> {
    let mut queue = DeliveryQueue::from_state(state)?;
    let mut kept_events = BTreeSet::new();
    for sequence in queue.list_events() {
        if is_kept(sequence)? {
            kept_events.insert(sequence);
        }
    }
    queue.retain_events(|sequence| kept_events.contains(&sequence));
    Ok(queue.to_state())
}

impl Delivery for WebhookDelivery {
    fn deliver_batch<'a>(
        &'a mut self,
        reader: &'a mut EventReader,
    ) -> LocalBoxFuture<'a, Result<(), SinkError>> {
        self.poll_requests(reader).boxed_local()
    }

    fn serialize_state(&self) -> Value {
        self.queue.to_state()
    }

    fn restore_state(&mut self, state: &Value) -> serde_json::Result<()> {
        self.queue = DeliveryQueue::from_state(state)?;
        Ok(())
    }

    fn build_report(&self) -> DeliveryReport {
        let mut report = self.queue.build_report();
        if report.first_pending.is_some() {
            report.error = self.last_error.clone();
        }
        report
    }

    fn get_first_undelivered_sequence(&self) -> Option<Sequence> {
        self.queue.get_first_sequence()
    }

    fn discard_through(&mut self, last_deleted: Sequence) {
        // Dropping a `JoinSet` aborts its requests. The queue makes their subjects ready again.
        self.in_flight = JoinSet::new();
        self.in_flight_parked = JoinSet::new();
        self.in_flight_retry_count = 0;
        self.queue.retain_events(|sequence| sequence > last_deleted);
    }

    fn select_parked(&self, action: &SinkAction) -> Vec<ParkedSubject> {
        self.queue.select_parked(action)
    }

    fn apply_command(&mut self, action: &SinkAction) {
        // The result of a retry in flight would apply to a subject that is no longer parked.
        self.in_flight_parked = JoinSet::new();
        self.queue.apply_command(action);
    }
}
