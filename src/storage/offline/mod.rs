//! Read-only access to a data directory, a copy of one, or a backup, with or without a running
//! server.

mod directory_reader;
mod position;
mod prefetch;
mod rebuild;
mod record_scanner;

pub use directory_reader::DataDirectoryReader;
pub use position::{LogPosition, LsnOrTime};
pub use prefetch::prefetch_items;
pub use record_scanner::{DecodedRecord, RecordScanner, ScanItem};
