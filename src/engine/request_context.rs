//! The caller of a request, and the conditions that the caller set on it.

use std::sync::{Arc, LazyLock};

use crate::{
    domain::{Caller, CommandError, Identity, Timestamp, cart::CartId},
    storage::{IdempotencyTable, KeyedRequest, Record, RecordPayload, ScopedKey},
};

#[derive(Debug)]
pub struct RequestContext {
    pub identity: Arc<Identity>,
    /// The idempotency key, and the request's fingerprint.
    pub key: Option<KeyedRequest>,
    /// The request fails unless its target has this version.
    pub expected_version: Option<u64>,
    /// `key`, scoped to each guest that the caller was before logging in.
    pub(super) guest_keys: Vec<ScopedKey>,
}

impl RequestContext {
    /// Returns a context with no idempotency key and no expected version.
    pub fn new(identity: Arc<Identity>) -> RequestContext {
        RequestContext { identity, key: None, expected_version: None, guest_keys: Vec::new() }
    }

    pub fn with_conditions(
        self,
        key: Option<KeyedRequest>,
        expected_version: Option<u64>,
    ) -> RequestContext {
        RequestContext { key, expected_version, ..self }
    }

    /// Returns the context of a command that the engine issues itself, such as a timeout.
    pub(super) fn new_system() -> RequestContext {
        static SYSTEM: LazyLock<Arc<Identity>> =
            LazyLock::new(|| Arc::new(Caller::system().into()));
        RequestContext::new(SYSTEM.clone())
    }

    /// Makes `key` also match a key that the caller sent as the guest with `guest_cart_id`.
    pub(super) fn add_guest(&mut self, guest_cart_id: CartId) {
        if let Some(key) = &self.key {
            let guest = Identity::from_cart_id(guest_cart_id);
            self.guest_keys.push(key.compute_scoped_key(&guest.caller));
        }
    }

    /// Returns each scoped key under which the request may have a result, the caller's own first.
    pub(super) fn list_scoped_keys(&self) -> impl Iterator<Item = &ScopedKey> {
        let own_key = self.key.as_ref().map(|key| key.get_scoped_key(&self.identity.caller));
        own_key.into_iter().chain(&self.guest_keys)
    }

    /// Returns the stored result if the request is a retry of one in `keys`. Fails if `keys` has the
    /// same key for a different request.
    pub(super) fn find_cached_result<'a, R>(
        &self,
        keys: &'a IdempotencyTable<R>,
    ) -> Result<Option<&'a R>, CommandError> {
        let Some(key) = &self.key else { return Ok(None) };
        self.list_scoped_keys()
            .find_map(|scoped_key| keys.find_result(scoped_key, key).transpose())
            .transpose()
    }

    /// Returns the record of a command that was decided at time `at`, with no alerts.
    pub(super) fn into_record(self, at: Timestamp, payload: RecordPayload) -> Record {
        let caller = self.identity.caller.clone();
        Record { at, caller, keyed_request: self.key, payload, alerts: Vec::new() }
    }
}
