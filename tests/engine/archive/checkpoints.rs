//! When a checkpoint is saved, and what happens if saving fails.

use docket::{
    forensics::{audit::audit_directory, verify::verify_directory},
    storage::{StateMachine, archive::ArchiveFile},
};
use docket_wal::Lsn;
use rusqlite::Connection;

use crate::harness::*;

#[test]
fn checkpoint_waits_for_log_commit() {
    // No step depends on thread timing. The order is in memory, so the cancellation and the
    // checkpoint's snapshots need only the engine's thread. `cut_power` then waits for any save
    // that the checkpoint has queued. The committed case shows that these steps do save.
    for is_committed in [true, false] {
        let engine = TestEngine::with_store();
        engine.checkpoint_and_evict();
        let order = engine.place_coffee_order();
        engine.disk.set_syncs_blocked(!is_committed);
        let cancellation = engine.send_request("order.cancel", order);
        engine.run_until_idle();
        if is_committed {
            engine.wait_for_response(cancellation).unwrap();
        }
        engine.begin_checkpoint();
        engine.run_until_idle();
        if !is_committed {
            let mut pending_list = engine.send_request("order.list", json!({}));
            engine.run_until_idle();
            assert!(pending_list.try_recv().is_err(), "order.list responded before the commit");
        }
        let storage = engine.cut_power();
        assert_eq!(
            engine.count_archive_rows("orders"),
            i64::from(is_committed),
            "is_committed={is_committed}"
        );
        TestEngine::start(storage, get_start_time(), DEFAULT_SETTINGS).unwrap();
    }
}

#[test]
fn unwritable_archive_raises_alert_and_orders_continue() {
    let engine = TestEngine::with_store();
    engine.checkpoint_and_evict();
    let lock_holder = engine.open_archive();
    let place_params = with_key(build_order(&[("coffee", 1)]), "k");
    lock_holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let order = engine.place_order(place_params.clone());
    engine.begin_checkpoint();
    engine.wait_until(|| {
        engine.call_ok("alert.list", json!({}))["counts"] == json!({"archive_failing": 1})
    });
    assert_eq!(engine.place_order(place_params), order);
    engine.run_commands(&order, COMMANDS_TO_PICKUP);
    assert_eq!(
        collect_field(&engine.call_ok("order.list", json!({}))["orders"], "status"),
        json!(["COMPLETED"])
    );
    drop(lock_holder);
    engine.wait_until(|| engine.call_ok("alert.list", json!({}))["counts"] == json!({}));
    assert_eq!(engine.count_archive_rows("orders"), 1);
}

#[test]
fn partially_saved_checkpoint_can_be_retried_or_abandoned() {
    for is_retried in [false, true] {
        let engine = TestEngine::with_store();
        engine.set_stock("coffee", 9000);
        let build_place_call = |index: usize| {
            (
                "order.place",
                with_key(build_coffee_order(json!({"note": "x".repeat(1000)})), &index.to_string()),
            )
        };
        let orders = Vec::from_iter(
            engine
                .call_concurrently((0..2000).map(build_place_call))
                .into_iter()
                .map(|result| json!({"order_id": result.unwrap()["order_id"]})),
        );
        engine.call_concurrently(orders[..500].iter().map(|order| ("order.cancel", order.clone())));
        let live_state = engine.get_order(&orders[0]);
        let records = engine.read_log_records();
        let directory = create_temp_directory();

        let mut archive = ArchiveFile::in_directory(directory.path())
            .replace_with_empty(engine.open_offline_reader().log_id)
            .unwrap();
        let mut state_machine = StateMachine::default();
        for (record, lsn) in records.iter().zip(1..) {
            state_machine.replay_record(Lsn(lsn), record, 0, &mut archive).unwrap();
        }
        let checkpoint = state_machine.take_checkpoint(Lsn(records.len() as u64), get_start_time());
        let connection = Connection::open(directory.path().join("archive.db")).unwrap();
        let create_trigger = "CREATE TRIGGER stop BEFORE INSERT ON state WHEN new.kind = 5 \
                              BEGIN SELECT raise(ABORT, 'stop'); END";
        connection.execute_batch(create_trigger).unwrap();
        assert!(archive.save_checkpoint(&checkpoint).is_err());
        let metadata = archive.read_metadata().unwrap();
        assert!(
            metadata.checkpoint_lsn == Lsn(0)
                && (500..2000).contains(&metadata.get_counts().orders)
        );
        connection.execute_batch("DROP TRIGGER stop").unwrap();
        if is_retried {
            assert_eq!(archive.save_checkpoint(&checkpoint).unwrap().get_counts().keys, 2000);
        }
        drop(archive);
        drop(connection);

        let storage = Storage { disk: engine.cut_power().disk, data_directory: directory };
        let engine = TestEngine::start(storage, get_start_time(), DEFAULT_SETTINGS).unwrap();
        assert_eq!(engine.get_order(&orders[0]), live_state);
        assert_eq!(engine.get_stock()["coffee"], 7500);
        engine.checkpoint_and_evict();
        assert_eq!(engine.call_ok("order.place", build_place_call(7).1)["replayed"], true);
        engine.stop().unwrap();
        assert_eq!(
            verify_directory(&mut engine.open_offline_reader()).unwrap().report.findings,
            [""; 0]
        );
        assert_eq!(audit_directory(&mut engine.open_offline_reader()).unwrap().finding_count, 0);
    }
}
