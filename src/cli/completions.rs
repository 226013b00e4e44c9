//! `docket completions`: a script that completes commands, flags and the methods of `docket call`.

use clap::builder::PossibleValue;
use clap_complete::Shell;

use super::{build_command, print_line};
use crate::api::COMMANDS;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // Only the script lists the methods. `docket call` accepts any method, because the server may
    // be a newer release.
    let methods = Vec::from_iter(COMMANDS.iter().map(|command| PossibleValue::new(command.name)));
    let mut root_command = build_command().mut_subcommand("call", |call_command| {
        call_command.mut_args(|argument| match argument.get_id().as_str() {
            "method" => argument.value_parser(methods.clone()),
            _ => argument,
        })
    });
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut root_command, "docket", &mut script);
    Ok(print_line(String::from_utf8(script)?.trim_end())?)
}
