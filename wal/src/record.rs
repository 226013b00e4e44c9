//! Log records and their sequence numbers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A log sequence number (LSN). The first record has LSN 1, so `Lsn(0)` precedes every record.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Lsn(pub u64);

impl Lsn {
    /// Returns this LSN plus 1.
    #[must_use]
    pub fn next(self) -> Lsn {
        Lsn(self.0 + 1)
    }

    /// Returns this LSN minus 1. Must not be called on `Lsn(0)`.
    #[must_use]
    pub fn previous(self) -> Lsn {
        Lsn(self.0 - 1)
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A record that was read from the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub lsn: Lsn,
    /// The leader's term when the record was written. Always 1 in a log that is not replicated.
    pub term: u64,
    /// The payload that was appended.
    pub bytes: &'a [u8],
}
