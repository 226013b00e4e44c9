//! Runs the `docket bench` command and reads its JSON report.

use std::path::Path;

use serde_json::Value;

use crate::harness::{DOCKET_BINARY, TestServer, create_command};

/// Runs `docket bench` in `directory` with the space-separated `flags`, and returns its report.
pub fn run_bench(directory: &Path, flags: &str) -> Value {
    let mut bench = create_command(DOCKET_BINARY, directory);
    let output = bench.args(["bench", "--json"]).args(flags.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Like [`run_bench`], but sends the load to the running `server`.
pub fn run_bench_against(server: &TestServer, flags: &str) -> Value {
    run_bench(server.directory.path(), &format!("{flags} --tcp {}", server.process.tcp_address))
}

/// Returns the number at the JSON `pointer` in `report`.
pub fn get_number(report: &Value, pointer: &str) -> f64 {
    let number = report.pointer(pointer).and_then(Value::as_f64);
    number.unwrap_or_else(|| panic!("no number at {pointer} in {report}"))
}
