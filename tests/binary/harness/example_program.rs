//! Runs the programs in `examples/`, and reads their output while they run.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
};

use super::{KillOnDrop, TEST_TIMEOUT, TestServer, create_tool_command};

/// A running program whose standard output is read line by line. Dropping it kills the program.
pub struct BackgroundProgram {
    _child: KillOnDrop,
    lines: Receiver<String>,
}

impl BackgroundProgram {
    pub fn start(command: &mut Command) -> BackgroundProgram {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        BackgroundProgram { _child: KillOnDrop(child), lines }
    }

    /// Returns the next line of standard output. Panics after `TEST_TIMEOUT`.
    pub fn read_line(&self) -> String {
        self.lines.recv_timeout(TEST_TIMEOUT).unwrap()
    }
}

/// Returns a command that runs `examples/<name>.py` in the directory of `server`.
pub fn create_example_command(name: &str, server: &TestServer) -> Command {
    let mut python = create_tool_command("python", server.directory.path());
    python.arg(format!("{}/examples/{name}.py", env!("CARGO_MANIFEST_DIR")));
    python
}
