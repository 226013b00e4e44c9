//! Test fixtures: a `docket serve` process, clients for it, and the services that it connects to.
//! The benchmarks use this module too.

mod backup;
mod example_program;
mod fixtures;
mod http_client;
mod jwt;
mod markdown;
mod process;
mod program;
mod redis_server;
mod rpc_client;
mod test_server;
mod webhook_receiver;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::{
    backup::*, example_program::*, fixtures::*, http_client::*, jwt::*, markdown::*, process::*,
    program::*, redis_server::*, rpc_client::*, test_server::*, webhook_receiver::*,
};

/// The maximum time that a test waits for a response, a log line or a condition.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls `condition` until it is true. Panics with `description` after `TEST_TIMEOUT`.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(
            started_at.elapsed() < TEST_TIMEOUT,
            "timed out after {TEST_TIMEOUT:?} waiting until {description}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}
