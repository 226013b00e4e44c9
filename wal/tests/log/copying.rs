//! Incremental copying of a log, with a crash at each disk operation.

use std::sync::Arc;

use docket_wal::{
    LogReader,
    sim::{Fault, SimDisk},
};

use crate::harness::*;

fn open_reader(disk: &SimDisk) -> LogReader {
    LogReader::open_read_only(Arc::new(disk.clone())).unwrap()
}

#[test]
fn interrupted_copy_is_resumed() {
    let (disk, initial_records) = create_closed_log(15);
    let initial_copy = SimDisk::new(0);
    open_reader(&disk).copy_to(&initial_copy, drop).unwrap();
    let (mut log, _) = open_log(&disk).unwrap();
    assert!(initial_records.chunks(1).all(|batch| commit_batch(&mut log, batch)));
    let all_records = [initial_records.as_slice(); 2].concat();
    let source = open_reader(&disk);

    for operation_index in 0.. {
        let context = format!("crash at operation {operation_index}");
        let copy = initial_copy.fork_after_kill();
        copy.inject_fault_at(operation_index, Fault::Crash);
        let is_complete = source.copy_to(&copy, drop).is_ok();
        let copy = copy.fork_after_power_loss(operation_index);
        let read_copy = || read_all_records(&open_reader(&copy)).unwrap();
        assert!(read_copy().starts_with(&initial_records), "{context}");
        source.copy_to(&copy, drop).unwrap();
        assert_eq!(read_copy(), all_records, "{context}");
        if is_complete {
            assert!(operation_index > 5, "the copy took only {operation_index} operations");
            return;
        }
    }
}
