//! The deadlines of `expect`: on which days they fall, and at which moment.

use std::{collections::BTreeSet, iter};

use jiff::{
    Timestamp,
    civil::{Date, Time, Weekday},
    tz::TimeZone,
};

use crate::pattern::EntryGlobs;

/// The search for a deadline ends after this many days. Only holidays can make it that long.
const SEARCHED_DAYS: usize = 800;

/// One table of `expect`: a time of day by which a run must have succeeded, and the days on which
/// that holds. It is only a calendar. `notify/overdue.rs` compares it with the rule's successes.
pub struct Deadline {
    pub by: Time,
    pub days: Vec<Day>,
    pub zone: TimeZone,
    pub holidays: BTreeSet<Date>,
    /// Each of these needs a success of its own. If there are none, any success of the rule counts.
    pub files: Vec<ExpectedFile>,
}

#[derive(Clone, Copy)]
pub enum Day {
    Every,
    OfWeek(Weekday),
    /// In a month that is shorter, this is its last day.
    OfMonth(i8),
    FirstWorking,
    LastWorking,
}

/// One glob of `files`.
pub struct ExpectedFile {
    /// The glob as it was typed, which is also its name in the journal and in messages.
    pub text: String,
    pub glob: EntryGlobs,
}

impl Deadline {
    /// The first deadline at or after `from` that a success at `last_success` does not meet. A
    /// success meets the deadlines of its own day and of all earlier days.
    pub fn first_unmet(
        &self,
        from: Timestamp,
        last_success: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let first = match last_success {
            Some(success) => self.date(success).tomorrow().ok()?.max(self.date(from)),
            None => self.date(from),
        };
        self.moments(first, |date| date.tomorrow().ok()).find(|moment| *moment >= from)
    }

    /// The latest deadline at or before `now`.
    pub fn latest(&self, now: Timestamp) -> Option<Timestamp> {
        self.moments(self.date(now), |date| date.yesterday().ok()).find(|moment| *moment <= now)
    }

    /// A moment as the clocks of the deadline's time zone show it.
    pub fn describe(&self, moment: Timestamp) -> String {
        let time = if self.by.second() == 0 { "%H:%M" } else { "%H:%M:%S" };
        let format = format!("{time} %Z on %a %Y-%m-%d");
        moment.to_zoned_datetime(self.zone.clone()).strftime(&format).to_string()
    }

    /// The deadlines from the day `first` on. A time that summer time skips comes an hour later, and
    /// one that it repeats counts the first time.
    fn moments(
        &self,
        first: Date,
        step: fn(&Date) -> Option<Date>,
    ) -> impl Iterator<Item = Timestamp> {
        let dates = iter::successors(Some(first), step).take(SEARCHED_DAYS);
        let dates = dates.filter(|date| self.falls_on(*date));
        dates.filter_map(|date| self.zone.to_timestamp(date.to_datetime(self.by)).ok())
    }

    fn falls_on(&self, date: Date) -> bool {
        let matches = |day: &Day| match *day {
            Day::Every => true,
            Day::OfWeek(weekday) => date.weekday() == weekday,
            Day::OfMonth(number) => date.day() == number.min(date.days_in_month()),
            Day::FirstWorking => self.working_days(date).next() == Some(date),
            Day::LastWorking => self.working_days(date).next_back() == Some(date),
        };
        !self.holidays.contains(&date) && self.days.iter().any(matches)
    }

    /// Those of the month in which `date` lies.
    fn working_days(&self, date: Date) -> impl DoubleEndedIterator<Item = Date> {
        let days = 1..=date.days_in_month();
        days.filter_map(move |day| date.with().day(day).build().ok()).filter(|date| {
            !matches!(date.weekday(), Weekday::Saturday | Weekday::Sunday)
                && !self.holidays.contains(date)
        })
    }

    fn date(&self, moment: Timestamp) -> Date {
        self.zone.to_datetime(moment).date()
    }
}
