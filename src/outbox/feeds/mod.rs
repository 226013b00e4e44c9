//! Feeds push a store's or an order's events to subscribers as the events commit.
//!
//! The engine publishes every record here when it is appended. So a store's open orders are always
//! current as of the last record, and a new subscriber receives exactly the records after it.

mod snapshot;
mod subscriber_queue;
mod subscription;

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use docket_wal::{LogReader, Lsn};
use foldhash::HashMap;
pub use subscription::{SubscribeRequest, SubscribeResponse, Subscription, Topic};

use self::{
    snapshot::{FeedOrder, FeedSnapshot},
    subscriber_queue::SubscriberQueue,
    subscription::Subscriber,
};
pub use super::events::SerializedEvent;
use super::events::{self, Event};
use crate::{
    domain::{
        OrderId, Role, StoreId,
        order::{Cause, Order, OrderDetails, RefundTotals},
        store::StoreStatus,
    },
    storage::{OrderReceipt, OrderState, Record, RecordPayload, RecordReader},
};

/// The time after its last terminal disconnects at which a store's terminal counts as missing.
const TERMINAL_TIMEOUT: Duration = Duration::from_secs(60);

/// Every feed and its subscribers.
pub struct Feeds {
    stores: HashMap<StoreId, StoreFeed>,
    order_subscribers: HashMap<OrderId, Vec<Subscriber>>,
    /// Events are serialized while their records sync, and wait here in LSN order until commit.
    uncommitted_events: VecDeque<(Weak<SubscriberQueue>, SerializedEvent)>,
    /// Guests' subscriptions, each closed when the record that claims its order commits.
    revoked_queues: VecDeque<(Lsn, Weak<SubscriberQueue>)>,
    /// Shared by resuming subscriptions, so that mass reconnection uses one thread and one file.
    record_reader: Arc<tokio::sync::Mutex<RecordReader>>,
}

#[derive(Default)]
struct StoreFeed {
    open_orders: HashMap<OrderId, FeedOrder>,
    subscribers: Vec<Subscriber>,
    /// The uptime at which a terminal was last known to be subscribed.
    terminal_seen_at: Option<Duration>,
}

impl Feeds {
    pub fn new(log: &LogReader) -> Feeds {
        Feeds {
            stores: HashMap::default(),
            order_subscribers: HashMap::default(),
            uncommitted_events: VecDeque::new(),
            revoked_queues: VecDeque::new(),
            record_reader: Arc::new(RecordReader::new(log).into()),
        }
    }

    /// Adds a recovered `order` to its store's open orders, if it is in fulfillment.
    pub fn register_order(&mut self, order: &Order) {
        if order.is_in_fulfillment() {
            let feed = self.get_or_create_feed(&order.details.store_id);
            feed.open_orders.insert(order.details.order_id, FeedOrder::from_order(order));
        }
    }

    /// Records that a terminal subscribed to the feed of `store_id` at `uptime`.
    pub fn record_terminal(&mut self, store_id: &StoreId, uptime: Duration) {
        self.get_or_create_feed(store_id).terminal_seen_at = Some(uptime);
    }

    fn get_or_create_feed(&mut self, store_id: &StoreId) -> &mut StoreFeed {
        self.stores.entry(store_id.clone()).or_default()
    }

    /// Applies `record`, which has just been appended at `lsn`, and queues its events until commit.
    pub fn publish_record(&mut self, lsn: Lsn, record: &Record) {
        let mut has_subscribers = false;
        for (store_id, _) in record.payload.list_feed_links() {
            let feed = self.get_or_create_feed(store_id);

            has_subscribers |= !feed.subscribers.is_empty();
            if let RecordPayload::Order { order_id, change, event_context, .. } = &record.payload {
                feed.update_order(
                    *order_id,
                    event_context.details.as_ref(),
                    event_context.previous_receipt.with_change(change),
                    event_context.refund_totals.as_deref(),
                );
            }
        }
        for placed in record.payload.get_placed_orders() {
            if placed.previous_feed_lsn.is_some() {
                let details = &placed.details;
                let receipt = OrderReceipt::DRAFT.with_change(&placed.change);
                let feed = self.get_or_create_feed(&details.store_id);
                feed.update_order(details.order_id, Some(details), receipt, None);
            }
        }
        if let RecordPayload::Order { order_id, change, .. } = &record.payload
            && let Some(subscribers) = self.order_subscribers.get_mut(order_id)
        {
            has_subscribers = true;
            if change.cause == Cause::Claim {
                let guests =
                    subscribers.extract_if(.., |subscriber| subscriber.role == Role::Guest);
                self.revoked_queues.extend(guests.map(|guest| (lsn, guest.queue)));
            }
        }
        if has_subscribers {
            events::for_each_event(lsn, record, |event| self.enqueue_for_subscribers(event));
        }
    }

