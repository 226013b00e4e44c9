//! The secondary index of each snapshot table: a log-structured merge tree stored in SQLite blobs.
//!
//! Entries are sorted by [generation](super::generations), then by term hash, then by row, newest
//! first. Each row of table `NAME_index` is a *block* of up to [`MAX_BLOCK_ENTRIES`] entries, whose
//! primary key is the upper bound of their keys.
//!
//! # Why not an SQLite index
//!
//! SQLite's cost is mostly per row, not per byte. A standalone benchmark with the archive's pragmas
//! indexed 400,000 orders, with four entries per order and 1,500 orders per transaction:
//!
//! | Layout | CPU time per order, including commits | Generations to search |
//! |---|---|---|
//! | Blocks, merged as in this module | 3 µs | 10 |
//! | A `WITHOUT ROWID` row per entry, prefixed by generation, never merged | 8 µs | 89 |
//! | The same rows, merged as in this module | 19 µs | 10 |
//! | The same rows, inserted directly into generations of 200,000 orders | 26 µs | 2 |
//!
//! Blocks also have checksums, which SQLite's indexes lack.

mod block;

use std::ops::Range;

pub use block::{BlockKey, ENTRY_BYTES, IndexEntry, IndexKey, NO_TAG};
use block::{EncodedEntry, encode_block, is_checksum_valid};
use rusqlite::{Connection, Row};

use super::{
    error::ArchiveError,
    generations::{Generation, TableMetadata},
    snapshot_rows::{query_snapshot, split_checksum},
    terms::Term,
};
use crate::{domain::order::Order, storage::format::SnapshotType};

/// Four full blocks fill one 16 KiB page.
const MAX_BLOCK_ENTRIES: usize = 200;

/// The SQL statements for a table of snapshots and for its index.
pub struct IndexedTable {
    pub name: &'static str,
    /// Selects the snapshot with a given row number.
    pub select_row_sql: &'static str,
    /// Selects the blocks whose primary key is at least a given key, in ascending order.
    select_blocks_sql: &'static str,
    /// Selects the primary key of the last block before a given key.
    select_previous_block_sql: &'static str,
    upsert_block_sql: &'static str,
    delete_block_sql: &'static str,
}

/// Builds a query for the blocks of `$table` whose primary key satisfies `$condition`. Its columns
/// are `$value`, the three columns of the primary key, and whether the copy of that key in SQLite's
/// index equals the copy in the block's row.
macro_rules! select_blocks {
    ($table:literal, $value:literal, $condition:literal) => {
        concat!(
            "SELECT ",
            $value,
            ", seek.generation, seek.term, seek.age, ",
            "(seek.generation, seek.term, seek.age) IS (block.generation, block.term, block.age) ",
            "FROM ",
            $table,
            "_index AS seek LEFT JOIN ",
            $table,
            "_index AS block ",
            "ON block.rowid = seek.rowid WHERE (seek.generation, seek.term, seek.age) ",
            $condition
        )
    };
}

macro_rules! indexed_table {
    ($table:literal) => {
        IndexedTable {
            name: $table,
            select_row_sql: concat!("SELECT image FROM ", $table, " WHERE row = ?"),
            select_blocks_sql: select_blocks!(
                $table,
                "block.entries",
                ">= (?, ?, ?) ORDER BY 2, 3, 4"
            ),
            select_previous_block_sql: select_blocks!(
                $table,
                "NULL",
                "< (?, ?, ?) ORDER BY 2 DESC, 3 DESC, 4 DESC LIMIT 1"
            ),
            upsert_block_sql: concat!(
                "INSERT OR FAIL INTO ",
                $table,
                "_index VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET entries = excluded.entries"
            ),
            delete_block_sql: concat!(
                "DELETE FROM ",
                $table,
                "_index WHERE generation = ? AND term = ? AND age = ?"
            ),
        }
    };
}

pub const ORDERS: IndexedTable = indexed_table!("orders");
pub const CARTS: IndexedTable = indexed_table!("carts");
pub const KEYS: IndexedTable = indexed_table!("keys");

