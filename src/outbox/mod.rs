//! The transactional outbox: derives events from log records, and delivers them to feeds and sinks.
//!
//! Only committed records are delivered, and no consumer can block the engine.

pub mod events;
pub mod feeds;
mod sequence;
pub mod sinks;

pub use sequence::Sequence;
