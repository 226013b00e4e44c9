//! A JWT's header: the algorithms and token types that can identify a customer.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::Algorithm;
use serde::Deserialize;

use super::error::build_unauthenticated_error;
use crate::domain::CommandError;

/// Any other `typ` with a suffix, such as `logout+jwt`, marks a token that the login service signed
/// for another purpose (RFC 8725, section 3.11).
const LOGIN_TOKEN_TYPES: [&str; 2] = ["at+jwt", "id_token+jwt"];

/// The header of a JWT that is not yet verified.
#[derive(Deserialize)]
pub struct Header {
    alg: String,
    typ: Option<String>,
    pub kid: Option<String>,
}

/// Builds the static message for an unsupported `$alg`. The message names it if it is a `$name`.
macro_rules! describe_unsupported {
    ($alg:expr, $($name:literal),*) => {
        match $alg {
            $($name => describe_unsupported!(@message concat!(" \"", $name, "\"")),)*
            _ => describe_unsupported!(@message ""),
        }
    };
    (@message $name:expr) => {
        concat!(
            "the JWT's alg", $name, " is not supported; expected HS256, HS384, HS512, RS256, ",
            "RS384, RS512, PS256, PS384, PS512, ES256, ES384 or EdDSA"
        )
    };
}

impl Header {
    /// Returns `None` if `credential` is not a JWT.
    pub fn parse(credential: &str) -> Option<Header> {
        let (encoded_header, _) = credential.split_once('.')?;
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(encoded_header).ok()?).ok()
    }

    pub fn get_algorithm(&self) -> Result<Algorithm, CommandError> {
        self.alg.parse().map_err(|_| {
            build_unauthenticated_error(describe_unsupported!(
                self.alg.as_str(),
                "none",
                "ES512",
                "ES256K",
                "Ed25519",
                "Ed448",
                "ML-DSA-44",
                "ML-DSA-65",
                "ML-DSA-87",
                "dir",
                "RSA-OAEP",
                "RSA-OAEP-256"
            ))
        })
    }

    /// Fails if `typ` marks the token as having a purpose other than login.
    pub fn check_type(&self) -> Result<(), CommandError> {
        let media_type = self.typ.as_deref().unwrap_or_default().to_ascii_lowercase();
        let subtype = media_type.strip_prefix("application/").unwrap_or(&media_type);
        if subtype.contains('+') && !LOGIN_TOKEN_TYPES.contains(&subtype) {
            return Err(build_unauthenticated_error(
                "the JWT's typ is not a login token type; expected JWT, at+jwt or id_token+jwt",
            ));
        }
        Ok(())
    }
}
