//! Tokens for services and store devices. Only the digest of a token's secret is stored.

use std::collections::BTreeMap;

use foldhash::HashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use sha2::{Digest as _, Sha256};

use super::{
    Caller, CommandError, Identity, Label, Role, StoreId, Timestamp, TokenId,
    validation::deserialize_unit_variant,
};

/// The SHA-256 hash of a secret. Only digests are compared, so comparison time reveals nothing
/// about the secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn from_secret(secret: &str) -> Digest {
        Digest(Sha256::digest(secret).into())
    }
}

/// A token's stored state. Each token record in the log holds the complete new state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub token_id: TokenId,
    pub name: Label,
    pub role: Role,
    pub store_id: Option<StoreId>,
    pub issued_at: Timestamp,
    /// `None` if the token is revoked.
    pub digest: Option<Digest>,
}

/// A command that changes a token.
#[derive(Debug)]
pub enum TokenCommand {
    Create(CreateToken),
    Rotate(TokenSelector),
    Revoke(TokenSelector),
}

/// The parameters of `token.create`.
#[skip_serializing_none]
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub name: Label,
    #[serde(deserialize_with = "deserialize_unit_variant")]
    pub role: Role,
    /// Required for a terminal, kiosk or display, and not allowed for any other role.
    pub store_id: Option<StoreId>,
}

/// The parameters of `token.rotate` and `token.revoke`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenSelector {
    pub token_id: TokenId,
}

/// The active tokens.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tokens {
    pub by_id: BTreeMap<TokenId, Token>,
    /// The store and name of each active token. Names are unique within a store, and among the
    /// tokens that have no store.
    pub names: HashSet<(Option<StoreId>, Label)>,
}

impl Token {
    /// Returns the identity of a caller that presents this token.
    pub fn to_identity(&self) -> Identity {
        let caller = Caller { role: self.role, name: (*self.name).into() };
        Identity { store_id: self.store_id.clone(), ..caller.into() }
    }
}

impl Tokens {
    /// Returns the token's state after `command`. `Create` uses `new_token_id`. `Create` and
    /// `Rotate` use `new_digest`, which is the digest of a new secret.
    pub fn decide(
        &self,
        command: TokenCommand,
        new_token_id: TokenId,
        new_digest: Digest,
        now: Timestamp,
    ) -> Result<Token, CommandError> {
        let digest = Some(new_digest);
        match command {
            TokenCommand::Create(request) => {
                self.validate_create(&request)?;
                let CreateToken { name, role, store_id } = request;
                Ok(Token { token_id: new_token_id, name, role, store_id, issued_at: now, digest })
            }
            TokenCommand::Rotate(selector) => {
                Ok(Token { issued_at: now, digest, ..self.find_token(selector.token_id)? })
            }
            TokenCommand::Revoke(selector) => {
                Ok(Token { digest: None, ..self.find_token(selector.token_id)? })
            }
        }
    }

    fn find_token(&self, token_id: TokenId) -> Result<Token, CommandError> {
        self.by_id.get(&token_id).cloned().ok_or_else(|| CommandError::not_found("token", token_id))
    }

    fn validate_create(&self, request: &CreateToken) -> Result<(), CommandError> {
        use Role::*;
        let CreateToken { name, role, store_id } = request;
        let (path, message) = match (role, store_id) {
            (System | Customer | Guest, _) => ("role", format!("a token cannot have role {role}")),
            (Terminal | Kiosk | Display, None) => ("store_id", format!("required for role {role}")),
            (Admin | Backend | Payments | Viewer, Some(_)) => {
                ("store_id", format!("not allowed for role {role}"))
            }
            // In a timeline, such a name would be indistinguishable from a customer or a guest.
            _ if name.starts_with("user:") || name.starts_with("guest:") => {
                ("name", r#"must not start with "user:" or "guest:""#.into())
            }
            _ if ["admin", "system"].contains(&&**name)
                || self.names.contains(&(store_id.clone(), name.clone())) =>
            {
                return Err(CommandError::NameTaken { name: name.clone() });
            }
            _ => return Ok(()),
        };
        Err(CommandError::invalid_request(path, message))
    }

    /// Stores `token`, or removes it if it is revoked.
    pub fn apply(&mut self, token: &Token) {
        let scoped_name = (token.store_id.clone(), token.name.clone());
        if token.digest.is_some() {
            self.names.insert(scoped_name);
            self.by_id.insert(token.token_id, token.clone());
        } else {
            self.names.remove(&scoped_name);
            self.by_id.remove(&token.token_id);
        }
    }
}
