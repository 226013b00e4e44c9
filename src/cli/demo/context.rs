//! The state that all of the demo's simulated clients share.

use std::cell::RefCell;

use jsonwebtoken::EncodingKey;

use super::acknowledged_state::AcknowledgedState;
use crate::cli::{client::HttpClient, local_server::LocalServer};

pub struct DemoContext {
    pub tcp_address: String,
    pub http_address: String,
    pub admin_token: String,
    /// The key with which the simulated login service signs JWTs.
    pub jwt_key: EncodingKey,
    /// Owns the connection pool that all customers use.
    pub http_client: HttpClient,
    pub acknowledged: RefCell<AcknowledgedState>,
}

impl DemoContext {
    /// `jwt_secret` is the `auth.jwt.hs256_secret` setting of `server`.
    pub fn new(server: &LocalServer, jwt_secret: &str) -> anyhow::Result<DemoContext> {
        Ok(DemoContext {
            tcp_address: server.tcp_address.clone(),
            http_address: server.http_address.clone(),
            admin_token: server.admin_token.clone(),
            jwt_key: EncodingKey::from_secret(jwt_secret.as_bytes())?,
            http_client: HttpClient::new(None)?,
            acknowledged: RefCell::default(),
        })
    }
}
