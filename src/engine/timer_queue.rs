//! The timers of all orders, sorted by deadline.
//!
//! One queue serves every order, instead of an actix timer in each actor. An order therefore needs no
//! running actor to time out, and a cancelled timer never fires.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    mem,
    time::Duration,
};

use foldhash::HashMap;
use tokio::sync::Notify;

use super::{
    clock::{Clock, HEARTBEAT_INTERVAL},
    order_timers::{OrderTimers, TimerDeadline},
};
use crate::domain::OrderId;

#[derive(Default)]
pub struct TimerQueue {
    /// Has no entry for an order whose timers are the default.
    timers_by_order: RefCell<HashMap<OrderId, TimerEntry>>,
    /// The next deadline of each order, until [`TimerQueue::pop_due`] returns it.
    deadlines: RefCell<BTreeSet<(TimerDeadline, OrderId)>>,
    /// The first deadline when [`TimerQueue::wait_for_deadline`] began to sleep.
    awaited_deadline: Cell<Option<TimerDeadline>>,
    earlier_deadline_signal: Notify,
}

#[derive(Default)]
struct TimerEntry {
    timers: OrderTimers,
    /// The order's entry in `deadlines`. After [`TimerQueue::pop_due`] there is none, so the next
    /// update queues the order again, even if its next deadline is the same instant.
    queued_deadline: Option<TimerDeadline>,
}

impl TimerQueue {
    pub fn get_timers(&self, order_id: OrderId) -> OrderTimers {
        self.timers_by_order.borrow().get(&order_id).map(|entry| entry.timers).unwrap_or_default()
    }

    /// Calls `update` on the timers of the order with `order_id`, and queues its next deadline.
    pub fn update_timers(&self, order_id: OrderId, update: impl FnOnce(&mut OrderTimers)) {
        let mut timers_by_order = self.timers_by_order.borrow_mut();
        let entry = timers_by_order.entry(order_id).or_default();
        update(&mut entry.timers);
        let new_deadline = entry.timers.get_next_deadline();
        let old_deadline = mem::replace(&mut entry.queued_deadline, new_deadline);
        if entry.timers == OrderTimers::default() {
            timers_by_order.remove(&order_id);
        }
        if new_deadline == old_deadline {
            return;
        }
        let mut deadlines = self.deadlines.borrow_mut();
        if let Some(old_deadline) = old_deadline {
            deadlines.remove(&(old_deadline, order_id));
        }
        let Some(new_deadline) = new_deadline else { return };
        deadlines.insert((new_deadline, order_id));
        if self.awaited_deadline.get().is_none_or(|awaited| new_deadline < awaited) {
            self.awaited_deadline.set(Some(new_deadline));
            self.earlier_deadline_signal.notify_one();
        }
    }

    /// Removes and returns the first deadline, if it is due at `uptime`.
    pub fn pop_due(&self, uptime: Duration) -> Option<(TimerDeadline, OrderId)> {
        let mut deadlines = self.deadlines.borrow_mut();
        deadlines.first().filter(|(deadline, _)| deadline.to_uptime() <= uptime)?;
        let (deadline, order_id) = deadlines.pop_first()?;
        self.timers_by_order
            .borrow_mut()
            .entry(order_id)
            .and_modify(|entry| entry.queued_deadline = None);
        Some((deadline, order_id))
    }

    /// Calls [`OrderTimers::defer_timeout`] for every order with a deadline before `grace_end`.
    pub fn defer_timeouts(&self, grace_end: TimerDeadline) {
        let deadlines = self.deadlines.borrow();
        let due_entries = deadlines.iter().take_while(|(deadline, _)| *deadline < grace_end);
        let order_ids = Vec::from_iter(due_entries.map(|(_, order_id)| *order_id));
        drop(deadlines);
        for order_id in order_ids {
            self.update_timers(order_id, |timers| timers.defer_timeout(grace_end));
        }
    }

    /// Completes when a deadline may be due, or after `HEARTBEAT_INTERVAL`. It always lets other tasks
    /// run first.
    pub async fn wait_for_deadline(&self, clock: &dyn Clock) {
        let next_deadline = self.deadlines.borrow().first().map(|(deadline, _)| *deadline);
        self.awaited_deadline.set(next_deadline);
        let delay = next_deadline.map_or(HEARTBEAT_INTERVAL, |deadline| {
            deadline.to_uptime().saturating_sub(clock.get_uptime()).min(HEARTBEAT_INTERVAL)
        });
        if delay.is_zero() {
            return tokio::task::yield_now().await;
        }
        tokio::select! {
            biased;
            () = self.earlier_deadline_signal.notified() => {}
            () = clock.sleep(delay) => {}
        }
    }
}
