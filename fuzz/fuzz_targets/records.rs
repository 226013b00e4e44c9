//! Fuzzes the log record decoder. Decoding must not panic, and a decoded record must survive an
//! encoding round trip.

#![no_main]

use std::sync::{Arc, LazyLock};

use docket::storage::{Record, codec, codec::RECORD_VERSION, format};
use docket_fuzz::{Mutation, read_fixture_log};
use docket_wal::{LogReader, sim::SimDisk};

static SAMPLES: LazyLock<Vec<Vec<u8>>> =
    LazyLock::new(|| (1..=RECORD_VERSION).flat_map(read_fixture_records).collect());

libfuzzer_sys::fuzz_target!(|mutation: Mutation<'_>| {
    if let Ok(record) = format::decode_record(&mutation.apply(&SAMPLES)) {
        let bytes = encode_to_vec(&record);
        assert_eq!(encode_to_vec(&format::decode_record(&bytes).unwrap()), bytes);
    }
});

/// Returns the encoded records in the fixture of format `version`.
fn read_fixture_records(version: u8) -> Vec<Vec<u8>> {
    let disk = SimDisk::from_files(read_fixture_log(version));
    let log = LogReader::open_read_only(Arc::new(disk)).unwrap();
    let mut tail = log.open_tail(log.last_deleted_lsn()).unwrap();
    let mut records = Vec::new();
    while tail.read_next_batch(|entry| records.push(entry.bytes.to_vec())).unwrap() {}
    records
}

fn encode_to_vec(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec::encode_record(record, &mut bytes);
    bytes
}
