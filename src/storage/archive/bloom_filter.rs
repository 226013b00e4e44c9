//! Bloom filters of the archive's index terms, so that most lookups of an absent term need no I/O.
//!
//! The filters are not stored. At startup, and when a filter reaches its capacity, the writer
//! rebuilds the filter from the indexes, one generation at a time. Until its first build is
//! complete, a filter reports that every term may be present.

use std::sync::Arc;

use fastbloom::AtomicBloomFilter;
use parking_lot::RwLock;
use rusqlite::Connection;
use uuid::Uuid;

use super::{error::ArchiveError, generations::TableMetadata, index::IndexedTable, terms::Term};
use crate::{
    domain::{StoreId, cart::CartId},
    storage::ScopedKey,
};

const FALSE_POSITIVE_RATE: f64 = 0.002;
/// A rebuilt filter has capacity for at least this many insertions.
const MIN_SPARE_CAPACITY: u64 = 1 << 20;

/// A shared handle to the archive's filters. A lookup that returns false is definitive.
#[derive(Clone, Default)]
pub struct BloomFilters {
    pub(super) carts_and_keys: BloomFilter,
    /// Contains guest ids, and the payment ids that the payment service reported.
    pub(super) orders: BloomFilter,
}

impl BloomFilters {
    pub fn may_have_cart(&self, cart_id: &CartId) -> bool {
        self.carts_and_keys.may_contain(Term::Cart(cart_id).compute_hash())
    }

    pub fn may_have_key(&self, store_id: &StoreId, scoped_key: &ScopedKey) -> bool {
        self.carts_and_keys.may_contain(Term::Key(store_id, scoped_key).compute_hash())
    }

    pub fn may_have_guest_orders(&self, guest_id: Uuid) -> bool {
        self.orders.may_contain(Term::Guest(guest_id).compute_hash())
    }
}

/// A shared handle to one filter, which is `None` until its first build is complete.
#[derive(Clone, Default)]
pub struct BloomFilter(Arc<RwLock<Option<AtomicBloomFilter>>>);

impl BloomFilter {
    pub fn may_contain(&self, term_hash: i64) -> bool {
        self.0.read().as_ref().is_none_or(|filter| filter.contains_hash(term_hash as u64))
    }
}

/// Inserts terms into one filter, and rebuilds the filter when it is full.
pub struct BloomFilterBuilder {
    active_filter: BloomFilter,
    /// The number of insertions until the next rebuild.
    remaining_capacity: u64,
    rebuild: Option<Rebuild>,
}

/// A rebuild in progress.
struct Rebuild {
    filter: AtomicBloomFilter,
    /// The table and the id of each generation that `filter` does not contain yet.
    pending_generations: Vec<(&'static IndexedTable, i64)>,
}

impl BloomFilterBuilder {
    pub fn new(filter: &BloomFilter) -> BloomFilterBuilder {
        BloomFilterBuilder { active_filter: filter.clone(), remaining_capacity: 0, rebuild: None }
    }

    /// While this is true, no generation may be merged, or the rebuild would miss its entries.
    pub fn is_rebuilding(&self) -> bool {
        self.rebuild.is_some()
    }

    /// Inserts `term_hashes` into the active filter, and into the one that is being rebuilt.
    pub fn insert(&mut self, term_hashes: impl IntoIterator<Item = i64>) {
        let active_filter = self.active_filter.0.read();
        let next_filter = self.rebuild.as_ref().map(|rebuild| &rebuild.filter);
        for term_hash in term_hashes {
            for filter in active_filter.iter().chain(next_filter) {
                filter.insert_hash(term_hash as u64);
            }
            self.remaining_capacity = self.remaining_capacity.saturating_sub(1);
        }
    }

    /// If a rebuild is due or in progress, reads one generation of `tables` into the new filter.
    /// Returns whether the rebuild needs another call.
    pub fn advance_rebuild(
        &mut self,
        connection: &Connection,
        tables: &[(&'static IndexedTable, &TableMetadata)],
    ) -> Result<bool, ArchiveError> {
        if self.remaining_capacity == 0 && self.rebuild.is_none() {
            self.start_rebuild(tables);
        }
        let Some(rebuild) = &mut self.rebuild else { return Ok(false) };
        let Some(&(table, generation_id)) = rebuild.pending_generations.last() else {
            *self.active_filter.0.write() = self.rebuild.take().map(|rebuild| rebuild.filter);
            return Ok(false);
        };
        table.for_each_entry(connection, generation_id, |entry, _| {
            rebuild.filter.insert_hash(entry.term_hash as u64);
        })?;
        rebuild.pending_generations.pop();
        Ok(true)
    }

    fn start_rebuild(&mut self, tables: &[(&'static IndexedTable, &TableMetadata)]) {
        let mut item_count = 0;
        let mut pending_generations = Vec::new();
        for &(table, table_metadata) in tables {
            item_count += table_metadata.item_count;
            for generation in table_metadata.get_generations() {
                pending_generations.push((table, generation.id));
            }
        }
        self.remaining_capacity = item_count.max(MIN_SPARE_CAPACITY);
        let filter = AtomicBloomFilter::with_false_pos(FALSE_POSITIVE_RATE)
            .expected_items((item_count + self.remaining_capacity) as usize);
        self.rebuild = Some(Rebuild { filter, pending_generations });
    }
}
