//! The contents of one simulated file: its page cache, its durable bytes and its dirty sectors.

use rand::{RngExt, rngs::Xoshiro256PlusPlus};

/// The unit of atomic writes on the simulated disk.
pub const SECTOR_BYTES: usize = 512;

/// The data of a simulated file.
#[derive(Clone, Default)]
pub struct Inode {
    /// The contents that reads return.
    pub cache: Vec<u8>,
    /// The contents that survive a power loss.
    durable_bytes: Vec<u8>,
    /// Every version of every sector that was written since the last sync, oldest first.
    dirty_sectors: Vec<DirtySector>,
}

#[derive(Clone)]
struct DirtySector {
    offset: usize,
    bytes: Vec<u8>,
}

impl Inode {
    /// Returns a file whose contents, `bytes`, are already synced.
    pub fn from_durable_bytes(bytes: Vec<u8>) -> Inode {
        Inode { cache: bytes.clone(), durable_bytes: bytes, dirty_sectors: Vec::new() }
    }

    pub fn get_size(&self) -> u64 {
        self.cache.len() as u64
    }

    /// Writes `bytes` to the cache at `offset`, and marks the affected sectors dirty.
    pub fn write(&mut self, bytes: &[u8], offset: usize) {
        write_at(&mut self.cache, offset, bytes);
        let first_sector_start = offset - offset % SECTOR_BYTES;
        for start in (first_sector_start..offset + bytes.len()).step_by(SECTOR_BYTES) {
            let end = self.cache.len().min(start + SECTOR_BYTES);
            let sector = DirtySector { offset: start, bytes: self.cache[start..end].to_vec() };
            self.dirty_sectors.push(sector);
        }
    }

    /// Persists all dirty sectors.
    pub fn write_back_all(&mut self) {
        self.write_back(|| true);
    }

    /// Persists no dirty sectors, all of them or a random subset, and marks all of them clean.
    pub fn write_back_randomly(&mut self, rng: &mut Xoshiro256PlusPlus) {
        let probability = [0.0, 0.5, 0.5, 1.0][rng.random_range(0..4)];
        self.write_back(|| rng.random_bool(probability));
    }

    /// Resets the cache to the durable contents.
    pub fn discard_cache(&mut self) {
        self.cache.clone_from(&self.durable_bytes);
    }

    fn write_back(&mut self, mut should_persist: impl FnMut() -> bool) {
        for sector in self.dirty_sectors.drain(..) {
            if should_persist() {
                write_at(&mut self.durable_bytes, sector.offset, &sector.bytes);
            }
        }
    }
}

/// Copies `bytes` into `contents` at `offset`, extending `contents` with zeros if necessary.
fn write_at(contents: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    contents.resize(contents.len().max(offset + bytes.len()), 0);
    contents[offset..][..bytes.len()].copy_from_slice(bytes);
}
