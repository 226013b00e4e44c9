//! `docket wal` on a corrupt data directory, and `docket wal repair`.

use std::{fs, io::Write, path::Path, process::Stdio};

use tempfile::TempDir;

use crate::harness::*;

/// Returns the directory of a stopped server with 3,000 orders. The archive has only the first
/// `archived_count`.
fn create_data_directory(archived_count: usize) -> TempDir {
    let mut server = TestServer::start_with_store(&[]);
    server.place_orders(0..archived_count);
    assert!(server.process.terminate().success());
    let archive = fs::read(server.directory.path().join("data/archive.db")).unwrap();
    let mut server = server.kill_and_restart();
    server.place_orders(archived_count..3000);
    assert!(server.process.terminate().success());
    fs::write(server.directory.path().join("data/archive.db"), archive).unwrap();
    server.directory
}

/// Flips a bit in the record that placed the order with the idempotency key `key`.
fn corrupt_record(directory: &Path, key: usize) {
    let needle = format!("\u{4}{key}");
    for (path, mut bytes) in read_files(&directory.join("data/wal")) {
        if let Some(offset) = memchr::memmem::find(&bytes, format!("admin\u{1}{needle}").as_bytes())
        {
            bytes[offset] ^= 1;
            return fs::write(path, bytes).unwrap();
        }
    }
    panic!("no record has key {key}");
}

