//! The HTTP server's lifecycle: its worker threads, its accept loop and graceful shutdown.

use std::{io, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    runtime::{self, Runtime},
    task::{JoinHandle, JoinSet},
};

use super::{
    connection::serve_connection,
    state::{HttpState, Settings},
};
use crate::{
    api::{acceptor::Acceptor, auth::Authenticator},
    engine::EngineHandle,
};

/// Connections that are accepted beyond the limit, to respond to a probe or respond `overloaded`.
/// Further connections wait in the listen backlog.
const OVERFLOW_CONNECTIONS: usize = 16;
/// The kernel closes a connection whose peer accepts no data for this long. Nothing else ends a
/// response that is blocked in a write, such as an event stream that the client does not read.
const WRITE_TIMEOUT_MILLIS: u32 = 20_000;
/// How long shutdown waits for the requests in progress.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_WORKER_THREADS: usize = 8;

/// A running HTTP server. Dropping the server closes its port and all of its connections.
pub struct Server {
    state: Arc<HttpState>,
    accept_task: JoinHandle<()>,
    worker_pool: WorkerPool,
}

/// Shuts down its runtime without blocking. A bare `Runtime` panics if dropped in an async context.
struct WorkerPool(Option<Runtime>);

impl Server {
    /// Starts serving `socket`, which must be non-blocking. Probes and static files are served
    /// immediately. Commands fail with `overloaded` until [`Server::serve_commands`] is called.
    pub fn start(
        socket: std::net::TcpListener,
        authenticator: Arc<Authenticator>,
        settings: Settings,
    ) -> io::Result<Server> {
        // Accepted sockets inherit this option.
        rustix::net::sockopt::set_tcp_user_timeout(&socket, WRITE_TIMEOUT_MILLIS)?;
        let runtime = build_runtime()?;
        let runtime_handle = runtime.handle().clone();
        let worker_pool = WorkerPool(Some(runtime));
        // Registers the socket with the workers' runtime, and not with the caller's.
        let _runtime_guard = runtime_handle.enter();
        let acceptor = Acceptor::new(TcpListener::from_std(socket)?);
        let state = Arc::new(HttpState::new(settings, authenticator));
        let accept_task = runtime_handle.spawn(run_accept_loop(acceptor, state.clone()));
        Ok(Server { state, accept_task, worker_pool })
    }

    /// Starts submitting commands to `engine`, even before the returned future is polled. That future
    /// waits for `stop`, and then shuts the server down gracefully.
    pub fn serve_commands(
        self,
        engine: EngineHandle,
        stop: impl Future,
    ) -> impl Future<Output = ()> {
        let Server { state, accept_task, worker_pool } = self;
        state.engine.get_or_init(|| engine);
        async move {
            stop.await;
            state.shutdown.cancel();
            let _ = accept_task.await;
            drop(worker_pool);
        }
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Uses half of the cores, which leaves the others for the engine and the log.
fn build_runtime() -> io::Result<Runtime> {
    let core_count = std::thread::available_parallelism().map_or(1, usize::from);
    runtime::Builder::new_multi_thread()
        .worker_threads((core_count / 2).clamp(1, MAX_WORKER_THREADS))
        .thread_name("http-worker")
        .enable_all()
        .build()
}

/// Accepts connections until shutdown begins, and then waits for the open connections to finish.
async fn run_accept_loop(mut acceptor: Acceptor, state: Arc<HttpState>) {
    let limiter = &state.settings.connection_limiter;
    let mut connections = JoinSet::new();
    loop {
        let can_accept = connections.len() < limiter.max_connections + OVERFLOW_CONNECTIONS;
        let (stream, peer_address) = tokio::select! {
            biased;
            () = state.shutdown.cancelled() => break,
            Some(_) = connections.join_next() => continue,
            connection = acceptor.accept_connection(), if can_accept => connection,
        };
        let permit = limiter.try_acquire_permit();
        connections.spawn(serve_connection(stream, peer_address, permit, state.clone()));
    }
    drop(acceptor);
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, connections.join_all()).await;
}
