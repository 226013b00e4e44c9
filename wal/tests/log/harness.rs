//! Helpers that create, open, write and read logs.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use docket_wal::{Disk, Error, Log, LogReader, Lsn, Options, Tail, sim::SimDisk};

pub const OPTIONS: Options =
    Options { segment_bytes: 4096, reserve_bytes: 0, min_last_lsn: Lsn(0) };
/// The size of each record that [`create_closed_log`] writes.
pub const RECORD_BYTES: usize = 300;
pub const METADATA_FILE_NAME: &str = "identity";
const TEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Record payloads in LSN order.
pub type Records = Vec<Vec<u8>>;
/// File contents by name.
pub type Files = BTreeMap<String, Vec<u8>>;

pub fn format_segment_name(index: u64) -> String {
    format!("{index:012}.wal")
}

/// Recomputes the checksum of the segment header at the start of `bytes`.
pub fn update_header_checksum(bytes: &mut [u8]) {
    let checksum = crc32fast::hash(&bytes[..52]);
    bytes[52..56].copy_from_slice(&checksum.to_le_bytes());
}

/// Returns all committed records of `log`, and asserts that their LSNs are consecutive.
pub fn read_all_records(log: &LogReader) -> Result<Records, Error> {
    let mut tail = log.open_tail(log.last_deleted_lsn())?;
    let mut expected_lsn = tail.cursor().next();
    let mut records = Vec::new();
    while tail.read_next_batch(|entry| {
        assert_eq!(entry.lsn, expected_lsn);
        assert_eq!(entry.term, 1);
        expected_lsn = expected_lsn.next();
        records.push(entry.bytes.to_vec());
    })? {}
    Ok(records)
}

/// Returns the committed records after the cursor of `tail`.
pub fn drain_tail(tail: &mut Tail) -> Records {
    let mut records = Vec::new();
    while tail.read_next_batch(|entry| records.push(entry.bytes.to_vec())).unwrap() {}
    records
}

/// Opens the log on `disk` with `options`, and returns it with its recovered records.
pub fn open_log_with(disk: Arc<dyn Disk>, options: Options) -> Result<(Log, Records), Error> {
    let log = Log::open(disk, options, |_| ())?;
    let records = read_all_records(log.reader())?;
    Ok((log, records))
}

/// Opens the log on `disk` with [`OPTIONS`], and returns it with its recovered records.
pub fn open_log(disk: &SimDisk) -> Result<(Log, Records), Error> {
    open_log_with(Arc::new(disk.clone()), OPTIONS)
}

/// Opens and closes the log on `disk`, and returns its recovered records.
pub fn recover_records(disk: &SimDisk) -> Result<Records, Error> {
    open_log(disk).map(|(_, records)| records)
}

/// Polls `condition` until it returns true. Panics after [`TEST_TIMEOUT`].
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out after {TEST_TIMEOUT:?}");
        std::thread::yield_now();
    }
}

/// Appends and flushes `records`. Returns true if they commit, or false if the writer stops first.
pub fn commit_batch(log: &mut Log, records: &[Vec<u8>]) -> bool {
    for record in records {
        log.append(|buffer| buffer.extend(record)).unwrap();
    }
    log.flush();
    let last_lsn = log.last_appended_lsn();
    wait_until(|| log.committed_lsn() >= last_lsn || log.has_stopped());
    log.committed_lsn() >= last_lsn
}

/// Returns a cleanly closed log of `record_count` records, one in each batch, and those records.
pub fn create_closed_log(record_count: u8) -> (SimDisk, Records) {
    let disk = SimDisk::new(0);
    let (mut log, _) = open_log(&disk).unwrap();
    let records: Records = (1..=record_count).map(|byte| vec![byte; RECORD_BYTES]).collect();
    assert!(records.chunks(1).all(|batch| commit_batch(&mut log, batch)));
    log.close().unwrap();
    (disk, records)
}

/// Returns the files of a log that [`create_closed_log`] creates for `record_count`.
pub fn create_log_files(record_count: u8) -> Files {
    let (disk, _) = create_closed_log(record_count);
    disk.read_files()
}
