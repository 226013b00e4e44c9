//! The scanner reads every intact record, reports exactly the lost LSNs, and modifies nothing.

use std::{collections::BTreeMap, sync::Arc};

use docket_wal::{
    Corruption, Disk, LogScanner, Lsn, Options, OsDisk, ScanStep,
    sim::{Fault, SimDisk},
};

use crate::harness::*;

#[derive(Default)]
struct ScanResult {
    records: BTreeMap<Lsn, Vec<u8>>,
    corruptions: Vec<Corruption>,
}

impl ScanResult {
    /// Returns `last_intact_lsn` and `resume_lsn` of each corruption.
    fn list_gaps(&self) -> Vec<(Lsn, Option<Lsn>)> {
        let corruptions = self.corruptions.iter();
        corruptions.map(|corruption| (corruption.last_intact_lsn, corruption.resume_lsn)).collect()
    }

    fn is_reported_lost(&self, lsn: Lsn) -> bool {
        self.corruptions.iter().any(|corruption| {
            corruption.last_intact_lsn < lsn
                && corruption.resume_lsn.is_none_or(|resume_lsn| lsn < resume_lsn)
        })
    }
}

/// Advances `scanner` to the current end of the log.
fn scan_to_end(scanner: &mut LogScanner) -> ScanResult {
    let mut result = ScanResult::default();
    loop {
        let step = scanner.scan_next(|entry| {
            let duplicate = result.records.insert(entry.lsn, entry.bytes.to_vec());
            assert!(duplicate.is_none(), "record {} was returned twice", entry.lsn);
        });
        match step.unwrap() {
            ScanStep::Batch { .. } => {}
            ScanStep::Corruption(corruption) => result.corruptions.push(corruption),
            ScanStep::End { .. } => return result,
        }
    }
}

fn scan_log(disk: Arc<dyn Disk>) -> ScanResult {
    scan_to_end(&mut LogScanner::open(disk).unwrap())
}

/// Scans `files`. Asserts that each of `original_records` is either returned or reported lost, and
/// that corruption is reported if and only if recovery fails. `context` prefixes the messages.
fn scan_and_verify(files: Files, original_records: &Records, context: &str) -> ScanResult {
    let disk = SimDisk::from_files(files.clone());
    let result = scan_log(Arc::new(disk.clone()));
    let corruptions = &result.corruptions;
    assert!(disk.read_files() == files, "{context}: the scan modified a file");
    for (lsn, record) in (1..).map(Lsn).zip(original_records) {
        let expected = (!result.is_reported_lost(lsn)).then_some(record);
        assert_eq!(result.records.get(&lsn), expected, "{context}: LSN {lsn}, {corruptions:?}");
    }
    assert_eq!(corruptions.is_empty(), open_log(&disk).is_ok(), "{context}: {corruptions:?}");
    result
}

#[test]
fn bit_flip_loses_at_most_one_batch() {
    let (disk, records) = create_closed_log(14);
    let mut lost_record_count = 0;
    for (name, bytes) in disk.read_files() {
        for offset in (0..bytes.len()).step_by(7) {
            let context = format!("bit flip at offset {offset} of {name}");
            let mut files = disk.read_files();
            files.get_mut(&name).unwrap()[offset] ^= 1 << (offset % 8);
            match scan_and_verify(files, &records, &context).list_gaps().as_slice() {
                [] | [(Lsn(14), None)] => {}
                &[(Lsn(last_intact_lsn), Some(Lsn(resume_lsn)))]
                    if resume_lsn <= last_intact_lsn + 2 =>
                {
                    lost_record_count += resume_lsn - last_intact_lsn - 1;
                }
                gaps => panic!("{context}: unexpected gaps {gaps:?}"),
            }
        }
    }
    assert!(lost_record_count as usize > records.len() * RECORD_BYTES / 7);
}

#[test]
fn scan_continues_past_missing_truncated_and_mismatched_files() {
    let (disk, records) = create_closed_log(30);
    let other_log_files = create_log_files(30);
    for name in disk.read_files().keys() {
        let mut files = disk.read_files();
        let contents = files.remove(name).unwrap();
        scan_and_verify(files.clone(), &records, &format!("{name} is missing"));
        for length in (0..contents.len()).step_by(97) {
            files.insert(name.clone(), contents[..length].to_vec());
            scan_and_verify(files.clone(), &records, &format!("{name} is truncated to {length}"));
        }
        if name != METADATA_FILE_NAME {
            files.insert(name.clone(), other_log_files[name].clone());
            let result = scan_and_verify(files, &records, &format!("{name} is from another log"));
            assert_eq!(result.corruptions.len(), 1);
        }
    }
    let mut files = disk.read_files();
    files.remove(&format_segment_name(2));
    let result = scan_and_verify(files, &records, "segment 2 is missing");
    assert_eq!(result.list_gaps(), [(Lsn(11), Some(Lsn(23)))]);
}

#[test]
fn scan_during_concurrent_writes_returns_every_record_and_no_corruption() {
    const RECORD_COUNT: usize = 1500;
    let directory = tempfile::tempdir().unwrap();
    let disk = Arc::new(OsDisk::create(directory.path()).unwrap());
    let options = Options { segment_bytes: 64 << 10, ..OPTIONS };
    let (mut log, _) = open_log_with(disk.clone(), options).unwrap();
    let writer_thread = std::thread::spawn(move || {
        (0..RECORD_COUNT).all(|index| commit_batch(&mut log, &[vec![index as u8; 900]]))
    });
    let mut scanner = LogScanner::open(disk.clone()).unwrap();
    let mut records = BTreeMap::new();
    while records.len() < RECORD_COUNT {
        let incremental_scan = scan_to_end(&mut scanner);
        assert_eq!(incremental_scan.list_gaps(), [], "{:?}", incremental_scan.corruptions);
        records.extend(incremental_scan.records);
        let full_scan = scan_log(disk.clone());
        assert_eq!(full_scan.list_gaps(), [], "{:?}", full_scan.corruptions);
        assert!(full_scan.records.len() >= records.len());
    }
    assert!(writer_thread.join().unwrap());
    assert!(records.into_keys().eq((1..=RECORD_COUNT as u64).map(Lsn)));
}

#[test]
fn scanned_records_survive_power_loss() {
    let (disk, _) = create_closed_log(1);
    let (mut log, _) = open_log(&disk).unwrap();
    // Crash after the write and before its sync, which leaves the batch only in the page cache.
    disk.inject_fault_at(disk.operation_count() + 1, Fault::Crash);
    assert!(!commit_batch(&mut log, &[vec![7; 2000]]));
    let disk = disk.fork_after_kill();
    assert_eq!(scan_log(Arc::new(disk.clone())).records.len(), 2);
    for seed in 0..20 {
        let records = recover_records(&disk.fork_after_power_loss(seed)).unwrap();
        assert_eq!(records.len(), 2, "seed {seed}");
    }
}

#[test]
fn corrupt_newer_metadata_slot_is_reported_and_loses_no_record() {
    let (disk, _) = create_closed_log(30);
    let (mut log, _) = open_log(&disk).unwrap();
    assert!(log.reader().delete_oldest_segment(|_| true).unwrap());
    log.close().unwrap();
    let mut files = disk.read_files();
    files.get_mut(METADATA_FILE_NAME).unwrap()[20] ^= 1;
    let result = scan_log(Arc::new(SimDisk::from_files(files)));
    assert_eq!(result.records.len(), 19);
    assert_eq!(result.list_gaps(), [(Lsn(11), Some(Lsn(12)))]);
    assert!(result.corruptions[0].error.format_summary().contains("identity is corrupt"));
}
