//! Starts a Docket server at default settings, creates the driver's stores and menu on it, and
//! reads its resource usage.

use std::{fmt::Display, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    bench_command::get_number,
    driver::workload::{INITIAL_STOCK, ITEM_PRICE, OrderWorkload},
    harness::{
        ANY_PORT_FLAGS, DOCKET_BINARY, ServerProcess, TestServer, assert_exit_status,
        create_command, format_request, run_docket,
    },
};

/// The number of requests that [`call_pipelined`] sends before it reads their responses.
const PIPELINE_DEPTH: usize = 250;

/// Runs `serve` in `directory`. `program` is Docket, or a wrapper whose last argument is Docket.
pub fn spawn_server(mut program: Command, directory: TempDir) -> TestServer {
    let process =
        ServerProcess::spawn(program.current_dir(&directory).arg("serve").args(ANY_PORT_FLAGS));
    TestServer { process, directory, flags: Vec::new() }
}

/// Starts a server in a new subdirectory of `parent_directory`.
pub fn start_server(parent_directory: &Path) -> TestServer {
    spawn_server(
        create_command(DOCKET_BINARY, parent_directory),
        TempDir::new_in(parent_directory).unwrap(),
    )
}

/// Kills `server` with SIGKILL, and starts it again on the same data directory.
pub fn kill_and_restart(server: TestServer) -> TestServer {
    drop(server.process);
    spawn_server(create_command(DOCKET_BINARY, server.directory.path()), server.directory)
}

/// Runs `docket` with `arguments` in the directory of `server`, and returns its standard output.
pub fn run_cli(server: &TestServer, arguments: &[&str]) -> String {
    assert_exit_status(run_docket(server.directory.path(), arguments), 0)
}

/// Calls `method` once for each item of `params`, and asserts that every call succeeds.
pub fn call_pipelined(server: &TestServer, method: &str, params: impl Iterator<Item = Value>) {
    let mut client = server.connect();
    let requests = Vec::from_iter(params.map(|params| format_request(1, method, params)));
    for batch in requests.chunks(PIPELINE_DEPTH) {
        client.send(batch.concat());
        for _ in batch {
            assert_success(method, &client.read_response_line());
        }
    }
}

/// Asserts, without parsing it, that the JSON-RPC `response` to `method` is not an error.
pub fn assert_success(method: &str, response: &str) {
    assert!(response.contains(r#""result":"#), "{method} failed: {response}");
}

/// Returns the `menu.put` parameters for a menu of `item_count` items.
pub fn build_menu(item_count: u64) -> Value {
    let items = (0..item_count).map(
        |sku| json!({"sku": sku.to_string(), "name": format!("Item {sku}"), "price": ITEM_PRICE}),
    );
    json!({"menu_id": "m", "items": Vec::from_iter(items)})
}

/// Returns the `store.put` parameters for store `number`. Its other timeouts are one hour.
pub fn build_store(number: u64, payment_timeout: &str) -> Value {
    json!({
        "store_id": number.to_string(), "name": number.to_string(), "menu_id": "m",
        "currency": "KRW", "time_zone": "Asia/Seoul",
        "timeouts": {"payment": payment_timeout, "accept": "1h", "pickup": "1h"},
    })
}

/// Creates the menu and the stores that `workload` uses.
pub fn create_stores(server: &TestServer, workload: OrderWorkload) {
    server.connect().call_ok("menu.put", build_menu(workload.item_count));
    let stores = (0..workload.store_count).map(|number| build_store(number, "1h"));
    call_pipelined(server, "store.put", stores);
}

/// Sets the stock of every item at every store of `workload` to [`INITIAL_STOCK`].
pub fn set_initial_stock(server: &TestServer, workload: OrderWorkload) {
    let params = (0..workload.store_count).flat_map(|store| {
        (0..workload.item_count).map(move |sku| {
            json!({"store_id": store.to_string(), "sku": sku.to_string(), "count": INITIAL_STOCK})
        })
    });
    call_pipelined(server, "stock.set", params);
}

/// Returns the number at the JSON `pointer` in the result of `stats.get`.
pub fn get_statistic(server: &TestServer, pointer: &str) -> u64 {
    get_number(&server.connect().call_ok("stats.get", json!({"limit": 1})), pointer) as u64
}

/// Returns the peak resident set size of the process `pid`, in megabytes.
pub fn get_peak_memory_megabytes(pid: impl Display) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, peak_field) = status.split_once("VmHWM:").unwrap();
    let kibibytes: u64 = peak_field.split_whitespace().next().unwrap().parse().unwrap();
    kibibytes * 1024 / 1_000_000
}

/// Returns the size of the file or directory `name` in the data directory of `server`.
pub fn get_disk_usage_bytes(server: &TestServer, name: &str) -> u64 {
    let mut du = create_command("du", server.directory.path());
    let output = du.args(["-sb", &format!("data/{name}")]).output().unwrap();
    assert_exit_status(output, 0).split_whitespace().next().unwrap().parse().unwrap()
}
