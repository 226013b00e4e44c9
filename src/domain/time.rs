//! Instants, durations and a store's local time.

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use compact_str::CompactString;
use jiff::{
    civil,
    fmt::{StdFmtWrite, temporal::DateTimePrinter},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::validation::{deserialize_parsed, schema};

pub const DAY: Duration = Duration::from_hours(24);

/// Milliseconds since the Unix epoch. In JSON it is RFC 3339 in UTC, with three decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Returns the time elapsed since `earlier`, or zero if `earlier` is after `self`.
    pub fn duration_since(self, earlier: Timestamp) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    /// Writes this timestamp to `output` as RFC 3339 in UTC, with three decimals.
    pub fn write_rfc3339(self, output: impl jiff::fmt::Write) -> fmt::Result {
        const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        PRINTER.print_timestamp(&self.to_jiff(), output).map_err(|_| fmt::Error)
    }

    pub(super) fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(timestamp: jiff::Timestamp) -> Timestamp {
        Timestamp(timestamp.as_millisecond())
    }
}

impl Add<Duration> for Timestamp {
    type Output = Timestamp;
    fn add(self, duration: Duration) -> Timestamp {
        Timestamp(self.0.saturating_add_unsigned(duration.as_millis() as u64))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Timestamp;
    fn sub(self, duration: Duration) -> Timestamp {
        Timestamp(self.0.saturating_sub_unsigned(duration.as_millis() as u64))
    }
}

schema!(Timestamp, {"type": "string", "format": "date-time"});
schema!(ConfigDuration, {"type": "string", "examples": ["60s", "20m"]});
schema!(TimeOfDay, {"type": "string", "pattern": "^[0-2][0-9]:[0-5][0-9]$"});
schema!(LocalDate, {"type": "string", "format": "date"});

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_rfc3339(StdFmtWrite(formatter))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Timestamp);
        }
        let expected = "an RFC 3339 time with an offset, such as \"2027-02-06T12:00:00+09:00\"";
        deserialize_parsed(deserializer, expected, |text| {
            text.parse::<jiff::Timestamp>().ok().map(Timestamp::from)
        })
    }
}

/// A duration setting of at most a year. It keeps its source text, so that it is serialized as the
/// user wrote it.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigDuration {
    millis: u64,
    text: CompactString,
}

impl ConfigDuration {
    const MAX: Duration = Duration::from_hours(366 * 24);
    const MAX_TEXT_BYTES: usize = 32;

    pub fn from_secs(seconds: u64) -> ConfigDuration {
        ConfigDuration { millis: seconds * 1000, text: compact_str::format_compact!("{seconds}s") }
    }

    pub fn from_mins(minutes: u64) -> ConfigDuration {
        ConfigDuration {
            text: compact_str::format_compact!("{minutes}m"),
            ..ConfigDuration::from_secs(minutes * 60)
        }
    }

    pub fn to_duration(&self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

/// Parses `text`, such as `20m` or `730d`. A day is 24 hours.
fn parse_duration(text: &str) -> Result<Duration, jiff::Error> {
    let reference = jiff::SpanRelativeTo::days_are_24_hours();
    text.parse::<jiff::Span>()?.to_duration(reference)?.try_into()
}

impl std::str::FromStr for ConfigDuration {
    type Err = String;
    fn from_str(text: &str) -> Result<ConfigDuration, String> {
        match parse_duration(text) {
            Ok(duration) if duration <= Self::MAX && text.len() <= Self::MAX_TEXT_BYTES => {
                Ok(ConfigDuration { millis: duration.as_millis() as u64, text: text.into() })
            }
            _ => Err(format!("expected {EXPECTED_DURATION}")),
        }
    }
}

const EXPECTED_DURATION: &str =
    "a duration of at most a year, such as \"60s\", \"20m\" or \"300ms\"";

impl Serialize for ConfigDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.text.serialize(serializer)
        } else {
            (self.millis, &self.text).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for ConfigDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserialize_parsed(deserializer, EXPECTED_DURATION, |text| text.parse().ok())
        } else {
            Deserialize::deserialize(deserializer)
                .map(|(millis, text)| ConfigDuration { millis, text })
        }
    }
}

/// How long data is retained. `None` means indefinitely, and is written `"forever"`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RetentionPeriod(pub Option<Duration>);

const EXPECTED_RETENTION_PERIOD: &str =
    "\"forever\", or a duration in days or less, such as \"730d\"";

impl std::str::FromStr for RetentionPeriod {
    type Err = String;
    fn from_str(text: &str) -> Result<RetentionPeriod, String> {
        let period = (text != "forever").then(|| parse_duration(text)).transpose();
        period.map(RetentionPeriod).map_err(|_| format!("expected {EXPECTED_RETENTION_PERIOD}"))
    }
}

impl<'de> Deserialize<'de> for RetentionPeriod {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, EXPECTED_RETENTION_PERIOD, |text| text.parse().ok())
    }
}

/// A local time of day, written `"04:00"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeOfDay(pub civil::Time);

impl TimeOfDay {
    /// Parses `text` as `HH:MM`.
    pub fn parse(text: &str) -> Option<TimeOfDay> {
        civil::Time::strptime("%H:%M", text).ok().map(TimeOfDay)
    }
}

impl Serialize for TimeOfDay {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0.strftime("%H:%M"))
    }
}

impl<'de> Deserialize<'de> for TimeOfDay {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, "a time of day such as \"04:00\"", TimeOfDay::parse)
    }
}

/// A calendar date in a store's time zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LocalDate(pub civil::Date);

impl Serialize for LocalDate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let date = self.0;
        if serializer.is_human_readable() {
            date.serialize(serializer)
        } else {
            (date.year(), date.month(), date.day()).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for LocalDate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return civil::Date::deserialize(deserializer).map(LocalDate);
        }
        let (year, month, day) = Deserialize::deserialize(deserializer)?;
        civil::Date::new(year, month, day).map(LocalDate).map_err(serde::de::Error::custom)
    }
}
