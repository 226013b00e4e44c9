//! The command line. The exit status is 0 on success, 1 on a finding or an error, and 2 on a
//! usage error.

mod backup;
mod bench;
mod call;
mod client;
mod completions;
mod config;
mod demo;
mod environment;
mod examples;
mod input;
mod local_server;
mod output;
mod paths;
mod process;
mod reload;
mod serve;
mod wal;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser};

use self::{
    input::{UsageError, read_text_file},
    output::{DEBUG_BUILD_NOTE, create_progress_bar, print_line},
    process::{raise_descriptor_limit, register_stop_and_hangup_signals, register_stop_signals},
};

/// An order engine for food-and-drink chains
#[derive(Parser)]
#[command(name = "docket", version)]
#[command(after_help = "Exit status: 0 success, 1 error or finding, 2 usage error.")]
enum Command {
    /// Simulate a lunch rush, kill the server halfway, and verify that it recovers every order
    Demo(demo::Args),
    /// Run the server: JSON-RPC for terminals, HTTP for apps, and the console at /console
    Serve(Box<serve::Args>),
    /// Send one command to a server and print its result
    Call(call::Args),
    /// Copy a data directory, even while a server uses it. Repeated backups are incremental
    Backup(backup::BackupArgs),
    /// Create a data directory from a backup, as of any time or LSN in that backup
    Restore(backup::RestoreArgs),
    /// Inspect, verify or repair the log and the archive
    #[command(subcommand)]
    Wal(wal::Command),
    /// Measure throughput and latency, with orders or carts
    Bench(bench::Args),
    /// Print a script that completes commands, flags and methods in a shell
    Completions(completions::Args),
}

/// Returns the clap definition of every command and flag.
pub fn build_command() -> clap::Command {
    let command = config::add_defaults_to_help(Command::command());
    let command = paths::add_path_checks(command);
    examples::add_examples(command, "docket")
}

/// Runs the command that this process's arguments select, and returns its exit status.
pub fn main() -> ExitCode {
    let root_command = build_command();
    let environment_check = environment::check_variable_names(&root_command);
    // Arguments are parsed before that check is reported, so `--help` works in any environment.
    let command =
        Command::from_arg_matches(&root_command.get_matches()).unwrap_or_else(|error| error.exit());
    let result = actix::System::new().block_on(async {
        environment_check?;
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Serve(args) => serve::run(*args).await,
            Command::Call(args) => call::run(args).await,
            Command::Backup(args) => backup::run_backup(args),
            Command::Restore(args) => backup::run_restore(args),
            Command::Wal(command) => wal::run(command).await,
            Command::Bench(args) => bench::run(args).await,
            Command::Completions(args) => completions::run(args),
        }
    });
    let Err(error) = result else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "docket: {error:#}");
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}
