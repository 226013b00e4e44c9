//! Weekly opening hours. They are local times in the store's zone, so they follow daylight saving.

use jiff::civil::{Date, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::domain::{
    TimeOfDay,
    validation::{List, deserialize_parsed},
};

/// Opening periods by weekday. The store is closed on a day that is not listed.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Week {
    pub mon: Periods,
    pub tue: Periods,
    pub wed: Periods,
    pub thu: Periods,
    pub fri: Periods,
    pub sat: Periods,
    pub sun: Periods,
}

/// The opening periods of one day.
pub type Periods = List<Period, 0, 24>;

/// An opening time and a closing time. The period belongs to the day on which it opens. If the
/// closing time is not later than the opening time, it is on the next day.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Period(
    pub TimeOfDay,
    #[serde(deserialize_with = "deserialize_closing_time")] pub TimeOfDay,
);

const MIDNIGHT: TimeOfDay = TimeOfDay(Time::midnight());
pub(super) const ALL_DAY: &[Period] = &[Period(MIDNIGHT, MIDNIGHT)];

fn deserialize_closing_time<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<TimeOfDay, D::Error> {
    deserialize_parsed(deserializer, "a time of day from \"00:00\" to \"24:00\"", |text| match text
    {
        "24:00" => Some(MIDNIGHT),
        _ => TimeOfDay::parse(text),
    })
}

impl Week {
    /// Returns the periods that open on the weekday of `date`.
    pub(super) fn get_periods(&self, date: Date) -> &[Period] {
        let Week { mon, tue, wed, thu, fri, sat, sun } = self;
        [mon, tue, wed, thu, fri, sat, sun][date.weekday().to_monday_zero_offset() as usize]
    }
}
