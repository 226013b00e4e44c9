//! Open-loop pacing. A command's send time does not depend on earlier responses, so a server stall
//! counts in the latency of every command that it delays. This avoids coordinated omission.

use std::{
    cell::Cell,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use tokio::sync::Semaphore;

/// Commands whose send times are closer together than this are released in one batch.
const MIN_SLEEP: Duration = Duration::from_micros(50);

pub struct Pacer {
    schedule: Schedule,
    /// One permit for each command that is due and unsent. Closed at the end of the run.
    due_permits: Arc<Semaphore>,
    sent_count: Cell<u64>,
}

#[derive(Clone, Copy)]
struct Schedule {
    commands_per_second: f64,
    start_time: Instant,
    end_time: Option<Instant>,
}

impl Pacer {
    /// Schedules `commands_per_second` from `start_time` until `end_time`, or until dropped.
    pub fn start(
        commands_per_second: u32,
        start_time: Instant,
        end_time: Option<Instant>,
    ) -> Pacer {
        let schedule =
            Schedule { commands_per_second: commands_per_second.into(), start_time, end_time };
        let due_permits = Arc::new(Semaphore::new(0));
        let weak_permits = Arc::downgrade(&due_permits);
        // A thread, because tokio's timers round up to a millisecond.
        thread::spawn(move || schedule.run_release_loop(weak_permits));
        Pacer { schedule, due_permits, sent_count: Cell::new(0) }
    }

    /// Waits until a command is due, and returns its scheduled time, or `None` after `end_time`.
    pub async fn wait_for_send_time(&self) -> Option<Instant> {
        self.due_permits.acquire().await.ok()?.forget();
        let command_index = self.sent_count.get();
        self.sent_count.set(command_index + 1);
        Some(self.schedule.get_send_time(command_index))
    }

    /// Returns the number of commands that were due before `end_time` and were not sent.
    pub fn count_unsent(&self) -> u64 {
        let due_count = self.schedule.end_time.map_or(0, |end| self.schedule.count_due_before(end));
        due_count.saturating_sub(self.sent_count.get())
    }
}

impl Schedule {
    /// Adds a permit to `due_permits` at each send time.
    fn run_release_loop(self, due_permits: Weak<Semaphore>) {
        let mut released_count = 0;
        while let Some(due_permits) = due_permits.upgrade() {
            let now = Instant::now();
            if self.end_time.is_some_and(|end| now >= end) {
                due_permits.close();
                return;
            }
            let due_count = self.count_due_before(now);
            due_permits.add_permits((due_count - released_count) as usize);
            released_count = due_count;
            let next_send_time = self.get_send_time(released_count);
            let wake_time = self.end_time.map_or(next_send_time, |end| next_send_time.min(end));
            thread::sleep((wake_time - now).max(MIN_SLEEP));
        }
    }

    fn get_send_time(self, command_index: u64) -> Instant {
        self.start_time + Duration::from_secs_f64(command_index as f64 / self.commands_per_second)
    }

    fn count_due_before(self, time: Instant) -> u64 {
        ((time - self.start_time).as_secs_f64() * self.commands_per_second).ceil() as u64
    }
}
