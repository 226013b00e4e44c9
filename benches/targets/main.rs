//! `cargo bench [-- GROUP...]` measures the release binary at default settings, and fails if it
//! misses a performance target.

mod bench_command;
mod docket_server;
mod driver;
mod forensics;
#[allow(dead_code, unused_imports, reason = "only the tests use some of the harness")]
#[path = "../../tests/binary/harness/mod.rs"]
mod harness;
mod large_data;
mod options;
mod output;
mod peers;
mod sinks;
mod statistics;
mod throughput;
mod width;

use std::{path::Path, process::ExitCode};

use tempfile::TempDir;

/// A group of benchmarks that can be selected on the command line.
struct Group {
    name: &'static str,
    /// False for a group that takes many minutes and up to 35 GB of disk.
    runs_by_default: bool,
    /// Runs the group in an empty directory. Returns true if all of its targets are met.
    run: fn(&Path) -> bool,
}

#[rustfmt::skip]
const GROUPS: &[Group] = &[
    Group { name: "peers",       runs_by_default: true,  run: peers::run_comparisons },
    Group { name: "rates",       runs_by_default: true,  run: throughput::measure_rates },
    Group { name: "pushes",      runs_by_default: true,  run: throughput::measure_push_latency },
    Group { name: "open-orders", runs_by_default: true,  run: large_data::measure_open_orders },
    Group { name: "backlog",     runs_by_default: true,  run: sinks::measure_backlog_drain },
    Group { name: "dead-sinks",  runs_by_default: true,  run: sinks::measure_unreachable_sinks },
    Group { name: "width",       runs_by_default: true,  run: width::measure_scaling },
    Group { name: "overload",    runs_by_default: true,  run: peers::measure_overload },
    Group { name: "sustained",   runs_by_default: false, run: peers::measure_sustained_load },
    Group { name: "history",     runs_by_default: false, run: large_data::measure_order_history },
    Group { name: "carts",       runs_by_default: false, run: large_data::measure_archived_carts },
    Group { name: "forensics",   runs_by_default: false, run: forensics::measure_wal_commands },
];

fn main() -> ExitCode {
    let arguments = std::env::args().skip(1);
    let requested_names = Vec::from_iter(arguments.filter(|argument| !argument.starts_with('-')));
    let group_names = Vec::from_iter(GROUPS.iter().map(|group| group.name));
    for name in &requested_names {
        let is_known = group_names.contains(&name.as_str());
        assert!(is_known, "unknown benchmark group {name:?}, expected one of {group_names:?}");
    }
    let is_selected = |group: &&Group| match requested_names.as_slice() {
        [] => group.runs_by_default,
        names => names.iter().any(|name| name == group.name),
    };
    let mut are_targets_met = true;
    for group in GROUPS.iter().filter(is_selected) {
        println!("\n# {}", group.name);
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        are_targets_met &= (group.run)(directory.path());
    }
    if are_targets_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
