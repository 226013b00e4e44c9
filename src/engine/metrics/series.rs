//! The time series that the console charts: the last 15 minutes, in intervals of 5 seconds.

use std::mem;

use super::{CommandMetrics, SyncMetrics, order_metrics::MilestoneCounts, window::Window};
use crate::{
    domain::Timestamp,
    protocol::stats::{Interval, Milestone},
};

type SampleWindow = Window<Sample, 180, 5000>;

pub struct TimeSeries {
    samples: SampleWindow,
    /// The time of the last [`TimeSeries::close_interval`].
    last_tick_time: Timestamp,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    orders: MilestoneCounts,
    command_count: u64,
    command_p99_seconds: Option<f64>,
    sync_p99_seconds: Option<f64>,
}

impl TimeSeries {
    pub fn new(start_time: Timestamp) -> TimeSeries {
        TimeSeries { samples: SampleWindow::default(), last_tick_time: start_time }
    }

    pub fn record_milestone(&mut self, milestone: Milestone, time: Timestamp) {
        // A backfilled milestone may be older than the window, and must not take a newer one's slot.
        if time >= self.last_tick_time - SampleWindow::DURATION {
            self.samples.get_value_mut(time).orders.increment(milestone);
        }
    }

    /// If an interval has ended by `now`, moves the recent values of `commands` and `syncs` into it.
    pub fn close_interval(
        &mut self,
        now: Timestamp,
        commands: &mut CommandMetrics,
        syncs: &SyncMetrics,
    ) {
        let previous_time = mem::replace(&mut self.last_tick_time, now);
        if SampleWindow::get_interval_number(previous_time)
            != SampleWindow::get_interval_number(now)
        {
            let sample = self.samples.get_value_mut(previous_time);
            sample.command_count = commands.take_recent_count();
            sample.command_p99_seconds = commands.take_recent_p99();
            sample.sync_p99_seconds = syncs.take_recent_p99();
        }
    }

    /// Returns the closed intervals from `start_time` to `now`, oldest first.
    pub fn list_intervals(&self, start_time: Timestamp, now: Timestamp) -> Vec<Interval> {
        let numbers = SampleWindow::get_interval_number(start_time)
            ..SampleWindow::get_interval_number(self.last_tick_time);
        self.samples
            .iter_intervals(now)
            .filter(|(time, _)| numbers.contains(&SampleWindow::get_interval_number(*time)))
            .map(|(time, sample)| Interval {
                at: time,
                placed: sample.orders.get_count(Milestone::Placed),
                completed: sample.orders.get_count(Milestone::Completed),
                lost: sample.orders.sum_lost(),
                commands: sample.command_count,
                command_p99_seconds: sample.command_p99_seconds,
                sync_p99_seconds: sample.sync_p99_seconds,
            })
            .collect()
    }
}
