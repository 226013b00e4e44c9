//! The keys that verify JWTs, read from a secret, a PEM file or a JWK set.
//!
//! A key is validated when it is read, so that an unsupported key is reported by name instead of
//! failing every signature.

use std::ops::RangeInclusive;

use anyhow::{Context, bail, ensure};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, ED25519, ParsedPublicKey,
    RsaPublicKeyComponents,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

const RSA_MODULUS_BITS: RangeInclusive<usize> = 2048..=8192;
/// The first byte of an uncompressed SEC 1 point.
const UNCOMPRESSED_POINT_TAG: u8 = 4;
const P521_POINT_BYTES: usize = 133;

pub struct Key {
    pub id: Option<String>,
    /// The only algorithms that this key verifies, so a public key never acts as an HMAC secret.
    pub algorithms: Vec<Algorithm>,
    pub decoding_key: DecodingKey,
}

#[derive(Default)]
pub struct KeySet {
    pub keys: Vec<Key>,
    pub unsupported_keys: Vec<UnsupportedKey>,
}

#[derive(PartialEq, thiserror::Error, Debug)]
#[error("key {:?} is not supported: {reason}", id.as_deref().unwrap_or("without a kid"))]
pub struct UnsupportedKey {
    pub id: Option<String>,
    reason: String,
}

/// The members of RFC 7517 that verification needs. Strings, so that errors can name any value.
#[derive(Deserialize)]
struct Jwk {
    kty: String,
    alg: Option<String>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

impl Key {
    fn new(decoding_key: DecodingKey) -> Key {
        Key { id: None, algorithms: decoding_key.family().algorithms().to_vec(), decoding_key }
    }

    /// Returns an HMAC key for `secret`.
    pub fn from_secret(secret: &str) -> anyhow::Result<Key> {
        Ok(Key::new(DecodingKey::from_secret(secret.as_bytes())?))
    }

    /// Parses `pem`, which contains a public key or a certificate.
    pub fn from_pem(pem: &[u8]) -> anyhow::Result<Key> {
        let error_message = "expected an RSA, EC or Ed25519 public key in PEM";
        if let Ok(key) = DecodingKey::from_rsa_pem(pem) {
            let public_key = aws_lc_rs::rsa::PublicKey::from_der(key.try_get_as_bytes()?);
            let components = RsaPublicKeyComponents::from(&public_key.ok().context(error_message)?);
            Key::from_rsa_components(&components.n, &components.e)
        } else if let Ok(key) = DecodingKey::from_ec_pem(pem) {
            Key::from_ec_point(key.try_get_as_bytes()?)
        } else {
            let key = DecodingKey::from_ed_pem(pem).ok().context(error_message)?;
            Key::from_ed25519_point(key.try_get_as_bytes()?)
        }
    }

    /// Some providers encode `modulus` and `exponent` as signed integers, with a leading zero that
    /// the verifier rejects.
    fn from_rsa_components(modulus: &[u8], exponent: &[u8]) -> anyhow::Result<Key> {
        let modulus = trim_leading_zeros(modulus);
        let unused_bits = modulus.first().map_or(0, |byte| byte.leading_zeros() as usize);
        let modulus_bits = modulus.len() * 8 - unused_bits;
        ensure!(
            RSA_MODULUS_BITS.contains(&modulus_bits),
            "the RSA modulus has {modulus_bits} bits; expected {} to {}",
            RSA_MODULUS_BITS.start(),
            RSA_MODULUS_BITS.end()
        );
        Ok(Key::new(DecodingKey::from_rsa_raw_components(modulus, trim_leading_zeros(exponent))))
    }

    fn from_ec_point(point: &[u8]) -> anyhow::Result<Key> {
        let algorithm = if ParsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point).is_ok() {
            Algorithm::ES256
        } else if ParsedPublicKey::new(&ECDSA_P384_SHA384_FIXED, point).is_ok() {
            Algorithm::ES384
        } else if point.len() == P521_POINT_BYTES {
            bail!("the curve is P-521; expected P-256 or P-384");
        } else {
            bail!("the EC key is not a point on P-256 or P-384");
        };
        Ok(Key { algorithms: vec![algorithm], ..Key::new(DecodingKey::from_ec_der(point)) })
    }

