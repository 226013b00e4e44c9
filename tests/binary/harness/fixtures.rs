//! Request parameters and directories for tests.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// Creates a directory under `target/`, which is deleted on drop.
pub fn create_temp_directory() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Returns the path and contents of every file under `directory`, recursively.
pub fn read_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let read_entry = |path: PathBuf| {
        if path.is_dir() {
            read_files(&path)
        } else {
            [(path.clone(), fs::read(path).unwrap())].into()
        }
    };
    fs::read_dir(directory).unwrap().flat_map(|entry| read_entry(entry.unwrap().path())).collect()
}

/// Returns `order.place` parameters for one bun at store `s`, with the idempotency key `key`.
pub fn build_order(key: impl ToString) -> Value {
    let lines = json!([{"sku": "bun", "quantity": 1}]);
    json!({"idempotency_key": key.to_string(), "store_id": "s", "lines": lines})
}

/// Returns `store.put` parameters for store `s`, with menu `m` and the given `timeouts`.
pub fn build_store(timeouts: Value) -> Value {
    json!({"store_id": "s", "name": "S", "currency": "USD", "time_zone": "UTC", "menu_id": "m", "timeouts": timeouts})
}

/// Returns the object `base` with the fields of the object `overrides`.
pub fn merge_objects(base: &Value, overrides: Value) -> Value {
    let mut result = base.clone();
    result.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    result
}
