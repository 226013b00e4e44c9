//! Runs one HTTP connection: the TLS handshake, hyper's HTTP/1 protocol, and the close.
//!
//! hyper parses a request only after the previous response is written, and stops reading at
//! `MAX_BUFFER_BYTES`. So pipelined requests wait in the socket, and use no more memory.

use std::{convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use super::{
    head_timeout::{HEAD_TIMEOUT, HeadTimeoutStream},
    request::ConnectionInfo,
    response, router,
    state::HttpState,
};
use crate::api::connection_limit::ConnectionPermit;

/// The limit on a request's line and headers. A larger head gets status 431.
const MAX_HEAD_BYTES: usize = 16 << 10;
/// The size at which hyper stops filling its read buffer, and flushes its write buffer.
const MAX_BUFFER_BYTES: usize = MAX_HEAD_BYTES;
/// How long input is discarded after the last response, before the socket is closed.
const LINGER_TIMEOUT: Duration = Duration::from_secs(1);

/// Serves `stream` until the connection closes. `permit` is `None` if the connection exceeds the
/// connection limit, in which case only one request is served.
pub async fn serve_connection(
    stream: TcpStream,
    peer_address: SocketAddr,
    permit: Option<ConnectionPermit>,
    state: Arc<HttpState>,
) {
    let connection_info = ConnectionInfo {
        // A dual-stack listener reports an IPv4 peer as an IPv4-mapped IPv6 address.
        peer_address: peer_address.ip().to_canonical(),
        is_over_limit: permit.is_none(),
    };
    let Some(tls_acceptor) = &state.tls_acceptor else {
        return serve_requests(stream, connection_info, &state).await;
    };
    // Boxed, so that the TLS state does not enlarge the task of a plain-text connection.
    Box::pin(async {
        let handshake = timeout(HEAD_TIMEOUT, tls_acceptor.accept(stream));
        if let Some(Ok(Ok(tls_stream))) = state.shutdown.run_until_cancelled(handshake).await {
            serve_requests(tls_stream, connection_info, &state).await;
        }
    })
    .await;
}

async fn serve_requests(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection_info: ConnectionInfo,
    state: &Arc<HttpState>,
) {
    // Polling a token locks it. A child token avoids contention between the worker threads.
    let shutdown = state.shutdown.child_token();
    let mut stream = HeadTimeoutStream::new(stream);
    let head_timer = stream.get_timer();
    let service = service_fn(|request| {
        let timer_pause = head_timer.pause_timeouts();
        let state = state.clone();
        async move {
            let mut response = router::handle_request(state, connection_info, request).await;
            if connection_info.is_over_limit {
                response::disable_keep_alive(&mut response);
            }
            drop(timer_pause);
            Ok::<_, Infallible>(response)
        }
    });
    let result = {
        let mut connection =
            pin!(configure_protocol().serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            biased;
            result = &mut connection => result,
            () = shutdown.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    // Closing a socket that has unread input sends RST, which can discard a response in transit,
    // such as a 413 for a body that the client is still sending. hyper responds to a parse error.
    if result.err().is_none_or(|error| error.is_parse()) {
        let mut sink = tokio::io::sink();
        let discard_input = timeout(LINGER_TIMEOUT, tokio::io::copy(&mut stream, &mut sink));
        shutdown.run_until_cancelled(discard_input).await;
    }
}

fn configure_protocol() -> http1::Builder {
    let mut builder = http1::Builder::new();
    builder
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(MAX_BUFFER_BYTES)
        // `HeadTimeoutStream` enforces the timeouts.
        .header_read_timeout(None)
        // A client may shut down its write half and still expect its responses. With this option,
        // hyper also does not read while it writes a response, which `HeadTimeoutStream` relies on.
        .half_close(true)
        // Writes a body without copying it into the connection's buffer.
        .writev(true);
    builder
}
