//! The table of comparisons and their targets.

use std::path::Path;

use super::{
    docket,
    host::SyncLatency::{self, Delayed, Native},
    postgres, redis,
};
use crate::{
    driver::{Load, Report, RunLength, workload::OrderWorkload},
    options,
};

/// Consecutive runs of Docket and of a baseline.
pub struct Comparison {
    /// The name in `BENCH_ROWS`.
    pub name: &'static str,
    pub rows: &'static [Row],
    /// Runs each side once, under the given directory.
    pub run: fn(&Path) -> ComparisonRun,
}

/// The reports of one execution of a [`Comparison`].
pub struct ComparisonRun {
    /// One report for each row.
    pub docket: Vec<Report>,
    pub baseline: Report,
}

/// The labels and target of one row in the results table.
pub struct Row {
    pub workload: &'static str,
    pub baseline: &'static str,
    pub target: Target,
}

/// The performance that Docket must reach.
pub enum Target {
    /// The minimum of Docket's rate divided by the baseline's rate.
    MinRatio(f64),
    /// Exclusive upper bounds on Docket's latency.
    MaxLatency { p99_millis: f64, p999_millis: f64 },
}

impl Row {
    const fn with_min_ratio(workload: &'static str, baseline: &'static str, ratio: f64) -> Row {
        Row { workload, baseline, target: Target::MinRatio(ratio) }
    }
}

const REDIS: &str = "Redis with Lua";

pub const COMPARISONS: &[Comparison] = &[
    Comparison {
        name: "16x64",
        rows: &[Row::with_min_ratio("Orders, 16 × 64", REDIS, 8.0)],
        run: |directory| compare_with_redis(directory, build_pipelined_load(), Native),
    },
    Comparison {
        name: "postgres",
        rows: &[Row::with_min_ratio("Orders, 16 × 64", "PostgreSQL", 30.0)],
        run: |directory| ComparisonRun {
            docket: vec![docket::run_default_orders(directory, build_pipelined_load())],
            baseline: postgres::run_orders(directory, build_pipelined_load()),
        },
    },
    Comparison {
        name: "64x1",
        rows: &[Row::with_min_ratio("Orders, 64 × 1", REDIS, 3.0)],
        run: |directory| compare_with_redis(directory, build_unpipelined_load(64), Native),
    },
    Comparison {
        name: "1x1",
        rows: &[Row::with_min_ratio("Orders, 1 × 1", REDIS, 1.2)],
        run: |directory| compare_with_redis(directory, build_unpipelined_load(1), Native),
    },
    Comparison {
        name: "http",
        rows: &[Row::with_min_ratio("Orders over HTTP, 64 × 1", REDIS, 1.0)],
        run: |directory| ComparisonRun {
            docket: vec![docket::run_http_orders(directory, build_unpipelined_load(64))],
            baseline: redis::run_orders(directory, build_unpipelined_load(64), Native),
        },
    },
    Comparison {
        name: "slow-sync",
        rows: &[Row::with_min_ratio("Syncs delayed by 2 ms, 16 × 64", REDIS, 4.0)],
        run: compare_with_delayed_syncs,
    },
    Comparison {
        name: "fixed-rate",
        rows: &[Row {
            workload: "A fixed rate of twice Redis's peak",
            baseline: REDIS,
            target: Target::MaxLatency { p99_millis: 5.0, p999_millis: 20.0 },
        }],
        run: compare_at_fixed_rate,
    },
    Comparison {
        name: "one-store",
        rows: &[Row::with_min_ratio(
            "All orders at one store, 16 × 64",
            "Docket at 200 stores",
            0.5,
        )],
        run: |directory| {
            let load = build_pipelined_load();
            let workload = OrderWorkload { store_count: 1, ..OrderWorkload::DEFAULT };
            ComparisonRun {
                docket: vec![docket::run_tcp_orders(directory, load, workload, Native)],
                baseline: docket::run_default_orders(directory, load),
            }
        },
    },
    Comparison {
        name: "carts",
        rows: &[
            Row::with_min_ratio("Adds to 100,000 carts, 16 × 64", "Plain SET", 0.35),
            Row::with_min_ratio("Merges of 100,000 carts, 16 × 64", "Plain SET", 0.2),
        ],
        run: |directory| ComparisonRun {
            docket: docket::run_cart_commands(directory),
            baseline: redis::run_set_commands(directory, build_pipelined_load()),
        },
    },
];

/// Returns the 16 × 64 load that runs for `BENCH_SECONDS`.
pub fn build_pipelined_load() -> Load {
    Load::new_pipelined(RunLength::Duration(options::get_run_duration()))
}

fn build_unpipelined_load(connection_count: usize) -> Load {
    Load::new(connection_count, 1, RunLength::Duration(options::get_run_duration()))
}

fn compare_with_redis(directory: &Path, load: Load, sync_latency: SyncLatency) -> ComparisonRun {
    ComparisonRun {
        docket: vec![docket::run_tcp_orders(directory, load, OrderWorkload::DEFAULT, sync_latency)],
        baseline: redis::run_orders(directory, load, sync_latency),
    }
}

fn compare_with_delayed_syncs(directory: &Path) -> ComparisonRun {
    let run = compare_with_redis(directory, build_pipelined_load(), Delayed);
    for report in run.docket.iter().chain([&run.baseline]) {
        let min_millis = report.get_latency_millis(0.0);
        assert!(
            min_millis >= SyncLatency::DELAY_MILLIS.into(),
            "a response took {min_millis} ms, less than the sync delay of {} ms",
            SyncLatency::DELAY_MILLIS
        );
    }
    run
}

/// Docket runs for 3 × `BENCH_SECONDS`, which by default covers several checkpoints and segments.
fn compare_at_fixed_rate(directory: &Path) -> ComparisonRun {
    let baseline = redis::run_orders(directory, build_pipelined_load(), Native);
    let length = RunLength::Duration(3 * options::get_run_duration());
    let load = Load::new(16, 256, length).with_fixed_rate(2.0 * baseline.commands_per_second);
    ComparisonRun { docket: vec![docket::run_default_orders(directory, load)], baseline }
}
