//! A real `redis-server` process on a loopback port.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use redis::FromRedisValue;
use serde_json::Value;
use tempfile::TempDir;

use super::create_temp_directory;

/// The default stream of a Redis sink.
pub const STREAM: &str = "docket:events";

/// A Redis server that saves only on `SAVE`. Dropping it sends SIGKILL.
pub struct Redis {
    child: Option<Child>,
    pub port: u16,
    pub directory: TempDir,
    flags: Vec<String>,
}

/// Returns an unused port below the ephemeral range, so that the kernel does not assign it to
/// another socket while its server is down.
pub fn find_unused_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| rand::random_range(10_000..26_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl Redis {
    pub fn start(flags: &[&str]) -> Redis {
        let directory = create_temp_directory();
        let flags = flags.iter().map(|flag| flag.to_string()).collect();
        let mut redis = Redis { child: None, port: find_unused_port(), directory, flags };
        redis.restart();
        redis
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = (child.kill(), child.wait());
        }
    }

    /// Starts the process on the same port and directory, and waits until it is ready.
    pub fn restart(&mut self) {
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &self.port.to_string(), "--save", ""]);
        command.args(&self.flags).current_dir(&self.directory).stdout(Stdio::piped());
        let child = self.child.insert(command.spawn().expect("tests/run installs redis-server"));
        let mut log = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        assert!(
            log.any(|line| line.contains("Ready to accept connections")),
            "Redis did not start"
        );
        std::thread::spawn(move || log.count());
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Returns the `docket serve` flag for a sink to this server, with additional `settings`.
    pub fn format_sink_flag(&self, settings: &str) -> String {
        format!(
            r#"--sink=[{{name = "events", kind = "redis", url = "{}", {settings}}}]"#,
            self.url()
        )
    }

    /// Runs one command on a new connection. The first of `arguments` is the command's name.
    pub fn query<T: FromRedisValue>(&self, arguments: &[&str]) -> T {
        let mut connection = redis::Client::open(self.url()).unwrap().get_connection().unwrap();
        redis::cmd(arguments[0]).arg(&arguments[1..]).query(&mut connection).unwrap()
    }

    /// Returns the events in `STREAM`. Asserts that each entry's id is its event's sequence.
    pub fn read_events(&self) -> Vec<Value> {
        let entries: Vec<(String, (String, String))> = self.query(&["XRANGE", STREAM, "-", "+"]);
        let mut events = Vec::new();
        for (id, (field, json)) in entries {
            let event: Value = serde_json::from_str(&json).unwrap();
            let sequence = event["sequence"].as_str().unwrap().trim_start_matches('0');
            assert_eq!((id, &*field), (format!("{sequence}-0"), "event"));
            events.push(event);
        }
        events
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}
