//! Connections to the benchmarked server, over TCP or HTTP.

use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::cli::client::{CallError, HttpClient, TcpClient};

pub const MAX_CONCURRENT_CONNECTS: usize = 256;

/// The benchmarked server.
pub struct Target {
    pub tcp_address: String,
    /// If set, measured commands use HTTP. Setup and subscriptions always use TCP.
    pub http_address: Option<String>,
    pub token: String,
}

impl Target {
    pub async fn connect_tcp(&self) -> Result<TcpClient, CallError> {
        TcpClient::connect(&self.tcp_address, &self.token).await
    }
}

/// A connection that carries measured commands.
pub enum Connection {
    Tcp(TcpClient),
    Http { client: HttpClient, address: String },
}

impl Connection {
    pub async fn open(target: &Target) -> anyhow::Result<Connection> {
        Ok(match &target.http_address {
            Some(address) => Connection::Http {
                client: HttpClient::new(Some(target.token.clone()))?,
                address: address.clone(),
            },
            None => Connection::Tcp(target.connect_tcp().await?),
        })
    }

    /// Sends the command `method` with `params`, and deserializes the result.
    pub async fn call<R: DeserializeOwned + 'static>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<R, CallError> {
        match self {
            Connection::Tcp(client) => client.call(method, params).await,
            Connection::Http { client, address } => {
                Box::pin(client.call(address, method, params)).await
            }
        }
    }

    /// Like [`Connection::call`], but checks only that the command succeeded.
    pub async fn call_ignoring_result(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<(), CallError> {
        match self {
            Connection::Tcp(client) => client.call(method, params).await.map(|IgnoredAny| ()),
            Connection::Http { client, address } => {
                Box::pin(client.call_raw(address, method, params)).await.map(drop)
            }
        }
    }
}
