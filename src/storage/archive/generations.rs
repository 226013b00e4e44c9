//! The partition of a table's rows into *generations*, and the policy for merging them. A
//! generation is a contiguous range of rows with its own sorted run in the [index](super::index).
//!
//! Term hashes are uniformly distributed, so in one large index each new row would dirty a
//! different page. New rows go to a small generation instead. A search reads every generation, so
//! small generations are merged as they accumulate.

use serde::{Deserialize, Serialize};

/// The newest generation accepts new rows until it has this many items.
const MIN_GENERATION_SIZE: u64 = 4096;
/// A generation with this many items is never merged again.
const MAX_MERGEABLE_SIZE: u64 = 200_000;
/// A generation is merged with all newer ones when their total size is this multiple of its size.
const MERGE_RATIO: u64 = 7;
/// Never allocated: generation ids start at 1.
const NO_GENERATION_ID: i64 = 0;

/// The counters and the generations of one indexed table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TableMetadata {
    /// The number of orders, carts or idempotency keys. A row of table `keys` has several items.
    pub item_count: u64,
    /// The highest row number ever stored, including deleted rows.
    pub last_row: i64,
    /// Oldest first. Leading generations whose rows were all deleted are removed.
    pub(in crate::storage) generations: Vec<Generation>,
    pub(in crate::storage) last_generation_id: i64,
    /// The id of the output generation of a merge that is in progress or was interrupted.
    pub pending_merge_id: Option<i64>,
}

/// The rows from `first_row` up to the next generation's `first_row`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Generation {
    /// A newer generation has a higher id.
    pub id: i64,
    pub first_row: i64,
    /// The number of items added, including those that were deleted later.
    pub(in crate::storage) size: u64,
}

impl TableMetadata {
    /// Returns the generations, oldest first.
    pub fn get_generations(&self) -> &[Generation] {
        &self.generations
    }

    /// Returns the id of the generation that contains `row`.
    pub fn find_generation_id(&self, row: i64) -> i64 {
        let generation = self.generations.get(self.find_generation_index(row));
        generation.map_or(NO_GENERATION_ID, |generation| generation.id)
    }

    /// Removes the generations that end before `row`. Every earlier row must have been deleted.
    pub fn remove_generations_before(&mut self, row: i64) {
        self.generations.drain(..self.find_generation_index(row));
    }

    /// Starts a new generation unless the newest one still accepts rows. Call it once per
    /// transaction, before [`TableMetadata::add_item`].
    pub fn ensure_open_generation(&mut self) {
        let first_row = match self.generations.last() {
            None => 0,
            Some(newest) if newest.size >= MIN_GENERATION_SIZE => self.last_row + 1,
            Some(_) => return,
        };
        let id = self.allocate_generation_id();
        self.generations.push(Generation { id, first_row, size: 0 });
    }

    /// Counts a new item that is stored in `row`.
    pub fn add_item(&mut self, row: i64) {
        let newest = self.generations.last_mut();
        newest.expect("ensure_open_generation must be called before add_item").size += 1;
        self.item_count += 1;
        self.last_row = self.last_row.max(row);
    }

    /// If a merge is due, returns the index of the oldest generation to merge with all newer ones.
    pub fn find_merge_start(&self) -> Option<usize> {
        if self.generations.last()?.size < MIN_GENERATION_SIZE {
            return None;
        }
        let mut newer_size = 0;
        let mut start_index = None;
        for (index, Generation { size, .. }) in self.generations.iter().enumerate().rev() {
            if newer_size.max(*size) >= MAX_MERGEABLE_SIZE {
                break;
            }
            if newer_size >= MERGE_RATIO * size || newer_size + size >= MAX_MERGEABLE_SIZE {
                start_index = Some(index);
            }
            newer_size += size;
        }
        start_index
    }

    /// Records that a merge has started, and returns the id of its output generation.
    pub fn begin_merge(&mut self) -> i64 {
        let merged_id = self.allocate_generation_id();
        self.pending_merge_id = Some(merged_id);
        merged_id
    }

    /// Replaces the generations from `start_index` on by one generation with `merged_id`.
    pub fn complete_merge(&mut self, start_index: usize, merged_id: i64) {
        let first_row = self.generations[start_index].first_row;
        let size = self.generations.drain(start_index..).map(|generation| generation.size).sum();
        self.generations.push(Generation { id: merged_id, first_row, size });
        self.pending_merge_id = None;
    }

    fn find_generation_index(&self, row: i64) -> usize {
        self.generations.partition_point(|generation| generation.first_row <= row).saturating_sub(1)
    }

    fn allocate_generation_id(&mut self) -> i64 {
        self.last_generation_id += 1;
        self.last_generation_id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generation_count_and_write_amplification_are_bounded_for_any_batch_size() {
        for max_batch_size in [300, 5000, 10_000, 60_000] {
            let mut table = TableMetadata::default();
            let mut rewritten_count = 0;
            for batch_index in 0.. {
                if let Some(start_index) = table.find_merge_start() {
                    let merged_id = table.begin_merge();
                    table.complete_merge(start_index, merged_id);
                    rewritten_count += table.generations[start_index].size;
                }
                table.ensure_open_generation();
                // A prime multiplier varies the size between half of the maximum and the maximum.
                let batch_size = max_batch_size - batch_index * 7919 % (max_batch_size / 2);
                for _ in 0..batch_size {
                    table.add_item(table.last_row + 1);
                }
                let generation_count = table.generations.len() as u64;
                assert!(
                    generation_count <= table.item_count / MAX_MERGEABLE_SIZE + 24,
                    "{generation_count} generations with max_batch_size={max_batch_size}"
                );
                if table.item_count > 2_000_000 {
                    break;
                }
            }
            assert!(
                rewritten_count <= table.item_count * 5 / 2,
                "merges rewrote {rewritten_count} items with max_batch_size={max_batch_size}"
            );
        }
    }
}