/// Selects index entries for [`IndexedTable::scan_term`].
pub struct IndexQuery {
    pub term_hash: i64,
    /// `None` matches every tag.
    pub tag: Option<u32>,
    pub row_range: Range<i64>,
}

impl IndexQuery {
    /// Returns a query for every entry of `term`.
    pub fn new(term: &Term<'_>) -> IndexQuery {
        IndexQuery { term_hash: term.compute_hash(), tag: None, row_range: i64::MIN..i64::MAX }
    }
}

/// An insertion or a removal of one entry.
struct IndexChange {
    generation_id: i64,
    entry: IndexEntry,
    is_insertion: bool,
}

/// Returns an index entry of `order` for each of `term_hashes`.
pub fn build_order_entries(
    order: &Order,
    term_hashes: impl IntoIterator<Item = i64>,
) -> impl Iterator<Item = IndexEntry> {
    let row = order.details.get_row().0;
    let tag = order.details.pickup_number;
    term_hashes.into_iter().map(move |term_hash| IndexEntry { term_hash, row, tag })
}

impl IndexedTable {
    /// Calls `visit` with the number and the snapshot of each row that matches `query`, newest
    /// first, until `visit` returns false. `table_metadata` lists the generations to search.
    pub fn scan_term<T: SnapshotType>(
        &self,
        connection: &Connection,
        table_metadata: &TableMetadata,
        query: IndexQuery,
        mut visit: impl FnMut(i64, T) -> bool,
    ) -> Result<(), ArchiveError> {
        let IndexQuery { term_hash, tag, row_range } = query;
        let start_key = IndexKey::new(term_hash, row_range.end.saturating_sub(1));
        for generation in table_metadata.get_generations().iter().rev() {
            if generation.first_row >= row_range.end {
                continue;
            }
            let mut should_continue = true;
            self.visit_blocks(connection, generation.id, start_key, |entries, _| {
                let start_index = entries
                    .partition_point(|bytes| IndexEntry::from_bytes(bytes).get_key() < start_key);
                for entry in entries[start_index..].iter().map(IndexEntry::from_bytes) {
                    if entry.term_hash != term_hash || entry.row < row_range.start {
                        return Ok(false);
                    }
                    if tag.is_none_or(|tag| tag == entry.tag) {
                        let snapshot = self.read_indexed_row(connection, entry.row)?;
                        should_continue = visit(entry.row, snapshot);
                        if !should_continue {
                            return Ok(false);
                        }
                    }
                }
                Ok(true)
            })?;
            if !should_continue || generation.first_row <= row_range.start {
                break;
            }
        }
        Ok(())
    }

    /// Scans the rows that match `term`, newest first, and returns the first `Some` from `select`.
    pub fn find_by_term<T: SnapshotType, R>(
        &self,
        connection: &Connection,
        table_metadata: &TableMetadata,
        term: &Term<'_>,
        select: impl Fn(i64, T) -> Option<R>,
    ) -> Result<Option<R>, ArchiveError> {
        let mut result = None;
        self.scan_term(connection, table_metadata, IndexQuery::new(term), |row, snapshot| {
            result = select(row, snapshot);
            result.is_none()
        })?;
        Ok(result)
    }

    /// Calls `visit` with each entry of `generation_id`, in order, and the upper bound of its
    /// block.
    pub fn for_each_entry(
        &self,
        connection: &Connection,
        generation_id: i64,
        mut visit: impl FnMut(IndexEntry, IndexKey),
    ) -> Result<(), ArchiveError> {
        self.visit_blocks(connection, generation_id, IndexKey::MIN, |entries, upper_bound| {
            for bytes in entries {
                visit(IndexEntry::from_bytes(bytes), upper_bound);
            }
            Ok(true)
        })
    }

