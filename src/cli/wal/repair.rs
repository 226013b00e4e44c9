//! `docket wal repair`: prints a repair plan, asks for confirmation, and executes the plan.

use std::io::{self, Write};

use anyhow::ensure;

use crate::{
    cli::{config::DataDirectoryArgs, create_progress_bar, print_line},
    forensics::repair::{Diagnosis, diagnose_directory},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    directory: DataDirectoryArgs,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let data_dir = args.directory.load_config()?.data_dir;
    let progress_bar = create_progress_bar();
    let originals_directory = match diagnose_directory(&data_dir, progress_bar.clone())? {
        Diagnosis::Healthy => {
            return Ok(progress_bar.suspend(|| print_line("Nothing needs repair."))?);
        }
        Diagnosis::Finished(originals_directory) => originals_directory,
        Diagnosis::Planned(repair) => {
            let is_confirmed = progress_bar.suspend(|| {
                // Not `print_line`: a broken pipe must abort the repair, since the plan is unread.
                writeln!(io::stdout(), "{}", repair.plan.join("\n"))?;
                if args.yes { Ok(true) } else { prompt_for_confirmation() }
            })?;
            ensure!(is_confirmed, "not confirmed, so nothing was changed. Type yes, or pass --yes");
            repair.execute_plan()?
        }
    };
    progress_bar.finish_and_clear();
    Ok(print_line(format_args!(
        "Repaired. The originals are in {}; delete them when you no longer need them.",
        originals_directory.display()
    ))?)
}

fn prompt_for_confirmation() -> io::Result<bool> {
    write!(io::stderr(), "Type yes to repair: ")?;
    let mut input = String::new();
    io::stdin().read_line(&mut input)?;
    Ok(input.trim().eq_ignore_ascii_case("yes"))
}
