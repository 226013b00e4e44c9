//! The environment variables that configure the `peers`, `sustained` and `width` groups.

use std::{num::NonZero, str::FromStr, time::Duration};

fn parse_variable<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name}: invalid value {text:?}")))
}

/// Returns `BENCH_PAIRS`, the number of times that Docket and its peer each run.
pub fn get_pair_count() -> usize {
    parse_variable("BENCH_PAIRS").map_or(3, NonZero::get)
}

/// Returns `BENCH_SECONDS`, the measured duration of one run.
pub fn get_run_duration() -> Duration {
    Duration::from_secs_f64(parse_variable("BENCH_SECONDS").unwrap_or(4.0))
}

/// Returns `BENCH_SUSTAINED_SECONDS`, the duration of the load in the `sustained` group.
pub fn get_sustained_duration() -> Duration {
    Duration::from_secs_f64(parse_variable("BENCH_SUSTAINED_SECONDS").unwrap_or(300.0))
}

/// Returns the `rows` whose names are in the comma-separated `BENCH_ROWS`, or all if it is unset.
pub fn select_rows<T>(rows: &[T], get_name: impl Fn(&T) -> &str) -> Vec<&T> {
    let Some(requested_names) = parse_variable::<String>("BENCH_ROWS") else {
        return rows.iter().collect();
    };
    let row_names = Vec::from_iter(rows.iter().map(&get_name));
    let find_row = |name| match rows.iter().find(|row| get_name(row) == name) {
        Some(row) => row,
        None => panic!("BENCH_ROWS: unknown row {name:?}, expected one of {row_names:?}"),
    };
    requested_names.split(',').map(find_row).collect()
}
