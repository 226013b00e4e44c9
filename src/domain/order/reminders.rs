//! Timer-driven events for an order that is waiting for its store, its courier or a refund.

use std::time::Duration;

use super::{Order, OrderEvent, Outcome, Refund, RefundStatus, Status, decide::Decision};
use crate::domain::Timestamp;

/// The interval between reminders of an order that its store has not yet accepted.
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
/// How long after `promised_at` an order that is not ready becomes late.
const LATE_AFTER: Duration = Duration::from_mins(10);
const INITIAL_REFUND_RETRY_INTERVAL: Duration = Duration::from_secs(30);
const MAX_REFUND_RETRY_INTERVAL: Duration = Duration::from_hours(1);
/// The age at which a pending refund raises an alert.
const REFUND_OVERDUE_AFTER: Duration = Duration::from_hours(1);
/// The number of requests that a refund has had when it reaches [`REFUND_OVERDUE_AFTER`].
const REFUND_OVERDUE_ATTEMPTS: u32 = 8;

/// An event to emit when its time arrives.
///
/// A stored time that is after the current time came from a clock that was ahead, so it counts as
/// the current time when `due_at` is computed.
struct Reminder {
    due_at: Timestamp,
    event: OrderEvent,
}

impl Order {
    /// Returns when the next reminder or refund retry is due, given the current time `now`.
    pub fn get_next_reminder_time(&self, now: Timestamp) -> Option<Timestamp> {
        self.find_next_reminder(now).map(|reminder| reminder.due_at)
    }

    /// Returns whether the next reminder is a refund retry and no other kind is due at `now`. If
    /// so, there is nothing to emit while refunds are held.
    pub fn is_only_refund_retry_due(&self, now: Timestamp) -> bool {
        let next_event = self.find_next_reminder(now).map(|reminder| reminder.event);
        matches!(next_event, Some(OrderEvent::RefundRetried { .. }))
            && self.find_next_fulfillment_reminder(now).is_none_or(|reminder| reminder.due_at > now)
    }

    /// Returns the earliest reminder, including refund retries.
    fn find_next_reminder(&self, now: Timestamp) -> Option<Reminder> {
        let retries = self.refunds.iter().zip(0..).filter_map(|(refund, refund_index)| {
            let due_at = refund.get_next_retry_time(now)?;
            Some(Reminder { due_at, event: OrderEvent::RefundRetried { refund_index } })
        });
        let reminders = self.find_next_fulfillment_reminder(now).into_iter().chain(retries);
        reminders.min_by_key(|reminder| reminder.due_at)
    }

    /// Returns the earliest reminder that is not a refund retry.
    fn find_next_fulfillment_reminder(&self, now: Timestamp) -> Option<Reminder> {
        let reminders = self.get_store_reminder(now).into_iter().chain(self.get_late_reminder(now));
        reminders.min_by_key(|reminder| reminder.due_at)
    }

    /// Returns the reminder that a scheduled order is due, or that an order awaits acceptance.
    fn get_store_reminder(&self, now: Timestamp) -> Option<Reminder> {
        let needs_due_event = self.is_in_fulfillment() && !self.is_due_announced;
        match (&self.details.schedule, self.status) {
            (Some(schedule), _) if needs_due_event => {
                Some(Reminder { due_at: schedule.due_at, event: OrderEvent::Due })
            }
            (_, Status::PendingStoreAccept) => {
                let due_at = self.notified_at.min(now) + REMINDER_INTERVAL;
                Some(Reminder { due_at, event: OrderEvent::Reminded })
            }
            _ => None,
        }
    }

    /// Returns the reminder that the store or the courier is late.
    fn get_late_reminder(&self, now: Timestamp) -> Option<Reminder> {
        if self.is_late || !self.is_in_fulfillment() {
            return None;
        }
        let due_at = if self.status == Status::ReadyForPickup {
            self.courier_deadline?
        } else {
            let clock_skew = self.details.placed_at.duration_since(now);
            self.details.promised_at - clock_skew + LATE_AFTER
        };
        Some(Reminder { due_at, event: OrderEvent::Late })
    }
}

impl Refund {
    /// Returns when a pending refund is next requested. The interval doubles with each attempt, and
    /// one attempt falls exactly at [`REFUND_OVERDUE_AFTER`], to raise the alert.
    fn get_next_retry_time(&self, now: Timestamp) -> Option<Timestamp> {
        if self.status != RefundStatus::Pending {
            return None;
        }
        let interval = INITIAL_REFUND_RETRY_INTERVAL * 2u32.saturating_pow(self.attempts - 1);
        let retry_at = self.last_requested_at.min(now) + interval.min(MAX_REFUND_RETRY_INTERVAL);
        Some(if self.is_overdue() {
            retry_at
        } else {
            retry_at.min(self.at + REFUND_OVERDUE_AFTER)
        })
    }

    /// Returns whether the refund has been pending for long enough to raise an alert.
    pub(super) fn is_overdue(&self) -> bool {
        // The attempt count substitutes for the age if the wall clock was set back.
        let has_reached_limit = self.last_requested_at >= self.at + REFUND_OVERDUE_AFTER
            || self.attempts >= REFUND_OVERDUE_ATTEMPTS;
        self.status == RefundStatus::Pending && has_reached_limit
    }
}

impl Decision<'_> {
    /// Emits the event of the earliest reminder. Refund retries are skipped while refunds are held.
    pub fn emit_reminder(&mut self) -> Outcome {
        let reminder = if self.context.refunds_held {
            self.order.find_next_fulfillment_reminder(self.context.now)
        } else {
            self.order.find_next_reminder(self.context.now)
        };
        self.events.extend(reminder.map(|reminder| reminder.event));
        Outcome::Plain
    }
}
