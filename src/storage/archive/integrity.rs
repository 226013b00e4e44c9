//! The full integrity check of an archive.
//!
//! Snapshots and index blocks have checksums. All other stored data (index entries, counters, daily
//! totals) is derived from the snapshots, so the check derives it again and compares the two with a
//! [`MultisetHash`], in constant memory.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use rusqlite::Row;

use super::{
    error::ArchiveError,
    file::ArchiveFile,
    generations::TableMetadata,
    index::{CARTS, IndexEntry, IndexedTable, KEYS, NO_TAG, ORDERS},
    metadata::ArchiveMetadata,
    reader::{Archive, check_open_order_count},
    snapshot_rows::verify_and_decode,
    terms::Term,
};
use crate::{
    domain::{LocalDate, cart::CartId, order::ledger::Totals},
    progress::ProgressReporter,
    storage::{CartState, OrderState, StateMachine, StoreKeyEntry, format::SnapshotType},
};

/// Progress is reported after this many items.
const PROGRESS_BATCH_SIZE: u64 = 1024;

impl ArchiveFile {
    /// Reads and checks the complete archive, on four threads. Each order, cart and idempotency
    /// key is one unit of `progress`.
    pub fn check_integrity(&self, progress: &dyn ProgressReporter) -> Result<(), ArchiveError> {
        let counts = self.open_read_only()?.1.get_counts();
        progress.inc_length(counts.orders + counts.carts + counts.keys);
        let checks = [
            IntegrityChecker::check_structure,
            IntegrityChecker::check_orders,
            IntegrityChecker::check_carts,
            IntegrityChecker::check_keys,
        ];
        std::thread::scope(|scope| {
            let threads = checks.map(|check| {
                scope.spawn(move || {
                    let (archive, metadata) = self.open_read_only()?;
                    check(&IntegrityChecker { archive, metadata, progress })
                })
            });
            for thread in threads {
                thread.join().expect("an integrity check thread panicked")?;
            }
            Ok(())
        })
    }

    /// Makes this file a copy of `source`, a connection from [`ArchiveFile::open_read_only`], and
    /// checks the integrity of the copy. Both phases report to `progress`.
    pub fn copy_from(
        &self,
        source: &Archive,
        progress: &dyn ProgressReporter,
    ) -> Result<(), ArchiveError> {
        progress.set_message("Copying the archive");
        self.copy_pages_from(source, progress)?;
        progress.set_message("Checking the archive");
        progress.set_progress(0, 0);
        self.check_integrity(progress)
    }
}

/// One thread's connection to the archive.
struct IntegrityChecker<'a> {
    archive: Archive,
    metadata: ArchiveMetadata,
    progress: &'a dyn ProgressReporter,
}

/// What the metadata and the index should contain for one row.
struct RowSummary {
    item_count: usize,
    term_hashes: Vec<i64>,
    tag: u32,
}

/// A hash of a multiset that does not depend on the order of insertion.
#[derive(Default, PartialEq)]
struct MultisetHash(u64);

impl MultisetHash {
    /// Adds `multiplicity` occurrences of `value`. The arithmetic wraps, so a negative number that
    /// is cast to `u64` subtracts.
    fn add(&mut self, value: impl Hash, multiplicity: u64) {
        // An odd factor is invertible, so different multiplicities give different products.
        let hash = FixedState::default().hash_one(value) | 1;
        self.0 = self.0.wrapping_add(hash.wrapping_mul(multiplicity));
    }
}

/// Returns [`ArchiveError::Corrupt`] with the formatted message unless `$condition` is true.
macro_rules! ensure_intact {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(ArchiveError::Corrupt(format!($($message)+)));
        }
    };
}

