//! Classifies and converts Redis errors.

use anyhow::anyhow;
use redis::RedisError;

/// Drops the source of `error`, which its message already includes.
pub fn flatten_error(error: RedisError) -> anyhow::Error {
    anyhow!("{error}")
}

/// Returns true if `error` means that an ACL denies the command, or that the server lacks it.
pub fn is_command_unavailable(error: &RedisError) -> bool {
    // Before version 6.2, Redis reports `XTRIM MINID` as a syntax error.
    let is_unsupported =
        |detail: &str| detail.starts_with("unknown command") || detail.starts_with("syntax error");
    error.code() == Some("NOPERM") || error.detail().is_some_and(is_unsupported)
}
