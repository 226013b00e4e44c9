//! Settings for opening a log.

use crate::record::Lsn;

/// The settings of [`Log::open`](crate::Log::open) and [`Log::create`](crate::Log::create).
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The size of a preallocated segment file.
    pub segment_bytes: u64,
    /// [`Log::is_low_on_space`](crate::Log::is_low_on_space) returns true while the disk has less
    /// free space than this.
    pub reserve_bytes: u64,
    /// Opening fails if the log ends before this LSN. `Lsn(0)` accepts an empty or absent log.
    pub min_last_lsn: Lsn,
}
