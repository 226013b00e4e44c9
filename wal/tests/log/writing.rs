//! Writing to an open log: group commit, the record size limit and low disk space.

use std::sync::Arc;

use docket_wal::{Lsn, MAX_RECORD_BYTES, Options, sim::SimDisk};

use crate::harness::*;

#[test]
fn records_flushed_during_a_sync_share_the_next_batch() {
    let (disk, _) = create_closed_log(0);
    let (mut log, _) = open_log(&disk).unwrap();
    let initial_operation_count = disk.operation_count();
    disk.set_syncs_blocked(true);
    for byte in 0..100 {
        log.append(|buffer| buffer.push(byte)).unwrap();
        log.flush();
    }
    assert_eq!(log.committed_lsn(), Lsn(0));
    disk.set_syncs_blocked(false);
    log.close().unwrap();
    assert_eq!(log.committed_lsn(), Lsn(100));
    // Two batches and a sync marker take one write and one sync each.
    let operation_count = disk.operation_count() - initial_operation_count;
    assert!(operation_count <= 6, "{operation_count} operations, expected at most 6");
}

#[test]
fn record_size_limit_is_inclusive() {
    let disk = SimDisk::new(0);
    let (mut log, _) = open_log(&disk).unwrap();
    assert!(log.append(|buffer| buffer.extend(vec![1; MAX_RECORD_BYTES + 1])).is_err());
    let records = vec![vec![2; MAX_RECORD_BYTES], vec![], vec![3]];
    assert!(commit_batch(&mut log, &records));
    // `assert_eq!` would print 16 MiB on failure.
    assert!(recover_records(&disk.fork_after_power_loss(0)).unwrap() == records);
}

#[test]
fn low_space_is_reported_before_writes_fail_and_clears_when_space_is_freed() {
    let disk = SimDisk::new(0);
    let options = Options { reserve_bytes: 10_000, ..OPTIONS };
    let (mut log, _) = open_log_with(Arc::new(disk.clone()), options).unwrap();
    assert!(!log.is_low_on_space());
    disk.set_capacity(11_000);
    wait_until(|| log.is_low_on_space());
    // A third segment does not fit, so the second grows into the remaining space.
    assert!((0..25).all(|byte| commit_batch(&mut log, &[vec![byte; RECORD_BYTES]])));
    disk.set_capacity(u64::MAX);
    wait_until(|| !log.is_low_on_space());
    assert!((0..25).all(|byte| commit_batch(&mut log, &[vec![byte; RECORD_BYTES]])));
    assert_eq!(recover_records(&disk.fork_after_power_loss(0)).unwrap().len(), 50);
}