impl IntegrityChecker<'_> {
    /// Checks SQLite's B-trees, and the snapshots in table `state`.
    fn check_structure(&self) -> Result<(), ArchiveError> {
        let report: String =
            self.archive.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        ensure_intact!(report == "ok", "{}", report.replace('\n', " "));
        StateMachine::load_resident_state(&self.archive)?;
        Ok(())
    }

    /// Checks table `orders`, its index, the number of open orders and the ledger's totals.
    fn check_orders(&self) -> Result<(), ArchiveError> {
        let mut expected_totals = MultisetHash::default();
        let mut open_order_count = 0;
        self.check_table(&ORDERS, &self.metadata.orders, |OrderState { order, .. }, row| {
            let details = &order.details;
            let expected_row = details.get_row().0;
            ensure_intact!(
                row == expected_row,
                "order {} is at row {row}, expected row {expected_row}",
                details.order_id
            );
            open_order_count += usize::from(!order.is_closed());
            for entry in order.iter_ledger_entries() {
                let day = entry.business_day;
                if let Some((total_key, amount)) = entry.into_total_delta() {
                    expected_totals.add((&*details.store_id, day, total_key), amount as u64);
                }
            }
            let term_hashes = Term::compute_order_hashes(&order);
            Ok(RowSummary { item_count: 1, term_hashes, tag: details.pickup_number })
        })?;
        check_open_order_count(&self.metadata, open_order_count)?;

        let actual_totals = self.hash_stored_totals()?;
        // Retention deletes orders and keeps their totals, so the two are then not comparable.
        let has_deleted_orders = self.metadata.deleted_before.is_some();
        ensure_intact!(
            actual_totals == expected_totals || has_deleted_orders,
            "table totals does not match the ledger entries of the orders"
        );
        Ok(())
    }

    fn hash_stored_totals(&self) -> Result<MultisetHash, ArchiveError> {
        let mut totals_hash = MultisetHash::default();
        self.for_each_row("SELECT image, store_id, day FROM totals", |row| {
            let store_id: String = row.get(1)?;
            let day_text: String = row.get(2)?;
            let day = day_text.parse().map(LocalDate).map_err(|_| {
                ArchiveError::Corrupt(format!("table totals has an invalid day {day_text:?}"))
            })?;
            for (total_key, amount) in verify_and_decode::<Totals>(row)?.into_sums() {
                totals_hash.add((&*store_id, day, total_key), amount as u64);
            }
            Ok(())
        })?;
        Ok(totals_hash)
    }

    /// Checks table `carts`, its index, and SQLite's index of the carts' deadlines.
    fn check_carts(&self) -> Result<(), ArchiveError> {
        let mut expected_deadlines = MultisetHash::default();
        self.check_table(&CARTS, &self.metadata.carts, |snapshot: (CartId, CartState), row| {
            let (cart_id, state) = snapshot;
            if let Some(deadline) = state.get_deadline() {
                expected_deadlines.add((deadline.0, row), 1);
            }
            let term_hashes = vec![Term::Cart(&cart_id).compute_hash()];
            Ok(RowSummary { item_count: 1, term_hashes, tag: NO_TAG })
        })?;
        let mut actual_deadlines = MultisetHash::default();
        let sql = "SELECT at, row FROM carts INDEXED BY carts_due WHERE at IS NOT NULL";
        self.for_each_row(sql, |row| {
            actual_deadlines.add(<(i64, i64)>::try_from(row)?, 1);
            Ok(())
        })?;
        ensure_intact!(
            actual_deadlines == expected_deadlines,
            "index carts_due, which records when carts expire, does not match table carts"
        );
        Ok(())
    }

    /// Checks table `keys` and its index.
    fn check_keys(&self) -> Result<(), ArchiveError> {
        self.check_table(&KEYS, &self.metadata.keys, |keys: Vec<StoreKeyEntry>, _| {
            let terms =
                keys.iter().map(|(store_id, scoped_key, _)| Term::Key(store_id, scoped_key));
            let term_hashes = terms.map(|term| term.compute_hash()).collect();
            Ok(RowSummary { item_count: keys.len(), term_hashes, tag: NO_TAG })
        })
    }

    /// Decodes every row of `table`, and checks its item count and its index against the results
    /// of `summarize_row`, which gets each row's snapshot and number.
    fn check_table<T: SnapshotType>(
        &self,
        table: &IndexedTable,
        table_metadata: &TableMetadata,
        mut summarize_row: impl FnMut(T, i64) -> Result<RowSummary, ArchiveError>,
    ) -> Result<(), ArchiveError> {
        let name = table.name;
        let mut actual_count = 0;
        let mut reported_count = 0;
        let mut expected_entries = MultisetHash::default();
        self.for_each_row(&format!("SELECT image, row FROM {name}"), |result_row| {
            let row = result_row.get(1)?;
            let summary = summarize_row(verify_and_decode(result_row)?, row)?;
            let generation_id = table_metadata.find_generation_id(row);
            for term_hash in summary.term_hashes {
                let entry = IndexEntry { term_hash, row, tag: summary.tag };
                expected_entries.add((generation_id, entry), 1);
            }
            actual_count += summary.item_count as u64;
            if actual_count >= reported_count + PROGRESS_BATCH_SIZE {
                self.progress.inc(actual_count - reported_count);
                reported_count = actual_count;
            }
            Ok(())
        })?;
        let expected_count = table_metadata.item_count;
        ensure_intact!(
            actual_count == expected_count,
            "expected {expected_count} {name}, found {actual_count}"
        );
        ensure_intact!(
            self.hash_index_entries(table, table_metadata)? == expected_entries,
            "table {name}_index, the index of {name}, does not match table {name}"
        );
        Ok(())
    }

    /// Returns the hash of all index entries of `table`. Fails unless the keys of each generation
    /// are strictly ascending, and each key is within the bounds of its block.
    fn hash_index_entries(
        &self,
        table: &IndexedTable,
        table_metadata: &TableMetadata,
    ) -> Result<MultisetHash, ArchiveError> {
        let mut entries_hash = MultisetHash::default();
        for generation in table_metadata.get_generations() {
            let mut is_sorted = true;
            // The previous entry's key or, at the start of a block, the previous block's bound.
            let mut lower_bound = None;
            let mut current_block_bound = None;
            table.for_each_entry(
                &self.archive.connection,
                generation.id,
                |entry, block_bound| {
                    if current_block_bound != Some(block_bound) {
                        lower_bound = lower_bound.max(current_block_bound);
                        current_block_bound = Some(block_bound);
                    }
                    let key = entry.get_key();
                    is_sorted &= lower_bound < Some(key) && key <= block_bound;
                    lower_bound = Some(key);
                    entries_hash.add((generation.id, entry), 1);
                },
            )?;
            ensure_intact!(
                is_sorted,
                "generation {} of the index of {} is not sorted",
                generation.id,
                table.name
            );
        }
        Ok(entries_hash)
    }

    fn for_each_row(
        &self,
        sql: &str,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), ArchiveError>,
    ) -> Result<(), ArchiveError> {
        self.archive.connection.prepare(sql)?.query_and_then([], |row| visit(row))?.collect()
    }
}
