//! Authenticates callers by an API token, a customer's JWT or a guest credential, and applies rate
//! limits.

mod audience;
mod error;
mod guests;
mod header;
mod jwks;
mod jwt;
mod keys;
mod rate_limit;

use std::{net::IpAddr, path::Path, sync::Arc, time::Duration};

pub use jwt::{JwtConfig, JwtVerifier};
pub use rate_limit::RateLimitConfig;

use self::{
    error::build_unauthenticated_error, guests::GuestKey, header::Header,
    rate_limit::CallerRateLimiter,
};
use crate::{
    domain::{Caller, CommandError, Identity, cart::CartId, token::Digest},
    engine::{RevocationSignal, TokenCache},
    storage::secrets::{ADMIN_TOKEN, GUEST_KEY},
};

const CLEANUP_INTERVAL: Duration = Duration::from_mins(1);

/// Maps credentials to identities. One instance is shared by all threads of both listeners.
pub struct Authenticator {
    admin_token_digest: Digest,
    admin_identity: Arc<Identity>,
    token_cache: TokenCache,
    jwt_verifier: JwtVerifier,
    guest_key: GuestKey,
    rate_limiter: CallerRateLimiter,
}

/// The condition under which a valid credential becomes invalid.
pub enum Expiry {
    Never,
    Revocation(RevocationSignal),
    After(Duration),
}

impl Expiry {
    pub async fn wait_until_expired(self) {
        match self {
            Expiry::Never => std::future::pending().await,
            Expiry::Revocation(mut revocation_signal) => {
                let _ = revocation_signal.changed().await;
            }
            Expiry::After(remaining_time) => tokio::time::sleep(remaining_time).await,
        }
    }
}

impl Authenticator {
    /// Reads the admin token and the guest key from `data_dir`, and creates them if missing.
    pub fn open(
        data_dir: &Path,
        token_cache: TokenCache,
        jwt_verifier: JwtVerifier,
        rate_limits: RateLimitConfig,
    ) -> anyhow::Result<Authenticator> {
        Ok(Authenticator {
            admin_token_digest: Digest::from_secret(&ADMIN_TOKEN.read_or_create(data_dir)?),
            admin_identity: Arc::new(Caller::admin().into()),
            token_cache,
            jwt_verifier,
            guest_key: GuestKey::new(&GUEST_KEY.read_or_create(data_dir)?),
            rate_limiter: CallerRateLimiter::new(rate_limits),
        })
    }

    /// Returns the identity of `credential`, and its expiry. The future is ready immediately,
    /// unless `credential` is a JWT whose keys must be fetched.
    pub(super) async fn authenticate_credential(
        &self,
        credential: &str,
    ) -> Result<(Arc<Identity>, Expiry), CommandError> {
        let digest = Digest::from_secret(credential);
        if digest == self.admin_token_digest {
            Ok((self.admin_identity.clone(), Expiry::Never))
        } else if let Some((identity, revocation_signal)) = self.token_cache.find_identity(&digest)
        {
            Ok((identity, Expiry::Revocation(revocation_signal)))
        } else if let Some(cart_id) = self.verify_guest_credential(credential) {
            Ok((Arc::new(Identity::from_cart_id(cart_id)), Expiry::Never))
        } else if let Some(header) = Header::parse(credential) {
            let (customer_id, remaining_time) =
                self.jwt_verifier.verify_token(credential, header).await?;
            let identity = Identity::from_cart_id(CartId::User(customer_id));
            Ok((Arc::new(identity), Expiry::After(remaining_time)))
        } else {
            Err(build_unauthenticated_error("the token is not known"))
        }
    }

    /// Returns the guest's cart id, or `None` if `credential` is not a valid guest credential.
    pub(super) fn verify_guest_credential(&self, credential: &str) -> Option<CartId> {
        self.guest_key.verify_credential(credential)
    }

    /// Returns a new guest's cart id and credential, unless `address` has exceeded its rate limit.
    pub(super) fn create_guest(&self, address: IpAddr) -> Result<(CartId, String), CommandError> {
        self.rate_limiter.check_new_guest_rate(address)?;
        Ok(self.guest_key.issue_credential())
    }

    /// Counts one call by `identity`, and fails if that exceeds its rate limit.
    pub(super) fn check_rate_limit(&self, identity: &Identity) -> Result<(), CommandError> {
        self.rate_limiter.check_call_rate(&identity.caller)
    }

    /// Periodically frees the rate limiter's state for idle callers.
    pub async fn run_cleanup_loop(self: Arc<Self>) {
        loop {
            tokio::time::sleep(CLEANUP_INTERVAL).await;
            self.rate_limiter.remove_idle_keys();
        }
    }
}
