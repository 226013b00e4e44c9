//! Converts command errors to RFC 9457 problem details.

use hyper::{
    StatusCode,
    header::{self, HeaderValue},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::response::{HttpResponse, build_full_body, build_private_response};
use crate::domain::CommandError;

pub const MEDIA_TYPE: &str = "application/problem+json";
pub const OVERLOADED_RETRY_SECONDS: u64 = 1;
const STORAGE_FULL_RETRY_SECONDS: u64 = 30;

/// RFC 9457 problem details. Clients should branch on `code`.
#[derive(Serialize, JsonSchema)]
pub struct Problem<'a> {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    detail: String,
    #[serde(flatten)]
    error: &'a CommandError,
}

/// Each status that a command error can have, with its description in the OpenAPI document.
pub const ERROR_STATUSES: [(u16, &str); 9] = [
    (400, "A field is missing, unknown or out of range"),
    (401, "The credential is missing or invalid"),
    (403, "The caller is not permitted to send this request"),
    (404, "The resource does not exist, or belongs to another caller"),
    (409, "The request conflicts with the state of the order, cart or store"),
    (413, "The body is too large"),
    (422, "The idempotency key was used for a different request"),
    (429, "Too many calls or unpaid orders; see Retry-After"),
    (503, "The server is starting, stopping, overloaded or out of disk space; see Retry-After"),
];

/// Returns the problem details for `error`, with the status and headers of its code.
pub fn build_error_response(error: &CommandError) -> HttpResponse {
    let mut response = build_problem_response(get_status(error), error);
    let headers = response.headers_mut();
    match error {
        CommandError::Unauthenticated { .. } => {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        CommandError::RateLimited { retry_after_seconds, .. } => {
            headers.insert(header::RETRY_AFTER, (*retry_after_seconds).into());
        }
        CommandError::Overloaded => {
            headers.insert(header::RETRY_AFTER, OVERLOADED_RETRY_SECONDS.into());
        }
        CommandError::StorageFull => {
            headers.insert(header::RETRY_AFTER, STORAGE_FULL_RETRY_SECONDS.into());
        }
        _ => {}
    }
    response
}

/// Returns the 405 response for a path that supports only `allowed_methods`.
pub fn build_method_not_allowed(allowed_methods: &[&str]) -> HttpResponse {
    let method_list = allowed_methods.join(", ");
    let message = format!("method not allowed: this route supports {method_list}");
    let error = CommandError::invalid_request("", message);
    let mut response = build_problem_response(StatusCode::METHOD_NOT_ALLOWED, &error);
    let header_value = method_list.try_into().expect("method names are ASCII");
    response.headers_mut().insert(header::ALLOW, header_value);
    response
}

fn get_status(error: &CommandError) -> StatusCode {
    match error {
        CommandError::InvalidRequest { .. } => StatusCode::BAD_REQUEST,
        CommandError::Unauthenticated { .. } => StatusCode::UNAUTHORIZED,
        CommandError::Forbidden { .. } => StatusCode::FORBIDDEN,
        CommandError::NotFound { .. } => StatusCode::NOT_FOUND,
        CommandError::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
        CommandError::IdempotencyConflict => StatusCode::UNPROCESSABLE_ENTITY,
        CommandError::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
        CommandError::Overloaded | CommandError::StorageFull => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::CONFLICT,
    }
}

fn build_problem_response(status: StatusCode, error: &CommandError) -> HttpResponse {
    let problem = Problem {
        r#type: "about:blank",
        title: status.canonical_reason().unwrap_or_default(),
        status: status.as_u16(),
        detail: error.to_string(),
        error,
    };
    let json = serde_json::to_vec(&problem).expect("a command error serializes to JSON");
    build_private_response(status, MEDIA_TYPE, build_full_body(json))
}
