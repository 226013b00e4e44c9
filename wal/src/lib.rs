//! A write-ahead log of opaque records, stored in zero-filled segment files.
//!
//! [`Log::open`] runs recovery and returns the append handle. A writer thread writes and syncs all
//! records that were flushed since its last sync as one batch, then advances the commit watermark.
//! A record at or below the watermark survives any crash, and [`LogReader`] returns only those.
//!
//! `docs/internals/log.md` describes the byte layout and the assumptions about the disk.

mod copy;
mod disk;
mod end_scan;
mod error;
mod format;
mod log;
mod log_reader;
mod lookup;
mod metadata;
mod named_file;
mod options;
mod preallocator;
mod record;
mod recovery;
mod scanner;
mod segment;
mod segment_reader;
#[cfg(feature = "sim")]
pub mod sim;
mod sync_throttle;
mod tail;
mod writer;

pub use disk::{Disk, DiskFile, OpenMode, OsDisk};
pub use error::{Error, RecordTooLarge};
pub use format::{FORMAT_VERSION, MAX_RECORD_BYTES};
pub use log::Log;
pub use log_reader::LogReader;
pub use lookup::RecordLookup;
pub use options::Options;
pub use record::{Entry, Lsn};
pub use scanner::{Corruption, LogScanner, ScanStep};
pub use tail::Tail;
