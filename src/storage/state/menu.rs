//! The state of one menu.

use std::sync::Arc;

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use super::Aggregate;
use crate::{
    domain::{MenuId, menu::Menu},
    storage::{IdempotencyTable, Record, Snapshot, SnapshotKind, codec},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct MenuState {
    pub menu: Arc<Menu>,
    /// The item count of each keyed `menu.put`.
    pub keys: IdempotencyTable<usize>,
    pub last_lsn: Lsn,
}

impl MenuState {
    /// Returns the state of a menu before its first record is applied.
    pub fn new(menu: Arc<Menu>) -> MenuState {
        MenuState { menu, keys: IdempotencyTable::default(), last_lsn: Lsn::default() }
    }
}

impl Aggregate for MenuState {
    type Id = MenuId;
    type Update<'a> = &'a Arc<Menu>;

    fn get_last_lsn(&self) -> Lsn {
        self.last_lsn
    }

    fn apply(&mut self, menu: &Arc<Menu>, lsn: Lsn, record: &Record) {
        self.menu = menu.clone();
        record.store_result(&mut self.keys, || menu.items.len());
        self.last_lsn = lsn;
    }

    fn build_snapshot(&mut self, id: &MenuId) -> Snapshot {
        Snapshot::Other(SnapshotKind::Menu, id.to_string(), codec::encode_snapshot(&(id, self)))
    }
}