/// Runs `docket wal repair` with `stdin_text`, asserts `expected_status`, and returns stdout
/// followed by stderr.
fn run_repair(directory: &Path, stdin_text: &str, expected_status: i32) -> String {
    let mut process = create_command(DOCKET_BINARY, directory);
    process
        .args(["wal", "repair"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let process = process.spawn().unwrap();
    let _ = process.stdin.as_ref().unwrap().write_all(stdin_text.as_bytes());
    let output = process.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(expected_status), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Returns the first and last LSN of the first corrupt range that `docket wal verify` reports.
fn find_lost_range(directory: &Path) -> (u64, u64) {
    let output = run_docket(directory, &["wal", "verify"]);
    assert_eq!(output.status.code(), Some(1));
    let report = String::from_utf8(output.stdout).unwrap();
    let words = report.split_once(". Record").expect(&report).1.lines().next().unwrap().split(' ');
    let lsns = Vec::from_iter(words.filter_map(|word| word.parse().ok()));
    (lsns[0], *lsns.last().unwrap())
}

/// Asserts that `directory` passes every check, and starts a server in it. Also returns the latest
/// pickup number.
fn start_repaired(directory: TempDir) -> (TestServer, Value) {
    for check in ["verify", "audit"] {
        run_docket_expecting(directory.path(), &["wal", check], 0);
    }
    assert!(run_repair(directory.path(), "", 0).contains("Nothing needs repair"));
    let server = TestServer::start(directory, Vec::new());
    let latest_number =
        server.connect().call_ok("order.list", json!({"limit": 1}))["orders"][0]["pickup_number"]
            .take();
    (server, latest_number)
}

#[test]
fn corruption_before_checkpoint_loses_only_history() {
    let directory = create_data_directory(2000);
    run_docket_expecting(directory.path(), &["backup", "--to", "backup"], 0);
    corrupt_record(directory.path(), 1500);
    assert!(
        run_docket_expecting(directory.path(), &[&["serve"][..], &ANY_PORT_FLAGS].concat(), 1)
            .contains("docket wal repair")
    );
    let (first_lost_lsn, last_lost_lsn) = find_lost_range(directory.path());
    let original_files = read_files(&directory.path().join("data"));
    let dump = run_docket(directory.path(), &["wal", "dump"]);
    assert_eq!(
        String::from_utf8_lossy(&dump.stdout).lines().count() as u64,
        3002 - (last_lost_lsn + 1 - first_lost_lsn)
    );
    assert!(assert_exit_status(dump, 1).contains("is corrupt at offset"));
    let audit: Value =
        serde_json::from_slice(&run_docket(directory.path(), &["wal", "audit", "--json"]).stdout)
            .unwrap();
    assert_eq!(
        json!([audit["finding_count"], audit["findings"][0]["check"]]),
        json!([1, "storage"])
    );

    for stdin_text in ["", "no\n", "y\n"] {
        let plan = run_repair(directory.path(), stdin_text, 1);
        assert!(
            plan.contains("No order, cart, payment or setting would be lost")
                && plan.contains(&format!("records 1 to {last_lost_lsn},")),
            "{plan}"
        );
        assert!(read_files(&directory.path().join("data")) == original_files);
    }
    run_repair(directory.path(), "yes\r\n", 0);
    let original_segments =
        original_files.iter().filter(|(path, _)| path.parent().unwrap().ends_with("wal"));
    let preserved_segments = read_files(&directory.path().join("data/before-repair-1/wal"));
    assert!(preserved_segments.values().eq(original_segments.map(|(_, bytes)| bytes)));
    let (server, latest_number) = start_repaired(directory);
    assert_eq!(
        (latest_number, &server.connect().call_ok("order.place", build_order(1500))["replayed"]),
        (json!(3000), &json!(true))
    );
    server.wait_for_alerts(&[]);
    assert!(run_repair(server.directory.path(), "yes\n", 1).contains("Stop it first"));
    assert!(
        run_docket_expecting(server.directory.path(), &["backup", "--to", "backup"], 1)
            .contains("Specify a new directory")
    );
}

#[test]
fn corruption_after_checkpoint_rolls_back_and_lists_lost_records() {
    let directory = create_data_directory(1000);
    corrupt_record(directory.path(), 2700);
    let (first_lost_lsn, last_lost_lsn) = find_lost_range(directory.path());
    let plan = run_repair(directory.path(), "yes\n", 0);
    for expected in [
        format!("rolled back to record {} (", first_lost_lsn - 1),
        format!("with {} new orders", 3002 - last_lost_lsn),
        format!("\n  {}  ", last_lost_lsn + 1),
    ] {
        assert!(plan.contains(&expected), "{expected}: {plan}");
    }
    let preserved_dump = run_docket(
        directory.path(),
        &["wal", "dump", "--data-dir=data/before-repair-1", "--since=3002"],
    );
    assert!(String::from_utf8_lossy(&preserved_dump.stdout).contains("number 3000"));
    let (server, latest_number) = start_repaired(directory);
    assert_eq!(latest_number, first_lost_lsn - 3);
    server.wait_for_alerts(&["restored", "timeout_held"]);
    assert!(
        server.connect().call_ok("stats.get", json!({}))["last_record"].as_u64().unwrap() > 3002
    );
}

#[test]
fn rollback_delivers_every_readable_event_and_reports_only_corrupt_records_as_gap() {
    for has_earlier_corruption in [false, true] {
        let mut redis = Redis::start(&[]);
        redis.kill();
        let directory = create_data_directory(2000);
        let archive_path = directory.path().join("data/archive.db");
        let archive = fs::read(&archive_path).unwrap();
        // This gives the sink a cursor at the beginning of the log.
        let mut server = TestServer::start(directory, vec![redis.format_sink_flag("")]);
        server.process.terminate();
        fs::write(archive_path, archive).unwrap();
        let directory = server.directory;
        corrupt_record(directory.path(), 2700);
        let (first_lost_lsn, _) = find_lost_range(directory.path());
        let mut expected_gaps = Vec::new();
        if has_earlier_corruption {
            corrupt_record(directory.path(), 1500);
            let (first_lsn, last_lsn) = find_lost_range(directory.path());
            let format_end = |lsn: u64| format!("{lsn:017}999");
            let gap = json!({"after": format_end(first_lsn - 1), "through": format_end(last_lsn)});
            expected_gaps.push(gap);
        }
        let mut expected_events = read_logged_events(&directory.path().join("data"));
        let first_lost_sequence = format!("{first_lost_lsn:017}000");
        expected_events.retain(|event| event["sequence"].as_str() < Some(&first_lost_sequence));
        assert!(expected_events.len() > 2000);

        let plan = run_repair(directory.path(), "yes\n", 0);
        assert_eq!(plan.contains("Sink events would miss"), has_earlier_corruption, "{plan}");
        redis.restart();
        let server = TestServer::start(directory, vec![redis.format_sink_flag("")]);
        let alerts = server.connect().call_ok("alert.list", json!({}));
        assert_eq!(alerts["counts"]["sink_detached"] == 1, has_earlier_corruption);
        server.connect().call_ok("restore.release", json!({}));
        server.wait_until_delivered();
        assert!(redis.read_events().starts_with(&expected_events));
        assert_eq!(server.get_sink()["gaps"], json!(expected_gaps));
    }
}

#[test]
fn truncated_log_is_repaired_from_archive() {
    let directory = create_data_directory(3000);
    let wal_files = read_files(&directory.path().join("data/wal"));
    for path in wal_files.keys().skip(1).filter(|path| !path.ends_with("identity")) {
        fs::remove_file(path).unwrap();
    }
    assert!(run_repair(directory.path(), "yes\n", 0).contains("rolled back to record 3002"));
    assert_eq!(start_repaired(directory).1, 3000);
}

#[test]
fn corrupt_archive_is_rebuilt_only_from_complete_log() {
    let directory = create_data_directory(3000);
    let corrupt_archive = || {
        rusqlite::Connection::open(directory.path().join("data/archive.db"))
            .unwrap()
            .execute_batch("DELETE FROM orders_index WHERE term < 0")
            .unwrap()
    };
    corrupt_archive();
    fs::remove_file(directory.path().join("data/wal/identity")).unwrap();
    assert!(run_repair(directory.path(), "yes\n", 0).contains("rebuilt from the log"));
    corrupt_record(directory.path(), 1500);
    run_repair(directory.path(), "yes\n", 0);
    run_docket_expecting(directory.path(), &["wal", "audit"], 0);
    corrupt_archive();
    let original_files = read_files(directory.path());
    assert!(
        run_repair(directory.path(), "yes\n", 1).contains("Restore from a backup")
            && read_files(directory.path()) == original_files
    );
}

#[test]
fn interrupted_repair_blocks_startup_until_it_is_completed() {
    for stage in ["repair.ready", "repair.placing"] {
        let directory = create_data_directory(1000);
        corrupt_record(directory.path(), 2700);
        let data_directory = directory.path().join("data");
        let (first_lost_lsn, _) = find_lost_range(directory.path());
        run_repair(directory.path(), "yes\n", 0);
        // Recreate the state of a repair that was interrupted during `stage`.
        fs::create_dir(data_directory.join(stage)).unwrap();
        let names = ["wal", "archive.db", "archive.db-wal", "archive.db-shm"];
        for name in &names[..if stage == "repair.ready" { 4 } else { 2 }] {
            fs::rename(data_directory.join(name), data_directory.join(stage).join(name)).unwrap();
        }
        if stage == "repair.ready" {
            fs::rename(data_directory.join("before-repair-1/wal"), data_directory.join("wal"))
                .unwrap();
        }
        assert!(
            run_docket_expecting(directory.path(), &[&["serve"][..], &ANY_PORT_FLAGS].concat(), 1)
                .contains("did not finish")
        );
        assert!(run_repair(directory.path(), "", 0).contains("before-repair-1"));
        assert_eq!(start_repaired(directory).1, first_lost_lsn - 3);
    }
}

#[test]
fn every_command_reports_truncated_log() {
    let directory = create_data_directory(3000);
    run_docket_expecting(directory.path(), &["backup", "--to", "backup"], 0);
    let last_record =
        run_docket_expecting(directory.path(), &["wal", "dump", "--since=3002", "--json"], 0);
    let last_record: Value = serde_json::from_str(&last_record).unwrap();
    for name in ["data", "backup"] {
        let last_written_segment = read_files(&directory.path().join(name).join("wal"))
            .into_iter()
            .rfind(|(path, bytes)| {
                path.extension().is_some_and(|extension| extension == "wal")
                    && bytes[56..60] != [0; 4]
            });
        let (path, mut bytes) = last_written_segment.unwrap();
        bytes[56..].fill(0);
        fs::write(path, bytes).unwrap();
        for arguments in [
            &["audit"][..],
            &["stats"],
            &["dump"],
            &["timeline", last_record["order_id"].as_str().unwrap()],
            &["state", last_record["order_id"].as_str().unwrap()],
        ] {
            let output = run_docket(
                directory.path(),
                &[&["wal"], arguments, &["--data-dir", name]].concat(),
            );
            let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(
                !output.status.success() && report.contains("requires record 3002"),
                "{arguments:?} of {name}"
            );
            assert!(arguments.len() == 1 || report.contains("Number 3000"), "{report}");
        }
    }
}

#[test]
fn corrupt_cursor_aborts_repair_and_preserves_journal_of_empty_archive() {
    let directory = create_data_directory(3000);
    corrupt_record(directory.path(), 1500);
    fs::create_dir(directory.path().join("data/sinks")).unwrap();
    for (name, bytes) in [("archive.db", ""), ("archive.db-wal", "evidence"), ("sinks/a.json", "{")]
    {
        fs::write(directory.path().join("data").join(name), bytes).unwrap();
    }
    let original_files = read_files(directory.path());
    assert!(
        run_repair(directory.path(), "yes\n", 1).contains("a.json")
            && read_files(directory.path()) == original_files
    );
}
