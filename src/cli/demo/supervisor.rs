//! Starts, kills and restarts the demo's server, and verifies its state after each restart.

use std::{path::Path, rc::Rc, time::Duration};

use anyhow::Context;
use tokio::time::{Instant, sleep};

use super::{args::Args, audit, context::DemoContext, retrying_client::RetryingClient};
use crate::{
    cli::{DEBUG_BUILD_NOTE, local_server::LocalServer, print_line},
    storage::secrets::generate_secret,
};

/// Long enough that many calls fail and are retried.
const OUTAGE_DURATION: Duration = Duration::from_millis(300);

pub struct ServerSupervisor<'a> {
    pub server: LocalServer,
    pub context: Rc<DemoContext>,
    settings: ServerSettings<'a>,
}

/// The settings that stay the same across restarts.
struct ServerSettings<'a> {
    data_dir: &'a Path,
    jwt_secret: String,
    sink_setting: String,
}

impl<'a> ServerSupervisor<'a> {
    /// Starts a server on `data_dir`, at the addresses in `args`, with `sink_setting` as `--sink`.
    pub async fn start(
        args: &Args,
        data_dir: &'a Path,
        sink_setting: String,
    ) -> anyhow::Result<ServerSupervisor<'a>> {
        let settings = ServerSettings { data_dir, jwt_secret: generate_secret(), sink_setting };
        let server = settings.start_server(&args.tcp.to_string(), &args.http.to_string()).await?;
        let context = Rc::new(DemoContext::new(&server, &settings.jwt_secret)?);
        Ok(ServerSupervisor { server, context, settings })
    }

    /// Sends SIGKILL, and restarts the server after `OUTAGE_DURATION`.
    pub async fn kill_and_restart(&mut self) -> anyhow::Result<()> {
        self.server.kill().await?;
        print_line(format_args!("      kill -9 {}", self.server.pid))?;
        sleep(OUTAGE_DURATION).await;
        self.restart_server().await
    }

    /// Restarts the server whenever it exits, which happens if the user kills it. Calls `on_start`
    /// for the current server, and again after each restart.
    pub async fn run_restart_loop(
        &mut self,
        on_start: impl Fn(&LocalServer) -> std::io::Result<()>,
    ) -> anyhow::Result<!> {
        loop {
            on_start(&self.server)?;
            self.server.wait_for_exit().await;
            self.restart_server().await?;
        }
    }

    /// Fails if the new server lacks an order that was acknowledged before the restart.
    async fn restart_server(&mut self) -> anyhow::Result<()> {
        let start_time = Instant::now();
        let receipts = self.context.acknowledged.borrow().list_receipts();
        // The addresses are reused, so that clients and an open console can reconnect.
        let LocalServer { tcp_address, http_address, .. } = &self.server;
        self.server = self.settings.start_server(tcp_address, http_address).await?;
        let restart_millis = start_time.elapsed().as_millis();
        let admin = RetryingClient::with_token(&self.context, &self.context.admin_token);
        let orders = audit::verify_acknowledged_orders(&admin, receipts)
            .await
            .context("verification failed after the restart")?;
        let build_label = if DEBUG_BUILD_NOTE.is_some() { " (debug build)" } else { "" };
        Ok(print_line(format_args!(
            "      Serving again in {restart_millis} ms{build_label}, with all {} acknowledged \
             orders intact.",
            orders.len()
        ))?)
    }
}

impl ServerSettings<'_> {
    async fn start_server(
        &self,
        tcp_address: &str,
        http_address: &str,
    ) -> anyhow::Result<LocalServer> {
        let mut variables = vec![
            ("DOCKET_TCP", tcp_address),
            ("DOCKET_HTTP", http_address),
            // Short, so that the orders that are meant to time out do not prolong the rush.
            ("DOCKET_RESTART_GRACE", "1s"),
            ("DOCKET_AUTH_JWT_HS256_SECRET", &self.jwt_secret),
            ("DOCKET_SINK", &self.sink_setting),
            // All simulated guests have the same IP address.
            ("DOCKET_LIMITS_NEW_GUESTS_PER_MINUTE", "1000000"),
        ];
        if cfg!(debug_assertions) {
            // Recovery scans the unused part of the last segment, which takes an unoptimised build
            // about a second at the default size.
            variables.push(("DOCKET_LOG_SEGMENT_SIZE", "4MiB"));
        }
        LocalServer::start(self.data_dir, &variables).await
    }
}
