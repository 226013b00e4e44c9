//! Sinks deliver events to external systems. Each has a thread that tails the committed log from
//! the sink's own cursor.
//!
//! ```text
//! Shipper ──> Worker ──> OrderedDelivery ──> Sink::send    Redis
//!                   └──> WebhookDelivery                   per-subject retry queues
//! ```
//!
//! To add a kind of sink, implement `Sink` (see `sink.rs`) in a new module, and add the module to
//! `define_kinds!` in `kinds.rs`. The cursor, retries, back-off, gaps and status are shared.

mod backlog;
mod config;
pub mod cursor;
mod dead_letter;
mod delivery;
mod event_reader;
mod gap;
mod kinds;
mod log_chain;
mod ordered_delivery;
mod pending_refunds;
mod redis;
mod restored_cursor;
mod settings;
mod shipper;
mod sink;
mod status;
mod webhook;
mod worker;

pub use backlog::Backlog;
pub use config::{ConfiguredSink, SinkConfig};
pub use dead_letter::{
    DeadLetterCommand, DeadLetterResult, DiscardEvent, PreparedCommand, RetryParked,
};
pub use log_chain::LogChain;
pub use pending_refunds::PendingRefunds;
pub use restored_cursor::RestoredCursor;
pub use shipper::Shipper;
pub use status::{SinkList, SinkStatus};
