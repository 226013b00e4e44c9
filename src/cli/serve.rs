//! `docket serve`: binds the listeners, recovers the engine, and serves. Shuts down gracefully on a
//! signal, or immediately on a disk error.

use std::{
    io::IsTerminal,
    net::{SocketAddr, ToSocketAddrs},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use docket_wal::{Lsn, OsDisk};
use futures_util::{FutureExt, future::join};
use tokio::{
    net::{TcpListener, TcpSocket},
    time::timeout,
};
use tracing_subscriber::{filter::Targets, prelude::*};

use super::{
    UsageError,
    config::{Config, ServerLocationArgs, ServerSettingArgs},
    print_line, raise_descriptor_limit, register_stop_signals,
    reload::ReloadSignal,
};
use crate::{
    api::{
        auth::{Authenticator, JwtVerifier},
        connection_limit::ConnectionLimiters,
        http, tcp,
        tls::ServerCertificate,
    },
    backup, console,
    domain::Timestamp,
    engine::{
        Clock, Engine, Recovered, Retention, Settings, StoppedClock, SystemClock, TokenCache,
    },
    outbox::sinks::{ConfiguredSink, SinkConfig},
    storage::files,
    tzdb,
};

/// The time limit for the checkpoint at shutdown, which only shortens the next startup's replay.
const FINAL_CHECKPOINT_TIMEOUT: Duration = Duration::from_secs(5);
/// Large, because every terminal reconnects at the same time after a restart.
const LISTEN_BACKLOG: u32 = 4096;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    location: ServerLocationArgs,
    #[command(flatten)]
    overrides: ServerSettingArgs,
    /// What to write to standard error: a level such as `warn`, or `target=level` pairs
    #[arg(long, env = "DOCKET_TRACE", value_name = "FILTER", default_value = "info")]
    trace: Targets,
    /// Stop at the end of standard input, so that the server exits with its parent process
    #[arg(long, hide = true)]
    until_stdin_ends: bool,
}

/// Serves with the configuration from `args`, until SIGINT or SIGTERM.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let reload_signal = ReloadSignal::register()?;
    let config = args.overrides.build_config(args.location.load_layer()?)?;
    let stop_signal = register_stop_signals()?;
    let stop = async move {
        tokio::select! {
            () = stop_signal => {}
            () = wait_for_stdin_eof(), if args.until_stdin_ends => {}
        }
    };
    serve(config, args.trace, Mode::Live, Some(reload_signal), stop).await
}

/// Which state the server serves.
#[derive(Clone, Copy)]
pub enum Mode {
    Live,
    /// Read-only, with the clock stopped at this time.
    Historical(Timestamp),
}

/// Serves `config` until `stop` resolves, and logs the messages that match `trace_filter`.
/// `reload_signal` is `None` if the caller handles SIGHUP itself.
pub async fn serve(
    config: Config,
    trace_filter: Targets,
    mode: Mode,
    reload_signal: Option<ReloadSignal>,
    stop: impl Future<Output = ()> + 'static,
) -> anyhow::Result<()> {
    let tcp_address = resolve_listen_address("tcp", &config.tcp, &config)?;
    let http_address = resolve_listen_address("http", &config.http, &config)?;
    init_logging(trace_filter);
    let limiters = ConnectionLimiters::new(raise_descriptor_limit());
    let max_connections = limiters.tcp.max_connections;
    let max_http_connections = limiters.http.max_connections;

    let certificate = config.tls.load_certificate().context(UsageError("tls".into()))?;
    let tls = certificate.clone().map(ServerCertificate::build_server_config).transpose()?;
    if let Some(reload_signal) = reload_signal {
        actix::spawn(reload_signal.run_reload_loop(certificate));
    }
    let jwt_verifier = JwtVerifier::new(&config.auth.jwt).context(UsageError("auth.jwt".into()))?;
    let sinks = SinkConfig::build_sinks(&config.sink).context(UsageError("sink".into()))?;

    backup::check_data_directory_usable(&config.data_dir)?;
    let disk = Arc::new(OsDisk::create(&files::get_log_directory(&config.data_dir))?);
    let token_cache = TokenCache::default();
    // This creates the admin token file, which must exist by the time that a client can connect.
    let authenticator =
        Authenticator::open(&config.data_dir, token_cache.clone(), jwt_verifier, config.limits)?;
    let authenticator = Arc::new(authenticator);
    actix::spawn(authenticator.clone().run_cleanup_loop());

    // Binding precedes recovery, so that a port conflict is reported before a long replay.
    let tcp_listener = bind_listener(tcp_address)?;
    let http_listener = bind_listener(http_address)?;
    let tcp_address = tcp_listener.local_addr()?;
    let http_address = http_listener.local_addr()?;
    let http_settings = http::Settings {
        tls: tls.clone(),
        behind_tls_proxy: config.behind_tls_proxy,
        trusted_proxies: config.trusted_proxies.clone(),
        cors: config.cors.clone(),
        connection_limiter: limiters.http,
    };
    let http_server =
        http::Server::start(http_listener.into_std()?, authenticator.clone(), http_settings)?;

    tracing::info!("{}", tzdb::describe_selection());
    let engine = match mode {
        Mode::Live => {
            let engine = recover_engine(disk, &config, mode, token_cache, sinks).await?;
            actix::spawn(engine.clone().backfill_metrics());
            engine
        }
        Mode::Historical(time) => {
            // A token that was valid at `time` may have been revoked since. The engine gets a
            // separate cache, so that the listeners accept none of the stored tokens.
            let engine = recover_engine(disk, &config, mode, TokenCache::default(), sinks).await?;
            engine.clone().backfill_metrics().await;
            let scheme = if tls.is_some() { "https" } else { "http" };
            let origin = format!("{scheme}://{http_address}");
            let console_url =
                console::build_login_url(&origin, &token_cache.create_viewer_secret());
            print_line(format_args!(
                "Serving the state as of {time}, read-only, until Ctrl-C. The console is at\n  \
                 {console_url}\nSend commands with the same --data-dir, and --tcp {tcp_address}"
            ))?;
            engine
        }
    };

    let tcp_settings = tcp::Settings {
        tls: tls.map(|tls_config| Arc::new(tls_config).into()),
        connection_limiter: limiters.tcp,
        idle_timeout: config.idle_timeout.to_duration(),
    };
    let stop = stop.map(|()| tracing::info!("stopping")).shared();
    // Each listener has its own task, so that it is not polled at every commit.
    let listeners = join(
        actix::spawn(http_server.serve_commands(engine.get_handle(), stop.clone())),
        actix::spawn(tcp::serve(
            tcp_listener,
            engine.get_handle(),
            authenticator,
            tcp_settings,
            stop,
        )),
    );
    tracing::info!(tcp = %tcp_address, http = %http_address, max_connections, max_http_connections, "serving");
    tokio::select! {
        biased;
        () = engine.run() => {}
        _ = listeners.then(|_| timeout(FINAL_CHECKPOINT_TIMEOUT, engine.save_checkpoint())) => {}
    }
    engine.close()?;
    tracing::info!("stopped");
    Ok(())
}

