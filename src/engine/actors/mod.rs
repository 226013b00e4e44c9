//! The actix actors: one for each order, cart and store that is in use.
//!
//! An actor is the only component that decides on changes to its aggregate. Commands and timeouts
//! arrive through its one mailbox, so a race between them has exactly one winner.
//!
//! # Records with several participants
//!
//! Each participant's actor decides its own share, locks its mailbox, and forwards the transaction to
//! the next. The last actor appends one record for all, and the result travels back and unlocks each
//! mailbox. Actors wait in one direction only, so they cannot deadlock: an order, a guest's cart, a
//! user's cart, then stores by ascending id. No actor stays locked during a sync.

mod cart;
mod cart_merge;
mod claims;
mod messages;
mod order;
mod order_commands;
mod registry;
mod store;
mod store_reader;
mod store_requests;
mod subscriptions;

pub use cart::{CartActor, CartDependencies};
pub use claims::OrderClaimer;
pub use messages::{
    CartMessage, CartRegistry, OrderMessage, OrderRegistry, Registries, StoreMessage, StoreRegistry,
};
pub use order::{OrderActor, OrderDependencies};
pub use store::{StoreActor, StoreDependencies, should_await_terminal};
pub use subscriptions::SubscriptionResponder;
