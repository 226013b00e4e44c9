//! One delivery attempt: a request signed as Standard Webhooks specifies, and its outcome.

use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{
    Client, RequestBuilder, StatusCode, Url,
    header::{self, HeaderMap},
};
use serde::Deserialize;
use sha2::Sha256;

use crate::outbox::events::Event;

const MIN_KEY_BYTES: usize = 16;
const MAX_RETRY_AFTER: Duration = Duration::from_hours(1);
/// A response body up to this size is read completely, so that its connection can be reused.
const MAX_RESPONSE_BYTES: usize = 64 << 10;

/// The receiver's URL, with the client and the signing keys for its requests.
pub struct Endpoint {
    pub client: Client,
    pub url: Url,
    pub keys: Vec<Hmac<Sha256>>,
}

/// The `secret` setting.
#[derive(PartialEq, Deserialize)]
#[serde(untagged, expecting = "secret: expected a string or a list of strings")]
pub enum Secrets {
    One(String),
    List(Vec<String>),
}

/// A failed request.
pub struct DeliveryError {
    pub message: String,
    /// Whether the status was 429.
    pub is_rate_limited: bool,
    /// Zero if the response had no valid `Retry-After`.
    pub retry_after: Duration,
}

impl Secrets {
    /// Returns an HMAC key for each secret. An error names the secret's index, never its value.
    pub fn decode_keys(&self) -> anyhow::Result<Vec<Hmac<Sha256>>> {
        match self {
            Secrets::One(secret) => Ok(vec![decode_key(secret).context("secret")?]),
            Secrets::List(secrets) => {
                ensure!(!secrets.is_empty(), "secret is an empty list; expected at least one");
                let indexed_secrets = secrets.iter().enumerate();
                let keys = indexed_secrets.map(|(index, secret)| {
                    decode_key(secret).with_context(|| format!("secret[{index}]"))
                });
                keys.collect()
            }
        }
    }
}

fn decode_key(secret: &str) -> anyhow::Result<Hmac<Sha256>> {
    let key = BASE64_STANDARD.decode(secret.trim().trim_start_matches("whsec_")).ok();
    let key = key.filter(|key| key.len() >= MIN_KEY_BYTES);
    let key = key.context("expected whsec_ and at least 16 bytes in base64")?;
    Ok(Hmac::new_from_slice(&key).expect("HMAC takes a key of any length"))
}

impl Endpoint {
    /// Builds the request for `event`, with one signature for each key.
    pub fn build_request(&self, event: &Event<'_>) -> RequestBuilder {
        let id = event.compute_id().to_string();
        let unix_seconds = jiff::Timestamp::now().as_second();
        let body = event.to_json();
        let prefix = format!("{id}.{unix_seconds}.");
        let signatures = self.keys.iter().map(|key| {
            let digest = key.clone().chain_update(&prefix).chain_update(&body).finalize();
            format!("v1,{}", BASE64_STANDARD.encode(digest.into_bytes()))
        });
        self.client
            .post(self.url.clone())
            .header(header::CONTENT_TYPE, "application/cloudevents+json")
            .header("webhook-id", id)
            .header("webhook-timestamp", unix_seconds)
            .header("webhook-signature", Vec::from_iter(signatures).join(" "))
            .body(body)
    }
}

/// Sends `request`. Any 2xx status is a success.
pub async fn send_request(request: RequestBuilder) -> Result<(), DeliveryError> {
    let mut response = request.send().await.map_err(|error| DeliveryError {
        // The URL may contain a secret.
        message: format!("{:#}", anyhow::Error::from(error.without_url())),
        is_rate_limited: false,
        retry_after: Duration::ZERO,
    })?;
    let mut body_bytes = 0;
    while body_bytes <= MAX_RESPONSE_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body_bytes += chunk.len();
    }
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    Err(DeliveryError {
        message: format!("the receiver responded with {status}"),
        is_rate_limited: status == StatusCode::TOO_MANY_REQUESTS,
        retry_after: parse_retry_after(response.headers()).unwrap_or_default().min(MAX_RETRY_AFTER),
    })
}

/// Parses `Retry-After` in `headers`. A date is measured from the response's `Date` header, if any,
/// because the receiver's clock may differ.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let get_header = |name| headers.get(name)?.to_str().ok();
    let parse_date = |text| httpdate::parse_http_date(text).ok();
    let retry_after = get_header(header::RETRY_AFTER)?;
    if let Ok(seconds) = retry_after.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let now = get_header(header::DATE).and_then(parse_date).unwrap_or_else(SystemTime::now);
    parse_date(retry_after)?.duration_since(now).ok()
}
