//! Every build must open the data that earlier releases stored.
//!
//! `tests/formats/vN` is a backup in format version N with every kind of record. Its `calls.json`
//! lists calls and their expected results. `tests/formats/generate` writes the fixture of the
//! unreleased version. The fixture of a released version is never regenerated.

mod description;
mod generator;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use docket::{
    forensics::audit::audit_directory,
    storage::{codec, codec::RECORD_VERSION, format},
};
use docket_wal::{LogReader, Lsn, sim::SimDisk};

use crate::harness::*;

const LAST_RELEASED_VERSION: u8 = 1;

/// Which parts of a fixture a server starts from.
#[derive(Clone, Copy, PartialEq)]
enum FixtureParts {
    Log,
    LogAndArchive,
    TrimmedLogAndArchive,
}

fn get_fixture_directory(version: u8) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/v{version}"))
}

/// Returns whether `tests/formats/generate` is running, and panics if `version` was released.
fn is_updating(version: u8) -> bool {
    let is_updating = std::env::var_os("UPDATE_FORMAT").is_some();
    assert!(
        !is_updating || version > LAST_RELEASED_VERSION,
        "format version {version} was released; docs/internals/format.md says how to begin the next"
    );
    is_updating
}

fn open_fixture(directory: &Path, parts: FixtureParts) -> TestEngine {
    let read_file = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
    };
    let files: BTreeMap<_, _> =
        fs::read_dir(directory.join("wal")).unwrap().map(read_file).collect();
    let disk = SimDisk::from_files(files);
    let data_directory = create_temp_directory();
    if parts != FixtureParts::Log {
        fs::copy(directory.join("archive.db"), data_directory.path().join("archive.db")).unwrap();
    }
    if parts == FixtureParts::TrimmedLogAndArchive {
        let log = LogReader::open_read_only(Arc::new(disk.clone())).unwrap();
        while log.delete_oldest_segment(|_| true).unwrap() {}
        assert!(log.last_deleted_lsn() > Lsn(0));
    }
    let storage = Storage { disk, data_directory };
    let engine =
        TestEngine::start(storage, parse_time("2027-01-01T00:00:00Z"), DEFAULT_SETTINGS).unwrap();
    assert!(!engine.data_directory.path().join("archive.damaged").exists());
    engine
}

fn read_calls(directory: &Path) -> Value {
    serde_json::from_slice(&fs::read(directory.join("calls.json")).unwrap()).unwrap()
}

/// Returns an engine that has replayed the log of the version 1 fixture.
pub fn open_v1_fixture() -> TestEngine {
    open_fixture(&get_fixture_directory(1), FixtureParts::Log)
}

/// Returns whether `actual` equals `expected`, ignoring object fields that only `actual` has.
fn matches_expected(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(name, expected)| matches_expected(&actual[name], expected))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual
                    .iter()
                    .zip(expected)
                    .all(|(actual, expected)| matches_expected(actual, expected))
        }
        _ => actual == expected,
    }
}

#[test]
fn every_fixture_version_returns_recorded_results_and_replays_keys() {
    for directory in (1..=RECORD_VERSION).map(get_fixture_directory) {
        for parts in
            [FixtureParts::Log, FixtureParts::LogAndArchive, FixtureParts::TrimmedLogAndArchive]
        {
            let calls = read_calls(&directory);
            let mut engine = open_fixture(&directory, parts);
            assert_same_results(&engine, &calls);
            engine.checkpoint_and_evict();
            engine.crash_and_restart();
            assert_same_results(&engine, &calls);
        }
    }
}

#[test]
fn events_of_version_1_keep_their_ids_sequences_and_fields() {
    // What release 0.1.0 prints for the fixture with `docket wal dump --json`.
    let expected = include_str!("../../formats/v1-events.jsonl");
    let events = open_v1_fixture().read_events();
    assert!(events.len() >= expected.lines().count());
    for (event, line) in events.iter().zip(expected.lines()) {
        assert!(
            matches_expected(event, &serde_json::from_str(line).unwrap()),
            "{line} is now {event}"
        );
    }
}

