//! Creates, restores and reads backups of a `TestServer`.

use std::{fs, path::Path};

use serde_json::Value;

use super::{TestServer, create_temp_directory, run_docket, run_docket_expecting};

/// Backs up `server` to its subdirectory `backup`. Returns the output and the restorable range.
pub fn create_backup(server: &TestServer) -> (String, Value) {
    let output = run_docket_expecting(server.directory.path(), &["backup", "--to", "backup"], 0);
    let manifest: Value = serde_json::from_slice(
        &fs::read(server.directory.path().join("backup/backup.json")).unwrap(),
    )
    .unwrap();
    (output, manifest["range"].clone())
}

/// Returns the `docket` arguments that restore the backup at `backup_path`.
pub fn build_restore_arguments(backup_path: &Path) -> [&str; 3] {
    ["restore", "--from", backup_path.to_str().unwrap()]
}

/// Restores the backup of `server` to a new directory with `restore_flags`, and starts a server
/// there with `flags`.
pub fn start_from_backup(
    server: &TestServer,
    restore_flags: &[&str],
    flags: &[&str],
) -> TestServer {
    let directory = create_temp_directory();
    let backup_path = server.directory.path().join("backup");
    run_docket_expecting(
        directory.path(),
        &[&build_restore_arguments(&backup_path)[..], restore_flags].concat(),
        0,
    );
    TestServer::start(directory, flags.iter().map(|flag| flag.to_string()).collect())
}

/// Waits until the sink has delivered every event and has saved its cursor. A backup copies the
/// cursor file, which is written only once a second.
pub fn wait_until_cursor_saved(server: &TestServer) {
    server.wait_until_delivered();
    server.wait_for_sink("the sink's cursor is saved", |sink| {
        let cursor_file = fs::read(server.directory.path().join("data/sinks/events.json")).unwrap();
        serde_json::from_slice::<Value>(&cursor_file).unwrap()["done"] == sink["cursor"]
    });
}

/// Returns the events of every readable record in `data_dir`.
pub fn read_logged_events(data_dir: &Path) -> Vec<Value> {
    let dump = run_docket(data_dir, &["wal", "dump", "--json", "--data-dir=."]).stdout;
    let dump = String::from_utf8(dump).unwrap();
    let records = dump.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records.flat_map(|record| record["events"].as_array().cloned().unwrap_or_default()).collect()
}
