//! Merges of the archive's index generations.

use std::{sync::Arc, time::Duration};

use docket::{
    domain::{OrderId, OrderRow},
    forensics::verify::verify_directory,
    storage::{
        RecordPayload, StateMachine,
        archive::{ArchiveFile, ArchiveWriter},
        format,
    },
};
use docket_wal::Lsn;
use rusqlite::Connection;

use crate::harness::*;

#[test]
fn lookups_stay_correct_across_index_merges_updates_and_deletes() {
    let mut engine = TestEngine::with_store();
    let build_place_call = |index: usize| {
        (
            "order.place",
            with_key(
                build_coffee_order(json!({"customer_id": (index % 900).to_string()})),
                &index.to_string(),
            ),
        )
    };
    let mut order_ids = Vec::new();
    for indexes in Vec::from_iter(0..45_000).chunks(5000) {
        order_ids.extend(
            engine
                .call_concurrently(indexes.iter().copied().map(build_place_call))
                .into_iter()
                .map(|result| result.unwrap()["order_id"].take()),
        );
        engine.checkpoint_and_evict();
    }
    let generation_count: i64 = engine
        .open_archive()
        .query_row("SELECT count(DISTINCT generation) FROM orders_index", [], |row| row.get(0))
        .unwrap();
    assert!(generation_count < 6, "the index has {generation_count} generations");
    engine.call_concurrently(
        order_ids.iter().step_by(1800).map(|id| ("order.cancel", json!({"order_id": id}))),
    );
    let list_order_ids = |engine: &TestEngine, query| {
        collect_field(&engine.call_ok("order.list", query)["orders"], "order_id")
    };
    let select_newest_first =
        |step| Value::from_iter(order_ids.iter().step_by(step).rev().cloned());
    assert_eq!(list_order_ids(&engine, json!({"customer_id": "0"})), select_newest_first(900));
    assert_eq!(list_order_ids(&engine, json!({"status": "CANCELED"})), select_newest_first(1800));
    assert_eq!(
        list_order_ids(&engine, json!({"store_id": "s", "pickup_number": 8})),
        json!([order_ids[7]])
    );
    assert!(
        engine
            .call_concurrently((0..45_000).step_by(97).map(build_place_call))
            .into_iter()
            .all(|result| result.unwrap()["replayed"] == true)
    );

    engine.settings.retention.keys = Duration::ZERO;
    engine.crash_and_restart_after(seconds(1));
    engine.wait_until(|| engine.count_archive_rows("keys_index") == 0);
    engine.stop().unwrap();
    assert_eq!(
        verify_directory(&mut engine.open_offline_reader()).unwrap().report.findings,
        [""; 0]
    );
}

#[test]
fn interrupted_index_merge_leaves_no_orphan_blocks() {
    let engine = TestEngine::with_store();
    engine.call_concurrently((0..4200).map(|_| ("order.place", build_order(&[("coffee", 1)]))));
    let records = engine.read_log_bytes();
    let directory = create_temp_directory();
    let mut archive = ArchiveFile::in_directory(directory.path()).replace_with_empty(0).unwrap();
    let connection = Connection::open(directory.path().join("archive.db")).unwrap();
    let query_number =
        |query: &str| connection.query_row(query, [], |row| row.get::<_, i64>(0)).unwrap();
    connection.execute_batch(
        "CREATE TRIGGER stop BEFORE DELETE ON orders_index BEGIN SELECT raise(ABORT, 'stop'); END",
    )
    .unwrap();
    // Replays the same orders under new ids until an index merge reaches the trigger.
    let mut state_machine = StateMachine::default();
    let mut lsn = Lsn(0);
    let mut last_row = OrderRow::default();
    let mut replay_and_checkpoint = |archive: &mut ArchiveWriter, records: &[Vec<u8>]| {
        for mut record in records.iter().map(|bytes| format::decode_record(bytes).unwrap()) {
            if let RecordPayload::Placed(placed) = &mut record.payload {
                last_row = last_row.get_next(get_start_time());
                Arc::get_mut(&mut placed.details).unwrap().order_id =
                    OrderId::from_row(last_row, 0);
            }
            lsn = lsn.next();
            record.keyed_request = None;
            state_machine.replay_record(lsn, &record, 0, archive).unwrap();
        }
        archive.save_checkpoint(&state_machine.take_checkpoint(lsn, get_start_time())).is_ok()
    };
    assert!((0..20).any(|_| !replay_and_checkpoint(&mut archive, &records)));
    let abandoned_generation = query_number("SELECT max(generation) FROM orders_index");
    connection.execute_batch("DROP TRIGGER stop").unwrap();
    assert!(replay_and_checkpoint(&mut archive, &[]));
    assert_eq!(
        query_number(&format!(
            "SELECT count(*) FROM orders_index WHERE generation = {abandoned_generation}"
        )),
        0
    );
    assert!(
        replay_and_checkpoint(&mut archive, &records) && replay_and_checkpoint(&mut archive, &[])
    );
    assert!(query_number("SELECT min(generation) FROM orders_index") > abandoned_generation);
    ArchiveFile::in_directory(directory.path())
        .check_integrity(&indicatif::ProgressBar::hidden())
        .unwrap();
}
