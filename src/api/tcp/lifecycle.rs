//! Runs one connection: the TLS handshake, the reader and writer tasks, and the close.

use std::{sync::Arc, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
    time::timeout,
};

use super::{
    connection::Connection, gateway::Gateway, metered_writer::MeteredWriter, session::Session,
};
use crate::api::connection_limit::ConnectionPermit;

/// The time limit for the TLS handshake, and then again for a successful `hello`.
const HELLO_TIMEOUT: Duration = Duration::from_secs(30);
/// How long input is discarded after the last response, before the socket is closed.
const LINGER_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves `stream` until the connection closes, and then releases `_permit`.
pub async fn serve_connection(stream: TcpStream, _permit: ConnectionPermit, gateway: Arc<Gateway>) {
    let Some(tls_acceptor) = &gateway.settings.tls else {
        let (reader, writer) = stream.into_split();
        return run_connection(reader, writer, gateway).await;
    };
    // Boxed, so that the handshake's state does not enlarge every connection's task.
    let handshake = Box::pin(timeout(HELLO_TIMEOUT, tls_acceptor.accept(stream)));
    let Some(Ok(Ok(tls_stream))) = gateway.shutdown.run_until_cancelled(handshake).await else {
        return;
    };
    let (reader, writer) = tokio::io::split(tls_stream);
    run_connection(reader, writer, gateway).await;
}

/// `reader` and `writer` get separate tasks, so that a call or a response wakes only one of them.
async fn run_connection(
    reader: impl AsyncRead + Unpin + 'static,
    writer: impl AsyncWrite + Unpin + 'static,
    gateway: Arc<Gateway>,
) {
    let hello_timeout = HELLO_TIMEOUT.min(gateway.settings.idle_timeout);
    let connection = Arc::new(Connection::new(gateway, hello_timeout));
    // Dropping a `JoinSet` aborts its task.
    let mut reader_task = JoinSet::new();
    let mut writer_task = JoinSet::new();
    reader_task.spawn_local(Session::new(connection.clone()).run_read_loop(reader));
    writer_task.spawn_local(write_output(writer, connection.clone()));
    tokio::select! {
        _ = writer_task.join_next() => {}
        () = connection.wait_for_idle_timeout() => return,
        () = connection.close_signal.notified() => return,
        () = connection.gateway.shutdown.cancelled() => {
            connection.write_queue.start_draining();
            writer_task.join_next().await;
        }
    }
    // Closing a socket that has unread input sends RST, which can discard responses in transit.
    let _ = timeout(LINGER_TIMEOUT, reader_task.join_next()).await;
}

/// Writes the connection's output until its queue is drained, and then shuts down `writer`.
async fn write_output(
    writer: impl AsyncWrite + Unpin,
    connection: Arc<Connection>,
) -> std::io::Result<()> {
    let mut writer = MeteredWriter::new(writer, &connection);
    connection.write_queue.run_write_loop(&mut writer).await?;
    writer.shutdown().await
}
