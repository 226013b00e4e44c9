//! The sequence number that orders all events.

use std::fmt;

use docket_wal::Lsn;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::domain::validation::{deserialize_parsed, schema};

/// A checkout from 200 stores has 601 events, and the end of an order at most about 720.
const MAX_EVENTS_PER_RECORD: u64 = 1000;

/// The LSN of the event's record, followed by three digits for its index within that record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sequence(pub u64);

impl Sequence {
    /// Precedes every event.
    pub const ZERO: Sequence = Sequence(0);

    /// Returns the sequence of the event at `index` in the record at `lsn`.
    pub fn new(lsn: Lsn, index: u64) -> Sequence {
        assert!(
            index < MAX_EVENTS_PER_RECORD,
            "record {lsn} has more than {MAX_EVENTS_PER_RECORD} events"
        );
        Sequence(lsn.0 * MAX_EVENTS_PER_RECORD + index)
    }

    /// Returns the highest sequence of the record at `lsn`.
    pub fn from_record_end(lsn: Lsn) -> Sequence {
        Sequence::new(lsn, MAX_EVENTS_PER_RECORD - 1)
    }

    pub fn lsn(self) -> Lsn {
        Lsn(self.0 / MAX_EVENTS_PER_RECORD)
    }

    pub fn next(self) -> Sequence {
        Sequence(self.0 + 1)
    }

    pub fn previous(self) -> Sequence {
        Sequence(self.0 - 1)
    }

    /// Returns the last record that cannot have an event after this sequence.
    pub fn get_last_complete_lsn(self) -> Lsn {
        Lsn((self.0.saturating_add(1) / MAX_EVENTS_PER_RECORD).saturating_sub(1))
    }
}

schema!(Sequence, {"type": "string", "pattern": "^[0-9]{1,20}$"});

impl fmt::Display for Sequence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:020}", self.0)
    }
}

impl Serialize for Sequence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Sequence {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(
            deserializer,
            "an event's sequence, which is a string of up to 20 digits",
            |text| {
                let is_digits = (1..=20).contains(&text.len())
                    && text.bytes().all(|byte| byte.is_ascii_digit());
                is_digits.then(|| Sequence(text.parse().unwrap_or(u64::MAX)))
            },
        )
    }
}
