//! Reloads the TLS certificate when `docket serve` receives SIGHUP.

use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::api::tls::ServerCertificate;

/// The SIGHUP handler. Once it is registered, SIGHUP no longer terminates the process. A signal
/// that arrives before [`ReloadSignal::run_reload_loop`] starts is queued.
pub struct ReloadSignal(Signal);

impl ReloadSignal {
    pub fn register() -> std::io::Result<ReloadSignal> {
        signal(SignalKind::hangup()).map(ReloadSignal)
    }

    /// Reloads `certificate` at each signal, and logs the outcome.
    pub async fn run_reload_loop(mut self, certificate: Option<Arc<ServerCertificate>>) {
        while self.0.recv().await.is_some() {
            let Some(certificate) = certificate.clone() else {
                tracing::info!("SIGHUP: there is no TLS certificate to reload");
                continue;
            };
            // This task runs on the engine thread, which must not block on file I/O.
            let reload = async { tokio::task::spawn_blocking(move || certificate.reload()).await? };
            match reload.await {
                Ok(()) => tracing::info!("SIGHUP: reloaded the TLS certificate"),
                Err(error) => {
                    tracing::error!("SIGHUP: keeping the previous TLS certificate: {error:#}");
                }
            }
        }
    }
}
