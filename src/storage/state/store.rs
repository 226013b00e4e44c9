//! The state of one store.

use std::{mem, sync::Arc};

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::{
    domain::{
        StoreId,
        store::{Store, StoreConfig},
    },
    storage::{IdempotencyTable, Record, Snapshot, StoreReceipt, StoreUpdate, codec},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct StoreState {
    pub id: StoreId,
    pub store: Store,
    /// The keys added since the last snapshot. The archive has the older keys in their own table.
    #[serde(skip)]
    pub keys: IdempotencyTable<StoreReceipt>,
    /// The keys in the last snapshot, until its checkpoint is saved.
    #[serde(skip)]
    pub checkpointing_keys: Option<Arc<IdempotencyTable<StoreReceipt>>>,
    pub last_lsn: Lsn,
}

impl StoreState {
    /// Returns the state of a store before its first record is applied.
    pub fn new(id: StoreId, config: Arc<StoreConfig>) -> StoreState {
        StoreState {
            id,
            store: Store::new(config),
            keys: IdempotencyTable::default(),
            checkpointing_keys: None,
            last_lsn: Lsn::default(),
        }
    }
}

impl Aggregate for StoreState {
    type Id = StoreId;
    type Update<'a> = StoreUpdate<'a>;

    fn get_last_lsn(&self) -> Lsn {
        self.last_lsn
    }

    fn apply(&mut self, update: StoreUpdate<'_>, lsn: Lsn, record: &Record) {
        match update {
            StoreUpdate::Changed(event) => {
                self.store.apply(event);
                let build_receipt = || StoreReceipt::Changed(Box::new(event.clone()));
                record.store_result(&mut self.keys, build_receipt);
            }
            StoreUpdate::OrderPlaced(placed) => {
                self.store.apply_placed(&placed.details, placed.slot_cutoff);
                record.store_result(&mut self.keys, || StoreReceipt::Placed(placed.to_receipt()));
            }
            StoreUpdate::OrderCheckedOut(placed) => {
                self.store.apply_placed(&placed.details, placed.slot_cutoff);
            }
            StoreUpdate::SideEffects(events) => {
                events.iter().for_each(|event| self.store.apply(event));
            }
        }
        self.last_lsn = lsn;
    }

    /// Moves `keys` to `checkpointing_keys`.
    fn build_snapshot(&mut self, id: &StoreId) -> Snapshot {
        let keys = Arc::new(mem::take(&mut self.keys));
        self.checkpointing_keys = Some(keys.clone());
        Snapshot::Store(id.clone(), codec::encode_snapshot(self), keys)
    }
}