    fn from_ed25519_point(point: &[u8]) -> anyhow::Result<Key> {
        ensure!(ParsedPublicKey::new(&ED25519, point).is_ok(), "the Ed25519 key is invalid");
        Ok(Key::new(DecodingKey::from_ed_der(point)))
    }

    fn from_jwk(jwk: &Jwk) -> anyhow::Result<Key> {
        let mut key = match (jwk.kty.as_str(), jwk.crv.as_deref().unwrap_or_default()) {
            ("RSA", _) => {
                Key::from_rsa_components(&decode_member("n", &jwk.n)?, &decode_member("e", &jwk.e)?)
            }
            ("EC", "P-256") => Key::from_ec_point(&decode_ec_point(jwk, 32)?),
            ("EC", "P-384") => Key::from_ec_point(&decode_ec_point(jwk, 48)?),
            ("OKP", "Ed25519") => Key::from_ed25519_point(&decode_member("x", &jwk.x)?),
            ("EC", curve) => bail!("crv is {curve:?}; expected P-256 or P-384"),
            ("OKP", curve) => bail!("crv is {curve:?}; expected Ed25519"),
            (key_type, _) => bail!("kty is {key_type:?}; expected RSA, EC or OKP"),
        }?;
        if let Some(name) = jwk.alg.as_deref() {
            // RFC 9864 names EdDSA by its curve.
            let parse_result = if name == "Ed25519" { Ok(Algorithm::EdDSA) } else { name.parse() };
            let Some(algorithm) =
                parse_result.ok().filter(|algorithm| key.algorithms.contains(algorithm))
            else {
                bail!("alg is {name:?}; expected one of {:?}", key.algorithms);
            };
            key.algorithms = vec![algorithm];
        }
        Ok(key)
    }
}

impl KeySet {
    /// Parses a JWK set, omitting encryption keys. Fails if `json` has no signature key.
    pub fn parse(json: &[u8]) -> anyhow::Result<KeySet> {
        #[derive(Deserialize)]
        struct Document {
            keys: Vec<Value>,
        }
        let mut entries = serde_json::from_slice::<Document>(json)?.keys;
        entries.retain(is_signature_key);
        ensure!(!entries.is_empty(), "the key set has no key for signatures");
        let mut key_set = KeySet::default();
        for entry in entries {
            let id = entry["kid"].as_str().map(String::from);
            let jwk = Jwk::deserialize(entry).map_err(anyhow::Error::from);
            match jwk.and_then(|jwk| Key::from_jwk(&jwk)) {
                Ok(key) => key_set.keys.push(Key { id, ..key }),
                Err(error) => {
                    key_set.unsupported_keys.push(UnsupportedKey { id, reason: error.to_string() });
                }
            }
        }
        Ok(key_set)
    }

    /// Logs each unsupported key, as part of the setting `auth.jwt.<setting_name>`.
    pub fn log_unsupported_keys(&self, setting_name: &str) {
        for key in &self.unsupported_keys {
            tracing::warn!("auth.jwt.{setting_name}: {key}");
        }
    }
}

fn is_signature_key(jwk: &Value) -> bool {
    let allows_signatures = jwk["key_ops"].as_array().is_none_or(|operations| {
        operations.is_empty()
            || operations.iter().any(|operation| operation == "verify" || operation == "sign")
    });
    jwk["use"] != "enc" && allows_signatures
}

fn decode_member(name: &str, value: &Option<String>) -> anyhow::Result<Vec<u8>> {
    let base64_text = value.as_deref().with_context(|| format!("{name} is missing"))?;
    URL_SAFE_NO_PAD
        .decode(base64_text.trim_end_matches('='))
        .with_context(|| format!("{name} is not base64url"))
}

/// Pads or trims each coordinate to `coordinate_bytes`, since not every provider does.
fn decode_ec_point(jwk: &Jwk, coordinate_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let mut point = vec![UNCOMPRESSED_POINT_TAG];
    for coordinate in [decode_member("x", &jwk.x)?, decode_member("y", &jwk.y)?] {
        let magnitude = trim_leading_zeros(&coordinate);
        point.extend(std::iter::repeat_n(0, coordinate_bytes.saturating_sub(magnitude.len())));
        point.extend(magnitude);
    }
    Ok(point)
}

fn trim_leading_zeros(integer: &[u8]) -> &[u8] {
    let zero_count = integer.iter().take_while(|byte| **byte == 0).count();
    &integer[zero_count..]
}
