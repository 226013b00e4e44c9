//! The archive: one SQLite file that stores the checkpoint, and every order, cart and idempotency
//! key that has been evicted from memory. It outlives the log's segments, so it is primary data,
//! not a cache. `docs/internals/archive.md` describes its format.

mod bloom_filter;
mod error;
mod file;
mod generations;
mod index;
mod integrity;
mod ledger;
mod metadata;
mod overlay;
mod payment_reuse;
mod reader;
mod retention;
mod save_checkpoint;
mod schema;
mod search;
mod snapshot_rows;
mod terms;
mod writer;

pub use bloom_filter::BloomFilters;
pub use error::ArchiveError;
pub use file::ArchiveFile;
pub use generations::{Generation, TableMetadata};
pub use metadata::{ArchiveCounts, ArchiveMetadata};
pub use overlay::OrderOverlay;
pub use payment_reuse::PaymentReuse;
pub use reader::Archive;
pub use search::OrderPage;
pub use writer::ArchiveWriter;
