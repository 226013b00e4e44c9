//! A checkpoint: a snapshot of every aggregate that has changed since the previous checkpoint.
//!
//! The snapshots are taken one after another while records are being applied, so some include
//! records after the checkpoint's `lsn`. Each stores its own last LSN, and replay skips it up to there.

use std::sync::Arc;

use docket_wal::Lsn;

use super::{IdempotencyTable, SnapshotKind, StoreReceipt};
use crate::domain::{StoreId, Timestamp, cart::CartId};

pub struct Checkpoint {
    /// The snapshots include every record through this LSN.
    pub lsn: Lsn,
    /// No snapshot includes a record after this LSN.
    pub max_snapshot_lsn: Lsn,
    pub(super) at: Timestamp,
    /// The last record in each store's feed, exactly as of `lsn`, serialized.
    pub(super) feed_heads: Vec<u8>,
    pub snapshots: Vec<Snapshot>,
}

/// One serialized aggregate.
pub enum Snapshot {
    Order(Arc<[u8]>),
    Cart(CartSnapshot),
    /// A store, and the idempotency keys that it has added since its previous snapshot.
    Store(StoreId, Vec<u8>, Arc<IdempotencyTable<StoreReceipt>>),
    /// An aggregate that the archive stores by kind and id, and does not index.
    Other(SnapshotKind, String, Vec<u8>),
}

pub struct CartSnapshot {
    pub(super) id: CartId,
    /// When the cart expires or is deleted.
    pub(super) deadline: Option<Timestamp>,
    /// `None` deletes the cart from the archive.
    pub(super) bytes: Option<Box<[u8]>>,
}

impl Checkpoint {
    /// Returns the size of everything but orders and carts.
    pub fn compute_overhead_bytes(&self) -> usize {
        let sizes = self.snapshots.iter().map(|snapshot| match snapshot {
            Snapshot::Store(_, bytes, _) | Snapshot::Other(.., bytes) => bytes.len(),
            Snapshot::Order(_) | Snapshot::Cart(_) => 0,
        });
        self.feed_heads.len() + sizes.sum::<usize>()
    }
}
