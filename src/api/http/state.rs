//! The settings, limits and handles that all HTTP connections share.

use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower_http::cors::CorsLayer;

use super::{cors::CorsConfig, trusted_proxies::TrustedProxies};
use crate::{
    api::{auth::Authenticator, buffer_limit::BufferLimiter, connection_limit::ConnectionLimiter},
    domain::Role,
    engine::EngineHandle,
};

const REQUEST_BUDGET_BYTES: usize = 64 << 20;

/// The configuration of the HTTP listener.
pub struct Settings {
    /// `None` for plain text.
    pub tls: Option<rustls::ServerConfig>,
    pub behind_tls_proxy: bool,
    pub trusted_proxies: TrustedProxies,
    pub cors: CorsConfig,
    pub connection_limiter: ConnectionLimiter,
}

pub struct HttpState {
    pub settings: Settings,
    pub authenticator: Arc<Authenticator>,
    /// `None` for plain text.
    pub tls_acceptor: Option<TlsAcceptor>,
    /// `None` if no origin is configured.
    pub cors_layer: Option<CorsLayer>,
    /// Set when recovery has finished.
    pub engine: OnceLock<EngineHandle>,
    /// Cancelled when graceful shutdown begins.
    pub shutdown: CancellationToken,
    staff_limits: MemoryLimits,
    /// Separate, so that customers and guests cannot exhaust the limits of stores.
    shopper_limits: MemoryLimits,
}

/// The memory limits of one class of callers.
pub struct MemoryLimits {
    /// One permit per byte of the requests that are being read or waiting for the engine.
    pub request_budget: Arc<Semaphore>,
    /// Owns the large response bodies that clients have not finished reading.
    pub response_limiter: Arc<BufferLimiter<Vec<u8>>>,
}

impl HttpState {
    pub fn new(settings: Settings, authenticator: Arc<Authenticator>) -> HttpState {
        let tls_acceptor = settings.tls.clone().map(|mut tls_config| {
            tls_config.alpn_protocols = vec![b"http/1.1".to_vec()];
            TlsAcceptor::from(Arc::new(tls_config))
        });
        HttpState {
            tls_acceptor,
            cors_layer: settings.cors.build_layer(),
            settings,
            authenticator,
            engine: OnceLock::new(),
            shutdown: CancellationToken::new(),
            staff_limits: MemoryLimits::new(),
            shopper_limits: MemoryLimits::new(),
        }
    }

    /// Returns true if commands are accepted: after recovery, and before shutdown.
    pub fn is_ready(&self) -> bool {
        self.engine.get().is_some() && !self.shutdown.is_cancelled()
    }

    /// Returns the limits that apply to a caller with `role`.
    pub fn get_memory_limits(&self, role: Role) -> &MemoryLimits {
        if role.is_shopper() { &self.shopper_limits } else { &self.staff_limits }
    }
}

impl MemoryLimits {
    fn new() -> MemoryLimits {
        MemoryLimits {
            request_budget: Arc::new(Semaphore::new(REQUEST_BUDGET_BYTES)),
            response_limiter: Arc::default(),
        }
    }
}