fn init_logging(trace_filter: Targets) {
    let stderr_layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(stderr_layer).with(trace_filter).init();
}

async fn wait_for_stdin_eof() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    // Not `spawn_blocking`, because the runtime would wait for the blocked read at exit.
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        let _ = sender.send(());
    });
    let _ = receiver.await;
}

/// Loads the checkpoint and replays the log on `disk`, and then starts the engine. The replay runs
/// on a blocking thread, so that this thread's other tasks keep running.
async fn recover_engine(
    disk: Arc<OsDisk>,
    config: &Config,
    mode: Mode,
    token_cache: TokenCache,
    sinks: Vec<ConfiguredSink>,
) -> anyhow::Result<Engine> {
    let log_options = docket_wal::Options {
        segment_bytes: config.log.segment_size.as_u64(),
        reserve_bytes: config.log.reserve.as_u64(),
        min_last_lsn: Lsn(0),
    };
    tracing::info!(data_dir = %config.data_dir.display(), "recovering");
    let start_time = Instant::now();
    let data_dir = config.data_dir.clone();
    let replay_log = move || Recovered::open(disk, log_options, &data_dir, sinks);
    let recovered_state = tokio::task::spawn_blocking(replay_log).await??;
    let Lsn(checkpoint_lsn) = recovered_state.get_checkpoint_lsn();
    let Lsn(last_lsn) = recovered_state.get_last_lsn();
    let order_count = recovered_state.get_order_count();
    let retention = Retention {
        log: config.log.retain.0,
        orders: config.archive.retain.0,
        keys: config.idempotency_key_ttl.to_duration(),
    };
    let settings = Settings {
        restart_grace: config.restart_grace.to_duration(),
        guest_cart_ttl: config.guest_cart_ttl.to_duration(),
        cart_cache_ttl: crate::engine::CART_CACHE_TTL,
        merge_strategy: config.merge_strategy,
        retention,
        read_only: matches!(mode, Mode::Historical(_)),
    };
    let clock: Rc<dyn Clock> = match mode {
        Mode::Live => Rc::new(SystemClock::start()),
        Mode::Historical(time) => Rc::new(StoppedClock(time)),
    };
    let engine = Engine::start(recovered_state, clock, rand::make_rng(), settings, token_cache);
    tracing::info!(
        checkpoint = checkpoint_lsn,
        replayed = last_lsn - checkpoint_lsn,
        orders = order_count,
        millis = start_time.elapsed().as_millis(),
        "recovered"
    );
    Ok(engine)
}

/// Resolves `value`, the host and port in the setting `setting_name`. Fails if `config` would serve
/// plain text on an address other than loopback.
fn resolve_listen_address(
    setting_name: &str,
    value: &str,
    config: &Config,
) -> anyhow::Result<SocketAddr> {
    let build_error = || {
        UsageError(format!(
            "{setting_name} is {value:?}; expected a host and port such as 127.0.0.1:7420"
        ))
    };
    let mut addresses = value.to_socket_addrs().with_context(build_error)?;
    let address = addresses.next().with_context(build_error)?;
    ensure!(
        address.ip().is_loopback()
            || config.behind_tls_proxy
            || config.tls.certificate_file.is_some(),
        UsageError(format!(
            "{setting_name} is {address}, which would send tokens over the network in plain text. \
             Set tls.certificate_file, or use a TLS proxy and set behind_tls_proxy = true"
        ))
    );
    Ok(address)
}

fn bind_listener(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind_socket = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    };
    bind_socket().with_context(|| format!("cannot listen on {address}"))
}
