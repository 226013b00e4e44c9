//! The archive's SQL schema, and the migration from each earlier schema version.
//!
//! A snapshot has its own version and is converted when it is read, so no migration rewrites
//! snapshots.

use rusqlite::Connection;

use super::error::ArchiveError;

/// The `application_id` in the SQLite header: "Dock" in ASCII.
pub const APPLICATION_ID: u32 = 0x446f_636b;
/// The current schema version, stored as `user_version`.
pub const VERSION: u32 = MIGRATIONS.len() as u32;

/// The entry at index `n` migrates from version `n` to `n + 1`. An empty file has version 0.
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE state (kind INTEGER, id TEXT, image BLOB, PRIMARY KEY (kind, id));
     CREATE TABLE orders (row INTEGER PRIMARY KEY, image BLOB);
     CREATE TABLE carts (row INTEGER PRIMARY KEY, at INTEGER, image BLOB);
     CREATE INDEX carts_due ON carts (at) WHERE at IS NOT NULL;
     CREATE TABLE keys (row INTEGER PRIMARY KEY, at INTEGER, image BLOB);
     CREATE TABLE totals (day TEXT, store_id TEXT, image BLOB, PRIMARY KEY (day, store_id)) WITHOUT ROWID;
     CREATE TABLE orders_index (generation INTEGER, term INTEGER, age INTEGER, entries BLOB, PRIMARY KEY (generation, term, age));
     CREATE TABLE carts_index (generation INTEGER, term INTEGER, age INTEGER, entries BLOB, PRIMARY KEY (generation, term, age));
     CREATE TABLE keys_index (generation INTEGER, term INTEGER, age INTEGER, entries BLOB, PRIMARY KEY (generation, term, age));",
    "CREATE TABLE payment_checks (row INTEGER PRIMARY KEY, order_row INTEGER, payment_id TEXT);",
];

/// Reads the header field with this `name`, such as `user_version`.
pub fn read_pragma(connection: &Connection, name: &str) -> Result<u32, ArchiveError> {
    Ok(connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0))? as u32)
}

/// Migrates the file to [`VERSION`]. Each step commits with its `user_version`, so after a crash
/// the migration resumes at the step that was interrupted.
pub fn migrate(connection: &Connection) -> Result<(), ArchiveError> {
    let version = read_pragma(connection, "user_version")?;
    for (statements, next_version) in MIGRATIONS.iter().zip(1..).skip(version as usize) {
        let transaction = connection.unchecked_transaction()?;
        transaction.execute_batch(*statements)?;
        transaction.pragma_update(None, "user_version", next_version)?;
        transaction.commit()?;
        if version > 0 {
            tracing::info!(version = next_version, "migrated the archive");
        }
    }
    Ok(())
}