    /// Queues `event` for its audience, serializing each of its two forms at most once.
    fn enqueue_for_subscribers(&mut self, event: &Event<'_>) {
        let store_feed = event.audience.store.and_then(|store_id| self.stores.get(store_id));
        let store_subscribers = store_feed.map(|feed| &feed.subscribers);
        let order_subscribers =
            event.audience.order.and_then(|order_id| self.order_subscribers.get(&order_id));
        let mut full_event = None;
        let mut display_event = None;
        for subscriber in store_subscribers.into_iter().chain(order_subscribers).flatten() {
            let role = subscriber.role;
            let cache = if role == Role::Display { &mut display_event } else { &mut full_event };
            let serialized_event =
                cache.get_or_insert_with(|| SerializedEvent::from_event_for_role(event, role));
            self.uncommitted_events.push_back((subscriber.queue.clone(), serialized_event.clone()));
        }
    }

    /// Moves the events up to `committed_lsn` to their subscribers' queues, and closes the
    /// subscriptions that those records revoke.
    pub fn deliver_committed_events(&mut self, committed_lsn: Lsn) {
        while let Some((queue, event)) =
            self.uncommitted_events.pop_front_if(|(_, event)| event.sequence.lsn() <= committed_lsn)
        {
            if let Some(queue) = queue.upgrade() {
                queue.push_event(event);
            }
        }
        while let Some((_, queue)) =
            self.revoked_queues.pop_front_if(|(lsn, _)| *lsn <= committed_lsn)
        {
            if let Some(queue) = queue.upgrade() {
                queue.close();
            }
        }
    }

    /// Subscribes a caller with `role` to the feed of `store_id`. `feed_lsn` is the last record in that
    /// feed. `log_lsn` is the last appended record, which must commit before the subscription is used.
    pub fn subscribe_to_store(
        &mut self,
        store_id: StoreId,
        store_status: StoreStatus,
        role: Role,
        feed_lsn: Lsn,
        log_lsn: Lsn,
    ) -> Subscription {
        let record_reader = self.record_reader.clone();
        let feed = self.get_or_create_feed(&store_id);
        let snapshot = FeedSnapshot {
            log_lsn,
            feed_lsn,
            orders: feed.open_orders.values().cloned().collect(),
            store_status: Some(store_status),
        };
        let subscription =
            Subscription::new(Topic::StoreId(store_id), role, snapshot, record_reader);
        feed.subscribers.push(subscription.to_subscriber());
        subscription
    }

    /// Subscribes a caller with `role` to the feed of the order in `state`. `log_lsn` is the last
    /// appended record, which must commit before the subscription is used.
    pub fn subscribe_to_order(
        &mut self,
        state: &OrderState,
        role: Role,
        log_lsn: Lsn,
    ) -> Subscription {
        let order_id = state.order.details.order_id;
        let snapshot = FeedSnapshot {
            log_lsn,
            feed_lsn: state.last_change_lsn,
            orders: vec![FeedOrder::from_order(&state.order)],
            store_status: None,
        };
        let subscription =
            Subscription::new(Topic::OrderId(order_id), role, snapshot, self.record_reader.clone());
        self.order_subscribers.entry(order_id).or_default().push(subscription.to_subscriber());
        subscription
    }

    /// Removes disconnected subscribers, and records which stores have a terminal at `uptime`.
    pub fn remove_closed_subscribers(&mut self, uptime: Duration) {
        for feed in self.stores.values_mut() {
            feed.subscribers.retain(Subscriber::is_connected);
            if feed.has_terminal() {
                feed.terminal_seen_at = Some(uptime);
            }
        }
        self.order_subscribers.retain(|_, subscribers| {
            subscribers.retain(Subscriber::is_connected);
            !subscribers.is_empty()
        });
    }

    /// Returns true if `store_id` has had no terminal in the `TERMINAL_TIMEOUT` before `uptime`.
    pub fn is_terminal_missing(&self, store_id: &StoreId, uptime: Duration) -> bool {
        let Some(feed) = self.stores.get(store_id) else { return true };
        feed.terminal_seen_at.is_none_or(|seen_at| uptime >= seen_at + TERMINAL_TIMEOUT)
            && !feed.has_terminal()
    }
}

impl StoreFeed {
    fn has_terminal(&self) -> bool {
        self.subscribers
            .iter()
            .any(|subscriber| subscriber.role == Role::Terminal && subscriber.is_connected())
    }

    /// Adds, updates or removes an open order. `details` and `refund_totals` are `Some` only if the
    /// record contains a new value.
    fn update_order(
        &mut self,
        order_id: OrderId,
        details: Option<&Arc<OrderDetails>>,
        receipt: OrderReceipt,
        refund_totals: Option<&RefundTotals>,
    ) {
        if !receipt.status.is_active() {
            self.open_orders.remove(&order_id);
        } else if let Some(order) = self.open_orders.get_mut(&order_id) {
            order.receipt = receipt;
            if let Some(details) = details {
                order.details.clone_from(details);
            }
            if let Some(totals) = refund_totals {
                order.refund_totals = Some(Box::new(totals.clone()));
            }
        } else if let Some(details) = details.cloned() {
            self.open_orders.insert(order_id, FeedOrder { details, receipt, refund_totals: None });
        }
    }
}
