//! The state machine: all state in memory, and the one function that changes it.
//!
//! Live traffic, recovery, restore and forensics all call [`StateMachine::apply`], so replay
//! produces the state that the live server had.

use docket_wal::Lsn;
use foldhash::HashMap;

use super::{
    Aggregate, AggregateId, AlertsState, CachedOrder, CartState, Checkpoint, DirtySet, GuestOrders,
    MenuState, OrderState, OrderUpdate, Participant, Record, Snapshot, SnapshotKind, StoreState,
    StoreUpdate, TokensState,
    archive::{Archive, ArchiveError},
    codec,
};
use crate::domain::{
    CommandError, MenuId, OrderId, OrderRow, StoreId, Timestamp,
    cart::{CartId, StoreLookup},
    menu::Menu,
    store::{Store, StoreEvent},
};

/// Every aggregate that is in memory.
///
/// Menus, stores, tokens and alerts are *resident*: they are always in memory. `orders` and `carts`
/// are caches over the archive. They contain at least every open order, and every order and cart
/// that has changed after `checkpoint_lsn`.
#[derive(Debug, Default)]
pub struct StateMachine {
    pub menus: HashMap<MenuId, MenuState>,
    pub stores: HashMap<StoreId, StoreState>,
    pub orders: HashMap<OrderId, CachedOrder>,
    pub carts: HashMap<CartId, Box<CartState>>,
    pub tokens: TokensState,
    pub alerts: AlertsState,
    /// The last record in each store's feed.
    pub feed_heads: HashMap<StoreId, Lsn>,
    /// The highest row of any order.
    pub last_order_row: OrderRow,
    pub guest_orders: GuestOrders,
    /// The time of the last record applied, or of the checkpoint if none has been applied.
    pub last_record_time: Option<Timestamp>,
    /// The archive includes every record through this LSN.
    pub checkpoint_lsn: Lsn,
    pub dirty_set: DirtySet,
}

/// The error for a record with a participant that is not in memory.
#[derive(Debug, thiserror::Error)]
#[error("record {lsn} changes {kind} {id}, which does not exist")]
pub struct MissingAggregate {
    lsn: Lsn,
    kind: &'static str,
    id: String,
}

impl StateMachine {
    /// Loads the resident aggregates and the open orders, as of the checkpoint in `archive`.
    pub fn load(archive: &Archive) -> Result<StateMachine, ArchiveError> {
        let orders = archive.load_open_orders()?;
        Ok(StateMachine { orders, ..StateMachine::load_resident_state(archive)? })
    }

    /// Loads everything but orders and carts, as of the checkpoint in `archive`.
    pub fn load_resident_state(archive: &Archive) -> Result<StateMachine, ArchiveError> {
        let metadata = archive.read_metadata()?;
        let stores = archive.read_snapshots::<StoreState>(SnapshotKind::Store)?;
        let menus = archive.read_snapshots::<(MenuId, MenuState)>(SnapshotKind::Menu)?;
        Ok(StateMachine {
            menus: menus.into_iter().collect(),
            stores: stores.into_iter().map(|store| (store.id.clone(), store)).collect(),
            tokens: archive.read_snapshots(SnapshotKind::Tokens)?.pop().unwrap_or_default(),
            alerts: archive.read_snapshots(SnapshotKind::Alerts)?.pop().unwrap_or_default(),
            feed_heads: archive.read_snapshots(SnapshotKind::Feeds)?.pop().unwrap_or_default(),
            last_order_row: OrderRow(metadata.orders.last_row),
            last_record_time: metadata.checkpoint_time,
            checkpoint_lsn: metadata.checkpoint_lsn,
            // No `..`, so that the compiler asks how to load each new kind of aggregate.
            orders: Default::default(),
            carts: Default::default(),
            guest_orders: Default::default(),
            dirty_set: Default::default(),
        })
    }

    /// Applies the `record` at `lsn` to all of its participants. `size_bytes` is its encoded size.
    /// The caller first loads each participating order and cart into memory.
    pub fn apply(
        &mut self,
        lsn: Lsn,
        record: &Record,
        size_bytes: usize,
    ) -> Result<(), MissingAggregate> {
        record.iter_participants().try_for_each(|participant| {
            self.dirty_set.mark_dirty(participant, lsn);
            self.apply_to_participant(participant, lsn, record)
        })?;
        self.dirty_set.record_bytes += size_bytes;
        self.advance_position(lsn, record);
        Ok(())
    }

    /// Like [`StateMachine::apply`], but skips orders and carts, and marks nothing as dirty.
    pub fn apply_to_resident_state(
        &mut self,
        lsn: Lsn,
        record: &Record,
    ) -> Result<(), MissingAggregate> {
        use Participant::{Cart, NewOrder, Order};
        record
            .iter_participants()
            .filter(|participant| !matches!(participant, NewOrder(_) | Order(..) | Cart(..)))
            .try_for_each(|participant| self.apply_to_participant(participant, lsn, record))?;
        self.advance_position(lsn, record);
        Ok(())
    }

