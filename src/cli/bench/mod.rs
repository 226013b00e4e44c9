//! `docket bench`: loads a server with orders or carts, and measures throughput and latency.

mod args;
mod connection;
mod pacer;
mod report;
mod runner;
mod terminals;
mod workload;

use anyhow::{Context, bail};

pub use self::args::Args;
use self::{connection::Target, report::Report, runner::run_benchmark};
use super::{
    DEBUG_BUILD_NOTE, local_server::LocalServer, print_line, raise_descriptor_limit,
    register_stop_and_hangup_signals,
};

pub async fn run(mut args: Args) -> anyhow::Result<()> {
    args.apply_dependent_defaults();
    args.validate()?;
    raise_descriptor_limit();
    let stop_signal = register_stop_and_hangup_signals()?;
    let report = tokio::select! {
        result = run_on_server(&args) => result?,
        () = stop_signal => bail!("interrupted"),
    };
    if args.json {
        print_line(serde_json::to_string(&report)?)?;
    } else {
        print_line(report)?;
    }
    // On standard error, so that the output of `--json` remains one JSON value.
    if let Some(note) = DEBUG_BUILD_NOTE {
        eprintln!("\n{note}");
    }
    Ok(())
}

/// Benchmarks the server at `--tcp`, or else a temporary server.
async fn run_on_server(args: &Args) -> anyhow::Result<Report> {
    if let Some(tcp_address) = &args.tcp {
        let target = Target {
            tcp_address: tcp_address.clone(),
            http_address: args.http.clone().flatten(),
            token: args.credentials.resolve_token(&args.data_dir)?,
        };
        return run_benchmark(args, &target).await;
    }
    let data_dir = tempfile::TempDir::with_prefix_in("docket-bench-", &args.scratch)
        .with_context(|| format!("cannot write in {}; see --scratch", args.scratch.display()))?;
    let mut server = LocalServer::start(data_dir.path(), &[]).await?;
    let target = Target {
        tcp_address: server.tcp_address.clone(),
        http_address: args.http.is_some().then(|| server.http_address.clone()),
        token: server.admin_token.clone(),
    };
    let result = run_benchmark(args, &target).await;
    server.kill().await?;
    result
}
