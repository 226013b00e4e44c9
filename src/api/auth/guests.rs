//! Stateless guest credentials, of the form `<random UUID>.<hex HMAC-SHA256 of the UUID>`.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use uuid::Uuid;

use crate::domain::cart::CartId;

/// The key that signs guest credentials.
pub struct GuestKey(Hmac<Sha256>);

impl GuestKey {
    pub fn new(secret: &str) -> GuestKey {
        GuestKey(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length"))
    }

    /// Returns a new guest's cart id and credential.
    pub fn issue_credential(&self) -> (CartId, String) {
        let id = Uuid::new_v4();
        let signature = self.0.clone().chain_update(id).finalize().into_bytes();
        (CartId::Guest(id), format!("{id}.{}", hex::encode(signature)))
    }

    /// Returns the guest's cart id, or `None` if `credential` is malformed or wrongly signed.
    pub fn verify_credential(&self, credential: &str) -> Option<CartId> {
        let (id, signature) = credential.split_once('.')?;
        let id = Uuid::try_parse(id).ok()?;
        self.0.clone().chain_update(id).verify_slice(&hex::decode(signature).ok()?).ok()?;
        Some(CartId::Guest(id))
    }
}
