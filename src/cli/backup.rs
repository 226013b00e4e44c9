//! `docket backup` and `docket restore`.

use std::path::PathBuf;

use indicatif::HumanBytes;

use super::{config::DataDirectoryArgs, create_progress_bar, print_line};
use crate::{backup, storage::offline::LsnOrTime};

#[derive(clap::Args)]
pub struct BackupArgs {
    #[command(flatten)]
    directory: DataDirectoryArgs,
    /// A new directory, or an existing backup to update
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The backup directory
    #[arg(long, value_name = "DIR")]
    from: PathBuf,
    #[command(flatten)]
    directory: DataDirectoryArgs,
    /// The last time or LSN to restore [default: the end of the backup]
    #[arg(long, value_name = "TIME|LSN")]
    until: Option<LsnOrTime>,
}

pub fn run_backup(args: BackupArgs) -> anyhow::Result<()> {
    let data_dir = args.directory.load_config()?.data_dir;
    let (range, copied_bytes) = backup::update_backup(&data_dir, &args.to, &create_progress_bar())?;
    Ok(print_line(format_args!(
        "Copied {}. {} can restore any point {range}.",
        HumanBytes(copied_bytes),
        args.to.display()
    ))?)
}

pub fn run_restore(args: RestoreArgs) -> anyhow::Result<()> {
    let data_dir = args.directory.load_config()?.data_dir;
    let position =
        backup::restore_backup(&args.from, &data_dir, args.until, &create_progress_bar())?;
    Ok(print_line(format_args!(
        "Restored {} to {position}.\nRefunds and sinks are held. Start the server, reconcile the \
         activity after that point, then run: docket call restore.release",
        data_dir.display()
    ))?)
}
