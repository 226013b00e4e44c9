//! Aggregates the repeated runs of a comparison into one row of the results table.

use super::comparisons::{ComparisonRun, Row, Target};
use crate::{
    output::format_number,
    statistics::{compute_max, compute_median},
};

/// The results of one [`Row`]. Rates are in commands per second. All values except the minimum and
/// maximum are medians over the runs.
pub struct RowResult {
    pub row: &'static Row,
    pub docket_rate: f64,
    pub baseline_rate: f64,
    /// Docket's rate divided by the baseline's.
    pub ratio: f64,
    min_ratio: f64,
    max_ratio: f64,
    p99_millis: f64,
    p999_millis: f64,
}

impl RowResult {
    /// Aggregates the reports of `row`, which are at `row_index` in each of `runs`.
    pub fn from_runs(row: &'static Row, row_index: usize, runs: &[ComparisonRun]) -> RowResult {
        let docket_reports = runs.iter().map(|run| &run.docket[row_index]);
        let docket_rates = docket_reports.clone().map(|report| report.commands_per_second);
        let baseline_rates = runs.iter().map(|run| run.baseline.commands_per_second);
        let ratios = (docket_rates.clone().zip(baseline_rates.clone()))
            .map(|(docket_rate, baseline_rate)| docket_rate / baseline_rate);
        let compute_latency = |quantile| {
            compute_median(docket_reports.clone().map(|report| report.get_latency_millis(quantile)))
        };
        RowResult {
            row,
            docket_rate: compute_median(docket_rates),
            baseline_rate: compute_median(baseline_rates),
            ratio: compute_median(ratios.clone()),
            min_ratio: ratios.clone().fold(f64::INFINITY, f64::min),
            max_ratio: compute_max(ratios),
            p99_millis: compute_latency(0.99),
            p999_millis: compute_latency(0.999),
        }
    }

    pub fn is_target_met(&self) -> bool {
        match self.row.target {
            Target::MinRatio(min_ratio) => self.ratio >= min_ratio,
            Target::MaxLatency { p99_millis, p999_millis } => {
                self.p99_millis < p99_millis && self.p999_millis < p999_millis
            }
        }
    }

    /// Formats the result as a row of a Markdown table.
    pub fn format_table_row(&self) -> String {
        let result = match self.row.target {
            Target::MinRatio(_) => format!(
                "{}× ({}–{})",
                format_number(self.ratio),
                format_number(self.min_ratio),
                format_number(self.max_ratio)
            ),
            Target::MaxLatency { .. } => format!(
                "p99 {} ms, p99.9 {} ms",
                format_number(self.p99_millis),
                format_number(self.p999_millis)
            ),
        };
        let target = match self.row.target {
            Target::MinRatio(min_ratio) => format!("{min_ratio}×"),
            Target::MaxLatency { p99_millis, p999_millis } => {
                format!("{p99_millis} ms, {p999_millis} ms")
            }
        };
        let cells = [
            self.row.workload,
            &format_number(self.docket_rate),
            self.row.baseline,
            &format_number(self.baseline_rate),
            &result,
            &target,
            if self.is_target_met() { "met" } else { "**missed**" },
        ];
        format!("| {} |", cells.join(" | "))
    }
}
