//! Runs a load on a new Docket server, then kills and restarts it to verify what it stored.

use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use super::host::{SyncLatency, sync_file_system};
use crate::{
    docket_server::{
        create_stores, get_statistic, kill_and_restart, set_initial_stock, spawn_server,
    },
    driver::{
        Load, Report, RunLength,
        docket::{CartCalls, HttpProtocol, TcpProtocol},
        workload::{INITIAL_STOCK, OrderWorkload},
    },
    harness::{DOCKET_BINARY, TestServer},
};

const CART_COUNT: u64 = 100_000;

/// Starts a server under `directory`, with the stores and stock of `workload`.
pub fn start_with_stock(
    directory: &Path,
    workload: OrderWorkload,
    sync_latency: SyncLatency,
) -> TestServer {
    let program = sync_latency.build_command(DOCKET_BINARY, directory);
    let server = spawn_server(program, TempDir::new_in(directory).unwrap());
    create_stores(&server, workload);
    set_initial_stock(&server, workload);
    sync_file_system(directory);
    server
}

/// Calls `run_load` and restarts `server`. Asserts that every acknowledged command has a log record
/// and that every order of `workload` reserved its stock.
pub fn run_and_verify(
    server: TestServer,
    workload: OrderWorkload,
    run_load: impl FnOnce(&TestServer) -> Report,
) -> Report {
    let initial_lsn = get_statistic(&server, "/last_record");
    let report = run_load(&server);
    let server = kill_and_restart(server);
    let record_count = get_statistic(&server, "/last_record") - initial_lsn;
    let command_count = report.command_count;
    assert!(
        record_count >= command_count,
        "{command_count} commands were acknowledged, but {record_count} records are stored"
    );
    let mut client = server.connect();
    let mut reserved_count = 0;
    for store_id in 0..workload.store_count {
        let result = client.call_ok("stock.get", json!({"store_id": store_id.to_string()}));
        for remaining_count in result["stock"].as_object().unwrap().values() {
            reserved_count += INITIAL_STOCK - remaining_count.as_u64().unwrap();
        }
    }
    let line_count = report.job_count * workload.line_count;
    assert_eq!(reserved_count, line_count, "the reserved stock differs from the placed lines");
    report
}

/// Runs `load` with the orders of `workload` over TCP.
pub fn run_tcp_orders(
    directory: &Path,
    load: Load,
    workload: OrderWorkload,
    sync_latency: SyncLatency,
) -> Report {
    let server = start_with_stock(directory, workload, sync_latency);
    run_and_verify(server, workload, |server| load.run(TcpProtocol::with_orders(server, workload)))
}

/// Runs `load` with the default order workload over TCP, without added sync latency.
pub fn run_default_orders(directory: &Path, load: Load) -> Report {
    run_tcp_orders(directory, load, OrderWorkload::DEFAULT, SyncLatency::Native)
}

/// Runs `load` with the default order workload over HTTP.
pub fn run_http_orders(directory: &Path, load: Load) -> Report {
    let workload = OrderWorkload::DEFAULT;
    let server = start_with_stock(directory, workload, SyncLatency::Native);
    run_and_verify(server, workload, |server| load.run(HttpProtocol::new(server, workload)))
}

/// Returns the reports of adding a line to guest carts, and of merging those carts into member
/// carts that have the same line.
pub fn run_cart_commands(directory: &Path) -> Vec<Report> {
    let load = Load::new_pipelined(RunLength::JobCount(CART_COUNT));
    let server = start_with_stock(directory, OrderWorkload::DEFAULT, SyncLatency::Native);
    let add_report = load.run(TcpProtocol::new(&server, CartCalls::AddToGuestCart));
    load.run(TcpProtocol::new(&server, CartCalls::AddToMemberCart));
    let merge_report = load.run(TcpProtocol::new(&server, CartCalls::Merge));
    let server = kill_and_restart(server);
    load.run(TcpProtocol::new(&server, CartCalls::ReadMergedCart));
    vec![add_report, merge_report]
}
