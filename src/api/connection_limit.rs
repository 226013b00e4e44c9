//! Limits the open connections of each listener. Both listeners share one file descriptor limit.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_CONNECTIONS_PER_LISTENER: usize = 20_000;
/// Descriptors reserved for the log, the archive, sinks and the runtime.
const RESERVED_DESCRIPTORS: u64 = 96;
/// Connections that TCP cannot use, so that a server at its TCP limit can still be monitored.
const RESERVED_HTTP_CONNECTIONS: usize = 16;

/// The connection limit of one listener.
pub struct ConnectionLimiter {
    pub max_connections: usize,
    listener_permits: Arc<Semaphore>,
    /// Shared with the other listener.
    process_permits: Arc<Semaphore>,
}

/// Held for the lifetime of a connection.
pub struct ConnectionPermit {
    _listener_permit: OwnedSemaphorePermit,
    _process_permit: OwnedSemaphorePermit,
}

/// The limiters of both listeners.
pub struct ConnectionLimiters {
    pub tcp: ConnectionLimiter,
    pub http: ConnectionLimiter,
}

impl ConnectionLimiters {
    /// Divides `descriptor_limit`, the process's open-file limit, between the listeners.
    ///
    /// An HTTP connection needs no credential, so HTTP is limited to three quarters of the
    /// descriptors. Terminals can then connect over TCP even while HTTP is at its limit.
    pub fn new(descriptor_limit: u64) -> ConnectionLimiters {
        let usable_descriptors = descriptor_limit
            .saturating_sub(RESERVED_DESCRIPTORS)
            .max(descriptor_limit / 4)
            .min(2 * MAX_CONNECTIONS_PER_LISTENER as u64) as usize;
        let process_permits =
            Arc::new(Semaphore::new(usable_descriptors + RESERVED_HTTP_CONNECTIONS));
        let build_limiter = |descriptor_count: usize| {
            let max_connections = descriptor_count.min(MAX_CONNECTIONS_PER_LISTENER);
            ConnectionLimiter {
                max_connections,
                listener_permits: Arc::new(Semaphore::new(max_connections)),
                process_permits: process_permits.clone(),
            }
        };
        ConnectionLimiters {
            tcp: build_limiter(usable_descriptors),
            http: build_limiter(usable_descriptors - usable_descriptors / 4),
        }
    }
}

impl ConnectionLimiter {
    /// Returns `None` if this listener or the process is at its limit.
    pub fn try_acquire_permit(&self) -> Option<ConnectionPermit> {
        Some(ConnectionPermit {
            _listener_permit: self.listener_permits.clone().try_acquire_owned().ok()?,
            _process_permit: self.process_permits.clone().try_acquire_owned().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_listener_is_limited_to_20_000_connections() {
        let limiters = ConnectionLimiters::new(40_096);
        let tcp_permits = Vec::from_iter(std::iter::from_fn(|| limiters.tcp.try_acquire_permit()));
        let http_permits =
            Vec::from_iter(std::iter::from_fn(|| limiters.http.try_acquire_permit()));
        assert_eq!(tcp_permits.len(), 20_000);
        assert_eq!(http_permits.len(), 20_000);
    }
}
