//! Host setup for the comparisons: required programs, their versions, and sync latency injection.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
};

use crate::harness::{assert_exit_status, create_command};

/// The latency of a server's `fsync` and `fdatasync` calls.
#[derive(Clone, Copy, PartialEq)]
pub enum SyncLatency {
    Native,
    /// Each call returns [`SyncLatency::DELAY_MILLIS`] late, to simulate a cloud disk.
    Delayed,
}

impl SyncLatency {
    pub const DELAY_MILLIS: u32 = 2;

    /// Returns a command that runs `program` in `directory` with this latency. The spawned child is
    /// always `program` itself, so its pid can be killed and measured.
    pub fn build_command(self, program: &str, directory: &Path) -> Command {
        if self == SyncLatency::Native {
            return create_command(program, directory);
        }
        let mut strace = create_command("strace", directory);
        strace.args(["-D", "-f", "--seccomp-bpf", "-o", "/dev/null"]);
        // strace stops a thread at every system call until the thread makes a traced call. Every
        // thread calls `set_robust_list` at startup, so tracing it exempts threads that never sync.
        strace.arg("--trace=fdatasync,fsync,set_robust_list");
        strace.arg(format!("--inject=fdatasync,fsync:delay_exit={}ms", Self::DELAY_MILLIS));
        strace.arg(program);
        strace
    }
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `command`, asserts that it succeeds, and returns its trimmed standard output.
pub fn capture_stdout(command: &mut Command) -> String {
    assert_exit_status(command.output().unwrap(), 0).trim().into()
}

/// Returns PostgreSQL's `bin` directory. Debian installs one for each version, outside `PATH`.
pub fn find_postgres_directory() -> Option<PathBuf> {
    let version_directories = std::fs::read_dir("/usr/lib/postgresql").ok()?.flatten();
    version_directories
        .map(|entry| entry.path().join("bin"))
        .filter(|directory| directory.join("initdb").exists())
        .max()
}

/// Installs the Debian package of each required program that is missing.
pub fn install_missing_packages() {
    let is_on_path = |program| Command::new(program).arg("--version").output().is_ok();
    let packages = [
        ("redis-server", is_on_path("redis-server")),
        ("postgresql", find_postgres_directory().is_some()),
        ("strace", is_on_path("strace")),
        ("procps", is_on_path("ps")),
    ];
    let missing_packages = Vec::from_iter(
        packages.into_iter().filter_map(|(name, is_installed)| (!is_installed).then_some(name)),
    );
    if missing_packages.is_empty() {
        return;
    }
    for arguments in [vec!["update"], [vec!["install", "-y"], missing_packages].concat()] {
        let mut launcher = Command::new(if is_root() { "env" } else { "sudo" });
        let status = launcher.args(["apt-get", "-qq"]).args(&arguments).status().unwrap();
        assert!(status.success(), "apt-get {arguments:?} failed with {status}");
    }
}

/// Syncs the file system of `directory`, so that a run does not write back the setup's dirty pages.
pub fn sync_file_system(directory: &Path) {
    rustix::fs::syncfs(File::open(directory).unwrap()).unwrap();
}

/// Returns the Redis and PostgreSQL versions and the number of CPU cores, as a sentence.
pub fn describe_environment() -> String {
    // Both programs print their version as the third word.
    let read_version = |program: &Path| {
        let output = capture_stdout(Command::new(program).arg("--version"));
        output.split(' ').nth(2).unwrap().trim_start_matches("v=").to_string()
    };
    let redis_version = read_version(Path::new("redis-server"));
    let postgres_version = read_version(&find_postgres_directory().unwrap().join("postgres"));
    let core_count = std::thread::available_parallelism().unwrap();
    format!(
        "Redis {redis_version} and PostgreSQL {postgres_version}, on {core_count} cores shared \
         with the load generator"
    )
}
