//! Verifies the JWTs that the chain's login service issues to customers.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use jsonwebtoken::{Algorithm, AlgorithmFamily, Validation, errors::ErrorKind};
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    audience::Audience,
    error::build_unauthenticated_error,
    header::Header,
    jwks::RemoteKeySet,
    keys::{Key, KeySet},
};
use crate::domain::{CommandError, CustomerId};

const MIN_SECRET_BYTES: usize = 16;
/// The tolerated clock skew between the login service and this server.
const LEEWAY_SECONDS: f64 = 5.0;
/// The member of `events` that marks an OpenID Connect logout token, whose `typ` is optional.
const LOGOUT_EVENT: &str = "http://schemas.openid.net/event/backchannel-logout";

/// The `[auth.jwt]` section of the settings.
#[derive(confique::Config, PartialEq)]
#[config(layer_attr(derive(clap::Args)))]
#[config(layer_attr(serde(deny_unknown_fields, expecting = "a table")))]
pub struct JwtConfig {
    /// The HMAC secret of customers' JWTs. Prefer the variable: other users can see flags
    #[config(layer_attr(arg(long = "auth-jwt-hs256-secret", hide_env_values = true)))]
    #[config(layer_attr(arg(env = "DOCKET_AUTH_JWT_HS256_SECRET", value_name = "SECRET")))]
    pub hs256_secret: Option<String>,

    /// The public key that verifies customers' JWTs, in PEM
    #[config(layer_attr(arg(long = "auth-jwt-public-key-file")))]
    #[config(layer_attr(arg(env = "DOCKET_AUTH_JWT_PUBLIC_KEY_FILE", value_name = "FILE")))]
    pub public_key_file: Option<PathBuf>,

    /// A JWK set that verifies customers' JWTs
    #[config(layer_attr(arg(long = "auth-jwt-jwks-file")))]
    #[config(layer_attr(arg(env = "DOCKET_AUTH_JWT_JWKS_FILE", value_name = "FILE")))]
    pub jwks_file: Option<PathBuf>,

    /// The URL of a JWK set that verifies customers' JWTs
    #[config(layer_attr(arg(long = "auth-jwt-jwks-url", hide_env_values = true)))]
    #[config(layer_attr(arg(env = "DOCKET_AUTH_JWT_JWKS_URL", value_name = "URL")))]
    pub jwks_url: Option<String>,

    /// The required iss claim of a JWT
    #[config(layer_attr(arg(long = "auth-jwt-issuer")))]
    #[config(layer_attr(arg(env = "DOCKET_AUTH_JWT_ISSUER", value_name = "ISS")))]
    pub issuer: Option<String>,

    /// The required aud claim of a JWT, or a TOML list of accepted values: ["web", "app"]
    #[config(layer_attr(arg(long = "auth-jwt-audience")))]
    #[config(layer_attr(arg(env = "DOCKET_AUTH_JWT_AUDIENCE", value_name = "AUD")))]
    pub audience: Option<Audience>,
}

pub struct JwtVerifier {
    local_keys: KeySet,
    remote_keys: Option<Arc<RemoteKeySet>>,
    validation: Validation,
}

#[derive(Deserialize)]
struct Claims {
    sub: CustomerId,
    exp: f64,
    nbf: Option<f64>,
    #[serde(default)]
    events: serde_json::Value,
}

/// The customer's id, and the time until the token expires.
type VerificationResult = Result<(CustomerId, Duration), CommandError>;

/// The inputs for verifying one token against several key sets.
struct Verification<'a> {
    token: &'a str,
    key_id: Option<&'a str>,
    algorithm: Algorithm,
    validation: Validation,
}

