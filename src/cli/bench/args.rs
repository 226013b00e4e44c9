//! The flags of `docket bench`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::value_parser;

use crate::{
    cli::{UsageError, config::TokenArgs},
    domain::ConfigDuration,
};

const DEFAULT_MERGE_COUNT: u64 = 100_000;

#[derive(clap::Args)]
pub struct Args {
    /// The operation to repeat
    #[arg(value_enum, default_value_t = WorkloadKind::Orders)]
    pub workload: WorkloadKind,
    /// Use HTTP, with one request in flight per connection. With --tcp, pass the HTTP address
    #[arg(long, value_name = "ADDR", require_equals = true, num_args = 0..=1, conflicts_with = "depth")]
    pub http: Option<Option<String>>,
    /// Use this running server instead of a temporary one. The generated data remains in it
    #[arg(long, value_name = "ADDR")]
    pub tcp: Option<String>,
    /// The data directory of the --tcp server, from which admin.token is read
    #[arg(long, value_name = "DIR", default_value = "data", requires = "tcp")]
    pub data_dir: PathBuf,
    #[command(flatten)]
    pub credentials: TokenArgs,
    /// The parent of the temporary server's data directory, on the disk to be measured
    #[arg(long, value_name = "DIR", default_value = ".", conflicts_with = "tcp")]
    pub scratch: PathBuf,
    /// The number of connections
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u32).range(1..=20_000))]
    pub connections: u32,
    /// The maximum number of requests in flight per connection
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=256))]
    pub depth: u32,
    /// Send this many commands per second, and measure latency from each scheduled send time
    /// [default: closed loop]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub rate: Option<u32>,
    /// How long to measure
    #[arg(long, value_name = "DURATION", default_value = "8s")]
    pub duration: ConfigDuration,
    /// How long to run before measuring
    #[arg(long, value_name = "DURATION", default_value = "1s")]
    pub warmup: ConfigDuration,
    /// Measure exactly this many orders, adds, merges or reads [default for merges: 100000]
    #[arg(long, value_name = "N", conflicts_with_all = ["duration", "warmup"], value_parser = value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// The number of steps per order, out of place, pay, accept, start, ready and pickup
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = value_parser!(u8).range(1..=6))]
    pub steps: u8,
    /// The number of stores
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = value_parser!(u32).range(1..=100_000))]
    pub stores: u32,
    /// The number of subscribers to each store's feed. Also measures the latency of pushed events
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub terminals: u8,
    /// The number of lines in each order, or in each cart that is merged or read
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u8).range(1..=200))]
    pub lines: u8,
    /// The number of carts that cart-read creates before measuring
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u64).range(1..))]
    pub carts: u64,
    /// The high 64 bits of each guest's UUID; the rest is the cart's index [default: random]
    #[arg(long, value_name = "N")]
    pub salt: Option<u64>,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum WorkloadKind {
    /// Take an order from placement to pickup
    Orders,
    /// Add a line to a new guest's cart
    CartAdd,
    /// Merge a guest's cart into a member's cart; the two have one line in common
    CartMerge,
    /// Read a random one of the --carts
    CartRead,
}

impl Args {
    /// Sets the values that depend on other flags.
    pub(super) fn apply_dependent_defaults(&mut self) {
        // Each merge consumes a prefilled cart, so the count must be known in advance.
        if self.workload == WorkloadKind::CartMerge {
            self.count.get_or_insert(DEFAULT_MERGE_COUNT);
        }
        if self.http.is_some() {
            self.depth = 1;
        }
    }

    pub(super) fn validate(&self) -> anyhow::Result<()> {
        ensure!(
            self.http.as_ref().is_none_or(|address| address.is_some() == self.tcp.is_some()),
            UsageError(
                "pass --tcp ADDR and --http=ADDR for a running server, or --http alone".into()
            )
        );
        ensure!(
            !self.duration.to_duration().is_zero(),
            UsageError("--duration must be above zero".into())
        );
        Ok(())
    }
}
