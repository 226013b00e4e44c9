//! Opening a corrupt log fails with an error that names the file, and modifies nothing.

use std::sync::Arc;

use docket_wal::{Error, Lsn, Options, sim::SimDisk};

use crate::harness::*;

/// Returns a log of 30 records in three segments, and a fourth, preallocated segment.
fn create_four_segments() -> Files {
    let files = create_log_files(30);
    assert_eq!(files.keys().filter(|name| name.ends_with(".wal")).count(), 4);
    files
}

/// Asserts that opening `files` fails with `expected_message` and does not write to the disk.
#[track_caller]
fn assert_open_fails(files: Files, expected_message: &str) {
    let disk = SimDisk::from_files(files.clone());
    let message = recover_records(&disk).expect_err("opening should fail").to_string();
    assert!(message.contains(expected_message), "expected {expected_message:?} in {message:?}");
    assert!(disk.read_files() == files, "the failed open modified a file");
    assert_eq!(disk.operation_count(), 0);
}

#[test]
fn bit_flip_never_loses_a_record_silently() {
    let (disk, records) = create_closed_log(14);
    let original_files = disk.read_files();
    let mut error_count = 0;
    for name in [1, 2].map(format_segment_name) {
        for offset in (0..original_files[&name].len()).step_by(3) {
            let mut files = original_files.clone();
            files.get_mut(&name).unwrap()[offset] ^= 1 << (offset % 8);
            if let Ok(recovered_records) = recover_records(&SimDisk::from_files(files.clone())) {
                assert_eq!(recovered_records, records, "bit flip at offset {offset} of {name}");
            } else {
                assert_open_fails(files, &format!("{name} is corrupt at offset"));
                error_count += 1;
            }
        }
    }
    assert!(error_count > records.len() * RECORD_BYTES / 3);
}

#[test]
fn idle_sync_marker_makes_corruption_of_the_last_batch_detectable() {
    let (disk, _) = create_closed_log(0);
    let (mut log, _) = open_log(&disk).unwrap();
    let initial_operation_count = disk.operation_count();
    commit_batch(&mut log, &[vec![9; 100]]);
    // The batch and the marker each take one write and one sync.
    wait_until(|| disk.operation_count() == initial_operation_count + 4);
    let mut files = disk.fork_after_power_loss(0).read_files();
    files.get_mut(&format_segment_name(1)).unwrap()[120] ^= 1;
    assert_open_fails(files, "corrupt at offset 56");
}

#[test]
fn zeroed_synced_batches_are_reported_as_corruption() {
    for (index, range) in [(3, 56..1024), (2, 2048..4096), (2, 56..4096)] {
        let name = format_segment_name(index);
        let mut files = create_four_segments();
        files.get_mut(&name).unwrap()[range].fill(0);
        assert_open_fails(files, &format!("{name} is corrupt"));
    }
}

#[test]
fn first_missing_segment_is_reported() {
    for missing_indexes in [&[1][..], &[2], &[3], &[3, 4], &[1, 2, 3, 4]] {
        let mut files = create_four_segments();
        for index in missing_indexes {
            files.remove(&format_segment_name(*index));
        }
        let first_missing_name = format_segment_name(missing_indexes[0]);
        assert_open_fails(files, &format!("{first_missing_name} is missing"));
    }
}

#[test]
fn missing_preallocated_segment_is_recreated() {
    let name = format_segment_name(4);
    let mut files = create_four_segments();
    files.remove(&name);
    let disk = SimDisk::from_files(files);
    assert_eq!(recover_records(&disk).unwrap().len(), 30);
    assert!(disk.read_files().contains_key(&name));
}

#[test]
fn truncated_segment_is_reported() {
    let mut files = create_four_segments();
    files.get_mut(&format_segment_name(3)).unwrap().truncate(1000);
    assert_open_fails(files, "000000000003.wal is corrupt at offset 1000");
}

#[test]
fn segment_index_mismatch_is_reported() {
    let mut files = create_four_segments();
    files.insert(format_segment_name(2), files[&format_segment_name(1)].clone());
    assert_open_fails(files, "the header has segment index 1, expected 2");
}

#[test]
fn segment_of_another_log_is_reported() {
    let other_log_files = create_four_segments();
    for name in (1..=4).map(format_segment_name) {
        let mut files = create_four_segments();
        files.insert(name.clone(), other_log_files[&name].clone());
        assert_open_fails(files, &format!("{name} belongs to another log"));
    }
}

#[test]
fn unsupported_format_version_is_rejected() {
    let mut files = create_four_segments();
    let segment = files.get_mut(&format_segment_name(2)).unwrap();
    segment[8] = 2;
    update_header_checksum(segment);
    assert_open_fails(files, "000000000002.wal has format version 2");
}

#[test]
fn read_error_is_not_treated_as_end_of_log() {
    let disk = SimDisk::from_files(create_four_segments());
    disk.inject_read_errors();
    let message = recover_records(&disk).unwrap_err().to_string();
    assert!(message.contains("cannot read at offset 0"), "{message}");
    assert_eq!(disk.operation_count(), 0);
}

#[test]
fn lsn_beyond_end_of_log_is_rejected() {
    let (disk, records) = create_closed_log(5);
    let open_requiring =
        |min_last_lsn| open_log_with(Arc::new(disk.clone()), Options { min_last_lsn, ..OPTIONS });
    assert!(matches!(
        open_requiring(Lsn(6)),
        Err(Error::LsnBeyondEnd { last_lsn: Lsn(5), requested_lsn: Lsn(6), .. })
    ));
    let (log, recovered_records) = open_requiring(Lsn(5)).unwrap();
    assert_eq!(recovered_records, records);
    assert!(matches!(log.reader().open_tail(Lsn(6)), Err(Error::LsnBeyondEnd { .. })));
}
