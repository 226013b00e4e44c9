//! Runs `docket` and other programs as child processes.

use std::{
    path::Path,
    process::{Child, Command, Output},
};

pub const DOCKET_BINARY: &str = env!("CARGO_BIN_EXE_docket");

/// A child process that receives SIGKILL when it is dropped.
pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Returns a command that runs `name`, a tool that `tests/run` installs, in `directory`.
pub fn create_tool_command(name: &str, directory: &Path) -> Command {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools/bin").join(name);
    assert!(program.exists(), "{} is missing; run tests/run to install it", program.display());
    create_command(program.to_str().unwrap(), directory)
}

/// Runs `docket` with `arguments` in `directory`, and waits for it to exit.
pub fn run_docket(directory: &Path, arguments: &[&str]) -> Output {
    create_command(DOCKET_BINARY, directory).args(arguments).output().unwrap()
}

/// Runs `docket` with `arguments` in `directory`, and calls `assert_exit_status` on its output.
#[track_caller]
pub fn run_docket_expecting(directory: &Path, arguments: &[&str], expected_status: i32) -> String {
    assert_exit_status(run_docket(directory, arguments), expected_status)
}

/// Asserts that `output` has `expected_status`. Returns stdout if that is 0, otherwise stderr.
#[track_caller]
pub fn assert_exit_status(output: Output, expected_status: i32) -> String {
    assert_eq!(output.status.code(), Some(expected_status), "{output:?}");
    String::from_utf8(if expected_status == 0 { output.stdout } else { output.stderr }).unwrap()
}

/// Returns a command that runs `program` in `directory`, with no inherited `DOCKET_*` variable.
pub fn create_command(program: &str, directory: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("DOCKET_")) {
        command.env_remove(name);
    }
    command.current_dir(directory);
    command
}
