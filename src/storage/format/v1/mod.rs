//! Format version 1, as written by release 0.1.0. The encoding is positional, so the order and the
//! types of these fields and variants must never change. Their names and their conversions follow
//! the current types.
//!
//! Converting a snapshot must give the same state as replaying the converted records that produced
//! the snapshot. So a field that version 1 lacks gets a value that can be derived from either.

mod cart;
mod order;
mod rate;
mod record;
mod snapshot;
mod store;

pub use record::Record;
pub use snapshot::*;
