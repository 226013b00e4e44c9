//! Input generation and fixture loading for the fuzz targets.
//!
//! A fuzz input is a list of edits to a valid sample, usually from a fixture in `tests/formats`. A
//! run therefore reaches every record type immediately, and needs no corpus.

use std::{collections::BTreeMap, fs, path::PathBuf};

use arbitrary::Arbitrary;

/// A choice of sample, and the edits to apply to it.
#[derive(Arbitrary, Debug)]
pub struct Mutation<'a> {
    /// Taken modulo the number of samples.
    sample_index: u16,
    edits: Vec<Edit<'a>>,
}

/// Replaces a range of a sample with `new_bytes`.
#[derive(Arbitrary, Debug)]
struct Edit<'a> {
    /// Taken modulo the number of positions in the sample.
    offset: u16,
    /// The length of the replaced range. `None`, which is half of all edits, overwrites in place,
    /// so that later fields keep their offsets.
    removed_length: Option<u8>,
    new_bytes: &'a [u8],
}

impl Mutation<'_> {
    /// Returns an edited copy of one of `samples`.
    pub fn apply(&self, samples: &[Vec<u8>]) -> Vec<u8> {
        let mut bytes = samples[usize::from(self.sample_index) % samples.len()].clone();
        for edit in &self.edits {
            let start = usize::from(edit.offset) % (bytes.len() + 1);
            let removed_length = edit.removed_length.map_or(edit.new_bytes.len(), usize::from);
            let end = bytes.len().min(start + removed_length);
            bytes.splice(start..end, edit.new_bytes.iter().copied());
        }
        bytes
    }
}

/// Returns the path of the file `name` in the fixture of format `version`.
pub fn get_fixture_path(version: u8, name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/formats/v{version}/{name}"))
}

/// Returns the name and contents of each log file in the fixture of format `version`.
pub fn read_fixture_log(version: u8) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(get_fixture_path(version, "wal")).unwrap().map(Result::unwrap);
    entries
        .map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap()))
        .collect()
}
