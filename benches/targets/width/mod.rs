//! Measures each feature on a small and a large input, to detect costs that grow faster than the
//! amount of work.
//!
//! `BENCH_ROWS` selects from `DIMENSIONS` by name.

mod connections;
mod history;
mod interfaces;
mod measurements;
mod params;
mod sizes;
mod timers;

use std::path::Path;

use crate::{docket_server::start_server, harness::TestServer, options, output::format_duration};
use measurements::Measurements;

/// The maximum ratio of the cost per work unit on the large input to that on the small input.
/// Cache effects and noise explain smaller ratios.
const MAX_COST_RATIO: f64 = 2.0;

/// An input whose size is varied.
struct Dimension {
    name: &'static str,
    /// The quantity that `sizes` count.
    label: &'static str,
    sizes: [u64; 2],
    /// Takes a new server and a size. Must record the same measurements for both sizes.
    measure: fn(TestServer, u64, &mut Measurements),
}

#[rustfmt::skip]
const DIMENSIONS: &[Dimension] = &[
    Dimension { name: "lines",       label: "Lines per order",         sizes: [1, 200],          measure: sizes::measure_line_count },
    Dimension { name: "menus",       label: "Menu items",              sizes: [10, 10_000],      measure: sizes::measure_menu_size },
    Dimension { name: "stock",       label: "Stock counts per store",  sizes: [10, 10_000],      measure: sizes::measure_stock_size },
    Dimension { name: "stores",      label: "Stores",                  sizes: [10, 10_000],      measure: sizes::measure_store_count },
    Dimension { name: "connections", label: "Connections",             sizes: [1, 10_000],       measure: connections::measure_connection_count },
    Dimension { name: "timers",      label: "Pending timers",          sizes: [1000, 1_000_000], measure: timers::measure_pending_timers },
    Dimension { name: "due",         label: "Timers due in a second",  sizes: [1000, 100_000],   measure: timers::measure_expiring_timers },
    Dimension { name: "history",     label: "Closed orders",           sizes: [50_000, 500_000], measure: history::measure_history_size },
];

/// Runs the `width` group in `directory`. Returns true if no cost exceeds [`MAX_COST_RATIO`].
pub fn measure_scaling(directory: &Path) -> bool {
    let mut are_targets_met = true;
    for dimension in options::select_rows(DIMENSIONS, |dimension| dimension.name) {
        let [small_results, large_results] = dimension.sizes.map(|size| {
            let mut measurements = Measurements::default();
            (dimension.measure)(start_server(directory), size, &mut measurements);
            measurements.into_vec()
        });
        let [small_size, large_size] = dimension.sizes;
        println!("\n| {} | {small_size} | {large_size} | Ratio | Per | |", dimension.label);
        println!("|---|--:|--:|--:|---|---|");
        for (small, large) in small_results.iter().zip(&large_results) {
            let ratio = large.get_seconds_per_unit() / small.get_seconds_per_unit();
            let is_met = ratio <= MAX_COST_RATIO;
            are_targets_met &= is_met;
            println!(
                "| {} | {} | {} | {ratio:.3} | {} | {} |",
                small.label,
                format_duration(small.seconds),
                format_duration(large.seconds),
                small.work.unit,
                if is_met { "" } else { "**missed**" }
            );
        }
    }
    are_targets_met
}
