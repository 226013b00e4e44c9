//! Fuzzes the log's readers with corrupt segments. Every reader must terminate without a panic, and
//! a failed open must not modify the log. `docs/internals/log.md` lists the field offsets.

#![no_main]

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Arc, LazyLock},
};

use arbitrary::Arbitrary;
use docket_wal::{Log, LogReader, LogScanner, Lsn, Options, ScanStep, sim::SimDisk};

const OPTIONS: Options = Options { segment_bytes: 4096, reserve_bytes: 0, min_last_lsn: Lsn(0) };

const SEGMENT_HEADER_BYTES: usize = 56;
const SEGMENT_SALT_OFFSET: usize = 12;
const SEGMENT_CHECKSUM_RANGE: Range<usize> = 52..56;
const BATCH_HEADER_BYTES: usize = 40;
const BATCH_CHECKSUM_RANGE: Range<usize> = 4..8;
const BATCH_LENGTH_OFFSET: usize = 8;
const BATCH_ALIGNMENT: usize = 8;

type Files = BTreeMap<String, Vec<u8>>;

static FIXTURE_FILES: LazyLock<Files> = LazyLock::new(|| docket_fuzz::read_fixture_log(1));

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    /// Recomputes all checksums after the edits, to reach the code behind the checksum checks.
    should_update_checksums: bool,
    edits: Vec<FileEdit<'a>>,
}

/// A change to one file. Each index and offset is taken modulo its valid range.
#[derive(Arbitrary, Debug)]
struct FileEdit<'a> {
    file_index: u8,
    /// Selects a batch header or the segment header. If `None`, `offset` is anywhere in the file.
    header_index: Option<u8>,
    offset: u16,
    /// The bytes to write. If empty, the file is truncated instead.
    new_bytes: &'a [u8],
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| {
    let mut files = FIXTURE_FILES.clone();
    for edit in &input.edits {
        edit.apply(&mut files);
    }
    if input.should_update_checksums {
        for contents in files.values_mut() {
            update_checksums(contents);
        }
    }

    let disk = SimDisk::from_files(files.clone());
    let is_intact = is_log_intact(&disk);
    if let Ok(log) = LogReader::open_read_only(Arc::new(disk.clone())) {
        compare_tail_and_lookup(&log, is_intact);
    }
    match Log::open(Arc::new(disk.clone()), OPTIONS, |_| ()) {
        Ok(log) => compare_tail_and_lookup(log.reader(), is_intact),
        Err(_) => assert!(disk.read_files() == files, "the failed open modified a file"),
    }
});

impl FileEdit<'_> {
    fn apply(&self, files: &mut Files) {
        let file_index = usize::from(self.file_index) % FIXTURE_FILES.len();
        let (name, original_contents) = FIXTURE_FILES.iter().nth(file_index).unwrap();
        let start = match self.header_index {
            Some(header_index) => {
                let batches = find_batch_ranges(original_contents);
                // The index after the last batch selects the segment header.
                let batch = batches.get(usize::from(header_index) % (batches.len() + 1));
                let header_start = batch.map_or(0, |range| range.start);
                header_start + usize::from(self.offset) % SEGMENT_HEADER_BYTES
            }
            None => usize::from(self.offset) % original_contents.len(),
        };
        let end = start + self.new_bytes.len();
        let contents = files.get_mut(name).unwrap();
        contents.resize(if self.new_bytes.is_empty() { start } else { contents.len().max(end) }, 0);
        contents[start..end].copy_from_slice(self.new_bytes);
    }
}

fn read_u32(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Returns the byte range of each batch in `segment`, according to the length fields.
fn find_batch_ranges(segment: &[u8]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = SEGMENT_HEADER_BYTES;
    while let Some(length) = read_u32(segment, start + BATCH_LENGTH_OFFSET)
        && let length = length as usize
        && length >= BATCH_HEADER_BYTES
        && start + length <= segment.len()
    {
        ranges.push(start..start + length);
        start += length.next_multiple_of(BATCH_ALIGNMENT);
    }
    ranges
}

/// Recomputes the checksums of the header and of each batch in `segment`.
fn update_checksums(segment: &mut [u8]) {
    if segment.len() < SEGMENT_HEADER_BYTES {
        return;
    }
    let salt = read_u32(segment, SEGMENT_SALT_OFFSET).unwrap();
    let header_checksum = crc32fast::hash(&segment[..SEGMENT_CHECKSUM_RANGE.start]);
    segment[SEGMENT_CHECKSUM_RANGE].copy_from_slice(&header_checksum.to_le_bytes());
    for range in find_batch_ranges(segment) {
        let batch = &mut segment[range];
        let mut hasher = crc32fast::Hasher::new_with_initial(salt);
        hasher.update(&batch[BATCH_CHECKSUM_RANGE.end..]);
        batch[BATCH_CHECKSUM_RANGE].copy_from_slice(&hasher.finalize().to_le_bytes());
    }
}

/// Returns true if a scan of `disk` finds no corruption. Asserts that the scanned LSNs increase.
fn is_log_intact(disk: &SimDisk) -> bool {
    let Ok(mut scanner) = LogScanner::open(Arc::new(disk.clone())) else { return false };
    let _ = scanner.for_each_segment_start(|_, _| ());
    let mut previous_lsn = scanner.cursor();
    let mut is_intact = true;
    loop {
        let step = scanner.scan_next(|entry| {
            assert!(entry.lsn > previous_lsn, "LSN {} follows LSN {previous_lsn}", entry.lsn);
            previous_lsn = entry.lsn;
        });
        match step {
            Ok(ScanStep::Batch { .. }) => {}
            Ok(ScanStep::Corruption(_)) => is_intact = false,
            Ok(ScanStep::End { .. }) => return is_intact,
            Err(_) => return false,
        }
    }
}

/// Reads `log` sequentially and by LSN. Asserts that the results match only if `is_intact`, because
/// two batches of a corrupt log can have the same LSN.
fn compare_tail_and_lookup(log: &LogReader, is_intact: bool) {
    let mut tail_records = BTreeMap::new();
    if let Ok(mut tail) = log.open_tail(log.last_deleted_lsn()) {
        while let Ok(true) = tail.read_next_batch(|entry| {
            tail_records.insert(entry.lsn, entry.bytes.to_vec());
        }) {}
    }
    let mut lookup = log.create_lookup();
    for lsn in (1..=log.committed_lsn().0).rev().step_by(7).take(20).map(Lsn) {
        if let Ok(actual) = lookup.read_record(lsn)
            && let Some(expected) = tail_records.get(&lsn)
            && is_intact
        {
            assert_eq!(actual, expected, "LSN {lsn}");
        }
    }
}
