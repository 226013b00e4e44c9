//! Reads the log directly: as bytes, as records, as events, and through the forensic tools.

use std::{fs, sync::Arc};

use docket::{
    forensics::{audit::audit_directory, verify::verify_directory},
    outbox::events::for_each_event,
    storage::{Record, format, offline::DataDirectoryReader},
};
use docket_wal::{LogReader, Lsn};
use indicatif::ProgressBar;

use super::{TestEngine, Value, json};

impl TestEngine {
    /// Returns the bytes of each record that survives a power loss.
    pub fn read_log_bytes(&self) -> Vec<Vec<u8>> {
        let log = LogReader::open_read_only(Arc::new(self.disk.fork_after_power_loss(0))).unwrap();
        let mut tail = log.open_tail(Lsn(0)).unwrap();
        let mut records = Vec::new();
        while tail.read_next_batch(|entry| records.push(entry.bytes.to_vec())).unwrap() {}
        records
    }

    /// Returns each record that survives a power loss.
    pub fn read_log_records(&self) -> Vec<Record> {
        self.read_log_bytes().iter().map(|bytes| format::decode_record(bytes).unwrap()).collect()
    }

    /// Returns the LSN of the last record that retention has deleted from the log.
    pub fn get_last_deleted_lsn(&self) -> Lsn {
        LogReader::open_read_only(Arc::new(self.disk.fork_after_kill())).unwrap().last_deleted_lsn()
    }

    /// Returns every event so far, as a sink receives it.
    pub fn read_events(&self) -> Vec<Value> {
        // The response to a subscription waits until every appended record is committed.
        self.call_ok("feed.subscribe", json!({"store_id": "s"}));
        let mut events = Vec::new();
        for (record, lsn) in self.read_log_records().iter().zip(1..) {
            for_each_event(Lsn(lsn), record, |event| {
                events.push(serde_json::from_slice(&event.to_json()).unwrap())
            });
        }
        events
    }

    /// Returns the `data` of each event of `event_type`.
    pub fn read_event_data(&self, event_type: &str) -> Value {
        let events = self.read_events().into_iter().filter(|event| event["type"] == event_type);
        events.map(|mut event| event["data"].take()).collect()
    }

    /// Copies the log into the data directory, and opens that as the forensic commands do.
    pub fn open_offline_reader(&self) -> DataDirectoryReader {
        let log_directory = self.data_directory.path().join("wal");
        let _ = fs::remove_dir_all(&log_directory);
        fs::create_dir(&log_directory).unwrap();
        for (name, bytes) in self.disk.read_files() {
            fs::write(log_directory.join(name), bytes).unwrap();
        }
        DataDirectoryReader::open(self.data_directory.path(), ProgressBar::hidden()).unwrap()
    }

    /// Stops the engine, asserts that `docket wal verify` finds nothing, and returns the findings
    /// of `docket wal audit`.
    pub fn stop_and_audit(&self) -> Value {
        self.stop().unwrap();
        let mut reader = self.open_offline_reader();
        assert_eq!(verify_directory(&mut reader).unwrap().report.findings, [""; 0]);
        json!(audit_directory(&mut reader).unwrap())["findings"].take()
    }
}
