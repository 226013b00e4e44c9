//! `docket demo`: simulates a lunch rush against a real server, kills the server halfway, and
//! verifies that no acknowledged order is lost.

mod acknowledged_state;
mod args;
mod audit;
mod cafes;
mod context;
mod event_consumers;
mod order;
mod order_task;
mod receiver;
mod retrying_client;
mod rush;
mod scenario;
mod supervisor;
mod visit;

use std::{path::Path, rc::Rc, time::Duration};

use anyhow::bail;
use serde_json::Value;
use tokio::{
    sync::{Notify, mpsc},
    time::sleep,
};

pub use self::args::Args;
use self::{
    cafes::{Chain, USER_OPERATED_CAFE},
    event_consumers::EventConsumers,
    supervisor::ServerSupervisor,
    visit::Visit,
};
use super::{
    DEBUG_BUILD_NOTE, local_server::LocalServer, print_line, raise_descriptor_limit,
    register_stop_and_hangup_signals,
};
use crate::{console, domain::OrderId};

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut stop_signal = std::pin::pin!(register_stop_and_hangup_signals()?);
    args.validate()?;
    let temporary_directory;
    let data_dir = match &args.data_dir {
        Some(data_dir) => data_dir,
        None => {
            temporary_directory = tempfile::TempDir::with_prefix("docket-demo-")?;
            temporary_directory.path()
        }
    };
    let (sink_setting, webhooks) = receiver::start_receiver()?;
    raise_descriptor_limit();
    let mut supervisor = ServerSupervisor::start(&args, data_dir, sink_setting).await?;
    let simulation = async {
        let chain = Rc::new(Chain::create(&supervisor.context).await?);
        print_introduction(&args, &chain, &supervisor.server)?;
        let sample_order_id = run_crash_test(&args, &chain, &mut supervisor, webhooks).await?;
        anyhow::Ok((chain, sample_order_id))
    };
    let (chain, sample_order_id) = tokio::select! {
        result = simulation => result?,
        () = &mut stop_signal => bail!("interrupted"),
    };
    if !args.exit {
        let on_start = |server: &LocalServer| print_next_steps(server, data_dir, sample_order_id);
        tokio::select! {
            result = supervisor.run_restart_loop(on_start) => result?,
            result = run_off_peak_traffic(&chain) => result?,
            () = stop_signal => {}
        }
    }
    Ok(supervisor.server.kill().await?)
}

/// Runs the rush, kills the server halfway, and audits the orders. Returns a sample order's id.
async fn run_crash_test(
    args: &Args,
    chain: &Rc<Chain>,
    supervisor: &mut ServerSupervisor<'_>,
    webhooks: mpsc::UnboundedReceiver<Value>,
) -> anyhow::Result<Option<OrderId>> {
    let halfway_signal = Notify::new();
    let restart_signal = Notify::new();
    let (consumers, mut consumer_errors) = EventConsumers::start(chain, webhooks);
    let rush_and_audit = async {
        rush::run_rush(args, chain, &halfway_signal).await?;
        restart_signal.notified().await;
        consumers.wait_until_idle().await?;
        audit::audit_orders(&chain.admin).await
    };
    let supervision = async {
        tokio::select! {
            () = halfway_signal.notified() => {}
            () = supervisor.server.wait_for_exit() => {}
        }
        supervisor.kill_and_restart().await?;
        restart_signal.notify_one();
        supervisor.run_restart_loop(|_| Ok(())).await
    };
    tokio::select! {
        result = rush_and_audit => result,
        result = supervision => result?,
        Some(error) = consumer_errors.recv() => Err(error),
    }
}

/// Starts visits at a rate that a user can follow in the console.
async fn run_off_peak_traffic(chain: &Rc<Chain>) -> anyhow::Result<!> {
    chain.end_rush().await?;
    loop {
        // Errors are ignored: the user may pause a café or change its menu, which fails a visit.
        actix::spawn(Visit::new(chain.clone(), rand::random()).run(|| ()));
        sleep(Duration::from_millis(rand::random_range(100..2000))).await;
    }
}

fn print_introduction(args: &Args, chain: &Chain, server: &LocalServer) -> std::io::Result<()> {
    print_line(format_args!(
        "{} customers are coming to {} cafés. The server is process {}. Open its console at\n  {}\n",
        args.customers,
        chain.cafes.len(),
        server.pid,
        build_console_url(server)
    ))?;
    if let Some(note) = DEBUG_BUILD_NOTE {
        print_line(format_args!("{note}\n"))?;
    }
    Ok(())
}

/// Prints commands that the user can run against `server`.
fn print_next_steps(
    server: &LocalServer,
    data_dir: &Path,
    sample_order_id: Option<OrderId>,
) -> std::io::Result<()> {
    let program = std::env::args().next().unwrap_or_default();
    let data_dir = data_dir.display();
    print_line(format_args!(
        "\nThe server runs until Ctrl-C, and customers keep coming. You operate the counter at {}:\n  \
         {}\nFrom another terminal, try:",
        USER_OPERATED_CAFE.name,
        build_console_url(server),
    ))?;
    if let Some(order_id) = sample_order_id {
        print_line(format_args!("  {program} wal timeline {order_id} --data-dir '{data_dir}'"))?;
    }
    print_line(format_args!(
        "  {program} call --tcp {} --data-dir '{data_dir}' alert.list\n  kill -9 {}",
        server.tcp_address, server.pid
    ))
}

fn build_console_url(server: &LocalServer) -> String {
    console::build_login_url(&format!("http://{}", server.http_address), &server.admin_token)
}
