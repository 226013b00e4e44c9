//! Stored data: the log's records, the state machine that applies them, and the archive that keeps
//! its checkpoints.

pub mod archive;
mod cached_order;
mod checkpoint;
pub mod codec;
mod dirty_set;
mod event_context;
pub mod files;
pub mod format;
mod guest_orders;
mod idempotency;
pub mod manifest;
pub mod offline;
mod participants;
mod receipts;
mod record;
mod record_reader;
pub mod recovery;
mod replay;
mod retention_cutoff;
pub mod secrets;
mod state;
mod state_machine;

pub use cached_order::CachedOrder;
pub use checkpoint::{CartSnapshot, Checkpoint, Snapshot};
pub use dirty_set::DirtySet;
pub use event_context::{OrderEventContext, RefundDetails, RefundEventContext};
pub use guest_orders::GuestOrders;
pub use idempotency::{IdempotencyTable, KeyedRequest, ScopedKey};
pub use participants::{
    AggregateId, AlertsUpdate, CartUpdate, OrderUpdate, Participant, SnapshotKind, StoreUpdate,
};
pub use receipts::{
    CartReceipt, GuestKey, MergedGuest, OrderReceipt, PlacedReceipt, StoreKeyEntry, StoreReceipt,
};
pub use record::{ParkedEvent, PlacedOrder, Record, RecordPayload, SinkAction, SinkCommand};
pub use record_reader::RecordReader;
pub use retention_cutoff::{ClockReset, RetentionCutoff};
pub use state::{
    Aggregate, AlertsState, CartState, MenuState, OrderState, SinkState, StoreState, TokensState,
};
pub use state_machine::{MissingAggregate, StateMachine};
