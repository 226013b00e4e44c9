//! Idempotency keys, and the table in which each aggregate caches the results of keyed requests.

use std::cell::OnceCell;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::domain::{Caller, CommandError, IdempotencyKey};

/// The initial capacity of a table. It fits the commands of a typical order without reallocation.
const INITIAL_CAPACITY: usize = 5;

/// The idempotency key and the fingerprint of a request.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeyedRequest {
    pub key: IdempotencyKey,
    /// A hash of the parsed request, which distinguishes a retry from a reuse of the key.
    fingerprint: u64,
    #[serde(skip)]
    scoped_key: OnceCell<ScopedKey>,
}

/// A 16-byte hash of a caller and an idempotency key. The hash is cryptographic, so a caller cannot
/// construct a key that collides with another caller's key.
pub type ScopedKey = [u64; 2];

impl KeyedRequest {
    pub fn new(key: IdempotencyKey, fingerprint: u64) -> KeyedRequest {
        KeyedRequest { key, fingerprint, scoped_key: OnceCell::new() }
    }

    /// Returns the key scoped to `caller`. The first result is cached, so every call must pass the
    /// same caller.
    pub fn get_scoped_key(&self, caller: &Caller) -> &ScopedKey {
        self.scoped_key.get_or_init(|| self.compute_scoped_key(caller))
    }

    /// Returns `result`, the cached result of an earlier request with the same key, if that
    /// request's `fingerprint` equals this request's. Otherwise returns `IdempotencyConflict`.
    pub fn check_retry<'a, R>(
        &self,
        fingerprint: u64,
        result: &'a R,
    ) -> Result<&'a R, CommandError> {
        (fingerprint == self.fingerprint).then_some(result).ok_or(CommandError::IdempotencyConflict)
    }

    /// Computes the key scoped to `caller`, without using the cache.
    pub fn compute_scoped_key(&self, caller: &Caller) -> ScopedKey {
        let digest = Sha256::new()
            .chain_update([caller.role as u8, caller.name.len() as u8])
            .chain_update(caller.name.as_bytes())
            .chain_update(self.key.as_bytes())
            .finalize();
        let (words, _) = digest.as_chunks();
        [words[0], words[1]].map(u64::from_le_bytes)
    }
}

/// Maps each scoped key to the fingerprint and the result of the first successful request with
/// that key. Errors are not cached, so the retry of a failed request is executed again.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IdempotencyTable<R>(pub(super) HashMap<ScopedKey, (u64, R)>);

impl<R> Default for IdempotencyTable<R> {
    fn default() -> Self {
        IdempotencyTable(HashMap::default())
    }
}

impl<R> IdempotencyTable<R> {
    /// Returns the cached result for `scoped_key`, if there is one. Fails if the cached fingerprint
    /// differs from that of `request`.
    pub fn find_result(
        &self,
        scoped_key: &ScopedKey,
        request: &KeyedRequest,
    ) -> Result<Option<&R>, CommandError> {
        let entry = self.0.get(scoped_key);
        entry.map(|(fingerprint, result)| request.check_retry(*fingerprint, result)).transpose()
    }

    /// Removes each key for whose result `should_keep` returns false.
    pub fn retain(&mut self, should_keep: impl Fn(&R) -> bool) {
        self.0.retain(|_, (_, result)| should_keep(result));
    }

    pub fn key_count(&self) -> usize {
        self.0.len()
    }

    /// Caches `result` as the result of `request`, which `caller` sent.
    pub fn insert_result(&mut self, request: &KeyedRequest, caller: &Caller, result: R) {
        if self.0.is_empty() {
            self.0.reserve(INITIAL_CAPACITY);
        }
        self.0.insert(*request.get_scoped_key(caller), (request.fingerprint, result));
    }
}
