//! A backup's manifest, `backup.json`: the log that it belongs to, and the range that it can
//! restore.

use std::{fmt, fs, io, path::Path};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::storage::{
    files::{IfExists, parse_versioned_json, write_atomically},
    offline::LogPosition,
};

pub const FILE_NAME: &str = "backup.json";
/// Version 2 has the same fields as version 1, and indicates that the backup may contain records of
/// format version 2.
const VERSION: u64 = 2;

/// The contents of `backup.json`.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    version: u64,
    /// The id of the source log, in hexadecimal.
    pub log_id: String,
    /// `None` until the first backup run has finished.
    pub range: Option<RestorableRange>,
}

/// The inclusive range of positions that a backup can be restored to.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RestorableRange {
    pub from: LogPosition,
    pub to: LogPosition,
}

impl Manifest {
    pub fn new(log_id: &str, range: Option<RestorableRange>) -> Manifest {
        Manifest { version: VERSION, log_id: log_id.into(), range }
    }

    /// Reads the manifest in `directory`. Returns `None` if the file does not exist.
    pub fn read(directory: &Path) -> anyhow::Result<Option<Manifest>> {
        let path = directory.join(FILE_NAME);
        let result = match fs::read(&path) {
            Ok(bytes) => parse_versioned_json(&bytes, VERSION).map(Some),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        };
        result.with_context(|| format!("cannot read {}", path.display()))
    }

    /// Atomically creates or replaces the manifest in `directory`.
    pub fn write(&self, directory: &Path) -> anyhow::Result<()> {
        let path = directory.join(FILE_NAME);
        let json = serde_json::to_string_pretty(self)? + "\n";
        write_atomically(&path, json.as_bytes(), IfExists::Replace)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

impl fmt::Display for RestorableRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "from {} to {}", self.from, self.to)
    }
}
