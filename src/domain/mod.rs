//! Business rules. This module uses no socket, clock or actor: callers pass in the time and ids.
//!
//! Each aggregate (order, cart, store) has `decide` functions, which validate a command and return
//! events, and an `apply` function, which updates the state without validation. The log stores the
//! events, so their fields and variants are part of the stored format: see `storage::format`.

pub mod alert;
mod caller;
pub mod cart;
pub mod cursor;
mod error;
mod identity;
mod ids;
pub mod menu;
mod money;
pub mod order;
mod pricing;
pub mod store;
pub mod tax;
mod text;
mod time;
pub mod token;
pub mod validation;
mod zone;

pub use caller::{Caller, Role};
pub use error::{CommandError, PriceIncrease};
pub use identity::Identity;
pub use ids::{OrderId, OrderRow, RefundId, TokenId};
pub use money::{Count, Currency, Delta, Money, Quantity};
pub use tax::Rate;
pub use text::*;
pub use time::{ConfigDuration, DAY, LocalDate, RetentionPeriod, TimeOfDay, Timestamp};
pub use zone::Zone;
