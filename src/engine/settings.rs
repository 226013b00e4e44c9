//! The engine's settings.

use std::time::Duration;

use crate::domain::cart::MergeStrategy;

/// The server's value of [`Settings::cart_cache_ttl`]. Its shopper is likely to use a cart again
/// within this time.
pub const CART_CACHE_TTL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Settings {
    /// After a restart or a stall, no earlier deadline fires until this has passed, so that
    /// terminals can first deliver their queued commands.
    pub restart_grace: Duration,
    /// How long a guest's cart lasts after its last change.
    pub guest_cart_ttl: Duration,
    /// How long an unused cart stays in memory after it is saved.
    pub cart_cache_ttl: Duration,
    pub merge_strategy: MergeStrategy,
    pub retention: Retention,
    /// Whether the engine serves a past state. It then rejects writes and appends no records.
    pub read_only: bool,
}

/// How long each kind of data is kept. `None` keeps it forever.
#[derive(Clone, Copy)]
pub struct Retention {
    pub log: Option<Duration>,
    pub orders: Option<Duration>,
    /// The time to live of idempotency keys.
    pub keys: Duration,
}

impl Settings {
    /// Returns the longer of a guest cart's two deadlines: its expiry, and the deletion of its keys.
    pub(super) fn get_longest_cart_ttl(&self) -> Duration {
        self.guest_cart_ttl.max(self.retention.keys)
    }
}
