//! A store's time zone, and conversions between instants and its local time.

use jiff::{civil, tz::TimeZone};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    LocalDate, TimeOfDay, Timestamp,
    validation::{deserialize_parsed, schema},
};
use crate::tzdb;

/// An IANA time zone, stored by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Zone(TimeZone);

schema!(Zone, {"type": "string", "examples": ["Asia/Seoul"]});

impl Zone {
    pub const UTC: Zone = Zone(TimeZone::UTC);

    /// Returns the business day that contains `at`, if each day begins at local time `day_start`.
    pub fn get_business_day(&self, at: Timestamp, day_start: TimeOfDay) -> LocalDate {
        let date = self.get_date(at);
        // Comparing instants, not local times, keeps the day from moving backwards in an hour that
        // daylight saving repeats.
        let has_begun = at >= self.resolve_local_time(date, day_start);
        LocalDate(if has_begun { date } else { date.yesterday().unwrap_or(date) })
    }

    /// Returns the local time at `at`, and a label with the zone's name and its UTC offset at `at`.
    pub fn get_local_time_and_label(&self, at: Timestamp) -> (civil::DateTime, String) {
        let name = self.0.iana_name().unwrap_or("UTC");
        let offset = self.0.to_offset(at.to_jiff());
        (self.0.to_datetime(at.to_jiff()), format!("{name} ({offset})"))
    }

    /// Returns the local calendar date at `at`.
    pub fn get_date(&self, at: Timestamp) -> civil::Date {
        self.0.to_datetime(at.to_jiff()).date()
    }

    /// Returns the instant of local `time` on `date`. A time in a daylight saving gap is shifted
    /// forward by the gap's length. A repeated time resolves to its first occurrence.
    pub fn resolve_local_time(&self, date: civil::Date, time: TimeOfDay) -> Timestamp {
        self.0.to_timestamp(date.to_datetime(time.0)).unwrap_or(jiff::Timestamp::MAX).into()
    }
}

impl Serialize for Zone {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.iana_name().expect("every Zone has an IANA name"))
    }
}

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_parsed(deserializer, "an IANA time zone such as \"Asia/Seoul\"", |name| {
            tzdb::find_zone(name).map(Zone)
        })
    }
}
