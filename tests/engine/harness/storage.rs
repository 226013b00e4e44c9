//! The log and the archive of a stopped engine.

use std::{rc::Rc, sync::Arc};

use docket::{
    domain::{Caller, Timestamp, alert::AlertChange},
    storage::{Record, RecordPayload, codec},
};
use docket_wal::{Log, sim::SimDisk};
use tempfile::TempDir;

use super::fixtures::LOG_OPTIONS;

/// Everything that survives a restart.
pub struct Storage {
    /// Holds the log.
    pub disk: SimDisk,
    /// Holds the archive.
    pub data_directory: Rc<TempDir>,
}

impl Storage {
    /// Returns storage with the log on `disk` and no archive.
    pub fn from_disk(disk: SimDisk) -> Storage {
        Storage { disk, data_directory: create_temp_directory() }
    }

    /// Appends a record with `payload` and `alerts` to the log, with the timestamp `at`.
    pub fn append_system_record(
        &self,
        at: Timestamp,
        payload: RecordPayload,
        alerts: Vec<AlertChange>,
    ) {
        let record = Record { at, caller: Caller::system(), keyed_request: None, payload, alerts };
        let mut log = Log::open(Arc::new(self.disk.clone()), LOG_OPTIONS, |_| ()).unwrap();
        log.append(|output| codec::encode_record(&record, output)).unwrap();
        log.close().unwrap();
    }
}

/// Creates a directory on tmpfs. The tests create thousands of archives, and trust SQLite's
/// commits to be atomic, so a real disk would only slow them down.
pub fn create_temp_directory() -> Rc<TempDir> {
    Rc::new(TempDir::new_in("/dev/shm").unwrap())
}
