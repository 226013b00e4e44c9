//! The error for an invalid credential.

use crate::domain::CommandError;

/// `message` is sent to the client. It is static, so it cannot contain part of a credential.
pub fn build_unauthenticated_error(message: &'static str) -> CommandError {
    CommandError::Unauthenticated { message }
}
