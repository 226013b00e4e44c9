//! Compares Docket with Redis and PostgreSQL, using the same workload and load generator.
//!
//! `BENCH_PAIRS`, `BENCH_SECONDS` and `BENCH_ROWS` control the duration: see `options.rs`.

mod chart;
mod comparisons;
mod docket;
mod host;
mod overload;
mod postgres;
mod redis;
mod row_result;
mod sustained;

use std::path::Path;

use crate::{driver::Report, options, output::format_number};
use comparisons::{COMPARISONS, Comparison};
pub use overload::measure_overload;
use row_result::RowResult;
pub use sustained::measure_sustained_load;

/// Runs the `peers` group in `directory`, prints a Markdown table and writes a chart. Returns true
/// if all targets are met.
pub fn run_comparisons(directory: &Path) -> bool {
    let comparisons = options::select_rows(COMPARISONS, |comparison| comparison.name);
    host::install_missing_packages();
    let results = Vec::from_iter(
        comparisons.into_iter().flat_map(|comparison| run_comparison(comparison, directory)),
    );

    let pair_count = options::get_pair_count();
    let duration = options::get_run_duration();
    println!("\nCommands per second: medians of {pair_count} pairs of runs of {duration:?}.");
    println!("{}.\n", host::describe_environment());
    println!("| Workload | Docket | Baseline | Baseline rate | Result (range) | Target | |");
    println!("|---|--:|---|--:|---|---|---|");
    for result in &results {
        println!("{}", result.format_table_row());
    }
    let chart_path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("performance.svg");
    std::fs::write(&chart_path, chart::render_svg(&results)).unwrap();
    println!("\nWrote the chart to {}", chart_path.display());
    results.iter().all(RowResult::is_target_met)
}

/// Runs `comparison` `BENCH_PAIRS` times, and returns the result of each of its rows.
fn run_comparison(comparison: &Comparison, directory: &Path) -> Vec<RowResult> {
    let mut runs = Vec::new();
    for _ in 0..options::get_pair_count() {
        let run = (comparison.run)(directory);
        let summaries = Vec::from_iter(run.docket.iter().chain([&run.baseline]).map(format_report));
        eprintln!("{}: {}", comparison.name, summaries.join(", "));
        runs.push(run);
    }
    let rows = comparison.rows.iter().enumerate();
    rows.map(|(row_index, row)| RowResult::from_runs(row, row_index, &runs)).collect()
}

fn format_report(report: &Report) -> String {
    let rate = format_number(report.commands_per_second);
    let p50 = format_number(report.get_latency_millis(0.5));
    let p99 = format_number(report.get_latency_millis(0.99));
    let driver_micros = format_number(report.driver_micros_per_command);
    format!("{rate}/s (p50 {p50} ms, p99 {p99} ms; driver {driver_micros} µs)")
}
