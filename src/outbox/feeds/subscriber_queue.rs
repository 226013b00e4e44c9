//! The bounded queue of events that one subscriber has not yet received. The queue is closed when
//! it overflows, so that a slow subscriber never blocks the engine.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};

use crate::outbox::events::SerializedEvent;

const QUEUE_LIMIT_BYTES: usize = 2 << 20;
/// While all queues together exceed this size, each is limited to `REDUCED_QUEUE_LIMIT_BYTES`.
const TOTAL_LIMIT_BYTES: usize = 256 << 20;
const REDUCED_QUEUE_LIMIT_BYTES: usize = 32 << 10;

/// A counter, not a semaphore: the total may exceed its limit, and no producer waits for it.
static TOTAL_QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct SubscriberQueue {
    buffer: Mutex<EventBuffer>,
    changed: Notify,
    closed: SetOnce<()>,
}

#[derive(Default)]
struct EventBuffer {
    events: Vec<SerializedEvent>,
    size_bytes: usize,
}

impl EventBuffer {
    fn take_events(&mut self) -> Vec<SerializedEvent> {
        TOTAL_QUEUED_BYTES.fetch_sub(std::mem::take(&mut self.size_bytes), Relaxed);
        std::mem::take(&mut self.events)
    }
}

impl SubscriberQueue {
    /// Appends `event`. If the queue is over its limit, discards its events and closes it instead.
    pub fn push_event(&self, event: SerializedEvent) {
        let mut buffer = self.buffer.lock();
        let limit_bytes = if TOTAL_QUEUED_BYTES.load(Relaxed) > TOTAL_LIMIT_BYTES {
            REDUCED_QUEUE_LIMIT_BYTES
        } else {
            QUEUE_LIMIT_BYTES
        };
        if buffer.size_bytes > limit_bytes {
            buffer.take_events();
            self.close();
        } else if !self.is_closed() {
            TOTAL_QUEUED_BYTES.fetch_add(event.json.len(), Relaxed);
            buffer.size_bytes += event.json.len();
            buffer.events.push(event);
        }
        self.changed.notify_one();
    }

    /// Ends the subscription.
    pub fn close(&self) {
        let _ = self.closed.set(());
        self.changed.notify_one();
    }

    /// Waits for at least one event, and returns all that are queued. Returns `None` once closed.
    pub async fn receive_events(&self) -> Option<Vec<SerializedEvent>> {
        while !self.is_closed() {
            let events = self.buffer.lock().take_events();
            if !events.is_empty() {
                return Some(events);
            }
            self.changed.notified().await;
        }
        None
    }

    pub fn is_closed(&self) -> bool {
        self.closed.initialized()
    }

    pub async fn wait_until_closed(&self) {
        self.closed.wait().await;
    }
}

impl Drop for SubscriberQueue {
    fn drop(&mut self) {
        self.buffer.get_mut().take_events();
    }
}
