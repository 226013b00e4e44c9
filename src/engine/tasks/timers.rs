//! Sends each due timer to its order's actor.

use std::{iter, rc::Rc, time::Duration};

use crate::engine::{
    Clock,
    actors::{OrderMessage, OrderRegistry},
    order_timers::TimerDeadline,
    timer_queue::TimerQueue,
};

/// The number of timers that fire between two yields, so that requests are not starved.
const TIMER_BATCH_SIZE: usize = 256;

pub struct TimerTask {
    pub clock: Rc<dyn Clock>,
    pub timers: Rc<TimerQueue>,
    pub orders: Rc<OrderRegistry>,
    /// After a stall, no timeout fires until this has passed.
    pub grace_period: Duration,
}

impl TimerTask {
    pub async fn run(self) {
        loop {
            let uptime = self.clock.get_uptime();
            if self.clock.check_stall() {
                // Commands that were sent in time may still be unread in their sockets.
                self.timers.defer_timeouts(TimerDeadline::from_uptime(uptime + self.grace_period));
            }
            let due_timers = iter::from_fn(|| self.timers.pop_due(uptime));
            for (deadline, order_id) in due_timers.take(TIMER_BATCH_SIZE) {
                self.orders.send(&order_id, OrderMessage::TimerExpired(deadline));
            }
            self.timers.wait_for_deadline(&*self.clock).await;
        }
    }
}
