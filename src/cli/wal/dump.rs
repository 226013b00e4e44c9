//! `docket wal dump`: prints log records.

use std::{
    io::{self, BufWriter},
    time::Duration,
};

use indicatif::ProgressBar;
use rustix::fs::FileType;

use super::report::{ReportArgs, print_warnings};
use crate::{
    cli::create_progress_bar,
    domain::{OrderId, cart::CartId},
    forensics::{
        Warnings,
        dump::{Dump, DumpFilter, DumpFormat},
    },
    storage::offline::{DataDirectoryReader, LsnOrTime},
};

const FOLLOW_POLL_INTERVAL: Duration = Duration::from_millis(100);
const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    report: ReportArgs,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print only the records of this order
    #[arg(long, value_name = "ID")]
    order: Option<uuid::Uuid>,
    /// Print only the records of this cart
    #[arg(long, value_name = "ID", value_parser = parse_cart_id)]
    cart: Option<CartId>,
    /// Print only the records of this store and its orders
    #[arg(long, value_name = "ID")]
    store: Option<String>,
    /// Start at this time or LSN
    #[arg(long, value_name = "TIME|LSN")]
    since: Option<LsnOrTime>,
    /// Stop at this time or LSN
    #[arg(long, value_name = "TIME|LSN")]
    until: Option<LsnOrTime>,
    /// Keep printing records as a server appends them
    #[arg(long, conflicts_with = "until")]
    follow: bool,
}

fn parse_cart_id(text: &str) -> Result<CartId, &'static str> {
    CartId::parse(text).ok_or("expected guest:<uuid>, user:<id> or group:<id>")
}

/// Prints the records that `args` selects, and adds any skipped corruption to `warnings`.
pub fn run(args: Args, warnings: &mut Warnings) -> anyhow::Result<()> {
    let Args { report, csv, order, cart, store, since, until, follow } = args;
    // Piped output may reach the same terminal as the progress bar, and would be mixed with it.
    let progress_bar =
        if is_stdout_a_file() && !follow { create_progress_bar() } else { ProgressBar::hidden() };
    let data_dir = report.directory.load_config()?.data_dir;
    let reader = DataDirectoryReader::open(&data_dir, progress_bar)?;
    let has_deleted_records = reader.last_deleted_lsn.0 > 0;
    if has_deleted_records
        && let Some(first_position) = reader.get_first_position()
        && since.or(until).is_some_and(|requested| requested < first_position)
    {
        print_warnings(&[format!("the log begins at {first_position}")]);
    }
    let filter = DumpFilter {
        order: order.map(OrderId),
        cart,
        store: store.as_deref().map(Into::into),
        since,
        until,
    };
    let format = if report.json {
        DumpFormat::Json
    } else if csv {
        DumpFormat::Csv
    } else {
        DumpFormat::Text
    };
    match print_records(&reader, filter, format, follow, warnings) {
        // A broken pipe, as in `docket wal dump | head`, is not an error.
        Err(error) if is_broken_pipe(&error) => Ok(()),
        result => result,
    }
}

fn print_records(
    reader: &DataDirectoryReader,
    filter: DumpFilter,
    format: DumpFormat,
    follow: bool,
    warnings: &mut Warnings,
) -> anyhow::Result<()> {
    let mut output = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout().lock());
    let mut dump = Dump::start(reader, filter, format, follow, &mut output)?;
    loop {
        dump.write_available_records(&mut output, warnings)?;
        if !follow {
            return Ok(());
        }
        print_warnings(&std::mem::take(&mut warnings.0));
        std::thread::sleep(FOLLOW_POLL_INTERVAL);
    }
}

fn is_stdout_a_file() -> bool {
    rustix::fs::fstat(io::stdout())
        .is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_file())
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
