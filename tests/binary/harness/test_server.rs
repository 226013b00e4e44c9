//! A `docket serve` process with its own temporary directory.

use std::{fs, ops::Range, path::Path, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    ANY_PORT_FLAGS, DOCKET_BINARY, RpcClient, ServerProcess, assert_exit_status, build_order,
    build_store, create_command, create_temp_directory, format_request, wait_until,
};

/// Small segments are created quickly, and make a short test span several of them.
pub const SMALL_SEGMENTS_FLAG: &str = "--log-segment-size=256KiB";

/// A running server. Dropping it kills the process and deletes the directory.
pub struct TestServer {
    pub process: ServerProcess,
    /// The working directory. The data directory is its subdirectory `data`.
    pub directory: TempDir,
    /// The flags that `kill_and_restart` passes to `docket serve`.
    pub flags: Vec<String>,
}

/// Returns a `docket serve` command whose wall clock follows libfaketime's variables.
pub fn build_faketime_command(directory: &Path) -> Command {
    // Use only the wrapper's library. The wrapper would be the server's parent, and hide its PID.
    let mut wrapper = create_command("faketime", directory);
    let output = wrapper.args(["-m", "now", "printenv", "LD_PRELOAD"]).output();
    let library_path = assert_exit_status(output.expect("tests/run installs faketime"), 0);
    let mut serve = create_command(DOCKET_BINARY, directory);
    serve.args(["serve", SMALL_SEGMENTS_FLAG]).args(ANY_PORT_FLAGS);
    serve.env("LD_PRELOAD", library_path.trim()).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    serve
}

impl TestServer {
    /// Starts a server with `flags` in a new directory, and calls `with_store`.
    pub fn start_with_store(flags: &[&str]) -> TestServer {
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        TestServer::start(create_temp_directory(), flags).with_store()
    }

    /// Starts an empty server that may open at most `limit` file descriptors.
    pub fn start_with_descriptor_limit(limit: u32) -> TestServer {
        let script = format!("ulimit -n {limit} && exec \"$0\" serve {SMALL_SEGMENTS_FLAG} \"$@\"");
        let directory = create_temp_directory();
        let process = ServerProcess::spawn(
            create_command("sh", directory.path())
                .args(["-c", &script, DOCKET_BINARY])
                .args(ANY_PORT_FLAGS),
        );
        TestServer { process, directory, flags: Vec::new() }
    }

    /// Creates menu `m`, which has the item `bun`, and store `s`.
    pub fn with_store(self) -> TestServer {
        let mut client = self.connect();
        client.call_ok(
            "menu.put",
            json!({"menu_id": "m", "items": [{"sku": "bun", "name": "Bun", "price": 300}]}),
        );
        client.call_ok("store.put", build_store(json!({"payment": "1h"})));
        self
    }

    /// Starts a server with `flags` in `directory`, which may already have data.
    pub fn start(directory: TempDir, flags: Vec<String>) -> TestServer {
        let all_flags =
            Vec::from_iter(flags.iter().map(String::as_str).chain([SMALL_SEGMENTS_FLAG]));
        TestServer { process: ServerProcess::start(directory.path(), &all_flags), directory, flags }
    }

    /// Sends SIGKILL, unless the server has exited, and starts a server in the same directory.
    pub fn kill_and_restart(self) -> TestServer {
        drop(self.process);
        TestServer::start(self.directory, self.flags)
    }

    /// Creates a token with `role` for store `s`. Returns the result of `token.create`.
    pub fn create_token(&self, role: &str) -> Value {
        self.connect().call_ok("token.create", json!({"name": role, "role": role, "store_id": "s"}))
    }

    /// Places one order for each idempotency key in `keys`.
    pub fn place_orders(&self, keys: Range<usize>) {
        let mut client = self.connect();
        for batch in Vec::from_iter(keys).chunks(100) {
            client.send(String::from_iter(
                batch.iter().map(|key| format_request(1, "order.place", build_order(key))),
            ));
            for _ in batch {
                assert!(client.read_response().unwrap()["result"].is_object());
            }
        }
    }

    /// Returns the first sink's entry in `sink.list`.
    pub fn get_sink(&self) -> Value {
        self.connect().call_ok("sink.list", json!({}))["sinks"][0].take()
    }

    /// Waits until the first sink's entry in `sink.list` satisfies `condition`, and returns the
    /// entry.
    pub fn wait_for_sink(&self, description: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let mut client = self.connect();
        let mut sink = Value::Null;
        wait_until(description, || {
            sink = client.call_ok("sink.list", json!({}))["sinks"][0].take();
            condition(&sink)
        });
        sink
    }

    /// Waits until the first sink has no lag and no error.
    pub fn wait_until_delivered(&self) {
        self.wait_for_sink("the sink has delivered every event", |sink| {
            sink["lag"]["records"] == 0 && sink["error"].is_null()
        });
    }

    /// Waits until the archive includes every record. The periodic checkpoint takes up to 5 seconds.
    pub fn wait_for_checkpoint(&self) {
        wait_until("a checkpoint includes every record", || {
            self.connect().call_ok("stats.get", json!({"limit": 0}))["records_since_checkpoint"]
                == 0
        });
    }

    /// Waits until the kinds of the active alerts are exactly `kinds`, in that order.
    pub fn wait_for_alerts(&self, kinds: &[&str]) {
        let mut client = self.connect();
        wait_until(&format!("the alerts are {kinds:?}"), || {
            client.call_ok("alert.list", json!({}))["counts"].as_object().unwrap().keys().eq(kinds)
        });
    }

    pub fn read_admin_token(&self) -> String {
        fs::read_to_string(self.directory.path().join("data/admin.token")).unwrap().trim().into()
    }

    /// Opens a JSON-RPC connection without sending `hello`.
    pub fn connect_unauthenticated(&self) -> RpcClient {
        RpcClient::connect(&self.process.tcp_address)
    }

    /// Opens a JSON-RPC connection, and authenticates with the admin token.
    pub fn connect(&self) -> RpcClient {
        let mut client = self.connect_unauthenticated();
        client.call_ok("hello", json!({"token": self.read_admin_token()}));
        client
    }
}
