//! The flags of `docket demo`.

use std::{
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    path::PathBuf,
};

use anyhow::{Context, ensure};

use crate::{cli::UsageError, domain::ConfigDuration};

/// A debug build uses about 20 ms of CPU time per customer, so 5,000 would take a minute or more.
const DEFAULT_CUSTOMER_COUNT: u32 = if cfg!(debug_assertions) { 500 } else { 5000 };

#[derive(clap::Args)]
pub struct Args {
    /// The number of customers
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CUSTOMER_COUNT, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pub customers: u32,
    /// The period over which customers arrive. The rush takes longer on a slow machine
    #[arg(long, value_name = "DURATION", default_value = "12s")]
    pub duration: ConfigDuration,
    /// The random seed, which determines the contents and the outcome of each order
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// Exit after the rush, instead of running until Ctrl-C
    #[arg(long)]
    pub exit: bool,
    /// A new data directory, which is kept [default: a temporary directory, deleted on exit]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The loopback address of the JSON-RPC gateway. Port 0 selects a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = parse_loopback_address)]
    pub tcp: SocketAddr,
    /// The loopback address of the HTTP API and the console
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = parse_loopback_address)]
    pub http: SocketAddr,
}

impl Args {
    /// Fails if a port is in use or `data_dir` is not empty.
    ///
    /// The server would detect a used port only after writing to `data_dir`, which the demo could
    /// then not reuse.
    pub(super) fn validate(&self) -> anyhow::Result<()> {
        let bind_address = |flag: &str, address: SocketAddr| {
            TcpListener::bind(address).with_context(|| format!("cannot listen on {flag} {address}"))
        };
        let _tcp_listener = bind_address("--tcp", self.tcp)?;
        let _http_listener = bind_address("--http", self.http)?;
        if let Some(data_dir) = &self.data_dir {
            let has_entries = data_dir.read_dir().is_ok_and(|mut entries| entries.next().is_some());
            ensure!(
                !has_entries,
                UsageError(format!(
                    "{} is not empty; expected a new directory",
                    data_dir.display()
                ))
            );
        }
        Ok(())
    }
}

fn parse_loopback_address(text: &str) -> anyhow::Result<SocketAddr> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    let address = address.context("expected a host and port such as 127.0.0.1:7421")?;
    ensure!(address.ip().is_loopback(), "expected a loopback address, because the demo has no TLS");
    Ok(address)
}
