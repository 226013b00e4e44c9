//! Migration of the files that release 0.1.0 wrote.

use std::{fs, os::unix::process::ExitStatusExt, path::Path, process::Stdio};

use tempfile::TempDir;

use crate::harness::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/v1");

fn copy_fixture(directory: &Path, name: &str) {
    assert!(
        create_command("cp", directory).args(["-r", FIXTURE, name]).status().unwrap().success()
    );
}

/// Returns a directory whose `data` is a data directory of version 1.
fn create_data_directory() -> TempDir {
    let directory = create_temp_directory();
    copy_fixture(directory.path(), "data");
    fs::remove_file(directory.path().join("data/backup.json")).unwrap();
    directory
}

fn read_archive_version(directory: &Path) -> u32 {
    let archive = rusqlite::Connection::open(directory.join("archive.db")).unwrap();
    archive.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

fn assert_every_key_replays(server: &TestServer) {
    let calls = fs::read(Path::new(FIXTURE).join("calls.json")).unwrap();
    let calls: Vec<Value> = serde_json::from_slice(&calls).unwrap();
    let mut client = server.connect();
    // The guest carts have expired by now, together with their idempotency keys.
    let has_lasting_key = |call: &&Value| {
        let params = &call["params"];
        params["idempotency_key"].is_string() && !params["cart_id"].to_string().contains("guest:")
    };
    for call in calls.iter().filter(has_lasting_key) {
        let result = client.call_ok(call["method"].as_str().unwrap(), call["params"].clone());
        assert_eq!(
            (&result["replayed"], &result["order_id"]),
            (&json!(true), &call["result"]["order_id"])
        );
    }
}

/// Returns flags that prevent the fixture's idempotency keys and records from expiring.
fn list_server_flags() -> Vec<String> {
    vec!["--idempotency-key-ttl=366d".into(), "--log-retain=forever".into()]
}

#[test]
fn sigkill_at_each_migration_write_loses_nothing() {
    let mut versions_after_kill = Vec::new();
    // SQLite writes with `pwrite64`. Each run is killed at a later call to it.
    for write_number in 1.. {
        let directory = create_data_directory();
        // strace cannot resolve symbolic links in the path of a file that does not exist yet.
        let data_directory = directory.path().join("data").canonicalize().unwrap();
        let mut strace = create_command("strace", directory.path());
        strace.args(["-f", "-o", "/dev/null", "-e", "trace=pwrite64", "-e"]);
        strace.arg(format!("inject=pwrite64:signal=KILL:when={write_number}"));
        for name in ["archive.db", "archive.db-wal", "archive.db-journal"] {
            strace.arg("-P").arg(data_directory.join(name));
        }
        strace
            .args([DOCKET_BINARY, "serve", SMALL_SEGMENTS_FLAG, "--until-stdin-ends"])
            .args(ANY_PORT_FLAGS);
        let output = strace
            .args(list_server_flags())
            .stdin(Stdio::null())
            .output()
            .expect("tests/run installs strace");
        // strace counts each thread's calls separately, so the last run may end by itself.
        assert!(output.status.success() || output.status.signal() == Some(9), "{output:?}");

        let copy_directory = create_temp_directory();
        let copy_status = create_command("cp", copy_directory.path())
            .arg("-r")
            .arg(&data_directory)
            .arg(".")
            .status();
        assert!(copy_status.unwrap().success());
        let version = read_archive_version(&copy_directory.path().join("data"));
        versions_after_kill.push(version);
        let mut server = TestServer::start(directory, list_server_flags());
        assert_every_key_replays(&server);
        assert!(server.process.terminate().success());
        assert!(!data_directory.join("archive.damaged").exists());
        run_docket_expecting(server.directory.path(), &["wal", "verify"], 0);
        if version == 2 {
            break;
        }
    }
    assert!(versions_after_kill.starts_with(&[1, 1]), "{versions_after_kill:?}");
}

#[test]
fn version_1_backup_is_extended_and_read_across_both_versions() {
    let server = TestServer::start(create_data_directory(), list_server_flags());
    let directory = server.directory.path();
    copy_fixture(directory, "backup");
    let old_archive = fs::read(directory.join("backup/archive.db")).unwrap();
    let placed_order = server.connect().call_ok("order.place", build_order("after the upgrade"));
    run_docket_expecting(directory, &["backup", "--to=backup"], 0);
    assert!(fs::read(directory.join("backup/archive.db")).unwrap() == old_archive);

    // Release 0.1.0 rejects both version numbers, with an error that names the file.
    let manifest = fs::read(directory.join("backup/backup.json")).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&manifest).unwrap()["version"], 2);
    assert_eq!(read_archive_version(&directory.join("data")), 2);

    let dump = run_docket_expecting(directory, &["wal", "dump", "--data-dir=backup"], 0);
    assert!(dump.starts_with("1  ") && dump.contains(placed_order["order_id"].as_str().unwrap()));
    run_docket_expecting(directory, &["wal", "verify", "--data-dir=backup"], 0);
    let restore_directory = create_temp_directory();
    run_docket_expecting(
        restore_directory.path(),
        &["restore", "--from", directory.join("backup").to_str().unwrap()],
        0,
    );
    let restored_server = TestServer::start(restore_directory, list_server_flags());
    assert_every_key_replays(&restored_server);
    assert_eq!(
        restored_server.connect().call_ok("order.place", build_order("after the upgrade"))["replayed"],
        true
    );
}