#[test]
fn version_1_cart_line_fails_checkout_only_after_tax_change() {
    for (tax, should_fail) in
        [(json!(null), false), (json!({"rate_bp": 2000, "included": false}), true)]
    {
        let engine = open_fixture(&get_fixture_directory(1), FixtureParts::LogAndArchive);
        let mut settings = engine.call_ok("store.get", json!({"store_id": "quick"}));
        settings.as_object_mut().unwrap().remove("state");
        settings["tax"] = tax;
        engine.call_ok("store.put", settings);
        if should_fail {
            engine.call_expect_error("cart.checkout", build_cart_params("user:u"), "price_changed");
        } else {
            assert_eq!(
                engine.call_ok("cart.checkout", build_cart_params("user:u"))["orders"][0]["total"],
                300
            );
        }
    }
}

#[test]
fn mixed_version_log_and_archive_pass_verify_and_audit() {
    let engine = open_fixture(&get_fixture_directory(1), FixtureParts::LogAndArchive);
    let orders = engine.call_ok("order.list", json!({"limit": 1000}))["orders"].take();
    // Every other order changes, so the archive ends with snapshots of both versions.
    for order in orders.as_array().unwrap().iter().step_by(2) {
        let late_payment =
            json!({"order_id": order["order_id"], "payment_id": "late", "amount": 1});
        engine.call_ok("payment.approve", late_payment);
    }
    engine.place_order(build_order(&[("bun", 1)]));
    engine.checkpoint_and_evict();
    let versions = Vec::from_iter(engine.read_log_bytes().iter().map(|bytes| bytes[0]));
    assert!(versions.is_sorted() && versions[0] == 1 && versions.contains(&RECORD_VERSION));
    assert_eq!(engine.stop_and_audit(), json!([]));
    let compared =
        json!(audit_directory(&mut engine.open_offline_reader()).unwrap())["compared"].take();
    assert_has_fields(
        &compared,
        json!({"tables": true, "orders": orders.as_array().unwrap().len() + 1}),
    );
}

fn assert_same_results(engine: &TestEngine, calls: &Value) {
    for call in calls.as_array().unwrap() {
        let actual = engine.call_ok(call["method"].as_str().unwrap(), call["params"].clone());
        assert!(matches_expected(&actual, &call["result"]), "{call} now returns {actual}");
        assert_eq!(
            actual["replayed"] == true,
            call["params"]["idempotency_key"].is_string(),
            "{call}"
        );
    }
}

#[test]
fn record_encoding_round_trips() {
    let records =
        open_fixture(&get_fixture_directory(RECORD_VERSION), FixtureParts::Log).read_log_bytes();
    assert!(records.len() > 30);
    for bytes in records {
        let mut encoded = Vec::new();
        codec::encode_record(&format::decode_record(&bytes).unwrap(), &mut encoded);
        assert_eq!(encoded, bytes);
        assert!(
            format::decode_record(&[&bytes[..], &[0]].concat()).is_err(),
            "a trailing byte was accepted"
        );
        let newer_version = RECORD_VERSION + 1;
        let error = format::decode_record(&[&[newer_version], &bytes[1..]].concat()).unwrap_err();
        assert!(error.contains(&format!("format version {newer_version}")), "{error}");
    }
}

#[test]
fn largest_order_and_menu_survive_restart() {
    let mut engine = TestEngine::with_store();
    let build_text = |length: usize| "x".repeat(length);
    let option = json!({"id": build_text(128), "name": build_text(256), "price": 1});
    let group = json!({"id": "g", "name": "G", "min": 0, "max": 100, "options": [option]});
    let item = json!({
        "sku": build_text(128),
        "name": build_text(256),
        "price": 1,
        "option_groups": [group],
    });
    let plain_items =
        (1..100_000).map(|index| json!({"sku": index.to_string(), "name": "N", "price": 1}));
    engine.call_ok(
        "menu.put",
        json!({"menu_id": "m", "items": plain_items.chain([item]).collect::<Value>()}),
    );
    let options = vec![build_text(128); 100];
    let line = json!({
        "sku": build_text(128),
        "quantity": 99,
        "options": options,
        "note": build_text(1000),
    });
    let order = engine
        .place_order(json!({"store_id": "s", "lines": vec![line; 200], "note": build_text(1000)}));
    let live_state = engine.get_order(&order);
    engine.crash_and_restart();
    assert!(engine.get_order(&order) == live_state);
}
