//! Signs customer JWTs with HS256.

use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use super::merge_objects;

pub const JWT_SECRET: &str = "the login service's HS256 secret";
/// The server flag that accepts JWTs that are signed with `JWT_SECRET`.
pub const JWT_SECRET_FLAG: &str = "--auth-jwt-hs256-secret=the login service's HS256 secret";

/// Returns claims for user `u` that expire in an hour, with the fields of `overrides`.
/// A null field removes the claim.
pub fn build_claims(overrides: Value) -> Value {
    let defaults = json!({"sub": "u", "exp": jsonwebtoken::get_current_timestamp() + 3600});
    let mut claims = merge_objects(&defaults, overrides);
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

/// Returns a JWT with the claims `build_claims(overrides)`, signed with `secret`.
pub fn sign_hs256_jwt(secret: &[u8], overrides: Value) -> String {
    let key = EncodingKey::from_secret(secret).unwrap();
    jsonwebtoken::encode(&Header::default(), &build_claims(overrides), &key).unwrap()
}
