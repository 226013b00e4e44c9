//! Seeded runs of orders, carts, checkpoints, evictions, crashes and disk errors, checked against
//! a reference model. `MODEL_SEEDS=0..2000` selects the seeds of a longer run.
//!
//! A seed determines the calls, the faults and the engine's id generator. It does not control the
//! log and archive threads. In a concurrent run, their timing decides which unacknowledged calls
//! survive a fault, and so which call receives which id.

mod generator;
mod reference_model;
mod run;

use std::ops::Range;

use self::run::{CallMode, ModelRun};

const DEFAULT_SEEDS: &str = "0..12";

/// Parses `text`, the value of `MODEL_SEEDS`, as a non-empty range `start..end`.
fn parse_seed_range(text: &str) -> Result<Range<u64>, String> {
    let parse_bounds = || {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    };
    match parse_bounds() {
        None => Err(format!("MODEL_SEEDS={text:?} is malformed: expected a range such as 0..2000")),
        Some(seeds) if seeds.is_empty() => {
            Err(format!("MODEL_SEEDS={text:?} is empty: the end must be greater than the start"))
        }
        Some(seeds) => Ok(seeds),
    }
}

#[test]
fn acknowledged_calls_survive_faults_and_apply_exactly_once() {
    let text = std::env::var_os("MODEL_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let seeds = parse_seed_range(&text.to_string_lossy()).unwrap_or_else(|error| panic!("{error}"));
    for seed in seeds {
        println!("seed {seed}");
        ModelRun::execute(seed, CallMode::Concurrent);
    }
}

#[test]
fn empty_or_malformed_seed_range_is_rejected() {
    assert_eq!(parse_seed_range("3..5"), Ok(3..5));
    for text in ["5..5", "9..2"] {
        assert!(parse_seed_range(text).unwrap_err().contains("is empty"), "{text}");
    }
    for text in ["", "7", "..7", "0..", "0..=7", "a..b", "-1..7"] {
        assert!(parse_seed_range(text).unwrap_err().contains("is malformed"), "{text}");
    }
}

#[test]
fn same_seed_produces_same_calls_and_faults() {
    let first_trace = ModelRun::execute(1, CallMode::Concurrent);
    let second_trace = ModelRun::execute(1, CallMode::Concurrent);
    assert_eq!(first_trace.rounds, second_trace.rounds);
}

#[test]
fn same_seed_produces_same_ids() {
    let first_trace = ModelRun::execute(1, CallMode::Sequential);
    let second_trace = ModelRun::execute(1, CallMode::Sequential);
    assert!(!first_trace.order_ids.is_empty() && !first_trace.refund_ids.is_empty());
    assert_eq!(first_trace.order_ids, second_trace.order_ids);
    assert_eq!(first_trace.refund_ids, second_trace.refund_ids);
}
