//! The TCP listener: JSON-RPC 2.0, one object per line. Its tasks run on the engine's thread.

mod connection;
mod envelope_scanner;
mod gateway;
mod lifecycle;
mod line_splitter;
mod metered_writer;
mod rpc;
mod session;
mod subscriptions;
mod write_queue;

use std::{io::Write, pin::pin, sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use self::gateway::Gateway;
pub use self::{
    envelope_scanner::scan_envelope,
    gateway::Settings,
    line_splitter::{Line, LineSplitter},
    rpc::parse_call,
};
use super::{acceptor::Acceptor, auth::Authenticator};
use crate::{domain::CommandError, engine::EngineHandle};

/// How long shutdown waits for connections to write their remaining responses.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

/// Serves connections from `listener` until `stop` resolves. Then stops reading, and responds to
/// the calls that are already in flight.
pub async fn serve(
    listener: TcpListener,
    engine: EngineHandle,
    authenticator: Arc<Authenticator>,
    settings: Settings,
    stop: impl Future,
) {
    let gateway = Arc::new(Gateway::new(engine, authenticator, settings));
    let mut acceptor = Acceptor::new(listener);
    let mut connections = JoinSet::new();
    let mut stop = pin!(stop);
    loop {
        let (stream, _) = tokio::select! {
            biased;
            _ = &mut stop => break,
            Some(_) = connections.join_next() => continue,
            connection = acceptor.accept_connection() => connection,
        };
        match gateway.settings.connection_limiter.try_acquire_permit() {
            Some(permit) => {
                let gateway = gateway.clone();
                connections.spawn_local(lifecycle::serve_connection(stream, permit, gateway));
            }
            None if gateway.settings.tls.is_none() => reject_connection(stream),
            // A TLS client could read an error only after a handshake, so the socket is just closed.
            None => {}
        }
    }
    drop(acceptor);
    gateway.shutdown.cancel();
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, connections.join_all()).await;
}

/// Writes an `overloaded` error to `stream`, and closes the connection.
fn reject_connection(stream: TcpStream) {
    let mut line = Vec::new();
    rpc::write_response(&mut line, &rpc::CallId::NULL, &Err(CommandError::Overloaded.into()));
    // The send buffer of a new socket is empty, so this write does not block.
    let _ = stream.into_std().and_then(|mut stream| stream.write_all(&line));
}
