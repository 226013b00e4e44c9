//! Derives an engine's random inputs from one seed.

use rand::{Rng, SeedableRng, rngs::StdRng};

/// The seed of a test run, and the number of restarts so far.
#[derive(Clone, Copy)]
pub struct RunSeed {
    seed: u64,
    restart_count: u64,
}

impl RunSeed {
    pub fn new(seed: u64) -> RunSeed {
        RunSeed { seed, restart_count: 0 }
    }

    pub fn with_next_restart(self) -> RunSeed {
        RunSeed { restart_count: self.restart_count + 1, ..self }
    }

    /// Returns the generator of order, refund and token ids. Each restart has a different stream.
    pub fn create_id_rng(self) -> StdRng {
        let mut seed_bytes = [0; 32];
        seed_bytes[..8].copy_from_slice(&self.seed.to_le_bytes());
        seed_bytes[8..16].copy_from_slice(&self.restart_count.to_le_bytes());
        StdRng::from_seed(seed_bytes)
    }

    /// Returns the seed that selects which unsynced bytes a power loss keeps. `salt` varies it
    /// between tests that use the same run seed.
    pub fn derive_power_loss_seed(self, salt: u64) -> u64 {
        self.create_id_rng().next_u64() ^ salt
    }
}
