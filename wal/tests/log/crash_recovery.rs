//! A fault at any write or sync loses no acknowledged record.

use docket_wal::{
    Error, Lsn,
    sim::{Fault, SECTOR_BYTES, SimDisk},
};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::harness::*;

/// The records that recovery may return.
#[derive(Clone, Default)]
struct ReferenceModel {
    /// All appended records. Recovery must return a prefix of them.
    records: Records,
    /// The minimum length of that prefix.
    acknowledged_count: usize,
}

/// A sequence of random batches.
#[derive(Clone, Copy)]
struct Workload {
    batch_count: usize,
    seed: u64,
}

impl ReferenceModel {
    /// Recovers the log on `disk`, checks it against the model, then writes `workload` and closes
    /// the log. Returns false if a fault interrupts it. `context` prefixes assertion messages.
    fn run_workload(&mut self, disk: &SimDisk, workload: Workload, context: &str) -> bool {
        let (mut log, recovered_records) = match open_log(disk) {
            Ok(log_and_records) => log_and_records,
            Err(Error::Io { .. }) => return false,
            Err(error) => panic!("{context}: {error}"),
        };
        assert!(
            recovered_records.len() >= self.acknowledged_count,
            "{context}: recovered {} records, expected at least {}",
            recovered_records.len(),
            self.acknowledged_count
        );
        assert!(
            self.records.starts_with(&recovered_records),
            "{context}: the recovered records are not a prefix of the appended records"
        );
        // Recovered records are visible to readers, so they must survive later faults too.
        self.acknowledged_count = recovered_records.len();
        self.records = recovered_records;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(workload.seed);
        for _ in 0..workload.batch_count {
            let max_record_bytes = if rng.random_ratio(1, 8) { 5000 } else { 700 };
            let batch: Records = (0..rng.random_range(1..4))
                .map(|_| vec![rng.random(); rng.random_range(0..max_record_bytes)])
                .collect();
            self.records.extend(batch.clone());
            if !commit_batch(&mut log, &batch) {
                return false;
            }
            self.acknowledged_count = self.records.len();
        }
        log.close().is_ok()
    }
}

/// Runs `workload` once for each of its disk operations, with `fault` injected at that operation.
/// Calls `check` with the resulting disk, model and a description. Returns the operation count.
fn inject_fault_at_each_operation(
    initial_disk: &SimDisk,
    initial_model: &ReferenceModel,
    fault: Fault,
    workload: Workload,
    mut check: impl FnMut(&SimDisk, &ReferenceModel, &str),
) -> u64 {
    let mut operation_index = 0;
    loop {
        let context = format!("seed {}, {fault:?} at operation {operation_index}", workload.seed);
        let disk = initial_disk.fork_after_kill();
        let mut model = initial_model.clone();
        disk.inject_fault_at(operation_index, fault);
        model.run_workload(&disk, workload, &context);
        if disk.operation_count() <= operation_index {
            return operation_index;
        }
        check(&disk, &model, &context);
        operation_index += 1;
    }
}

/// Asserts that the log on `disk` recovers from a power loss, commits a batch, and recovers again.
fn assert_survives_power_loss(disk: &SimDisk, model: &ReferenceModel, seed: u64, context: &str) {
    let mut disk = disk.clone();
    let mut model = model.clone();
    for batch_count in [1, 0] {
        disk = disk.fork_after_power_loss(seed);
        let is_success = model.run_workload(&disk, Workload { batch_count, seed }, context);
        assert!(is_success, "{context}: I/O error after a power loss with seed {seed}");
    }
}

#[test]
fn power_loss_at_any_operation_loses_no_acknowledged_record() {
    for seed in 0..8 {
        let operation_count = inject_fault_at_each_operation(
            &SimDisk::new(seed),
            &ReferenceModel::default(),
            Fault::Crash,
            Workload { batch_count: 12, seed },
            |disk, model, context| {
                for power_loss_seed in 0..4 {
                    assert_survives_power_loss(disk, model, power_loss_seed, context);
                }
            },
        );
        assert!(operation_count > 50, "{operation_count} operations do not cover segment rotation");
    }
}

/// The second fault occurs during recovery or just after it. A kill preserves the page cache, so
/// recovery can read data that is not durable.
#[test]
fn second_fault_during_recovery_loses_no_acknowledged_record() {
    for (seed, fault) in [(1, Fault::Crash), (2, Fault::IoError), (3, Fault::IoError)] {
        let inject_second_fault = |disk: &SimDisk, model: &ReferenceModel, first_context: &str| {
            let check = |disk: &SimDisk, model: &ReferenceModel, second_context: &str| {
                let context = format!("{first_context}, then {second_context}");
                assert_survives_power_loss(disk, model, disk.operation_count(), &context);
            };
            let workload = Workload { batch_count: 1, seed: seed + 10 };
            for restarted_disk in
                [disk.fork_after_kill(), disk.fork_after_power_loss(disk.operation_count())]
            {
                inject_fault_at_each_operation(&restarted_disk, model, fault, workload, check);
            }
        };
        inject_fault_at_each_operation(
            &SimDisk::new(seed),
            &ReferenceModel::default(),
            fault,
            Workload { batch_count: 6, seed },
            inject_second_fault,
        );
    }
}

#[test]
fn torn_write_is_truncated_on_recovery() {
    let (disk, records) = create_closed_log(1);
    let segment_name = &format_segment_name(1);
    let original_segment = disk.read_files()[segment_name].clone();
    let (mut log, _) = open_log(&disk).unwrap();
    disk.set_syncs_blocked(true);
    log.append(|buffer| buffer.extend([7; 900])).unwrap();
    log.flush();
    wait_until(|| disk.read_files()[segment_name] != original_segment);
    let mut files = disk.read_files();
    disk.set_syncs_blocked(false);
    // Revert the first sector of the batch, as if only its later sectors had reached the disk.
    files.get_mut(segment_name).unwrap()[..SECTOR_BYTES]
        .copy_from_slice(&original_segment[..SECTOR_BYTES]);

    let torn_disk = SimDisk::from_files(files);
    assert_eq!(recover_records(&torn_disk).unwrap(), records);
    let files = torn_disk.fork_after_power_loss(0).read_files();
    assert_eq!(files[segment_name], original_segment, "the torn write was not erased");
    let (_, torn_copy) =
        files.iter().find(|(name, _)| name.ends_with(".torn")).expect("no .torn file was saved");
    assert!(torn_copy.ends_with(&[7; 500]));
}

#[test]
fn failed_sync_stops_the_writer_permanently() {
    let (disk, _) = create_closed_log(1);
    let (mut log, _) = open_log(&disk).unwrap();
    disk.inject_fault_at(disk.operation_count() + 1, Fault::IoError);
    assert!(!commit_batch(&mut log, &[vec![1]]));
    let operation_count = disk.operation_count();
    assert!(!commit_batch(&mut log, &[vec![2]]));
    let message = log.close().unwrap_err().to_string();
    assert!(message.contains("cannot sync simulated/000000000001.wal"), "{message}");
    assert_eq!(log.committed_lsn(), Lsn(1));
    assert_eq!(disk.operation_count(), operation_count);
}
