//! The state of each kind of aggregate: its domain value, its idempotency keys and its last LSN.

mod aggregate;
mod alerts;
mod cart;
mod menu;
mod order;
mod store;
mod tokens;

pub use aggregate::Aggregate;
pub use alerts::{AlertsState, SinkState};
pub use cart::CartState;
pub use menu::MenuState;
pub use order::OrderState;
pub use store::StoreState;
pub use tokens::TokensState;