    fn apply_to_participant(
        &mut self,
        participant: Participant<'_>,
        lsn: Lsn,
        record: &Record,
    ) -> Result<(), MissingAggregate> {
        let build_error =
            |kind, id: &dyn ToString| MissingAggregate { lsn, kind, id: id.to_string() };
        match participant {
            Participant::NewOrder(placed) => {
                let order = CachedOrder::Decoded(OrderState::from_placed(placed, lsn, record));
                self.orders.insert(placed.details.order_id, order);
                self.last_order_row = self.last_order_row.max(placed.details.get_row());
                self.guest_orders.insert_order(lsn, &placed.details);
            }
            Participant::Order(order_id, update) => match self.orders.get_mut(&order_id) {
                Some(order) => order.decode_in_place().apply_once(update, lsn, record),
                None if matches!(update, OrderUpdate::CommandFailed(_)) => {}
                None => return Err(build_error("order", &order_id)),
            },
            Participant::Cart(cart_id, update) => {
                let cart = self.carts.get_mut(cart_id);
                cart.ok_or_else(|| build_error("cart", cart_id))?.apply_once(update, lsn, record);
            }
            Participant::Store(store_id, update) => {
                if let StoreUpdate::Changed(StoreEvent::Configured { config, .. }) = update {
                    let create_store = || StoreState::new(store_id.clone(), config.clone());
                    self.stores.entry(store_id.clone()).or_insert_with(create_store);
                }
                let store = self.stores.get_mut(store_id);
                store
                    .ok_or_else(|| build_error("store", store_id))?
                    .apply_once(update, lsn, record);
            }
            Participant::Menu(menu_id, menu) => {
                let entry = self.menus.entry(menu_id.clone());
                entry.or_insert_with(|| MenuState::new(menu.clone())).apply_once(menu, lsn, record);
            }
            Participant::Tokens(token) => self.tokens.apply_once(token, lsn, record),
            Participant::Alerts(update) => self.alerts.apply_once(update, lsn, record),
        }
        Ok(())
    }

    fn advance_position(&mut self, lsn: Lsn, record: &Record) {
        self.last_record_time = Some(record.at);
        for (store_id, _) in record.payload.list_feed_links() {
            self.feed_heads.insert(store_id.clone(), lsn);
        }
    }

    pub fn get_store(&self, store_id: &StoreId) -> Result<&StoreState, CommandError> {
        self.stores.get(store_id).ok_or_else(|| CommandError::not_found("store", store_id))
    }

    pub fn get_menu(&self, menu_id: &MenuId) -> Result<&MenuState, CommandError> {
        self.menus.get(menu_id).ok_or_else(|| CommandError::not_found("menu", menu_id))
    }

    /// Returns the last record in the feed of `store_id`, or `Lsn(0)` if the feed is empty.
    pub fn get_feed_head(&self, store_id: &StoreId) -> Lsn {
        self.feed_heads.get(store_id).copied().unwrap_or_default()
    }

    /// Returns the order with `order_id` if it is in memory and deserialized.
    pub fn find_decoded_order(&self, order_id: OrderId) -> Option<&OrderState> {
        self.orders.get(&order_id)?.as_decoded()
    }

    /// Returns a checkpoint through `lsn`, the last record applied, with no snapshots yet. Also
    /// returns the aggregates that need a snapshot.
    pub fn begin_checkpoint(&mut self, lsn: Lsn, at: Timestamp) -> (Checkpoint, DirtySet) {
        let feed_heads = codec::encode_snapshot(&self.feed_heads);
        let checkpoint =
            Checkpoint { lsn, max_snapshot_lsn: lsn, at, feed_heads, snapshots: Vec::new() };
        (checkpoint, self.dirty_set.take())
    }

    /// Serializes the aggregate with `id`. Returns `None` if it is not in memory.
    pub fn build_snapshot(&mut self, id: &AggregateId) -> Option<Snapshot> {
        Some(match id {
            AggregateId::Order(order_id) => match self.orders.get_mut(order_id)? {
                CachedOrder::Decoded(order) => order.build_snapshot(order_id),
                CachedOrder::Encoded { bytes, .. } => Snapshot::Order(bytes.clone()),
            },
            AggregateId::Cart(cart_id) => self.carts.get_mut(cart_id)?.build_snapshot(cart_id),
            AggregateId::Store(store_id) => self.stores.get_mut(store_id)?.build_snapshot(store_id),
            AggregateId::Menu(menu_id) => self.menus.get_mut(menu_id)?.build_snapshot(menu_id),
            AggregateId::Tokens => self.tokens.build_snapshot(&()),
            AggregateId::Alerts => self.alerts.build_snapshot(&()),
        })
    }

    /// Records that the archive has saved the checkpoint through `lsn`.
    pub fn finish_checkpoint(&mut self, lsn: Lsn) {
        self.checkpoint_lsn = lsn;
        self.guest_orders.remove_saved(lsn);
        for store in self.stores.values_mut() {
            store.checkpointing_keys = None;
        }
    }

    /// Removes the order with `order_id` from memory if it is closed and the archive has its current
    /// state.
    pub fn evict_order(&mut self, order_id: OrderId) {
        if let Some(order) = self.orders.get(&order_id)
            && order.is_closed()
            && order.get_last_lsn() <= self.checkpoint_lsn
        {
            self.orders.remove(&order_id);
        }
    }

    /// Removes the cart with `cart_id` from memory if the archive has its current state.
    pub fn evict_cart(&mut self, cart_id: &CartId) {
        if self.carts.get(cart_id).is_some_and(|cart| cart.last_lsn <= self.checkpoint_lsn) {
            self.carts.remove(cart_id);
        }
    }
}

impl StoreLookup for StateMachine {
    fn with_store<T>(
        &self,
        store_id: &StoreId,
        read: impl FnOnce(&Store, &Menu) -> T,
    ) -> Result<T, CommandError> {
        let store = &self.get_store(store_id)?.store;
        Ok(read(store, &self.get_menu(&store.config.menu_id)?.menu))
    }
}
