//! The archive's metadata row, which every write transaction rewrites.

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::generations::TableMetadata;
use crate::domain::Timestamp;

/// The position of the last checkpoint, and the counters and index generations of each table.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ArchiveMetadata {
    /// The id of the log that the archive belongs to.
    pub log_id: u128,
    /// Replay starts at the record after this LSN.
    pub checkpoint_lsn: Lsn,
    /// No snapshot includes the effect of a record after this LSN.
    pub max_snapshot_lsn: Lsn,
    /// `None` before the first checkpoint.
    pub checkpoint_time: Option<Timestamp>,
    pub(in crate::storage) orders: TableMetadata,
    pub(in crate::storage) carts: TableMetadata,
    pub(in crate::storage) keys: TableMetadata,
    pub(in crate::storage) open_order_count: usize,
    /// For each order id epoch, the largest amount by which an id's timestamp exceeds its order's
    /// `placed_at`. A search by time widens its row range by this amount.
    pub(in crate::storage) max_id_skews_ms: Vec<i64>,
    /// The latest retention cutoff. No order that changed at or after this time has been deleted,
    /// unless `deleted_through_lsn` covers it.
    pub deleted_before: Option<Timestamp>,
    /// An order whose last record is at or before this LSN may have been deleted, regardless of
    /// its timestamps.
    pub deleted_through_lsn: Lsn,
}

/// The number of items of each type in the archive.
#[derive(Clone, Copy, Serialize)]
pub struct ArchiveCounts {
    pub orders: u64,
    pub open_orders: usize,
    pub carts: u64,
    pub keys: u64,
}

impl ArchiveMetadata {
    pub fn get_counts(&self) -> ArchiveCounts {
        ArchiveCounts {
            orders: self.orders.item_count,
            open_orders: self.open_order_count,
            carts: self.carts.item_count,
            keys: self.keys.item_count,
        }
    }
}
