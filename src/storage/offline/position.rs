//! Positions in the log, by LSN or by time.

use std::{cmp::Ordering, fmt, str::FromStr};

use docket_wal::Lsn;
use serde::{Deserialize, Serialize};

use crate::domain::Timestamp;

/// The LSN and the time of a record.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct LogPosition {
    pub lsn: Lsn,
    pub time: Timestamp,
}

/// A position that a user requests. It compares with the matching field of a [`LogPosition`].
#[derive(Clone, Copy)]
pub enum LsnOrTime {
    Lsn(Lsn),
    Time(Timestamp),
}

impl PartialEq<LogPosition> for LsnOrTime {
    fn eq(&self, position: &LogPosition) -> bool {
        self.partial_cmp(position) == Some(Ordering::Equal)
    }
}

impl PartialOrd<LogPosition> for LsnOrTime {
    fn partial_cmp(&self, position: &LogPosition) -> Option<Ordering> {
        Some(match self {
            LsnOrTime::Lsn(lsn) => lsn.cmp(&position.lsn),
            LsnOrTime::Time(time) => time.cmp(&position.time),
        })
    }
}

impl FromStr for LsnOrTime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<LsnOrTime, &'static str> {
        let text = text.trim();
        if let Ok(number) = text.parse() {
            Ok(LsnOrTime::Lsn(Lsn(number)))
        } else if let Ok(time) = text.parse::<jiff::Timestamp>() {
            Ok(LsnOrTime::Time(time.into()))
        } else {
            Err("expected a record number, or a time with a UTC offset, such as \
                 2027-02-06T12:00:00+09:00")
        }
    }
}

impl fmt::Display for LogPosition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "record {} ({})", self.lsn, self.time)
    }
}

impl fmt::Display for LsnOrTime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LsnOrTime::Lsn(lsn) => write!(formatter, "record {lsn}"),
            LsnOrTime::Time(time) => time.fmt(formatter),
        }
    }
}
