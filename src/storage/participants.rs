//! The aggregates that a record changes, and each one's share of the change.
//!
//! [`RecordPayload::decompose`] is the only place that maps a payload to its participants. It has no
//! catch-all arm, and every other function here is derived from it.

use std::{slice, sync::Arc};

use docket_wal::Lsn;

use super::{MergedGuest, PlacedOrder, Record, RecordPayload, SinkCommand};
use crate::domain::{
    MenuId, OrderId, OrderRow, StoreId, Timestamp,
    cart::{CartChange, CartId, MergeChange},
    menu::Menu,
    order::{FailedCommand, OrderChange},
    store::StoreEvent,
    token::Token,
};

/// An aggregate that a record changes, with the update that it applies.
#[derive(Clone, Copy)]
pub enum Participant<'a> {
    NewOrder(&'a PlacedOrder),
    Order(OrderId, OrderUpdate<'a>),
    Cart(&'a CartId, CartUpdate<'a>),
    Store(&'a StoreId, StoreUpdate<'a>),
    Menu(&'a MenuId, &'a Arc<Menu>),
    Tokens(&'a Token),
    Alerts(AlertsUpdate<'a>),
}

/// Identifies an aggregate of any kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AggregateId {
    Order(OrderId),
    Cart(CartId),
    Store(StoreId),
    Menu(MenuId),
    Tokens,
    Alerts,
}

/// The `kind` column of the archive's table `state`, whose rows are all loaded at startup. The discriminants are
/// part of the stored format.
#[derive(Clone, Copy)]
pub enum SnapshotKind {
    Metadata = 0,
    Menu = 1,
    Store = 2,
    Tokens = 3,
    Alerts = 4,
    Feeds = 5,
}

/// An existing order's share of a record.
#[derive(Clone, Copy)]
pub enum OrderUpdate<'a> {
    /// `previous_lsn` is the record that last changed the order.
    Changed { change: &'a OrderChange, previous_lsn: Lsn },
    /// The order may not exist.
    CommandFailed(&'a FailedCommand),
}

/// A cart's share of a record.
#[derive(Clone, Copy)]
pub enum CartUpdate<'a> {
    Edited(&'a CartChange),
    CheckedOut(&'a CartChange, &'a [PlacedOrder]),
    /// The user's side of a merge.
    MergeTarget(&'a MergeChange, Option<&'a MergedGuest>),
    /// The guest's side of a merge.
    MergeSource(&'a MergeChange),
    /// An unpaid order has ended, and returns its lines.
    LinesRestored(&'a CartChange),
    Expired {
        keep_keys_until: Option<Timestamp>,
    },
    Deleted,
}

/// A store's share of a record.
#[derive(Clone, Copy)]
pub enum StoreUpdate<'a> {
    /// The store was the target of a command, other than `order.place`.
    Changed(&'a StoreEvent),
    /// The store was the target of `order.place`.
    OrderPlaced(&'a PlacedOrder),
    /// A cart was the target of a checkout that placed an order at the store.
    OrderCheckedOut(&'a PlacedOrder),
    /// An order was the target of a command that has side effects on the store.
    SideEffects(&'a [StoreEvent]),
}

/// What the alerts aggregate applies in addition to [`Record::alerts`].
#[derive(Clone, Copy)]
pub enum AlertsUpdate<'a> {
    /// Another aggregate was the target of the command.
    SideEffects,
    /// The alerts were the target of the command.
    Changed,
    ClockReset {
        last_order_row: OrderRow,
    },
    Sink(&'a SinkCommand),
}

/// The result of [`RecordPayload::decompose`].
#[derive(Default)]
struct PayloadParts<'a> {
    /// Every participant, except new orders and the stores of a checkout.
    participants: [Option<Participant<'a>>; 3],
    placed_orders: &'a [PlacedOrder],
    is_checkout: bool,
    /// The store that the record is about, unless the record places orders.
    store_id: Option<&'a StoreId>,
    /// The previous record in the feed of `store_id`, if this record is in that feed.
    previous_feed_lsn: Option<Lsn>,
}

impl Record {
    /// Returns every aggregate that the record changes, once each.
    pub fn iter_participants(&self) -> impl Iterator<Item = Participant<'_>> {
        let is_alerts = |participant| matches!(participant, Participant::Alerts(_));
        let has_side_effects =
            !self.alerts.is_empty() && !self.payload.iter_participants().any(is_alerts);
        let alerts = has_side_effects.then_some(Participant::Alerts(AlertsUpdate::SideEffects));
        self.payload.iter_participants().chain(alerts)
    }
}

impl RecordPayload {
    #[inline]
    fn decompose(&self) -> PayloadParts<'_> {
        let from_participant = |participant| PayloadParts {
            participants: [Some(participant), None, None],
            ..PayloadParts::default()
        };
        match self {
            RecordPayload::Menu { menu_id, menu } => {
                from_participant(Participant::Menu(menu_id, menu))
            }
            RecordPayload::Store { store_id, event, previous_feed_lsn } => PayloadParts {
                store_id: Some(store_id),
                previous_feed_lsn: *previous_feed_lsn,
                ..from_participant(Participant::Store(store_id, StoreUpdate::Changed(event)))
            },
            RecordPayload::Placed(placed) => {
                let update = StoreUpdate::OrderPlaced(placed);
                PayloadParts {
                    placed_orders: slice::from_ref(placed),
                    ..from_participant(Participant::Store(&placed.details.store_id, update))
                }
            }
            RecordPayload::Order { order_id, change, event_context, store_events, cart_change } => {
                let store_id = &event_context.store_id;
                let previous_lsn = event_context.previous_order_lsn;
                let order =
                    Participant::Order(*order_id, OrderUpdate::Changed { change, previous_lsn });
                let cart = cart_change.as_deref().map(|(cart_id, change)| {
                    Participant::Cart(cart_id, CartUpdate::LinesRestored(change))
                });
                let store = store_events
                    .as_deref()
                    .map(|events| Participant::Store(store_id, StoreUpdate::SideEffects(events)));
                PayloadParts {
                    participants: [Some(order), cart, store],
                    store_id: Some(store_id),
                    previous_feed_lsn: event_context.previous_feed_lsn,
                    ..PayloadParts::default()
                }
            }
            RecordPayload::CommandFailed { order_id, store_id, failed_command } => {
                let update = OrderUpdate::CommandFailed(failed_command);
                PayloadParts {
                    store_id: store_id.as_ref(),
                    ..from_participant(Participant::Order(*order_id, update))
                }
            }
            RecordPayload::Cart { cart_id, change } => {
                from_participant(Participant::Cart(cart_id, CartUpdate::Edited(change)))
            }
            RecordPayload::CartExpired { cart_id, keep_keys_until } => {
                let update = CartUpdate::Expired { keep_keys_until: *keep_keys_until };
                from_participant(Participant::Cart(cart_id, update))
            }
            RecordPayload::CartDeleted { cart_id } => {
                from_participant(Participant::Cart(cart_id, CartUpdate::Deleted))
            }
            RecordPayload::Merged { cart_id, guest_cart_id, merged, guest } => {
                let target =
                    Participant::Cart(cart_id, CartUpdate::MergeTarget(merged, guest.as_ref()));
                let source = Participant::Cart(guest_cart_id, CartUpdate::MergeSource(merged));
                PayloadParts {
                    participants: [Some(target), Some(source), None],
                    ..PayloadParts::default()
                }
            }
            RecordPayload::CheckedOut { cart_id, change, orders } => PayloadParts {
                placed_orders: orders,
                is_checkout: true,
                ..from_participant(Participant::Cart(
                    cart_id,
                    CartUpdate::CheckedOut(change, orders),
                ))
            },
            RecordPayload::Token(token) => from_participant(Participant::Tokens(token)),
            RecordPayload::Alerts => from_participant(Participant::Alerts(AlertsUpdate::Changed)),
            &RecordPayload::ClockReset { last_order_row } => {
                from_participant(Participant::Alerts(AlertsUpdate::ClockReset { last_order_row }))
            }
            RecordPayload::Sink(command) => {
                from_participant(Participant::Alerts(AlertsUpdate::Sink(command)))
            }
        }
    }

    /// Returns the aggregates that the payload changes, starting with the command's target.
    pub fn iter_participants(&self) -> impl Iterator<Item = Participant<'_>> {
        let parts = self.decompose();
        let checked_out_orders = if parts.is_checkout { parts.placed_orders } else { &[] };
        let checkout_stores = checked_out_orders.iter().map(|placed| {
            Participant::Store(&placed.details.store_id, StoreUpdate::OrderCheckedOut(placed))
        });
        let new_orders = parts.placed_orders.iter().map(Participant::NewOrder);
        parts.participants.into_iter().flatten().chain(checkout_stores).chain(new_orders)
    }

    /// Returns the orders that the record creates.
    pub fn get_placed_orders(&self) -> &[PlacedOrder] {
        self.decompose().placed_orders
    }

    /// Returns the id and the update of the existing order that is a participant, if any.
    pub fn find_order_update(&self) -> Option<(OrderId, OrderUpdate<'_>)> {
        self.iter_participants().find_map(|participant| match participant {
            Participant::Order(order_id, update) => Some((order_id, update)),
            _ => None,
        })
    }

    /// Returns the id of the existing order that is a participant, if any.
    pub fn get_order_id(&self) -> Option<OrderId> {
        self.find_order_update().map(|(order_id, _)| order_id)
    }

    /// Returns the id and the update of each cart that is a participant.
    pub fn list_cart_updates(&self) -> impl Iterator<Item = (&CartId, CartUpdate<'_>)> {
        self.iter_participants().filter_map(|participant| match participant {
            Participant::Cart(cart_id, update) => Some((cart_id, update)),
            _ => None,
        })
    }

    /// Returns the update of the cart with `cart_id`, if that cart is a participant.
    pub fn find_cart_update(&self, cart_id: &CartId) -> Option<CartUpdate<'_>> {
        self.list_cart_updates().find(|(id, _)| *id == cart_id).map(|(_, update)| update)
    }

    /// Returns the ids of the carts that are participants.
    pub fn list_changed_carts(&self) -> impl Iterator<Item = &CartId> {
        self.list_cart_updates().map(|(cart_id, _)| cart_id)
    }

    /// Returns the store events in the record. At most one store has events in a record.
    pub fn get_store_events(&self) -> &[StoreEvent] {
        let events = self.iter_participants().find_map(|participant| match participant {
            Participant::Store(_, update) => Some(update.get_events()),
            _ => None,
        });
        events.unwrap_or_default()
    }

    /// Returns the stores that the record is about, including those that it does not change.
    pub fn list_related_stores(&self) -> impl Iterator<Item = &StoreId> {
        let parts = self.decompose();
        let order_stores = parts.placed_orders.iter().map(|placed| &placed.details.store_id);
        parts.store_id.into_iter().chain(order_stores)
    }

    /// Returns each store whose feed contains the record, with the previous record in that feed. A
    /// subscriber that resumes follows these back-pointers.
    pub fn list_feed_links(&self) -> impl Iterator<Item = (&StoreId, Lsn)> {
        let parts = self.decompose();
        let order_links = parts
            .placed_orders
            .iter()
            .filter_map(|placed| Some((&placed.details.store_id, placed.previous_feed_lsn?)));
        parts.store_id.zip(parts.previous_feed_lsn).into_iter().chain(order_links)
    }

    /// Sets each back-pointer that [`RecordPayload::list_feed_links`] returns to
    /// `get_feed_head(store_id)`.
    pub fn set_feed_links(&mut self, get_feed_head: impl Fn(&StoreId) -> Lsn) {
        let set_link = |store_id: &StoreId, link: &mut Option<Lsn>| {
            if let Some(previous_lsn) = link {
                *previous_lsn = get_feed_head(store_id);
            }
        };
        let set_order_link = |placed: &mut PlacedOrder| {
            set_link(&placed.details.store_id, &mut placed.previous_feed_lsn);
        };
        match self {
            RecordPayload::Store { store_id, previous_feed_lsn, .. } => {
                set_link(store_id, previous_feed_lsn);
            }
            RecordPayload::Order { event_context, .. } => {
                set_link(&event_context.store_id, &mut event_context.previous_feed_lsn);
            }
            RecordPayload::Placed(placed) => set_order_link(placed),
            RecordPayload::CheckedOut { orders, .. } => orders.iter_mut().for_each(set_order_link),
            _ => assert!(self.list_feed_links().next().is_none(), "cannot link {self:?} to a feed"),
        }
    }
}

impl Participant<'_> {
    pub fn to_aggregate_id(self) -> AggregateId {
        match self {
            Participant::NewOrder(placed) => AggregateId::Order(placed.details.order_id),
            Participant::Order(order_id, _) => AggregateId::Order(order_id),
            Participant::Cart(cart_id, _) => AggregateId::Cart(cart_id.clone()),
            Participant::Store(store_id, _) => AggregateId::Store(store_id.clone()),
            Participant::Menu(menu_id, _) => AggregateId::Menu(menu_id.clone()),
            Participant::Tokens(_) => AggregateId::Tokens,
            Participant::Alerts(_) => AggregateId::Alerts,
        }
    }
}

impl<'a> CartUpdate<'a> {
    /// Returns the change to the cart's lines, or `None` if the cart expires or is deleted.
    pub fn get_change(self) -> Option<&'a CartChange> {
        match self {
            CartUpdate::Edited(change)
            | CartUpdate::CheckedOut(change, _)
            | CartUpdate::LinesRestored(change) => Some(change),
            CartUpdate::MergeTarget(merge, _) => Some(&merge.member),
            CartUpdate::MergeSource(merge) => Some(&merge.guest),
            CartUpdate::Expired { .. } | CartUpdate::Deleted => None,
        }
    }
}

impl<'a> StoreUpdate<'a> {
    fn get_events(self) -> &'a [StoreEvent] {
        match self {
            StoreUpdate::Changed(event) => slice::from_ref(event),
            StoreUpdate::SideEffects(events) => events,
            StoreUpdate::OrderPlaced(_) | StoreUpdate::OrderCheckedOut(_) => &[],
        }
    }
}
