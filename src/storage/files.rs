//! File helpers for a data directory: the log's location, atomic writes and versioned JSON.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

/// The name of the log's directory within a data directory.
pub const LOG_DIRECTORY: &str = "wal";

pub fn get_log_directory(data_dir: &Path) -> PathBuf {
    data_dir.join(LOG_DIRECTORY)
}

/// Makes the creation, renaming and deletion of entries in `directory` durable.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// What [`write_atomically`] does if the file already exists.
#[derive(PartialEq)]
pub enum IfExists {
    Replace,
    Fail,
}

/// Durably writes `bytes` to `path`, with mode 0600. After a crash, the file is either unchanged or
/// complete.
pub fn write_atomically(path: &Path, bytes: &[u8], if_exists: IfExists) -> io::Result<()> {
    let directory = path.parent().expect("a file path has a parent");
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match if_exists {
        IfExists::Replace => file.persist(path)?,
        IfExists::Fail => file.persist_noclobber(path)?,
    };
    sync_directory(directory)
}

/// Parses `bytes` as a JSON object whose `version` field must be from 1 to `current_version`.
pub fn parse_versioned_json<T: DeserializeOwned>(
    bytes: &[u8],
    current_version: u64,
) -> anyhow::Result<T> {
    let json: serde_json::Value = serde_json::from_slice(bytes)?;
    let version = &json["version"];
    anyhow::ensure!(
        version.as_u64().is_some_and(|version| (1..=current_version).contains(&version)),
        "unsupported format version {version}; this build reads versions 1 to {current_version}"
    );
    Ok(serde_json::from_value(json)?)
}
