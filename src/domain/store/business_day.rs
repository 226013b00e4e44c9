//! A store's business day, which a configuration change never moves backwards.

use super::{DayFloor, Store, StoreConfig};
use crate::domain::{LocalDate, Timestamp};

impl Store {
    /// Returns the business day that contains `at`.
    pub fn get_business_day(&self, at: Timestamp) -> LocalDate {
        let day = self.config.get_business_day(at);
        self.day_floor
            .filter(|floor| floor.effective_from <= at)
            .map_or(day, |floor| floor.day.max(day))
    }

    /// Returns the end of the business day that contains `now`.
    pub(super) fn get_day_end(&self, now: Timestamp) -> Timestamp {
        let LocalDate(date) = self.get_business_day(now);
        let next_date = date.tomorrow().unwrap_or(date);
        self.config.time_zone.resolve_local_time(next_date, self.config.business_day_starts)
    }

    /// Returns the floor that the store needs if `config` takes effect at `now`.
    pub(super) fn find_day_floor(&self, config: &StoreConfig, now: Timestamp) -> Option<DayFloor> {
        let day = self.get_business_day(now);
        (config.get_business_day(now) < day).then_some(DayFloor { day, effective_from: now })
    }
}
