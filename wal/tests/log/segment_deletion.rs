//! Deletion of old segments, with a crash at each disk operation.

use docket_wal::{Error, LogReader, Lsn, sim::Fault};

use crate::harness::*;

const MAX_DELETABLE_LSN: Lsn = Lsn(30);

fn delete_old_segments(log: &LogReader) -> Result<(), Error> {
    while log.delete_oldest_segment(|last_lsn| last_lsn <= MAX_DELETABLE_LSN)? {}
    Ok(())
}

#[test]
fn crash_during_segment_deletion_loses_no_retained_record() {
    let (initial_disk, records) = create_closed_log(40);
    for operation_index in 0.. {
        for seed in 0..8 {
            let context = format!("seed {seed}, crash at operation {operation_index}");
            let disk = initial_disk.fork_after_power_loss(seed);
            let (log, _) = open_log(&disk).unwrap();
            disk.inject_fault_at(disk.operation_count() + operation_index, Fault::Crash);
            let is_complete = delete_old_segments(log.reader()).is_ok();

            let (recovered_log, retained_records) =
                open_log(&disk.fork_after_power_loss(operation_index)).unwrap();
            let last_deleted_lsn = recovered_log.reader().last_deleted_lsn();
            assert!(last_deleted_lsn <= MAX_DELETABLE_LSN, "{context}: deleted {last_deleted_lsn}");
            assert_eq!(retained_records, records[last_deleted_lsn.0 as usize..], "{context}");
            if is_complete {
                assert!(last_deleted_lsn > Lsn(15));
                let mut lookup = recovered_log.reader().create_lookup();
                assert!(matches!(lookup.read_record(Lsn(1)), Err(Error::LsnDeleted { .. })));
                return;
            }
        }
    }
}
