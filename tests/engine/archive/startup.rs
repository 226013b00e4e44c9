//! Startup with an archive that is corrupt or does not match the log.

use std::{fs, time::Duration};

use docket::domain::Timestamp;
use docket_wal::Lsn;

use crate::harness::*;

#[test]
fn corrupt_archive_is_rebuilt_only_if_log_is_complete() {
    let corruptions: [fn(&TestEngine); 6] = [
        |engine| fs::remove_file(engine.get_archive_path()).unwrap(),
        |engine| fs::write(engine.get_archive_path(), "x".repeat(50_000)).unwrap(),
        |engine| {
            fs::File::options()
                .write(true)
                .open(engine.get_archive_path())
                .unwrap()
                .set_len(40_000)
                .unwrap()
        },
        |engine| {
            engine
                .open_archive()
                .execute_batch("UPDATE state SET image = zeroblob(40) WHERE kind = 2")
                .unwrap()
        },
        |engine| engine.open_archive().execute_batch("DELETE FROM orders_index").unwrap(),
        |engine| {
            let statement = "UPDATE orders SET image = substr(image, 2) \
                             WHERE row = (SELECT min(row) FROM orders)";
            engine.open_archive().execute_batch(statement).unwrap()
        },
    ];
    let cases = corruptions.iter().flat_map(|corrupt| [(corrupt, false), (corrupt, true)]);
    for (case_index, (corrupt, is_trimmed)) in cases.enumerate() {
        let mut engine = TestEngine::with_store();
        engine.settings.retention.log = is_trimmed.then_some(Duration::ZERO);
        engine.crash_and_restart();
        let orders = [(); 12]
            .map(|()| engine.place_order(build_coffee_order(json!({"note": "x".repeat(1000)}))));
        engine.run_commands(&orders[0], COMMANDS_TO_PICKUP);
        let before = orders.each_ref().map(|order| engine.get_order(order));
        engine.advance_time(seconds(1));
        engine.checkpoint_and_evict();
        engine.wait_until(|| is_trimmed == (engine.get_last_deleted_lsn() > Lsn(0)));
        let storage = engine.cut_power();
        corrupt(&engine);
        let mut restart_result =
            TestEngine::start(storage, engine.clock.now.get(), DEFAULT_SETTINGS);
        // Corruption of a closed order is detected only when the order is read.
        if let Ok(restarted_engine) = &restart_result
            && restarted_engine
                .try_wait_for_response(
                    restarted_engine.send_request("order.get", orders[0].clone()),
                )
                .is_none()
        {
            let error = restarted_engine.stop().unwrap_err().to_string();
            assert!(error.contains("archive.db: the archive is corrupt"), "{error}");
            restart_result = TestEngine::start(
                restarted_engine.cut_power(),
                engine.clock.now.get(),
                DEFAULT_SETTINGS,
            );
        }
        match restart_result {
            Ok(restarted_engine) => {
                assert!(!is_trimmed, "case {case_index}: started with an incomplete log");
                let after = orders.each_ref().map(|order| restarted_engine.get_order(order));
                assert_eq!(after, before, "case {case_index}");
            }
            Err(error) => assert!(
                is_trimmed && error.to_string().contains("docket restore"),
                "case {case_index}: {error:#}"
            ),
        }
    }
}

#[test]
fn newer_or_mismatched_archive_fails_startup_and_is_unchanged() {
    let engine = TestEngine::with_store();
    let other_engine = TestEngine::with_store();
    let stale_disk = engine.disk.fork_after_power_loss(0);
    engine.place_coffee_order();
    other_engine.place_coffee_order();
    engine.checkpoint_and_evict();
    let Storage { disk, data_directory } = engine.cut_power();
    let get_startup_error = |disk| {
        let storage = Storage { disk, data_directory: data_directory.clone() };
        format!("{:#}", TestEngine::start(storage, Timestamp(0), DEFAULT_SETTINGS).err().unwrap())
    };
    assert!(get_startup_error(stale_disk).contains("requires record 3"));
    assert!(get_startup_error(docket_wal::sim::SimDisk::new(0)).contains("the log is lost"));
    assert!(get_startup_error(other_engine.cut_power().disk).contains("another log"));
    engine.open_archive().execute_batch("PRAGMA user_version = 3").unwrap();
    assert!(get_startup_error(disk).contains("format version 3"));
    assert_eq!(engine.count_archive_rows("orders"), 1);
}
