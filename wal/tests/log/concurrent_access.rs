//! Access to a log that is open for writing: tailing, lookup by LSN and the directory lock.

use std::sync::Arc;

use docket_wal::{Error, Lsn, Options, OsDisk, sim::SimDisk};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::harness::*;

#[test]
fn tail_starts_after_any_cursor() {
    let (disk, records) = create_closed_log(60);
    let (log, _) = open_log(&disk).unwrap();
    for cursor in 0..=60 {
        let mut tail = log.reader().open_tail(Lsn(cursor)).unwrap();
        assert_eq!(drain_tail(&mut tail), records[cursor as usize..]);
        assert_eq!(tail.cursor(), Lsn(60));
    }
}

#[test]
fn lookup_finds_any_committed_lsn_while_the_log_grows() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let options = Options { segment_bytes: 256 << 10, ..OPTIONS };
    let (mut log, mut records) = open_log_with(Arc::new(SimDisk::new(0)), options).unwrap();
    let mut warm_lookup = log.reader().create_lookup();
    for batch_index in 0..400 {
        let max_record_bytes = if batch_index % 50 == 0 { 40_000 } else { 300 };
        let batch: Records = (0..rng.random_range(1..30))
            .map(|_| vec![rng.random(); rng.random_range(0..max_record_bytes)])
            .collect();
        assert!(commit_batch(&mut log, &batch));
        records.extend(batch);
        for index in [records.len() - 1, rng.random_range(0..records.len())] {
            let lsn = Lsn(index as u64 + 1);
            let mut cold_lookup = log.reader().create_lookup();
            assert_eq!(warm_lookup.read_record(lsn).unwrap(), records[index], "warm, LSN {lsn}");
            assert_eq!(cold_lookup.read_record(lsn).unwrap(), records[index], "cold, LSN {lsn}");
        }
    }
    let uncommitted_lsn = log.committed_lsn().next();
    assert!(matches!(warm_lookup.read_record(uncommitted_lsn), Err(Error::LsnBeyondEnd { .. })));
}

#[test]
fn tail_does_not_return_unsynced_records() {
    let (disk, _) = create_closed_log(1);
    let (mut log, _) = open_log(&disk).unwrap();
    let mut tail = log.reader().open_tail(Lsn(0)).unwrap();
    let initial_operation_count = disk.operation_count();
    disk.set_syncs_blocked(true);
    log.append(|buffer| buffer.push(2)).unwrap();
    log.flush();
    wait_until(|| disk.operation_count() > initial_operation_count);
    assert_eq!(drain_tail(&mut tail).len(), 1);
    disk.set_syncs_blocked(false);
    wait_until(|| log.committed_lsn() == Lsn(2));
    assert_eq!(drain_tail(&mut tail), [[2]]);
}

#[test]
fn tail_follows_a_real_log_from_another_thread() {
    const RECORD_COUNT: usize = 600;
    let directory = tempfile::tempdir().unwrap();
    let disk = Arc::new(OsDisk::create(&directory.path().join("parent/wal")).unwrap());
    let options = Options { segment_bytes: 16 << 10, ..OPTIONS };
    let (mut log, _) = open_log_with(disk.clone(), options).unwrap();
    let records: Records =
        (0..RECORD_COUNT).map(|index| vec![index as u8; index * 37 % 900]).collect();
    let mut tail = log.reader().open_tail(Lsn(0)).unwrap();
    let reader_thread = std::thread::spawn(move || {
        let mut received_records = Vec::new();
        wait_until(|| {
            received_records.extend(drain_tail(&mut tail));
            received_records.len() == RECORD_COUNT
        });
        received_records
    });
    assert!(records.chunks(3).all(|batch| commit_batch(&mut log, batch)));
    assert_eq!(reader_thread.join().unwrap(), records);

    log.close().unwrap();
    let (_, recovered_records) = open_log_with(disk, options).unwrap();
    assert_eq!(recovered_records, records);
}

#[test]
fn directory_is_locked_until_the_log_is_closed() {
    let directory = tempfile::tempdir().unwrap();
    let disk = Arc::new(OsDisk::create(directory.path()).unwrap());
    let (mut log, _) = open_log_with(disk.clone(), OPTIONS).unwrap();
    assert!(matches!(open_log_with(disk.clone(), OPTIONS), Err(Error::Locked { .. })));
    log.close().unwrap();
    open_log_with(disk, OPTIONS).unwrap();
}
