//! Starts and signals a `docket serve` process, and reads its log.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, ExitStatus, Stdio},
    sync::mpsc::{self, Receiver},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::{DOCKET_BINARY, KillOnDrop, TEST_TIMEOUT, create_command};

/// Flags that let the kernel choose both ports.
pub const ANY_PORT_FLAGS: [&str; 2] = ["--tcp=127.0.0.1:0", "--http=127.0.0.1:0"];

/// A running `docket serve`. Dropping it sends SIGKILL.
pub struct ServerProcess {
    child: KillOnDrop,
    log: Mutex<Receiver<String>>,
    pub tcp_address: String,
    pub http_address: String,
}

impl ServerProcess {
    /// Starts a server with `flags` in `directory`. The kernel chooses the ports, unless `flags`
    /// set them.
    pub fn start(directory: &Path, flags: &[&str]) -> ServerProcess {
        let ports = [("DOCKET_TCP", "127.0.0.1:0"), ("DOCKET_HTTP", "127.0.0.1:0")];
        ServerProcess::spawn(
            create_command(DOCKET_BINARY, directory).arg("serve").envs(ports).args(flags),
        )
    }

    /// Spawns `command`, which must run `docket serve`, and waits until the server is ready.
    pub fn spawn(command: &mut Command) -> ServerProcess {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let (sender, log) = mpsc::channel();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let mut process = ServerProcess {
            child: KillOnDrop(child),
            log: log.into(),
            tcp_address: String::new(),
            http_address: String::new(),
        };
        let serving_line = process.wait_for_log(" serving ");
        let get_field = |name| {
            serving_line.split(' ').find_map(|field| field.strip_prefix(name)).unwrap().to_string()
        };
        process.tcp_address = get_field("tcp=");
        process.http_address = get_field("http=");
        process
    }

    /// Consumes log lines until one contains `text`, and returns that line.
    pub fn wait_for_log(&self, text: &str) -> String {
        let mut skipped_lines = Vec::new();
        loop {
            match self.log.lock().recv_timeout(TEST_TIMEOUT) {
                Ok(line) if line.contains(text) => return line,
                Ok(line) => skipped_lines.push(line),
                Err(_) => panic!("no log line contains {text:?}; got {skipped_lines:#?}"),
            }
        }
    }

    /// Stops the server with SIGTERM. Returns the log lines that `wait_for_log` has not consumed.
    pub fn stop_and_read_log(&mut self) -> String {
        assert!(self.terminate().success());
        Vec::from_iter(self.log.lock().iter()).join("\n")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child.0)
    }

    /// Sends SIGTERM, and waits for the process to exit.
    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(self.pid(), Signal::TERM).unwrap();
        self.child.0.wait().unwrap()
    }

    /// Returns the resident set size of the process.
    pub fn get_resident_bytes(&self) -> u64 {
        let output = Command::new("ps")
            .args(["-o", "rss=", "-p", &self.pid().to_string()])
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap().trim().parse::<u64>().unwrap() << 10
    }
}
