//! A plain-text HTTP client. Takes routes from the command table, and stores the guest cookie.

use std::cell::RefCell;

use bytes::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::error::CallError;
use crate::api::Command;

pub struct HttpClient {
    connection_pool: reqwest::Client,
    /// The bearer token of each request.
    pub token: RefCell<Option<String>>,
    /// The `name=value` pair from the last `Set-Cookie` header.
    cookie: RefCell<Option<String>>,
}

impl HttpClient {
    pub fn new(token: Option<String>) -> reqwest::Result<HttpClient> {
        let connection_pool = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(HttpClient { connection_pool, token: token.into(), cookie: RefCell::default() })
    }

    /// Returns a client that shares this connection pool, and has no token or cookie.
    pub fn clone_without_credentials(&self) -> HttpClient {
        HttpClient {
            connection_pool: self.connection_pool.clone(),
            token: RefCell::default(),
            cookie: RefCell::default(),
        }
    }

    /// Sends the command `method` with `params` to `address`, and deserializes the result.
    pub async fn call<R: DeserializeOwned>(
        &self,
        address: &str,
        method: &str,
        params: impl Serialize,
    ) -> Result<R, CallError> {
        let body = self.call_raw(address, method, params).await?;
        serde_json::from_slice(&body).map_err(CallError::from_parse_error)
    }

    /// Like [`HttpClient::call`], but returns the response body unparsed.
    pub async fn call_raw(
        &self,
        address: &str,
        method: &str,
        params: impl Serialize,
    ) -> Result<Bytes, CallError> {
        let command = Command::find_by_name(method).expect("the method is in the command table");
        let params = serde_json::to_value(params).expect("the parameters serialize to JSON");
        let request = self.build_request(address, command, &params);
        let response = request.send().await.map_err(CallError::from_transport_error)?;
        if let Some(set_cookie) = response.headers().get(header::SET_COOKIE) {
            let set_cookie = set_cookie.to_str().map_err(CallError::from_parse_error)?;
            self.cookie.replace(set_cookie.split(';').next().map(String::from));
        }
        let is_success = response.status().is_success();
        let body = response.bytes().await.map_err(CallError::from_transport_error)?;
        if is_success {
            return Ok(body);
        }
        let mut data: Value = serde_json::from_slice(&body).map_err(CallError::from_parse_error)?;
        let detail = data.as_object_mut().and_then(|fields| fields.remove("detail"));
        let message = detail.as_ref().and_then(Value::as_str).unwrap_or_default().into();
        Err(CallError::Server { message, data })
    }

    /// A `GET` request includes only the `params` that are part of the path.
    fn build_request(
        &self,
        address: &str,
        command: &Command,
        params: &Value,
    ) -> reqwest::RequestBuilder {
        let mut url = format!("http://{address}{}", command.path);
        for field_name in command.list_path_fields() {
            let value = &params[field_name];
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            let segment = utf8_percent_encode(&text, NON_ALPHANUMERIC).to_string();
            url = url.replace(&format!("{{{field_name}}}"), &segment);
        }
        let http_method = command.http_method.parse().expect("a route has a valid HTTP method");
        let mut request = self.connection_pool.request(http_method, url);
        if command.http_method != "GET" {
            request =
                request.header(header::CONTENT_TYPE, "application/json").body(params.to_string());
        }
        if let Some(token) = &*self.token.borrow() {
            request = request.bearer_auth(token);
        }
        if let Some(cookie) = &*self.cookie.borrow() {
            request = request.header(header::COOKIE, cookie);
        }
        request
    }
}
