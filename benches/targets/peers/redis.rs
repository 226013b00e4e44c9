//! Runs a workload on a new Redis server that syncs before every response.

use std::{fs, path::Path, process::Stdio};

use ::redis::{Client, Connection, FromRedisValue, cmd};
use tempfile::TempDir;

use super::host::{SyncLatency, sync_file_system};
use crate::{
    driver::{
        Load, Report,
        redis::{RedisProtocol, RedisWorkload},
        workload::{INITIAL_STOCK, OrderWorkload},
    },
    harness::{KillOnDrop, find_unused_port, wait_until},
};

/// Runs `load` with the default order workload on a server under `directory`.
pub fn run_orders(directory: &Path, load: Load, sync_latency: SyncLatency) -> Report {
    let mut redis = DurableRedis::start(directory, sync_latency);
    let OrderWorkload { store_count, item_count, .. } = OrderWorkload::DEFAULT;
    let stock_script = format!(
        "for store = 0, {store_count} - 1 do for sku = 0, {item_count} - 1 do
           redis.call('HSET', 's:' .. store, sku, {INITIAL_STOCK}) end end"
    );
    redis.query::<()>(&["EVAL", &stock_script, "0"]);
    let place_sha = redis.query(&["SCRIPT", "LOAD", include_str!("place.lua")]);
    let step_sha = redis.query(&["SCRIPT", "LOAD", include_str!("step.lua")]);
    redis.run_and_verify(load, RedisWorkload::Orders { place_sha, step_sha }, &["XLEN", "outbox"])
}

/// Runs `load` with plain `SET` commands on a server under `directory`.
pub fn run_set_commands(directory: &Path, load: Load) -> Report {
    let redis = DurableRedis::start(directory, SyncLatency::Native);
    redis.run_and_verify(load, RedisWorkload::Set, &["DBSIZE"])
}

/// A Redis server with `appendfsync always`. Dropping it kills the server and deletes its data.
struct DurableRedis {
    connection: Connection,
    port: u16,
    _process: KillOnDrop,
    _data_directory: TempDir,
}

impl DurableRedis {
    fn start(parent_directory: &Path, sync_latency: SyncLatency) -> DurableRedis {
        let data_directory = TempDir::new_in(parent_directory).unwrap();
        let port = find_unused_port();
        fs::write(data_directory.path().join("redis.conf"), include_str!("redis.conf")).unwrap();
        let mut command = sync_latency.build_command("redis-server", data_directory.path());
        command.args(["./redis.conf", "--port", &port.to_string()]).stdout(Stdio::null());
        let process = KillOnDrop(command.spawn().unwrap());
        let client = Client::open(("127.0.0.1", port)).unwrap();
        wait_until("Redis accepts connections", || client.get_connection().is_ok());
        sync_file_system(data_directory.path());
        let connection = client.get_connection().unwrap();
        DurableRedis { connection, port, _process: process, _data_directory: data_directory }
    }

    fn query<T: FromRedisValue>(&mut self, command: &[&str]) -> T {
        cmd(command[0]).arg(&command[1..]).query(&mut self.connection).unwrap()
    }

    /// Runs `load`, and asserts that `count_command` returns the number of acknowledged commands.
    fn run_and_verify(
        mut self,
        load: Load,
        workload: RedisWorkload,
        count_command: &[&str],
    ) -> Report {
        let report = load.run(RedisProtocol::new(self.port, workload));
        let stored_count: u64 = self.query(count_command);
        assert_eq!(stored_count, report.command_count, "stored and acknowledged counts differ");
        report
    }
}
