//! Signal handlers and resource limits of this process.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// Installs handlers for SIGTERM and SIGINT. The returned future resolves at the first signal.
pub fn register_stop_signals() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Like [`register_stop_signals`], but also handles SIGHUP, so that a command can delete its
/// temporary files when its terminal is closed.
pub fn register_stop_and_hangup_signals() -> std::io::Result<impl Future<Output = ()>> {
    let stop_signal = register_stop_signals()?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            () = stop_signal => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Raises the soft limit on open file descriptors to the hard limit. Returns the resulting limit,
/// or `u64::MAX` if there is none.
pub fn raise_descriptor_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
