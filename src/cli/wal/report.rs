//! Prints the reports and warnings of the `docket wal` subcommands.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::{bail, ensure};
use serde::Serialize;

use crate::{
    cli::{config::DataDirectoryArgs, create_progress_bar, print_line},
    forensics::{escape_control_chars, format_count},
    storage::offline::DataDirectoryReader,
};

const MAX_READ_ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    pub directory: DataDirectoryArgs,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl ReportArgs {
    /// Opens the data directory and prints the result of `build_report`, whose second argument is
    /// the `--json` flag. Fails if the report has findings.
    ///
    /// Retries if a running server deletes a log segment while it is being read.
    pub fn print_report(
        self,
        mut build_report: impl FnMut(&mut DataDirectoryReader, bool) -> anyhow::Result<Report>,
    ) -> anyhow::Result<()> {
        let data_dir = self.directory.load_config()?.data_dir;
        let mut try_build_report = || {
            let mut reader = DataDirectoryReader::open(&data_dir, create_progress_bar())?;
            build_report(&mut reader, self.json)
        };
        for _ in 0..MAX_READ_ATTEMPTS {
            let report = match try_build_report() {
                Err(error) if is_lsn_deleted(&error) => continue,
                result => result?,
            };
            print_line(report.text)?;
            ensure!(report.finding_count == 0, format_count(report.finding_count, "finding"));
            return Ok(());
        }
        bail!(
            "the server deleted log segments during each of {MAX_READ_ATTEMPTS} attempts to read \
             them; read a backup instead"
        )
    }
}

fn is_lsn_deleted(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(docket_wal::Error::LsnDeleted { .. }))
}

/// The formatted output of a subcommand.
pub struct Report {
    text: String,
    finding_count: u64,
}

impl Report {
    pub fn from_text(text: String) -> Report {
        Report { text, finding_count: 0 }
    }

    /// Formats `value` as JSON if `is_json`, and otherwise with `Display`.
    pub fn from_value(value: &(impl Serialize + Display), is_json: bool) -> anyhow::Result<Report> {
        let text = if is_json { serde_json::to_string(value)? } else { value.to_string() };
        Ok(Report::from_text(text))
    }

    pub fn with_finding_count(self, finding_count: u64) -> Report {
        Report { finding_count, ..self }
    }
}

/// Prints each of `warnings` on a line of standard error.
pub fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        let _ = writeln!(io::stderr(), "docket: {}", escape_control_chars(warning));
    }
}
