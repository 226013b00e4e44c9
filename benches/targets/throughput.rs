//! Throughput and latency, as reported by `docket bench`.

use std::path::Path;

use crate::{
    bench_command::{get_number, run_bench},
    output::print_result,
};

const MAX_PUSH_P99_MILLIS: f64 = 10.0;

struct Scenario {
    flags: &'static str,
    /// `None` if the scenario is only reported.
    target: Option<Target>,
}

#[derive(Clone, Copy)]
struct Target {
    min_commands_per_second: f64,
    max_p99_millis: f64,
}

const CART_READ_TARGET: Target = Target { min_commands_per_second: 8900.0, max_p99_millis: 10.0 };

const SCENARIOS: &[Scenario] = &[
    Scenario { flags: "orders --duration 5s --lines 200", target: None },
    Scenario {
        flags: "cart-read --duration 5s --http --connections 64 --rate 9000 --lines 8",
        target: Some(CART_READ_TARGET),
    },
    Scenario {
        flags: "cart-read --duration 5s --http --connections 64 --rate 9000 --lines 200",
        target: Some(CART_READ_TARGET),
    },
];

/// Runs the `rates` group in `directory`. Returns true if all targets are met.
pub fn measure_rates(directory: &Path) -> bool {
    println!("{:<72}{:>11}{:>9}{:>9}", "docket bench", "commands/s", "p50 ms", "p99 ms");
    let mut are_targets_met = true;
    for Scenario { flags, target } in SCENARIOS {
        let report = run_bench(directory, flags);
        let rate = get_number(&report, "/commands_per_second");
        let p50 = get_number(&report, "/latency_ms/p50");
        let p99 = get_number(&report, "/latency_ms/p99");
        let is_met = target.is_none_or(|target| {
            rate >= target.min_commands_per_second && p99 <= target.max_p99_millis
        });
        are_targets_met &= print_result(&format!("{flags:<72}{rate:>11}{p50:>9}{p99:>9}"), is_met);
    }
    are_targets_met
}

/// Runs the `pushes` group in `directory`: event latency to 5,000 terminals at 20,000 commands per
/// second. Returns true if all targets are met.
pub fn measure_push_latency(directory: &Path) -> bool {
    let mut are_targets_met = true;
    for flags in ["--stores 5000 --terminals 1", "--stores 2500 --terminals 2"] {
        let report = run_bench(directory, &format!("--rate 20000 --duration 10s {flags}"));
        let p50 = get_number(&report, "/push_ms/p50");
        let p99 = get_number(&report, "/push_ms/p99");
        let description = format!("{flags}: push latency p50 {p50} ms, p99 {p99} ms");
        are_targets_met &= print_result(&description, p99 < MAX_PUSH_P99_MILLIS);
    }
    are_targets_met
}
