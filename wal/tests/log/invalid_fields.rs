//! Header fields that are out of range but have a valid checksum.

use std::sync::Arc;

use docket_wal::{LogScanner, Lsn, ScanStep, sim::SimDisk};

use crate::harness::*;

// Field offsets in a batch header.
const BATCH_FIRST_LSN_OFFSET: usize = 16;
const BATCH_SYNCED_OFFSET_OFFSET: usize = 32;
// Field offsets in a slot of the metadata file.
const METADATA_FIRST_INDEX_OFFSET: usize = 32;
const METADATA_FIRST_LSN_OFFSET: usize = 40;
const METADATA_SLOT_BYTES: usize = 512;

/// Returns a log of one record, whose sync marker has `value` in the field at `field_offset`.
fn create_log_with_marker_field(field_offset: usize, value: u64) -> SimDisk {
    let mut files = create_log_files(1);
    let marker = &mut files.get_mut(&format_segment_name(1)).unwrap()[400..440];
    marker[field_offset..][..8].copy_from_slice(&value.to_le_bytes());
    let salt = u32::from_le_bytes(*marker.first_chunk().unwrap());
    let mut hasher = crc32fast::Hasher::new_with_initial(salt);
    hasher.update(&marker[8..]);
    marker[4..8].copy_from_slice(&hasher.finalize().to_le_bytes());
    SimDisk::from_files(files)
}

#[test]
fn synced_offset_beyond_last_batch_loses_no_record() {
    let disk = create_log_with_marker_field(BATCH_SYNCED_OFFSET_OFFSET, u64::MAX);
    assert_eq!(recover_records(&disk).unwrap().len(), 1);
}

#[test]
fn batch_with_out_of_range_lsn_is_treated_as_torn_write() {
    let disk = create_log_with_marker_field(BATCH_FIRST_LSN_OFFSET, u64::MAX);
    let mut scanner = LogScanner::open(Arc::new(disk)).unwrap();
    assert!(matches!(scanner.scan_next(|_| ()), Ok(ScanStep::Batch { record_count: 1, .. })));
    assert!(matches!(scanner.scan_next(|_| ()), Ok(ScanStep::End { incomplete_bytes: 1.. })));
}

#[test]
fn out_of_range_metadata_is_reported_as_corruption() {
    for field_offset in [METADATA_FIRST_INDEX_OFFSET, METADATA_FIRST_LSN_OFFSET] {
        for value in [0, u64::MAX] {
            let mut files = create_log_files(1);
            for slot in files.get_mut(METADATA_FILE_NAME).unwrap().chunks_mut(METADATA_SLOT_BYTES) {
                slot[field_offset..][..8].copy_from_slice(&value.to_le_bytes());
                update_header_checksum(slot);
            }
            let disk = SimDisk::from_files(files);
            let message = recover_records(&disk).unwrap_err().to_string();
            assert!(message.contains("identity is corrupt"), "{message}");
            assert_eq!(LogScanner::open(Arc::new(disk)).unwrap().cursor(), Lsn(0));
        }
    }
}
