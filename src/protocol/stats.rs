//! The JSON of statistics, and of information about the caller.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, VariantArray};

use crate::domain::{
    CallerName, Name, Role, StoreId, Timestamp,
    alert::AlertKind,
    order::{Cause, Status, TimelineEntry},
    validation::{bounded_integer, display_by_wire_name},
};

bounded_integer!(StoreLimit(u16), "a number of stores", 0, 10_000);

/// The parameters of `stats.get`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStats {
    /// Restricts `stores` to this store.
    pub store_id: Option<StoreId>,
    /// The maximum number of entries in `stores`. Defaults to 100.
    pub limit: Option<StoreLimit>,
}

/// Statistics for the whole chain and the server.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Stats {
    pub at: Timestamp,
    /// When the server started. Totals and distributions cover the time since then.
    pub started_at: Timestamp,
    /// The earliest time that `last_hour`, `rates` and `series` have data for.
    pub since: Timestamp,
    #[serde(flatten)]
    pub chain: OrderStats,
    pub totals: BTreeMap<Milestone, u64>,
    /// How long orders spent in each status before leaving it.
    pub dwell_seconds: BTreeMap<Status, Distribution>,
    /// The latency from when the engine receives a command until its durable response is sent.
    pub command_seconds: BTreeMap<CommandKind, Distribution>,
    pub sync_seconds: Distribution,
    /// The number of failed commands, by error `code`.
    pub refusals: BTreeMap<&'static str, u64>,
    pub carts: CartStats,
    pub order_lookups: LookupStats,
    pub cart_lookups: LookupStats,
    pub breaker_trips: u64,
    pub alerts: BTreeMap<AlertKind, usize>,
    /// The sequence number (LSN) of the last log record.
    pub last_record: u64,
    /// The number of records that a restart would replay.
    pub records_since_checkpoint: u64,
    /// The last 15 minutes in 5-second intervals, oldest first.
    pub series: Vec<Interval>,
    pub store_count: usize,
    /// Sorted by the number of orders lost in the last hour, then by order volume, highest first.
    pub stores: Vec<StoreStats>,
}

/// Order statistics for one store or for the whole chain.
#[derive(Debug, Serialize, JsonSchema)]
pub struct OrderStats {
    /// The current number of orders in each non-final status.
    pub open: BTreeMap<Status, u64>,
    pub last_hour: BTreeMap<Milestone, u64>,
    /// Failure rates over the last hour.
    pub rates: Rates,
}

/// Failure rates. Each is from 0 to 1, or null if no order reached that stage.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Rates {
    /// Payment failures, as a fraction of the orders that were paid or whose payment failed.
    pub payment_failure: Option<f64>,
    /// Rejections, as a fraction of the orders that were accepted, rejected or timed out.
    pub rejection: Option<f64>,
    /// Accept timeouts, as a fraction of the orders that were accepted, rejected or timed out.
    pub timeout: Option<f64>,
    /// No-shows, as a fraction of the orders that were picked up or were no-shows.
    pub no_show: Option<f64>,
}

/// The statistics of one store.
#[derive(Debug, Serialize, JsonSchema)]
pub struct StoreStats {
    pub store_id: StoreId,
    pub name: Name,
    pub paused: bool,
    pub breaker_open: bool,
    #[serde(flatten)]
    pub orders: OrderStats,
}

/// The activity in one 5-second interval.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Interval {
    pub at: Timestamp,
    pub placed: u64,
    pub completed: u64,
    /// Payment failures, rejections, accept timeouts and no-shows.
    pub lost: u64,
    pub commands: u64,
    /// The 99th percentile latency of writes to orders and carts. Null if there were none.
    pub command_p99_seconds: Option<f64>,
    pub sync_p99_seconds: Option<f64>,
}

/// Cart statistics.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CartStats {
    /// The number of carts in the archive at the last checkpoint.
    pub stored: u64,
    #[serde(flatten)]
    pub totals: CartTotals,
    pub lines_at_checkout: Distribution,
}

/// Counts of cart activity since the server started.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct CartTotals {
    pub created: u64,
    pub merged: u64,
    pub expired: u64,
    pub checked_out: u64,
    /// The number of checkouts that failed because an item was out of stock or suspended.
    pub sold_out_at_checkout: u64,
}

/// Counts of order or cart lookups, by where the order or cart was found.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct LookupStats {
    pub memory: u64,
    pub archive: u64,
    /// Lookups that found nothing, as for a new cart.
    pub nowhere: u64,
    /// The number of orders or carts that are currently in memory.
    pub in_memory: usize,
}

/// A summary of a histogram. Percentiles are accurate to 1%, and null if `count` is 0.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Distribution {
    pub count: u64,
    pub sum: f64,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    /// Each bucket's inclusive upper bound and its non-cumulative count.
    #[serde(skip)]
    pub buckets: Vec<(f64, u64)>,
}

/// A status transition that statistics count.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    JsonSchema,
    EnumCount,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Milestone {
    Placed,
    Paid,
    PaymentFailed,
    Accepted,
    Rejected,
    TimedOut,
    Completed,
    NoShow,
    Canceled,
    Refunded,
    Failed,
}

display_by_wire_name!(Milestone);

impl Milestone {
    /// Returns the milestone that `entry` reaches, if any.
    pub fn from_entry(entry: &TimelineEntry) -> Option<Milestone> {
        Some(match (entry.to, entry.cause) {
            _ if entry.from == entry.to => return None,
            (Status::PendingPayment, _) => Milestone::Placed,
            (Status::PendingStoreAccept, _) => Milestone::Paid,
            (Status::PaymentFailed, _) => Milestone::PaymentFailed,
            (Status::Accepted, _) => Milestone::Accepted,
            (Status::Completed, _) => Milestone::Completed,
            (Status::NoShow, _) => Milestone::NoShow,
            (Status::Refunded, _) => Milestone::Refunded,
            (Status::Failed, _) => Milestone::Failed,
            (_, Cause::Reject) => Milestone::Rejected,
            (_, Cause::Timeout) => Milestone::TimedOut,
            (_, Cause::Cancel) => Milestone::Canceled,
            _ => return None,
        })
    }
}

/// A group of commands with similar expected latency.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    JsonSchema,
    EnumCount,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum CommandKind {
    Place,
    Checkout,
    /// Any other write to an order.
    Order,
    /// Any other write to a cart.
    Cart,
    /// A write to a store, a menu, a token, an alert or a sink.
    Manage,
    Read,
    /// A query that lists orders or ledger entries.
    List,
}

display_by_wire_name!(CommandKind);

impl CommandKind {
    pub fn is_write(self) -> bool {
        !matches!(self, CommandKind::Read | CommandKind::List)
    }

    /// Returns whether this is a write to an order or a cart.
    pub fn is_order_or_cart_write(self) -> bool {
        self.is_write() && self != CommandKind::Manage
    }
}

/// The caller's identity, and the server's time and mode.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CallerInfo {
    pub name: CallerName,
    pub role: Role,
    pub store_id: Option<StoreId>,
    /// The server's time. It does not advance if the server is `read_only`.
    pub now: Timestamp,
    /// Whether the server shows a past state, as `docket wal serve` does.
    pub read_only: bool,
}
