//! The `docket wal` commands, which inspect a data directory, a copy of one, or a backup. Only
//! `repair` writes.

pub mod audit;
mod carts;
mod description;
pub mod dump;
mod format;
mod orders;
pub mod repair;
pub mod state;
pub mod stats;
mod subject;
pub mod timeline;
pub mod verify;
mod warnings;

pub use format::{escape_control_chars, format_count};
pub use subject::Subject;
pub use warnings::Warnings;
