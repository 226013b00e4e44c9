//! `docket wal`: the subcommands that inspect, verify and repair a data directory.

mod dump;
mod repair;
mod report;
mod serve;

use anyhow::ensure;

use self::report::{Report, ReportArgs, print_warnings};
use crate::{
    forensics::{Subject, Warnings, audit, state, stats, timeline, verify},
    storage::offline::LsnOrTime,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the history of an order or a cart: each change and failed command, with its caller
    Timeline {
        /// An order id, or a cart id such as user:1042
        id: Subject,
        #[command(flatten)]
        args: ReportArgs,
    },
    /// Print the state of an order or a cart at a given time or LSN
    State {
        /// An order id, or a cart id such as user:1042
        id: Subject,
        /// A time such as 2027-02-06T12:00:00+09:00, or an LSN [default: the end of the log]
        #[arg(long, value_name = "TIME|LSN")]
        at: Option<LsnOrTime>,
        #[command(flatten)]
        args: ReportArgs,
    },
    /// Print log records, one per line
    Dump(dump::Args),
    /// Serve the API and the console, read-only, as of a given time or LSN
    Serve(serve::Args),
    /// Print statistics of the log and the archive
    Stats(ReportArgs),
    /// Check the log and the archive for corruption
    Verify(ReportArgs),
    /// Check business invariants, and that the archive matches a replay of the log
    Audit(ReportArgs),
    /// Repair a corrupt data directory, after listing the data loss. Keeps the original files
    Repair(repair::Args),
}

/// Runs `command`. Fails, after printing the output, if it had to skip corrupt data.
pub async fn run(command: Command) -> anyhow::Result<()> {
    let mut warnings = Warnings::default();
    let result = match command {
        Command::Timeline { id, args } => args.print_report(|reader, is_json| {
            let timeline = timeline::build_timeline(reader, id.clone(), &mut warnings)?;
            Ok(Report::from_text(if is_json { timeline.to_json()? } else { timeline.to_text() }))
        }),
        Command::State { id, at, args } => args.print_report(|reader, is_json| {
            let state = state::reconstruct_state(reader, &id, at, &mut warnings)?;
            Ok(Report::from_text(if is_json { state.to_json()? } else { state.to_text() }))
        }),
        Command::Stats(args) => args.print_report(|reader, is_json| {
            Report::from_value(&stats::compute_stats(reader, &mut warnings)?, is_json)
        }),
        Command::Verify(args) => args.print_report(|reader, is_json| {
            let verification = verify::verify_directory(reader)?.report;
            let finding_count = verification.findings.len() as u64;
            Ok(Report::from_value(&verification, is_json)?.with_finding_count(finding_count))
        }),
        Command::Audit(args) => args.print_report(|reader, is_json| {
            let audit = audit::audit_directory(reader)?;
            Ok(Report::from_value(&audit, is_json)?.with_finding_count(audit.finding_count))
        }),
        Command::Dump(args) => dump::run(args, &mut warnings),
        Command::Serve(args) => serve::run(args).await,
        Command::Repair(args) => repair::run(args),
    };
    print_warnings(&warnings.0);
    result?;
    ensure!(
        warnings.0.is_empty(),
        "some stored data could not be read, so the output may be incomplete"
    );
    Ok(())
}
