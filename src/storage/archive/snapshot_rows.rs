//! Reads and writes rows whose `image` column contains a snapshot followed by its CRC-32. SQLite
//! does not detect a flipped bit in a value, so every read verifies that checksum.

use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::error::ArchiveError;
use crate::storage::{
    SnapshotKind,
    format::{self, SnapshotType},
};

/// Returns the value of the `image` column for `snapshot`.
pub fn append_checksum(snapshot: &[u8]) -> Vec<u8> {
    [snapshot, &crc32fast::hash(snapshot).to_le_bytes()].concat()
}

/// Splits the blob in the first column of `row` into its content and its trailing checksum.
/// Returns `None` if the value is not a blob or is too short.
pub fn split_checksum<'a>(row: &'a Row<'_>) -> Option<(&'a [u8], u32)> {
    let (content, checksum) = row.get_ref(0).ok()?.as_blob().ok()?.split_last_chunk()?;
    Some((content, u32::from_le_bytes(*checksum)))
}

/// Verifies the checksum of the snapshot in the first column of `row`, and decodes the snapshot.
pub fn verify_and_decode<T: SnapshotType>(row: &Row<'_>) -> Result<T, ArchiveError> {
    let Some((snapshot, stored_checksum)) = split_checksum(row) else {
        return Err(ArchiveError::Corrupt("a snapshot has no checksum".into()));
    };
    let computed_checksum = crc32fast::hash(snapshot);
    if computed_checksum != stored_checksum {
        return Err(ArchiveError::Corrupt(format!(
            "a snapshot has checksum {computed_checksum:08x}, expected {stored_checksum:08x}"
        )));
    }
    format::decode_snapshot(snapshot)
        .map_err(|reason| ArchiveError::Corrupt(format!("cannot read a snapshot: {reason}")))
}

/// Runs `sql` with `params`, and decodes the first column of every row.
pub fn query_snapshots<T: SnapshotType>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Vec<T>, ArchiveError> {
    connection.prepare_cached(sql)?.query_and_then(params, verify_and_decode)?.collect()
}

/// Runs `sql` with `params`, and decodes the first column of the first row, if there is a row.
pub fn query_snapshot<T: SnapshotType>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Option<T>, ArchiveError> {
    let mut statement = connection.prepare_cached(sql)?;
    statement.query_row(params, |row| Ok(verify_and_decode(row))).optional()?.transpose()
}

/// Stores `snapshot` in table `state` under `kind` and `id`. `id` is empty for a singleton.
pub fn write_state_row(
    connection: &Connection,
    kind: SnapshotKind,
    id: &str,
    snapshot: &[u8],
) -> Result<(), ArchiveError> {
    let mut upsert = connection.prepare_cached("INSERT OR REPLACE INTO state VALUES (?, ?, ?)")?;
    upsert.execute((kind as u8, id, append_checksum(snapshot)))?;
    Ok(())
}
