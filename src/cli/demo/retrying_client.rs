//! A client that retries transient errors, and sends each write with an idempotency key.

use std::{rc::Rc, time::Duration};

use jsonwebtoken::Header;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use tokio::{
    sync::{Mutex, mpsc},
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{acknowledged_state::Receipt, context::DemoContext};
use crate::cli::client::{CallError, HttpClient, TcpClient};

pub const RETRY_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const JWT_LIFETIME_SECONDS: u64 = 86_400;

/// The client of one simulated caller.
pub struct RetryingClient {
    pub context: Rc<DemoContext>,
    transport: Transport,
}

enum Transport {
    /// `connection` is opened on first use, and reopened after it closes.
    Tcp {
        token: String,
        connection: Mutex<Option<TcpClient>>,
    },
    Http(HttpClient),
}

impl RetryingClient {
    /// Returns a TCP client that authenticates with `token`.
    pub fn with_token(context: &Rc<DemoContext>, token: &str) -> RetryingClient {
        let transport = Transport::Tcp { token: token.into(), connection: Mutex::default() };
        RetryingClient { context: context.clone(), transport }
    }

    /// Returns an HTTP client without credentials. Its first response sets a guest cookie.
    pub fn new_guest(context: &Rc<DemoContext>) -> RetryingClient {
        let transport = Transport::Http(context.http_client.clone_without_credentials());
        RetryingClient { context: context.clone(), transport }
    }

    /// Adds a JWT for `customer_id` to later requests. Has no effect on a TCP client.
    pub fn log_in(&self, customer_id: &str) -> anyhow::Result<()> {
        if let Transport::Http(client) = &self.transport {
            let expires_at = jsonwebtoken::get_current_timestamp() + JWT_LIFETIME_SECONDS;
            let claims = json!({"sub": customer_id, "exp": expires_at});
            let jwt = jsonwebtoken::encode(&Header::default(), &claims, &self.context.jwt_key)?;
            client.token.replace(Some(jwt));
        }
        Ok(())
    }

    /// Sends `method` with `params` and a new idempotency key, and records the acknowledgement for
    /// the audit. Returns the receipt of the order in the result, if there is one.
    pub async fn send_write(
        &self,
        method: &str,
        mut params: Value,
    ) -> Result<Option<Receipt>, CallError> {
        params["idempotency_key"] = Uuid::new_v4().to_string().into();
        let (result, was_retried) = self.call_with_retry::<Value>(method, &params).await?;
        let receipt = Receipt::deserialize(result.pointer("/orders/0").unwrap_or(&result)).ok();
        self.context.acknowledged.borrow_mut().record_write(receipt.as_ref(), was_retried);
        Ok(receipt)
    }

    /// Sends `method` with `params` and no idempotency key, so the command must be safe to repeat.
    pub async fn call<R: DeserializeOwned + 'static>(
        &self,
        method: &str,
        params: Value,
    ) -> Result<R, CallError> {
        let (result, _) = self.call_with_retry(method, &params).await?;
        Ok(result)
    }

    /// Sends `feed.subscribe` with `params` on a new connection, without retries. Returns that
    /// connection and its events.
    pub async fn subscribe_to_feed(
        &self,
        params: Value,
    ) -> Result<(TcpClient, mpsc::Receiver<Box<RawValue>>), CallError> {
        let Transport::Tcp { token, .. } = &self.transport else {
            unreachable!("only TCP clients subscribe to feeds")
        };
        let client = TcpClient::connect(&self.context.tcp_address, token).await?;
        let events = client.open_event_stream();
        client.call::<Value>("feed.subscribe", params).await?;
        Ok((client, events))
    }

    /// Returns the result, and whether the call was retried.
    async fn call_with_retry<R: DeserializeOwned + 'static>(
        &self,
        method: &str,
        params: &Value,
    ) -> Result<(R, bool), CallError> {
        let start_time = Instant::now();
        let mut was_retried = false;
        loop {
            match self.call_once(method, params).await {
                Err(error) if is_transient(&error) && start_time.elapsed() < RETRY_TIMEOUT => {}
                result => return Ok((result?, was_retried)),
            }
            was_retried = true;
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn call_once<R: DeserializeOwned + 'static>(
        &self,
        method: &str,
        params: &Value,
    ) -> Result<R, CallError> {
        match &self.transport {
            Transport::Http(client) => {
                Box::pin(client.call(&self.context.http_address, method, params)).await
            }
            Transport::Tcp { token, connection } => {
                let mut connection = connection.lock().await;
                let client = match connection.take().filter(|client| !client.is_closed()) {
                    Some(client) => client,
                    None => Box::pin(TcpClient::connect(&self.context.tcp_address, token)).await?,
                };
                let response = connection.insert(client).call(method, params);
                // Unlock before waiting, so that other calls are pipelined.
                drop(connection);
                response.await
            }
        }
    }
}

fn is_transient(error: &CallError) -> bool {
    matches!(error, CallError::Unreachable { .. } | CallError::ConnectionLost(_))
        || error.has_code("overloaded")
}

/// Converts `result` to `Ok(None)` if it is an error response with one of `codes`.
pub fn ignore_error_codes<T>(
    codes: &[&str],
    result: Result<T, CallError>,
) -> Result<Option<T>, CallError> {
    match result {
        Err(error) if codes.iter().any(|code| error.has_code(code)) => Ok(None),
        result => result.map(Some),
    }
}
