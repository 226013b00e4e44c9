//! Runs `docket serve` in a child process, for the demo and the benchmark.

use std::{path::Path, process::Stdio};

use anyhow::{Context, bail};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr, ChildStdin, Command},
};

use crate::storage::secrets::ADMIN_TOKEN;

type LogLines = Lines<BufReader<ChildStderr>>;

/// A server process, which is killed when this value is dropped.
pub struct LocalServer {
    child: Child,
    /// The server exits when this pipe closes, so it does not outlive a parent that is killed.
    _stdin: Option<ChildStdin>,
    pub pid: u32,
    pub tcp_address: String,
    pub http_address: String,
    pub admin_token: String,
}

impl LocalServer {
    /// Starts a server on `data_dir`, and returns when it has replayed its log and is serving.
    ///
    /// The server uses free ports and default settings, unless the environment `variables`
    /// override them. It inherits no `DOCKET_*` variable.
    pub async fn start(data_dir: &Path, variables: &[(&str, &str)]) -> anyhow::Result<LocalServer> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--until-stdin-ends"]);
        command.arg("--data-dir").arg(data_dir);
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"DOCKET_") {
                command.env_remove(name);
            }
        }
        command.envs([("DOCKET_TCP", "127.0.0.1:0"), ("DOCKET_HTTP", "127.0.0.1:0")]);
        command.envs(variables.iter().copied());
        // A separate process group does not receive the Ctrl-C that is meant for this process.
        command.process_group(0).kill_on_drop(true).stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot start a server process")?;
        let pid = child.id().expect("a child that has not been awaited has a pid");
        let stdin = child.stdin.take();
        let stderr = child.stderr.take().expect("the child's stderr is piped");
        let mut log_lines = BufReader::new(stderr).lines();
        let (tcp_address, http_address) = read_listener_addresses(&mut log_lines).await?;
        actix::spawn(forward_warnings(log_lines));
        let admin_token = ADMIN_TOKEN.read(data_dir)?;
        Ok(LocalServer { child, _stdin: stdin, pid, tcp_address, http_address, admin_token })
    }

    /// Sends SIGKILL, and waits for the process to exit.
    pub async fn kill(&mut self) -> std::io::Result<()> {
        self.child.kill().await
    }

    pub async fn wait_for_exit(&mut self) {
        let _ = self.child.wait().await;
    }
}

/// Reads `log_lines` up to the line that reports the TCP and HTTP addresses, and returns both.
async fn read_listener_addresses(log_lines: &mut LogLines) -> anyhow::Result<(String, String)> {
    let mut last_line = String::new();
    while let Some(line) = log_lines.next_line().await? {
        let find_field =
            |prefix| line.split(' ').find_map(|word| word.strip_prefix(prefix)).map(String::from);
        if let Some(addresses) = find_field("tcp=").zip(find_field("http=")) {
            return Ok(addresses);
        }
        last_line = line;
    }
    bail!("the server did not start: {last_line}")
}

/// Copies `log_lines` to this process's standard error, except those at the `INFO` level.
async fn forward_warnings(mut log_lines: LogLines) {
    while let Ok(Some(line)) = log_lines.next_line().await {
        if !line.contains(" INFO ") {
            eprintln!("{line}");
        }
    }
}
