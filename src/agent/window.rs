//! The window in which a `collect` rule gathers inputs for one run.

use std::time::{Duration, Instant};

use jiff::{Timestamp, civil::Time, tz::TimeZone};

use crate::{
    fault::Result,
    journal::Journal,
    rule::{Collect, Rule},
};

/// Opens with the first ready input, and says when the run is due. The journal has the time at which
/// it opened, so a restart does not begin it again, and a time of day that was missed is made up.
#[derive(Default)]
pub enum Window {
    /// The journal may have a window that an earlier process opened.
    #[default]
    Unknown,
    Closed,
    /// A duration is counted on the monotonic clock.
    Until(Instant),
    /// A time of day follows the wall clock, also across a suspend.
    UntilTime(Timestamp),
}

impl Window {
    /// Opens it, unless it is open. `arrived` is when the first of its inputs came, if that was
    /// while no agent was looking.
    pub fn open(
        &mut self,
        journal: &Journal,
        rule: &Rule,
        arrived: Option<Timestamp>,
    ) -> Result<()> {
        let Some(collect) = rule.collect.filter(|_| self.left().is_none()) else { return Ok(()) };
        let now = Timestamp::now();
        let opened = |time: Timestamp| {
            Ok::<_, crate::fault::Fault>(journal.open_window(rule.id, time)?.min(now))
        };
        *self = match collect {
            Collect::After(length) => {
                let passed = now.duration_since(opened(now)?).unsigned_abs();
                Self::Until(Instant::now() + length.saturating_sub(passed))
            }
            Collect::At(time) => {
                Self::UntilTime(next(time, opened(arrived.unwrap_or(now))?).unwrap_or(now))
            }
        };
        Ok(())
    }

    pub fn close(&mut self, journal: &Journal, rule: &Rule) -> Result<()> {
        let is_noted = rule.collect.is_some() && !matches!(self, Self::Closed);
        *self = Self::Closed;
        if is_noted { journal.close_window(rule.id) } else { Ok(()) }
    }

    /// `None` unless it is open.
    pub fn left(&self) -> Option<Duration> {
        match *self {
            Self::Unknown | Self::Closed => None,
            Self::Until(instant) => Some(instant.saturating_duration_since(Instant::now())),
            Self::UntilTime(time) => {
                Some(time.duration_since(Timestamp::now()).try_into().unwrap_or_default())
            }
        }
    }
}

/// The first moment after `start` at which the clock shows `time`.
fn next(time: Time, start: Timestamp) -> Option<Timestamp> {
    let zone = TimeZone::system();
    let day = zone.to_datetime(start).date();
    let on = |day: jiff::civil::Date| zone.to_timestamp(day.to_datetime(time)).ok();
    on(day).filter(|same_day| *same_day > start).or_else(|| on(day.tomorrow().ok()?))
}