    /// Returns all entries of `generations`, sorted by key.
    pub fn read_entries(
        &self,
        connection: &Connection,
        generations: &[Generation],
    ) -> Result<Vec<IndexEntry>, ArchiveError> {
        let mut entries = Vec::new();
        for generation in generations {
            self.for_each_entry(connection, generation.id, |entry, _| entries.push(entry))?;
        }
        // The stable sort detects that each generation is a sorted run, and only merges them.
        entries.sort_by_key(IndexEntry::get_key);
        Ok(entries)
    }

    /// Deletes the blocks of every generation whose id is in `generation_ids`.
    pub fn delete_generations(
        &self,
        connection: &Connection,
        generation_ids: Range<i64>,
    ) -> Result<(), ArchiveError> {
        let sql =
            format!("DELETE FROM {}_index WHERE generation >= ? AND generation < ?", self.name);
        connection.execute(sql, [generation_ids.start, generation_ids.end])?;
        Ok(())
    }

    /// Inserts `added_entries` and deletes `removed_entries`, each in the generation that
    /// `table_metadata` assigns to its row. Each affected block is rewritten once.
    pub fn update_index(
        &self,
        connection: &Connection,
        table_metadata: &TableMetadata,
        added_entries: &[IndexEntry],
        removed_entries: &[IndexEntry],
    ) -> Result<(), ArchiveError> {
        let build_change = |entry: &IndexEntry, is_insertion| IndexChange {
            generation_id: table_metadata.find_generation_id(entry.row),
            entry: *entry,
            is_insertion,
        };
        let insertions = added_entries.iter().map(|entry| build_change(entry, true));
        let removals = removed_entries.iter().map(|entry| build_change(entry, false));
        let mut changes = Vec::from_iter(insertions.chain(removals));
        changes.sort_unstable_by_key(|change| (change.generation_id, change.entry.get_key()));

        let mut remaining_changes = &changes[..];
        while let Some(&IndexChange { generation_id, entry, .. }) = remaining_changes.first() {
            let mut old_entries = Vec::new();
            // If the entry sorts after every block, a new last block is created.
            let mut upper_bound = IndexKey::MAX;
            self.visit_blocks(connection, generation_id, entry.get_key(), |entries, bound| {
                old_entries.extend(entries.iter().map(IndexEntry::from_bytes));
                upper_bound = bound;
                Ok(false)
            })?;
            let change_count = remaining_changes.partition_point(|change| {
                (change.generation_id, change.entry.get_key()) <= (generation_id, upper_bound)
            });
            let new_entries =
                self.apply_changes(old_entries, &remaining_changes[..change_count])?;
            self.write_blocks(connection, BlockKey { generation_id, upper_bound }, &new_entries)?;
            remaining_changes = &remaining_changes[change_count..];
        }
        Ok(())
    }

    /// Replaces the block with `key`, if it exists, by blocks of about equal size that contain the
    /// sorted `entries`. The last block gets `key`. If `entries` is empty, the block is deleted.
    pub fn write_blocks(
        &self,
        connection: &Connection,
        key: BlockKey,
        entries: &[IndexEntry],
    ) -> Result<(), ArchiveError> {
        if entries.is_empty() {
            connection.prepare_cached(self.delete_block_sql)?.execute(key.to_columns())?;
            return Ok(());
        }
        let block_count = entries.len().div_ceil(MAX_BLOCK_ENTRIES);
        let entries_per_block = entries.len().div_ceil(block_count);
        let mut upsert = connection.prepare_cached(self.upsert_block_sql)?;
        let mut bytes = Vec::new();
        let mut blocks = entries.chunks(entries_per_block).peekable();
        while let Some(block) = blocks.next() {
            let block_key = match blocks.peek() {
                Some(_) => BlockKey { upper_bound: block[block.len() - 1].get_key(), ..key },
                None => key,
            };
            encode_block(block_key, block, &mut bytes);
            let [generation_id, term_hash, age] = block_key.to_columns();
            upsert.execute((generation_id, term_hash, age, &bytes))?;
        }
        Ok(())
    }

