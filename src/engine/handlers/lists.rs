//! Queries across aggregates: `order.list`, `ledger.list` and `store.list`.
//!
//! Only the archive indexes orders. A query reads the archive, with the unsaved orders overlaid on
//! it, so it never waits for a checkpoint.

use std::{rc::Rc, sync::Arc};

use docket_wal::Lsn;
use tokio::sync::Semaphore;

use crate::{
    domain::{
        CommandError, Identity, LocalDate, StoreId, Timestamp,
        cart::CartId,
        order::{
            ledger::{Ledger, ListLedger},
            search::ListOrders,
        },
    },
    engine::{
        Clock, Shared, archive_pool::ArchivePool, log_appender::LogAppender,
        unsaved_orders::UnsavedOrders,
    },
    protocol::outputs::StoreListOutput,
    storage::{
        StateMachine,
        archive::{Archive, ArchiveError, OrderOverlay, OrderPage},
    },
};

pub struct ListHandler {
    pub clock: Rc<dyn Clock>,
    pub state: Shared<StateMachine>,
    pub log: Rc<LogAppender>,
    pub archive: Rc<ArchivePool>,
    pub unsaved_orders: Rc<UnsavedOrders>,
    /// Has one permit for each scanner thread. A queued scan would otherwise keep its own copy of the
    /// overlay.
    pub scan_permits: Semaphore,
}

impl ListHandler {
    /// Returns every store's settings by ascending id, and the last record of any store.
    pub fn list_stores(&self) -> (StoreListOutput, Lsn) {
        let stores = &self.state.borrow().stores;
        let mut configs = Vec::from_iter(
            stores.values().map(|store| (store.id.clone(), store.store.config.clone())),
        );
        configs.sort_unstable_by(|left, right| left.0.cmp(&right.0));
        let last_lsn = stores.values().map(|store| store.last_lsn).max();
        (StoreListOutput(configs), last_lsn.unwrap_or_default())
    }

    /// Returns a page of the orders that match `query` and that `caller` may access. It completes
    /// when everything on the page is committed.
    pub async fn list_orders(&self, caller: Arc<Identity>, query: Box<ListOrders>) -> OrderPage {
        let guest_id = caller.cart_id.as_ref().and_then(CartId::get_guest_id);
        let page = self.scan_orders(move |archive, overlay| {
            archive.list_orders(&query, guest_id, |order| caller.can_access_order(order), overlay)
        });
        page.await
    }

    /// Returns a page of the ledger. It completes when everything on the page is committed.
    pub async fn list_ledger(&self, query: ListLedger) -> Result<Ledger, CommandError> {
        let position = query.cursor.as_ref().map(|cursor| cursor.0.clone());
        let as_of = position.as_ref().map_or(self.clock.now(), |(as_of, ..)| *as_of);
        let (days, dependency_lsn) = self.list_business_days(&query, as_of)?;
        let ledger = self.scan_orders(move |archive, overlay| {
            archive.read_ledger(&days, as_of, position, overlay)
        });
        let ledger = ledger.await;
        self.log.wait_for_commit(dependency_lsn).await;
        Ok(ledger)
    }

    /// Returns the business day that `query` selects at each store at time `as_of`, by ascending store
    /// id. Also returns the last record of those stores.
    fn list_business_days(
        &self,
        query: &ListLedger,
        as_of: Timestamp,
    ) -> Result<(Vec<(StoreId, LocalDate)>, Lsn), CommandError> {
        let state = self.state.borrow();
        let stores = match &query.store_id {
            Some(store_id) => vec![state.get_store(store_id)?],
            None => state.stores.values().collect(),
        };
        let mut days = Vec::from_iter(stores.iter().map(|store| {
            let day = query.business_day.unwrap_or_else(|| store.store.get_business_day(as_of));
            (store.id.clone(), day)
        }));
        days.sort_unstable();
        Ok((days, stores.iter().map(|store| store.last_lsn).max().unwrap_or_default()))
    }

    /// Runs `scan` on the archive and the unsaved orders, and waits until those orders are committed.
    async fn scan_orders<T: Send + 'static>(
        &self,
        scan: impl FnOnce(&Archive, &OrderOverlay) -> Result<T, ArchiveError> + Send + 'static,
    ) -> T {
        let permit = self.scan_permits.acquire().await;
        let overlay = self.unsaved_orders.build_overlay(&self.state).await;
        let dependency_lsn = self.unsaved_orders.get_last_lsn();
        let output = self.archive.run_scan(move |archive| scan(archive, &overlay)).await;
        drop(permit);
        self.log.wait_for_commit(dependency_lsn).await;
        output
    }
}
