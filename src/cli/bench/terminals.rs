//! Subscribers to the stores' feeds, which measure the latency from a command to its pushed event.

use std::{
    cell::RefCell,
    collections::hash_map::Entry,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::ensure;
use foldhash::HashMap;
use futures_util::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::task::JoinSet;

use super::{
    connection::{MAX_CONCURRENT_CONNECTS, Target},
    report::{create_histogram, record_micros},
};
use crate::domain::OrderId;

const PENDING_EVENTS_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Terminals {
    terminals_per_store: usize,
    pending_events: RefCell<HashMap<EventKey, PendingEvent>>,
    pub latency_micros: RefCell<Histogram<u64>>,
}

struct PendingEvent {
    /// The scheduled send time of the command. `None` if the command is not measured.
    send_time: Option<Instant>,
    /// The number of terminals that have not received the event.
    remaining_count: usize,
}

#[derive(Deserialize)]
struct Event {
    data: EventKey,
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
struct EventKey {
    order_id: OrderId,
    version: usize,
}

impl Terminals {
    /// Opens `terminals_per_store` subscriptions to each of `store_ids` on `target`. They stay open
    /// until the returned tasks are dropped.
    pub async fn subscribe(
        target: &Target,
        store_ids: &[String],
        terminals_per_store: usize,
    ) -> anyhow::Result<(Rc<Terminals>, JoinSet<()>)> {
        let terminals = Rc::new(Terminals {
            terminals_per_store,
            pending_events: RefCell::default(),
            latency_micros: create_histogram().into(),
        });
        let subscribe_to_store = async |store_id| {
            let client = target.connect_tcp().await?;
            let events = client.open_event_stream();
            client.call::<IgnoredAny>("feed.subscribe", json!({"store_id": store_id})).await?;
            anyhow::Ok((client, events))
        };
        let terminal_store_ids = store_ids
            .iter()
            .flat_map(|store_id| std::iter::repeat_n(store_id, terminals_per_store));
        let subscriptions: Vec<_> = stream::iter(terminal_store_ids)
            .map(subscribe_to_store)
            .buffer_unordered(MAX_CONCURRENT_CONNECTS)
            .try_collect()
            .await?;
        let mut tasks = JoinSet::new();
        for (client, mut events) in subscriptions {
            let terminals = terminals.clone();
            tasks.spawn_local(async move {
                client.run_keepalive_loop().await;
            });
            tasks.spawn_local(async move {
                while let Some(event) = events.recv().await {
                    if let Ok(Event { data: key }) = serde_json::from_str(event.get()) {
                        terminals.record_event(key);
                    }
                }
            });
        }
        Ok((terminals, tasks))
    }

    /// Registers the event for `version` of `order_id`, before its command is sent. Latency is
    /// measured from `send_time`, if that is set.
    pub fn expect_event(&self, order_id: OrderId, version: usize, send_time: Option<Instant>) {
        if self.terminals_per_store > 0 {
            let event = PendingEvent { send_time, remaining_count: self.terminals_per_store };
            self.pending_events.borrow_mut().insert(EventKey { order_id, version }, event);
        }
    }

    fn record_event(&self, key: EventKey) {
        let mut pending_events = self.pending_events.borrow_mut();
        let Entry::Occupied(mut entry) = pending_events.entry(key) else {
            return;
        };
        let event = entry.get_mut();
        if let Some(send_time) = event.send_time {
            record_micros(&mut self.latency_micros.borrow_mut(), send_time.elapsed());
        }
        event.remaining_count -= 1;
        if event.remaining_count == 0 {
            entry.remove();
        }
    }

    /// Waits until every terminal has received every expected event of its store.
    pub async fn wait_for_pending_events(&self) -> anyhow::Result<()> {
        let start_time = Instant::now();
        loop {
            let pending_count = self.pending_events.borrow().len();
            if pending_count == 0 {
                return Ok(());
            }
            ensure!(
                start_time.elapsed() < PENDING_EVENTS_TIMEOUT,
                "{pending_count} events were not pushed within {PENDING_EVENTS_TIMEOUT:?}"
            );
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
