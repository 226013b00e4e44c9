//! The JSON of tokens. Digests are never included.

use schemars::JsonSchema;
use serde::Serialize;

use crate::domain::{Label, Role, StoreId, Timestamp, TokenId, token};

/// A token for a service or a store device.
#[derive(Serialize, JsonSchema)]
pub struct Token<'a> {
    token_id: TokenId,
    name: &'a Label,
    role: Role,
    store_id: &'a Option<StoreId>,
    issued_at: Timestamp,
    /// The secret. Present only in the first response to `token.create` or `token.rotate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<&'a str>,
}

/// The active tokens.
#[derive(Serialize, JsonSchema)]
pub struct Tokens<'a> {
    tokens: Vec<Token<'a>>,
}

/// Returns the JSON of `token`, with its `secret` if that has just been generated.
pub fn build_token<'a>(token: &'a token::Token, secret: Option<&'a str>) -> Token<'a> {
    let &token::Token { token_id, ref name, role, ref store_id, issued_at, .. } = token;
    Token { token_id, name, role, store_id, issued_at, token: secret }
}

/// Returns the result of `token.list`.
pub fn build_list(tokens: &[token::Token]) -> Tokens<'_> {
    Tokens { tokens: tokens.iter().map(|token| build_token(token, None)).collect() }
}
