//! Handlers of the requests that have no actor. A write among them replaces one value and waits for
//! no other aggregate, so it needs no mailbox.

mod alerts;
mod lists;
mod menus;
mod sinks;
mod stats;
mod tokens;

pub use alerts::AlertHandler;
pub use lists::ListHandler;
pub use menus::MenuHandler;
pub use sinks::SinkHandler;
pub use stats::StatsHandler;
pub use tokens::TokenHandler;
