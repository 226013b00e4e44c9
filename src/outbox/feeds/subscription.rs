//! A subscription to a feed. It yields a snapshot of the open orders, or the events that a resuming
//! subscriber missed, and then live events.
//!
//! Each record in a feed has a back-pointer to the previous one, so resuming reads only the records
//! that were missed.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use anyhow::Context;
use docket_wal::Lsn;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::sync::Mutex;

use super::{snapshot::FeedSnapshot, subscriber_queue::SubscriberQueue};
use crate::{
    domain::{OrderId, Role, StoreId, Timestamp},
    outbox::{
        Sequence,
        events::{self, Event, SerializedEvent},
    },
    protocol::{
        CommandOutput,
        order::{DisplayOrder, OrderView},
    },
    storage::{Record, RecordPayload, RecordReader},
};

/// A subscriber that has missed more records than this receives a snapshot instead.
const MAX_MISSED_RECORDS: usize = 200_000;
/// The maximum number of records read while the shared reader is locked.
const READ_BATCH_SIZE: usize = 256;
/// The size at which a page of missed events ends.
const PAGE_BYTES: usize = 64 << 10;
/// The back-pointer of a feed's first record.
const NO_PREVIOUS_LSN: Lsn = Lsn(0);

/// One subscriber's position in a feed. Dropping it unsubscribes.
pub struct Subscription {
    topic: Topic,
    role: Role,
    /// The subscription yields only events after this sequence.
    after: Sequence,
    /// `None` after resuming, or once events have been requested.
    snapshot: Option<FeedSnapshot>,
    /// The records that have yet to be read from the log, newest first.
    missed_lsns: Vec<Lsn>,
    queue: Arc<SubscriberQueue>,
    record_reader: Arc<Mutex<RecordReader>>,
}

/// A feed's reference to a [`Subscription`].
pub(super) struct Subscriber {
    pub queue: Weak<SubscriberQueue>,
    pub role: Role,
}

