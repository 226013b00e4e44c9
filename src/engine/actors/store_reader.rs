//! Reads stores and menus for a cart, and tracks the records that the cart's response depends on.

use std::cell::Cell;

use docket_wal::Lsn;

use crate::{
    domain::{CommandError, StoreId, cart::StoreLookup, menu::Menu, store::Store},
    storage::StateMachine,
};

pub struct StoreReader<'a> {
    pub state: &'a StateMachine,
    /// Raised to the last record of each store and menu that is read.
    pub dependency_lsn: &'a Cell<Lsn>,
}

impl StoreLookup for StoreReader<'_> {
    fn with_store<T>(
        &self,
        store_id: &StoreId,
        read: impl FnOnce(&Store, &Menu) -> T,
    ) -> Result<T, CommandError> {
        let store = self.state.get_store(store_id)?;
        let menu = self.state.get_menu(&store.store.config.menu_id)?;
        self.dependency_lsn.update(|lsn| lsn.max(store.last_lsn).max(menu.last_lsn));
        Ok(read(&store.store, &menu.menu))
    }
}
