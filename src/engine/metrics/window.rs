//! A sliding window of wall-clock time, as a ring buffer of intervals.

use std::time::Duration;

use crate::domain::Timestamp;

/// A value of type `T` for each of the last `COUNT` intervals of `INTERVAL_MS` milliseconds. Each
/// slot also stores the number of its interval.
pub struct Window<T, const COUNT: usize, const INTERVAL_MS: i64>([(i64, T); COUNT]);

impl<T: Copy + Default, const COUNT: usize, const INTERVAL_MS: i64> Default
    for Window<T, COUNT, INTERVAL_MS>
{
    fn default() -> Self {
        Window([Default::default(); COUNT])
    }
}

impl<T: Copy + Default, const COUNT: usize, const INTERVAL_MS: i64> Window<T, COUNT, INTERVAL_MS> {
    /// Two times that are at most this far apart never compete for a slot.
    pub const DURATION: Duration = Duration::from_millis((COUNT as u64 - 1) * INTERVAL_MS as u64);

    /// Returns the number of intervals between the Unix epoch and `time`.
    pub fn get_interval_number(time: Timestamp) -> i64 {
        time.0.div_euclid(INTERVAL_MS)
    }

    /// Returns the value of the interval that contains `time`. If another interval has the slot, its
    /// value is discarded.
    pub fn get_value_mut(&mut self, time: Timestamp) -> &mut T {
        let number = Self::get_interval_number(time);
        let slot = &mut self.0[number as usize % COUNT];
        if slot.0 != number {
            *slot = (number, T::default());
        }
        &mut slot.1
    }

    /// Returns each interval's start time and value, oldest first. The last interval contains `now`.
    pub fn iter_intervals(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, T)> {
        let last_number = Self::get_interval_number(now);
        (last_number + 1 - COUNT as i64..=last_number).map(|number| {
            let (slot_number, value) = self.0[number as usize % COUNT];
            let value = if slot_number == number { value } else { T::default() };
            (Timestamp(number * INTERVAL_MS), value)
        })
    }
}
