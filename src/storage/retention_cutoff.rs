//! Decides whether stored data is older than a retention period, including data whose timestamp
//! came from an incorrect clock.

use std::time::Duration;

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use crate::domain::{OrderRow, Timestamp};

/// Larger than any clock step that does not raise a `clock_jump` alert.
const CLOCK_TOLERANCE: Duration = Duration::from_mins(1);

/// The record with which an admin last cleared `clock_jump`. Data written before that record is at
/// least as old as `at`, regardless of its own timestamp.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ClockReset {
    pub lsn: Lsn,
    pub at: Timestamp,
    /// Every order placed after the reset has a higher row.
    pub last_order_row: OrderRow,
}

/// The start of a retention period.
#[derive(Clone, Copy)]
pub struct RetentionCutoff {
    /// Data with an earlier timestamp has expired.
    pub before: Timestamp,
    /// The last clock reset, if it is older than `before`.
    expired_reset: Option<ClockReset>,
    /// A later timestamp can only come from a clock that was ahead.
    latest_time: Timestamp,
}

impl RetentionCutoff {
    /// `before` is the start of the retention period, `now` is the wall-clock time, and
    /// `clock_reset` is the last reset of that clock.
    pub fn new(
        before: Timestamp,
        now: Timestamp,
        clock_reset: Option<ClockReset>,
    ) -> RetentionCutoff {
        let expired_reset = clock_reset.filter(|clock_reset| clock_reset.at < before);
        RetentionCutoff { before, expired_reset, latest_time: now + CLOCK_TOLERANCE }
    }

    /// Returns the LSN through which all data has expired regardless of its timestamp, or `Lsn(0)`
    /// if there is no expired clock reset.
    pub fn get_expired_lsn(self) -> Lsn {
        self.expired_reset.map_or(Lsn(0), |clock_reset| clock_reset.lsn)
    }

    /// Returns whether every order of `epoch` was placed before an expired reset.
    pub fn is_epoch_expired(self, epoch: u8) -> bool {
        self.expired_reset.is_some_and(|clock_reset| epoch < clock_reset.last_order_row.get_epoch())
    }

    /// If a clock reset has expired, returns the limit above which a timestamp counts as expired,
    /// because it was written by a clock that was ahead.
    pub fn get_future_limit(self) -> Option<Timestamp> {
        self.expired_reset.map(|_| self.latest_time)
    }

    /// Returns whether data with the timestamp `time` has expired.
    pub fn is_expired(self, time: Timestamp) -> bool {
        time < self.before || self.get_future_limit().is_some_and(|limit| time > limit)
    }
}
