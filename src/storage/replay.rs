//! Runs the state machine on an archive: loads aggregates as records need them, and saves
//! checkpoints to bound memory. Startup, restore and forensics replay the log this way.

use docket_wal::Lsn;

use super::{
    CachedOrder, Checkpoint, MissingAggregate, Record, StateMachine,
    archive::{ArchiveError, ArchiveWriter},
};
use crate::domain::Timestamp;

/// The dirty set's size, in checkpoints, at which replay saves one. A running engine seldom leaves
/// a backlog this large, so startup seldom writes to the archive.
const MAX_BACKLOG_CHECKPOINTS: usize = 16;

impl StateMachine {
    /// Loads the participants of the `record` at `lsn` from `archive`, and applies it. `size_bytes`
    /// is its encoded size. Closed orders are left serialized, and open orders deserialized.
    pub fn replay_record(
        &mut self,
        lsn: Lsn,
        record: &Record,
        size_bytes: usize,
        archive: &mut ArchiveWriter,
    ) -> Result<(), ArchiveError> {
        let order_id = record.payload.get_order_id();
        if let Some(order_id) = order_id
            && !self.orders.contains_key(&order_id)
            && let Some(order) = archive.find_order(order_id)?
        {
            self.orders.insert(order_id, CachedOrder::Decoded(order));
        }
        for cart_id in record.payload.list_changed_carts() {
            if !self.carts.contains_key(cart_id) {
                self.carts.insert(cart_id.clone(), archive.find_cart(cart_id)?.unwrap_or_default());
            }
        }
        self.apply(lsn, record, size_bytes)?;
        if let Some(order) = order_id.and_then(|order_id| self.orders.get_mut(&order_id))
            && order.is_closed()
        {
            order.encode_in_place();
        }
        if self.dirty_set.get_backlog_in_checkpoints() >= MAX_BACKLOG_CHECKPOINTS {
            archive.save_checkpoint(&self.take_checkpoint(lsn, record.at))?;
            while archive.rebuild_bloom_filters()? {}
        }
        Ok(())
    }

    /// Returns a checkpoint through `lsn`, the last record applied, and evicts the closed orders and
    /// the carts in it. The caller must save the checkpoint before it replays another record.
    pub fn take_checkpoint(&mut self, lsn: Lsn, at: Timestamp) -> Checkpoint {
        let (mut checkpoint, dirty_set) = self.begin_checkpoint(lsn, at);
        checkpoint.snapshots.extend(dirty_set.iter().filter_map(|id| self.build_snapshot(&id)));
        self.finish_checkpoint(lsn);
        dirty_set.orders.iter().for_each(|order_id| self.evict_order(*order_id));
        dirty_set.carts.iter().for_each(|cart_id| self.evict_cart(cart_id));
        checkpoint
    }
}

impl From<MissingAggregate> for ArchiveError {
    fn from(error: MissingAggregate) -> ArchiveError {
        ArchiveError::Corrupt(error.to_string())
    }
}