    /// Merges the sorted `changes` into the sorted `old_entries`.
    fn apply_changes(
        &self,
        old_entries: Vec<IndexEntry>,
        changes: &[IndexChange],
    ) -> Result<Vec<IndexEntry>, ArchiveError> {
        let mut new_entries = Vec::with_capacity(old_entries.len() + changes.len());
        let mut old_entries = old_entries.into_iter().peekable();
        for change in changes {
            let key = change.entry.get_key();
            while let Some(entry) = old_entries.next_if(|entry| entry.get_key() < key) {
                new_entries.push(entry);
            }
            if change.is_insertion {
                new_entries.push(change.entry);
            } else if old_entries.next_if(|entry| entry.get_key() == key).is_none() {
                return Err(ArchiveError::Corrupt(format!(
                    "the index of {} has no entry for row {}",
                    self.name, change.entry.row
                )));
            }
        }
        new_entries.extend(old_entries);
        Ok(new_entries)
    }

    /// Calls `visit` with the entries and the upper bound of each block of `generation_id`, from
    /// the block that would contain `start_key`, until `visit` returns false.
    ///
    /// A corrupt primary key can misdirect SQLite's binary search for `start_key` to an intact
    /// block. The search then ends next to the corrupt key, so the keys on both sides are checked.
    fn visit_blocks(
        &self,
        connection: &Connection,
        generation_id: i64,
        start_key: IndexKey,
        mut visit: impl FnMut(&[EncodedEntry], IndexKey) -> Result<bool, ArchiveError>,
    ) -> Result<(), ArchiveError> {
        let params = BlockKey { generation_id, upper_bound: start_key }.to_columns();
        let mut select_previous = connection.prepare_cached(self.select_previous_block_sql)?;
        if let Some(row) = select_previous.query(params)?.next()? {
            self.read_block_key(row)?;
        }
        let mut select_blocks = connection.prepare_cached(self.select_blocks_sql)?;
        let mut rows = select_blocks.query(params)?;
        while let Some(row) = rows.next()? {
            let key = self.read_block_key(row)?;
            if key.generation_id != generation_id
                || !visit(self.read_block_entries(row, key)?, key.upper_bound)?
            {
                break;
            }
        }
        Ok(())
    }

    /// Returns the primary key in `row`, a result of `select_blocks!`, if its two copies are equal.
    /// This check needs no read of the block's entries, and also covers blocks of format version 1.
    fn read_block_key(&self, row: &Row<'_>) -> Result<BlockKey, ArchiveError> {
        let key = BlockKey {
            generation_id: row.get(1)?,
            upper_bound: IndexKey { term_hash: row.get(2)?, age: row.get(3)? },
        };
        let are_copies_equal: bool = row.get(4)?;
        if !are_copies_equal {
            return Err(self.build_block_error(key, "has two different copies of its primary key"));
        }
        Ok(key)
    }

    /// Returns the entries in `row`, if the block's checksum matches them and `key`.
    fn read_block_entries<'a>(
        &self,
        row: &'a Row<'_>,
        key: BlockKey,
    ) -> Result<&'a [EncodedEntry], ArchiveError> {
        match split_checksum(row) {
            Some((bytes, checksum)) if is_checksum_valid(key, bytes, checksum) => {
                Ok(bytes.as_chunks().0)
            }
            _ => Err(self.build_block_error(key, "has an invalid checksum")),
        }
    }

    fn build_block_error(&self, key: BlockKey, reason: &str) -> ArchiveError {
        let columns = key.to_columns();
        ArchiveError::Corrupt(format!("block {columns:?} in the index of {} {reason}", self.name))
    }

    /// Returns the snapshot in `row`, which must exist because an index entry refers to it.
    fn read_indexed_row<T: SnapshotType>(
        &self,
        connection: &Connection,
        row: i64,
    ) -> Result<T, ArchiveError> {
        query_snapshot(connection, self.select_row_sql, [row])?.ok_or_else(|| {
            ArchiveError::Corrupt(format!("row {row} of table {} is indexed but absent", self.name))
        })
    }
}
