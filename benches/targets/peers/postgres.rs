//! Runs the order workload on a new PostgreSQL server.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::Path,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::host::{capture_stdout, find_postgres_directory, is_root, sync_file_system};
use crate::{
    driver::{Load, Report, postgres::PostgresProtocol},
    harness::{find_unused_port, wait_until},
};

/// The server process. Dropping it performs an immediate shutdown, including the backends.
struct Postmaster(Child);

impl Drop for Postmaster {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::QUIT);
        let _ = self.0.wait();
    }
}

/// The `postgres` system account.
#[derive(Clone, Copy)]
struct Account {
    user_id: u32,
    group_id: u32,
}

fn get_postgres_account() -> Account {
    let read_id =
        |flag| capture_stdout(Command::new("id").args([flag, "postgres"])).parse().unwrap();
    Account { user_id: read_id("-u"), group_id: read_id("-g") }
}

/// Runs `load` on a server under `directory`, and asserts that every command was stored.
pub fn run_orders(directory: &Path, load: Load) -> Report {
    // PostgreSQL refuses to run as root, and its own account may have no access to `directory`.
    let account = is_root().then(get_postgres_account);
    let parent_directory = if account.is_some() { Path::new("/var/tmp") } else { directory };
    let data_directory = TempDir::new_in(parent_directory).unwrap();
    let data_path = data_directory.path();
    if let Some(Account { user_id, group_id }) = account {
        chown(data_path, Some(user_id), Some(group_id)).unwrap();
    }
    let port = find_unused_port();
    let build_command = |program: &str| {
        let mut command = Command::new(find_postgres_directory().unwrap().join(program));
        command.env_clear().current_dir(data_path).env("PGDATA", data_path);
        command.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "bench"), ("PGDATABASE", "postgres")]);
        command.env("PGPORT", port.to_string());
        if let Some(Account { user_id, group_id }) = account {
            command.uid(user_id).gid(group_id);
        }
        command
    };
    let execute_sql =
        |sql: &str| capture_stdout(build_command("psql").args(["-XqAt", "--command", sql]));

    let initdb_flags = "-U bench -A trust --locale=C -E UTF8 --no-sync";
    capture_stdout(build_command("initdb").args(initdb_flags.split(' ')));
    fs::write(data_path.join("postgresql.auto.conf"), include_str!("postgresql.conf")).unwrap();
    let _postmaster = Postmaster(build_command("postgres").stderr(Stdio::null()).spawn().unwrap());
    wait_until("PostgreSQL accepts connections", || {
        build_command("pg_isready").arg("-q").status().unwrap().success()
    });
    execute_sql(include_str!("schema.sql"));
    // Create WAL segments for the checkpoint to recycle, as a server in steady state has.
    execute_sql(
        "select pg_logical_emit_message(true, '', ''), pg_switch_wal() from generate_series(1, 24)",
    );
    execute_sql("checkpoint");
    sync_file_system(data_path);

    let report = load.run(PostgresProtocol { port });
    let event_count: u64 = execute_sql("select count(*) from outbox_events").parse().unwrap();
    assert_eq!(event_count, report.command_count, "stored and acknowledged counts differ");
    report
}
