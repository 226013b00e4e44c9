//! Keeps up to date everything that is derived from orders and not stored: their timers, the unpaid
//! order counts, the sinks' pending refunds and the order metrics.

use std::{rc::Rc, time::Duration};

use super::{
    Clock, Shared, metrics::EngineMetrics, order_timers::TimerDeadline, timer_queue::TimerQueue,
    unpaid_order_limit::UnpaidOrderLimiter,
};
use crate::{
    domain::{
        CallerName, Timestamp,
        order::{Order, Status},
    },
    outbox::sinks::Shipper,
};

pub struct OrderTracker {
    pub clock: Rc<dyn Clock>,
    pub timers: Rc<TimerQueue>,
    pub unpaid_orders: Rc<UnpaidOrderLimiter>,
    pub metrics: Shared<EngineMetrics>,
    pub shipper: Shared<Shipper>,
}

/// The tracked fields of an order before a record is applied.
pub struct OrderBaseline {
    status: Status,
    version: u32,
    deadline: Option<Timestamp>,
    reminder_time: Option<Timestamp>,
    unpaid_shopper: Option<CallerName>,
}

impl OrderBaseline {
    /// Captures `order` before a record with time `now`.
    pub fn new(order: &Order, now: Timestamp) -> OrderBaseline {
        OrderBaseline {
            status: order.status,
            version: order.get_version(),
            deadline: order.deadline,
            reminder_time: order.get_next_reminder_time(now),
            unpaid_shopper: order.get_unpaid_shopper().cloned(),
        }
    }
}

impl OrderTracker {
    /// Starts to track an `order` that was placed at `now`.
    pub fn track_new_order(&self, order: &Order, now: Timestamp) {
        self.metrics.borrow_mut().record_order_change(order, 0);
        self.start_tracking(order, now);
    }

    /// Starts to track an `order` that was recovered at `now`. None of its timers fires before
    /// `grace_period` has passed.
    pub fn track_recovered_order(&self, order: &Order, now: Timestamp, grace_period: Duration) {
        self.metrics.borrow_mut().record_recovered_order(order);
        self.start_tracking(order, now);
        let grace_end = TimerDeadline::from_uptime(self.clock.get_uptime() + grace_period);
        self.timers.update_timers(order.details.order_id, |timers| {
            timers.defer_timeout(grace_end);
            timers.reminder = timers.reminder.map(|reminder| reminder.max(grace_end));
        });
    }

    fn start_tracking(&self, order: &Order, now: Timestamp) {
        // If the clock has moved back, the order gets no more time than it had at the start.
        let timeout_start = order.get_deadline_start().map_or(now, |start| now.max(start));
        let timeout = order.deadline.map(|deadline| self.convert_time(deadline, timeout_start));
        let reminder = order.get_next_reminder_time(now).map(|time| self.convert_time(time, now));
        self.timers.update_timers(order.details.order_id, |timers| {
            timers.set_timeout(timeout);
            timers.reminder = reminder;
        });
        self.shipper.borrow().pending_refunds.track_order(order);
        if let Some(shopper) = order.get_unpaid_shopper() {
            self.unpaid_orders.add_order(shopper);
        }
    }

    /// Tracks the change from `baseline` to `order`, which a record with time `now` made.
    pub fn track_change(&self, order: &Order, baseline: &OrderBaseline, now: Timestamp) {
        self.metrics.borrow_mut().record_order_change(order, baseline.version);
        self.shipper.borrow().pending_refunds.track_order(order);
        let reminder_time = order.get_next_reminder_time(now);
        self.timers.update_timers(order.details.order_id, |timers| {
            if order.status != baseline.status || order.deadline != baseline.deadline {
                timers.set_timeout(order.deadline.map(|deadline| self.convert_time(deadline, now)));
            }
            if timers.has_reminder_fired || reminder_time != baseline.reminder_time {
                timers.set_reminder(reminder_time.map(|time| self.convert_time(time, now)));
            }
        });
        if let Some(shopper) = &baseline.unpaid_shopper
            && order.get_unpaid_shopper().is_none()
        {
            self.unpaid_orders.remove_order(shopper);
        }
    }

    /// Converts the wall-clock `time` to the monotonic clock, given that the wall clock reads `now`.
    fn convert_time(&self, time: Timestamp, now: Timestamp) -> TimerDeadline {
        TimerDeadline::from_uptime(self.clock.get_uptime() + time.duration_since(now))
    }
}