impl JwtVerifier {
    /// Reads the key files in `config`. `jwks_url` is fetched on first use.
    pub fn new(config: &JwtConfig) -> anyhow::Result<JwtVerifier> {
        let mut local_keys = match &config.jwks_file {
            Some(path) => {
                read_key_set(path).with_context(|| format!("jwks_file {}", path.display()))?
            }
            None => KeySet::default(),
        };
        if let Some(secret) = &config.hs256_secret {
            ensure!(
                secret.len() >= MIN_SECRET_BYTES,
                "hs256_secret is too short; expected at least {MIN_SECRET_BYTES} bytes, \
                 preferably 32"
            );
            local_keys.keys.push(Key::from_secret(secret)?);
        }
        if let Some(path) = &config.public_key_file {
            let read_key = || Key::from_pem(&fs::read(path)?);
            let key = read_key().with_context(|| format!("public_key_file {}", path.display()))?;
            local_keys.keys.push(key);
        }
        let remote_keys =
            config.jwks_url.as_deref().map(RemoteKeySet::new).transpose().context("jwks_url")?;

        // `Claims::validate` checks `exp` and `nbf`, because `jsonwebtoken` cannot parse
        // fractional timestamps.
        let mut validation = Validation {
            validate_exp: false,
            required_spec_claims: [].into(),
            ..Validation::default()
        };
        if let Some(issuer) = &config.issuer {
            validation.set_issuer(&[issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = &config.audience {
            ensure!(!audience.as_slice().is_empty(), "audience is an empty list");
            validation.set_audience(audience.as_slice());
            validation.required_spec_claims.insert("aud".into());
        }
        Ok(JwtVerifier { local_keys, remote_keys, validation })
    }

    /// Verifies `token`, whose parsed header is `header`.
    ///
    /// Returns `Overloaded` if no cached key matches and `jwks_url` cannot be fetched: the token
    /// may be valid, and `Unauthenticated` would log the customer out.
    pub(super) async fn verify_token(&self, token: &str, header: Header) -> VerificationResult {
        let requested_at = Instant::now();
        let algorithm = header.get_algorithm()?;
        header.check_type()?;
        let validation = Validation { algorithms: vec![algorithm], ..self.validation.clone() };
        let verification =
            Verification { token, key_id: header.kid.as_deref(), algorithm, validation };

        if let Some(result) = verification.verify_with_keys(&self.local_keys) {
            return result;
        }
        let mut mismatch = verification.explain_mismatch(&self.local_keys);
        if let Some(remote_keys) = &self.remote_keys
            && algorithm.family() != AlgorithmFamily::Hmac
        {
            let mut key_set = remote_keys.get_cached_keys().await;
            let mut result = verification.verify_with_keys(&key_set);
            if result.is_none() && verification.explain_mismatch(&key_set).is_none() {
                key_set = remote_keys
                    .get_current_keys(requested_at)
                    .await
                    .ok_or(CommandError::Overloaded)?;
                result = verification.verify_with_keys(&key_set);
            }
            if let Some(result) = result {
                return result;
            }
            mismatch = verification.explain_mismatch(&key_set).or(mismatch);
        }
        Err(build_unauthenticated_error(
            mismatch.unwrap_or("the JWT is not signed with any key in auth.jwt"),
        ))
    }
}

fn read_key_set(path: &Path) -> anyhow::Result<KeySet> {
    let key_set = KeySet::parse(&fs::read(path)?)?;
    let errors = Vec::from_iter(key_set.unsupported_keys.iter().map(ToString::to_string));
    ensure!(!key_set.keys.is_empty(), "{}", errors.join("; "));
    key_set.log_unsupported_keys("jwks_file");
    Ok(key_set)
}

impl Verification<'_> {
    /// Returns `None` if no key in `key_set` signed the token.
    fn verify_with_keys(&self, key_set: &KeySet) -> Option<VerificationResult> {
        let is_candidate = |key: &&Key| {
            key.algorithms.contains(&self.algorithm)
                && (key.id.is_none() || self.key_id.is_none() || self.matches_key_id(&key.id))
        };
        key_set.keys.iter().filter(is_candidate).find_map(|key| self.verify_with_key(key))
    }

    /// Returns `None` if `key` did not sign the token.
    fn verify_with_key(&self, key: &Key) -> Option<VerificationResult> {
        let result =
            jsonwebtoken::decode::<Claims>(self.token, &key.decoding_key, &self.validation);
        let message = match result.map_err(|error| error.into_kind()) {
            Ok(token_data) => return Some(token_data.claims.validate()),
            Err(
                ErrorKind::InvalidIssuer
                | ErrorKind::InvalidAudience
                | ErrorKind::InvalidClaimFormat(_)
                | ErrorKind::MissingRequiredClaim(_),
            ) => "the JWT's iss or aud does not match auth.jwt.issuer or auth.jwt.audience",
            Err(ErrorKind::Json(_)) => {
                "a JWT needs exp, and a sub that is a string of 1 to 128 bytes"
            }
            Err(ErrorKind::InvalidToken) => {
                "the JWT is malformed, or its header has an unsupported crit or b64"
            }
            Err(_) => return None,
        };
        Some(Err(build_unauthenticated_error(message)))
    }

    /// Returns the reason why the key that the token's `kid` names did not verify the token.
    /// Returns `None` if `key_set` has no key with that id.
    fn explain_mismatch(&self, key_set: &KeySet) -> Option<&'static str> {
        let mut matching_keys = key_set.keys.iter().filter(|key| self.matches_key_id(&key.id));
        if matching_keys.clone().any(|key| key.algorithms.contains(&self.algorithm)) {
            Some("the JWT's signature does not match the key that its kid names")
        } else if matching_keys.next().is_some() {
            Some("the JWT's alg is not the alg of the key that its kid names")
        } else if key_set.unsupported_keys.iter().any(|key| self.matches_key_id(&key.id)) {
            Some(
                "the key that the JWT's kid names is not supported; \
                 expected RSA of 2048 to 8192 bits, P-256, P-384 or Ed25519",
            )
        } else {
            None
        }
    }

    fn matches_key_id(&self, key_id: &Option<String>) -> bool {
        self.key_id.is_some() && self.key_id == key_id.as_deref()
    }
}

impl Claims {
    fn validate(self) -> VerificationResult {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        let remaining_seconds = self.exp + LEEWAY_SECONDS - now;
        if self.events.get(LOGOUT_EVENT).is_some() {
            Err(build_unauthenticated_error("the JWT's events claim marks it as a logout token"))
        } else if remaining_seconds <= 0.0 {
            Err(build_unauthenticated_error("the JWT has expired"))
        } else if self.nbf.is_some_and(|nbf| nbf > now + LEEWAY_SECONDS) {
            Err(build_unauthenticated_error("the JWT is not valid yet"))
        } else {
            Ok((self.sub, Duration::try_from_secs_f64(remaining_seconds).unwrap_or(Duration::MAX)))
        }
    }
}
