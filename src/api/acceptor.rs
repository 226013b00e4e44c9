//! Accepts connections for either listener, and retries after an error.

use std::{net::SocketAddr, time::Duration};

use tokio::net::{TcpListener, TcpStream};

const RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// A listening socket. Dropping the acceptor closes the port.
pub struct Acceptor {
    listener: TcpListener,
    /// True if the last `accept` failed. Only the first of consecutive errors is logged.
    is_failing: bool,
}

impl Acceptor {
    pub fn new(listener: TcpListener) -> Acceptor {
        Acceptor { listener, is_failing: false }
    }

    /// Returns the next connection, with `TCP_NODELAY` set, and its peer's address. Cancel safe.
    pub async fn accept_connection(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            let result = self.listener.accept().await;
            let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
            match result {
                Ok((stream, peer_address)) => {
                    let _ = stream.set_nodelay(true);
                    return (stream, peer_address);
                }
                // The usual cause is EMFILE, which ends when another connection closes.
                Err(error) => {
                    if !was_failing {
                        tracing::warn!(%error, "cannot accept connections; retrying every {RETRY_INTERVAL:?}");
                    }
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }
}