impl Subscriber {
    pub fn is_connected(&self) -> bool {
        self.queue.upgrade().is_some_and(|queue| !queue.is_closed())
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscribeRequest {
    /// The last `sequence` that the subscriber received.
    pub after: Option<Sequence>,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
pub struct SubscribeResponse<'a> {
    /// Every event of the subscription has a higher sequence.
    pub sequence: Sequence,
    /// The open orders as of `sequence`, oldest first. Absent if the feed was resumed.
    pub orders: Option<Vec<OpenOrder<'a>>>,
    /// Present with the `orders` of a store's feed.
    paused: Option<bool>,
    paused_until: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum OpenOrder<'a> {
    Full(Box<OrderView<'a>>),
    Display(DisplayOrder),
}

/// Identifies a feed.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    StoreId(StoreId),
    OrderId(OrderId),
}

impl Topic {
    /// Returns the back-pointer of `record` in this feed, or `None` if it has none.
    fn get_previous_lsn(&self, record: &Record) -> Option<Lsn> {
        match (self, &record.payload) {
            (Topic::StoreId(topic_id), payload) => {
                payload.list_feed_links().find_map(|(store_id, previous_lsn)| {
                    (store_id == topic_id).then_some(previous_lsn)
                })
            }
            (Topic::OrderId(_), RecordPayload::Order { event_context, .. }) => {
                Some(event_context.previous_order_lsn)
            }
            (Topic::OrderId(_), _) => Some(NO_PREVIOUS_LSN),
        }
    }

    fn contains_event(&self, event: &Event<'_>) -> bool {
        match self {
            Topic::StoreId(store_id) => event.audience.store == Some(store_id),
            Topic::OrderId(order_id) => event.audience.order == Some(*order_id),
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Topic::StoreId(store_id) => write!(formatter, "store {store_id}"),
            Topic::OrderId(order_id) => write!(formatter, "order {order_id}"),
        }
    }
}

impl Subscription {
    pub(super) fn new(
        topic: Topic,
        role: Role,
        snapshot: FeedSnapshot,
        record_reader: Arc<Mutex<RecordReader>>,
    ) -> Subscription {
        Subscription {
            topic,
            role,
            after: Sequence::from_record_end(snapshot.log_lsn),
            snapshot: Some(snapshot),
            missed_lsns: Vec::new(),
            queue: Arc::default(),
            record_reader,
        }
    }

    pub(super) fn to_subscriber(&self) -> Subscriber {
        Subscriber { queue: Arc::downgrade(&self.queue), role: self.role }
    }

    /// Replaces the snapshot with the events after `after`, if the log still has all of them. The
    /// log contains the records after `last_deleted_lsn`.
    pub async fn resume_after(&mut self, after: Sequence, last_deleted_lsn: Lsn) {
        // LSNs start at 1, so no event is at or below this sequence.
        let after = after.max(Sequence::from_record_end(Lsn(0)));
        let resumable_range = Sequence::from_record_end(last_deleted_lsn)..=self.after;
        if let Some(snapshot) = &self.snapshot
            && resumable_range.contains(&after)
            && let Some(missed_lsns) =
                self.find_missed_lsns(snapshot.feed_lsn, after.get_last_complete_lsn()).await
        {
            self.after = after;
            self.snapshot = None;
            self.missed_lsns = missed_lsns;
        }
    }

    /// Follows the back-pointers from `feed_lsn` to `last_received_lsn`, which is excluded. Returns
    /// `None` if there are more than `MAX_MISSED_RECORDS`, or if a record is unreadable.
    async fn find_missed_lsns(&self, feed_lsn: Lsn, last_received_lsn: Lsn) -> Option<Vec<Lsn>> {
        let mut missed_lsns = Vec::new();
        let mut lsn = feed_lsn;
        while lsn > last_received_lsn {
            let topic = self.topic.clone();
            let read_batch = self.read_log(move |reader| {
                let mut batch_lsns = Vec::new();
                while lsn > last_received_lsn && batch_lsns.len() < READ_BATCH_SIZE {
                    batch_lsns.push(lsn);
                    lsn = topic.get_previous_lsn(&reader.read_record(lsn)?).with_context(|| {
                        format!("record {lsn} has no back-pointer for the feed of {topic}")
                    })?;
                }
                Ok((batch_lsns, lsn))
            });
            let (batch_lsns, next_lsn) = read_batch.await?;
            missed_lsns.extend(batch_lsns);
            lsn = next_lsn;
            if missed_lsns.len() > MAX_MISSED_RECORDS {
                return None;
            }
        }
        Some(missed_lsns)
    }

    /// Builds the first response of the subscription. Call it before `receive_events`.
    pub fn build_response(&self) -> SubscribeResponse<'_> {
        let orders = self.snapshot.as_ref().map(|snapshot| {
            let mut orders = Vec::from_iter(&snapshot.orders);
            orders.sort_unstable_by_key(|order| order.details.get_row());
            Vec::from_iter(orders.into_iter().map(|order| match self.role {
                Role::Display => OpenOrder::Display(order.to_view().header.to_display_order()),
                _ => OpenOrder::Full(Box::new(order.to_view())),
            }))
        });
        let status = self.snapshot.as_ref().and_then(|snapshot| snapshot.store_status.as_ref());
        SubscribeResponse {
            sequence: self.after,
            orders,
            paused: status.map(|status| status.paused),
            paused_until: status.and_then(|status| status.paused_until),
        }
    }

    /// Waits for the next events. Returns `None` if the subscriber must subscribe again, because
    /// its queue was closed or the log could not be read.
    pub async fn receive_events(&mut self) -> Option<Vec<SerializedEvent>> {
        self.snapshot = None;
        while !self.missed_lsns.is_empty() && !self.queue.is_closed() {
            let page = self.read_missed_page().await?;
            if !page.is_empty() {
                return Some(page);
            }
        }
        self.missed_lsns = Vec::new();
        self.queue.receive_events().await
    }

    /// Reads the oldest missed records, and removes them from `missed_lsns`.
    async fn read_missed_page(&mut self) -> Option<Vec<SerializedEvent>> {
        let topic = self.topic.clone();
        let role = self.role;
        let after = self.after;
        let lsns = Vec::from_iter(self.missed_lsns.iter().rev().take(READ_BATCH_SIZE).copied());
        let read_page = self.read_log(move |reader| {
            let mut page = Vec::new();
            let mut page_bytes = 0;
            let mut record_count = 0;
            for lsn in lsns {
                events::for_each_event(lsn, &reader.read_record(lsn)?, |event| {
                    if event.sequence > after && topic.contains_event(event) {
                        let event = SerializedEvent::from_event_for_role(event, role);
                        page_bytes += event.json.len();
                        page.push(event);
                    }
                });
                record_count += 1;
                if page_bytes >= PAGE_BYTES {
                    break;
                }
            }
            Ok((page, record_count))
        });
        let (page, record_count) = read_page.await?;
        self.missed_lsns.truncate(self.missed_lsns.len() - record_count);
        Some(page)
    }

    /// Resolves when the subscriber's queue is closed, even if `receive_events` is not being polled.
    pub fn wait_until_closed(&self) -> impl Future<Output = ()> + use<> {
        let queue = self.queue.clone();
        async move { queue.wait_until_closed().await }
    }

    /// Runs `read` on a blocking thread with the shared reader. Logs an error and returns `None`
    /// if it fails.
    async fn read_log<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut RecordReader) -> anyhow::Result<T> + Send + 'static,
    ) -> Option<T> {
        let mut reader = self.record_reader.clone().lock_owned().await;
        let result = tokio::task::spawn_blocking(move || read(&mut reader)).await.ok()?;
        let topic = &self.topic;
        result.inspect_err(|error| tracing::error!(%topic, "cannot resume a feed: {error:#}")).ok()
    }
}

impl CommandOutput for Subscription {
    type View<'a> = SubscribeResponse<'a>;

    fn to_view(&self) -> SubscribeResponse<'_> {
        self.build_response()
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "a subscription to {} after {}", self.topic, self.after)
    }
}
