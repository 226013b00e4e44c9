//! The settings, limits and handles that all TCP connections share.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{
    api::{auth::Authenticator, buffer_limit::BufferLimiter, connection_limit::ConnectionLimiter},
    engine::EngineHandle,
};

const CALL_BUDGET_BYTES: usize = 64 << 20;

/// The configuration of the TCP listener.
pub struct Settings {
    /// `None` for plain text.
    pub tls: Option<TlsAcceptor>,
    pub connection_limiter: ConnectionLimiter,
    /// A connection that sends no line for this long is closed.
    pub idle_timeout: Duration,
}

/// Notified to close a connection immediately, discarding its unsent output.
pub type CloseSignal = Arc<Notify>;

pub struct Gateway {
    pub engine: EngineHandle,
    pub authenticator: Arc<Authenticator>,
    pub settings: Settings,
    /// One permit per byte of the calls that are waiting for the engine's result.
    pub call_budget: Semaphore,
    /// Limits output that clients have not read.
    pub output_limiter: Arc<BufferLimiter<CloseSignal>>,
    /// Limits incomplete lines, and lines that have waited a long time for admission.
    pub input_limiter: Arc<BufferLimiter<CloseSignal>>,
    /// Cancelled when graceful shutdown begins.
    pub shutdown: CancellationToken,
}

impl Gateway {
    pub fn new(
        engine: EngineHandle,
        authenticator: Arc<Authenticator>,
        settings: Settings,
    ) -> Gateway {
        Gateway {
            engine,
            authenticator,
            settings,
            call_budget: Semaphore::new(CALL_BUDGET_BYTES),
            output_limiter: Arc::default(),
            input_limiter: Arc::default(),
            shutdown: CancellationToken::new(),
        }
    }
}
