//! Resolves a store's opening hours to intervals of absolute time.

use std::{ops::Range, time::Duration};

use jiff::civil::Date;

use super::{
    StoreConfig,
    hours::{ALL_DAY, Period, Week},
};
use crate::domain::{DAY, LocalDate, Timestamp};

const ALL_TIME: Range<Timestamp> = Timestamp(i64::MIN)..Timestamp(i64::MAX);

/// The intervals in which a store is open, sorted, with overlapping and adjacent intervals merged.
pub struct OpenIntervals(Vec<Range<Timestamp>>);

impl OpenIntervals {
    /// Returns the times that are in both `self` and `other`.
    fn intersect(&self, other: &OpenIntervals) -> OpenIntervals {
        let mut intervals = Vec::new();
        for bounds in &self.0 {
            let first_index = other.0.partition_point(|interval| interval.end <= bounds.start);
            let overlapping =
                other.0[first_index..].iter().take_while(|interval| interval.start < bounds.end);
            for interval in overlapping {
                intervals.push(interval.start.max(bounds.start)..interval.end.min(bounds.end));
            }
        }
        OpenIntervals(intervals)
    }

    /// Returns whether the store is open at `from`, and does not close before `to`.
    pub fn covers(&self, from: Timestamp, to: Timestamp) -> bool {
        self.0.iter().any(|interval| interval.contains(&from) && to <= interval.end)
    }

    /// Returns the start of the interval that contains `at` or ends exactly at `at`.
    pub fn find_opening_time(&self, at: Timestamp) -> Option<Timestamp> {
        self.0
            .iter()
            .find(|interval| interval.start <= at && at <= interval.end)
            .map(|interval| interval.start)
    }
}

impl StoreConfig {
    /// Returns the intervals in which the store is open, intersected with any `fulfillment_hours`.
    /// The result is accurate only between `from` and `to`.
    pub fn get_open_intervals(
        &self,
        from: Timestamp,
        to: Timestamp,
        fulfillment_hours: Option<&Week>,
    ) -> OpenIntervals {
        let store_intervals = if self.hours.is_none() && self.special_hours.is_empty() {
            OpenIntervals(Vec::from([ALL_TIME]))
        } else {
            self.build_intervals(from, to, |date| self.get_periods(date))
        };
        match fulfillment_hours {
            Some(week) => store_intervals
                .intersect(&self.build_intervals(from, to, |date| week.get_periods(date))),
            None => store_intervals,
        }
    }

    /// Converts the periods that `get_periods` returns, for each date from `from` to `to`, into
    /// intervals.
    fn build_intervals<'a>(
        &self,
        from: Timestamp,
        to: Timestamp,
        get_periods: impl Fn(Date) -> &'a [Period],
    ) -> OpenIntervals {
        let mut intervals = Vec::new();
        let zone = &self.time_zone;
        let from_date = zone.get_date(from);
        // A period that opened on the previous day may run past midnight.
        let first_date = from_date.yesterday().unwrap_or(from_date);
        let last_date = zone.get_date(to);
        let dates = first_date.series(jiff::Span::new().days(1));
        for date in dates.take_while(|date| *date <= last_date) {
            for &Period(opening_time, closing_time) in get_periods(date) {
                let closing_date = if closing_time.0 > opening_time.0 {
                    date
                } else {
                    date.tomorrow().unwrap_or(date)
                };
                let start = zone.resolve_local_time(date, opening_time);
                let end = zone.resolve_local_time(closing_date, closing_time);
                intervals.push(start..end);
            }
        }
        intervals.retain(|interval| !interval.is_empty());
        intervals.sort_unstable_by_key(|interval| interval.start);
        intervals.dedup_by(|next, previous| {
            let is_contiguous = next.start <= previous.end;
            if is_contiguous {
                previous.end = previous.end.max(next.end);
            }
            is_contiguous
        });
        OpenIntervals(intervals)
    }

    /// Returns the first opening time within a year after `at` whose interval is at least
    /// `prep_time` long, within any `fulfillment_hours`.
    pub fn find_next_opening(
        &self,
        at: Timestamp,
        fulfillment_hours: Option<&Week>,
    ) -> Option<Timestamp> {
        let prep_time = self.prep_time.to_duration();
        let find_within = |horizon: Duration| {
            let OpenIntervals(intervals) =
                self.get_open_intervals(at, at + horizon, fulfillment_hours);
            let next_interval = intervals
                .iter()
                .find(|interval| interval.start > at && interval.start + prep_time <= interval.end);
            next_interval.map(|interval| interval.start)
        };
        // Most stores open within a week, which is much cheaper to search than a year.
        find_within(DAY * 8).or_else(|| find_within(DAY * 367))
    }

    /// Returns the periods that open on `date`.
    fn get_periods(&self, date: Date) -> &[Period] {
        match (self.special_hours.get(&LocalDate(date)), &self.hours) {
            (Some(special_periods), _) => special_periods,
            (None, None) => ALL_DAY,
            (None, Some(week)) => week.get_periods(date),
        }
    }
}
