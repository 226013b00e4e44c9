//! The error type of both clients.

use serde_json::Value;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    /// An error response. `data["code"]` is the error code.
    #[error("{message} {data}")]
    Server { message: String, data: Value },
    #[error("{0}")]
    UnknownCommand(String),
    #[error("cannot reach a server at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("the connection ended before the response, so the call may have taken effect: {0}")]
    ConnectionLost(String),
    #[error("cannot parse the server's response: {0}")]
    InvalidResponse(String),
}

impl CallError {
    pub(super) fn from_transport_error(cause: impl ToString) -> CallError {
        CallError::ConnectionLost(cause.to_string())
    }

    pub(super) fn from_parse_error(cause: impl ToString) -> CallError {
        CallError::InvalidResponse(cause.to_string())
    }

    /// Returns true if this is an error response with the error code `code`.
    pub fn has_code(&self, code: &str) -> bool {
        matches!(self, CallError::Server { data, .. } if data["code"] == code)
    }
}
