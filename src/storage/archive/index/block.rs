//! The byte layout of an index block: entries of [`ENTRY_BYTES`] each, then a CRC-32 of the
//! entries and of the block's primary key. All integers are little-endian.

pub const ENTRY_BYTES: usize = 20;
/// The tag of an entry in a table that does not use tags.
pub const NO_TAG: u32 = 0;

/// The sort key of an entry within a generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexKey {
    pub term_hash: i64,
    /// The row number with its bits inverted, so that the newest row sorts first.
    pub age: i64,
}

impl IndexKey {
    pub const MIN: IndexKey = IndexKey { term_hash: i64::MIN, age: i64::MIN };
    pub const MAX: IndexKey = IndexKey { term_hash: i64::MAX, age: i64::MAX };

    pub fn new(term_hash: i64, row: i64) -> IndexKey {
        IndexKey { term_hash, age: !row }
    }
}

/// The primary key of a block.
#[derive(Clone, Copy, Debug)]
pub struct BlockKey {
    pub generation_id: i64,
    /// The inclusive upper bound of the keys of the block's entries.
    pub upper_bound: IndexKey,
}

impl BlockKey {
    /// Returns the values of the columns `generation`, `term` and `age`.
    pub fn to_columns(self) -> [i64; 3] {
        [self.generation_id, self.upper_bound.term_hash, self.upper_bound.age]
    }
}

/// Maps the hash of a search term to a row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct IndexEntry {
    pub term_hash: i64,
    pub row: i64,
    /// A value that a search can filter on without reading the row: an order's pickup number.
    pub tag: u32,
}

pub type EncodedEntry = [u8; ENTRY_BYTES];

impl IndexEntry {
    pub fn get_key(&self) -> IndexKey {
        IndexKey::new(self.term_hash, self.row)
    }

    pub fn from_bytes(bytes: &EncodedEntry) -> IndexEntry {
        let (words, _) = bytes.as_chunks();
        let &[.., tag0, tag1, tag2, tag3] = bytes;
        IndexEntry {
            term_hash: i64::from_le_bytes(words[0]),
            row: i64::from_le_bytes(words[1]),
            tag: u32::from_le_bytes([tag0, tag1, tag2, tag3]),
        }
    }
}

/// Replaces the contents of `output` with the block of `entries` that is stored under `key`.
pub fn encode_block(key: BlockKey, entries: &[IndexEntry], output: &mut Vec<u8>) {
    output.clear();
    for entry in entries {
        output.extend(entry.term_hash.to_le_bytes());
        output.extend(entry.row.to_le_bytes());
        output.extend(entry.tag.to_le_bytes());
    }
    let checksum = extend_checksum(crc32fast::hash(output), key);
    output.extend(checksum.to_le_bytes());
}

/// Returns whether `checksum` is valid for the block of `entry_bytes` that is stored under `key`.
pub fn is_checksum_valid(key: BlockKey, entry_bytes: &[u8], checksum: u32) -> bool {
    let entries_checksum = crc32fast::hash(entry_bytes);
    // A block written in format version 1 has a checksum of only its entries, until it is
    // rewritten.
    checksum == extend_checksum(entries_checksum, key) || checksum == entries_checksum
}

/// Continues the CRC-32 `entries_checksum` over the columns of `key`.
fn extend_checksum(entries_checksum: u32, key: BlockKey) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(entries_checksum);
    hasher.update(key.to_columns().map(i64::to_le_bytes).as_flattened());
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: BlockKey = BlockKey { generation_id: 3, upper_bound: IndexKey::MAX };

    #[test]
    fn checksum_covers_every_bit_of_the_block_key() {
        let mut block = Vec::new();
        encode_block(KEY, &[IndexEntry { term_hash: 7, row: 1, tag: NO_TAG }], &mut block);
        let (entry_bytes, checksum) = block.split_last_chunk().unwrap();
        let checksum = u32::from_le_bytes(*checksum);
        assert!(is_checksum_valid(KEY, entry_bytes, checksum));
        for bit_index in 0..3 * 64 {
            let mut columns = KEY.to_columns();
            columns[bit_index / 64] ^= 1 << (bit_index % 64);
            let [generation_id, term_hash, age] = columns;
            let corrupt_key = BlockKey { generation_id, upper_bound: IndexKey { term_hash, age } };
            assert!(!is_checksum_valid(corrupt_key, entry_bytes, checksum), "bit {bit_index}");
        }
    }

    #[test]
    fn version_1_checksum_is_accepted() {
        let entry_bytes = [1; ENTRY_BYTES];
        assert!(is_checksum_valid(KEY, &entry_bytes, crc32fast::hash(&entry_bytes)));
    }
}
