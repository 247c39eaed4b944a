//! Which runs are wanted, and the values by which people say so.

use jiff::{
    Timestamp, ZonedDateTime,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};
use serde::{Deserialize, de::IntoDeserializer};

use super::status::Status;
use crate::{
    pattern::EntryGlobs,
    setting::{Mistake, Span},
};

/// Chooses runs from the history. `runs`, `retry` and the API all fill in this one type, so their
/// filters mean the same. A run must pass every field that is set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub rule: Option<String>,
    pub status: Option<Status>,
    /// Only runs that started at this time or later. [`Self::parse_since`] reads it.
    pub since: Option<Timestamp>,
    /// Only runs that started before this time. [`Self::parse_until`] reads it.
    pub until: Option<Timestamp>,
    /// Only runs with an input that matches. [`Self::parse_input`] reads it.
    pub input: Option<EntryGlobs>,
    /// Only runs with a lower id, for paging.
    pub before: Option<i64>,
    pub limit: u64,
}

impl Filter {
    /// Reads a date, which stands for the start of that day, a time, or an age such as `2d`.
    pub fn parse_since(text: &str) -> Result<Timestamp, Mistake> {
        parse_time(text, Ok)
    }

    /// As [`Self::parse_since`], but a date includes that whole day.
    pub fn parse_until(text: &str) -> Result<Timestamp, Mistake> {
        parse_time(text, |day| day.tomorrow())
    }

    pub fn parse_input(glob: &str) -> Result<EntryGlobs, Mistake> {
        EntryGlobs::new(&[glob.to_owned()], false)
    }

    /// Whether `input` matches the path, or the part of it after any `/`. So `acme/*` needs no
    /// knowledge of where the input folder is.
    pub(super) fn wants_input(&self, path: &str) -> bool {
        let mut tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([path]);
        self.input.as_ref().is_none_or(|glob| tails.any(|tail| glob.is_match(tail)))
    }
}

/// `boundary` gives the day at whose start a bare date lies. A time without an offset is local.
fn parse_time(
    text: &str,
    boundary: fn(Date) -> Result<Date, jiff::Error>,
) -> Result<Timestamp, Mistake> {
    let (text, now) = (text.trim(), ZonedDateTime::now());
    let local = |time: DateTime| Some(time.to_zoned_datetime(TimeZone::system()).ok()?.timestamp());
    let day = || local(boundary(Date::strptime("%Y-%m-%d", text).ok()?).ok()?.into());
    let exact = || text.parse::<Timestamp>().ok().or_else(|| local(text.parse().ok()?));
    let today = || local(now.date().to_datetime(text.parse::<Time>().ok()?));
    let age = || {
        let span: Result<Span, serde::de::value::Error> =
            Span::deserialize(text.into_deserializer());
        now.timestamp().checked_sub(span.ok()?.0).ok()
    };
    let time = if text.contains(':') { exact().or_else(today) } else { day().or_else(age) };
    time.ok_or_else(|| {
        Mistake::new(format!("`{text}` is not a date, a time or an age"))
            .hint("write it like `2025-03-07`, `2025-03-07T09:30`, `09:30` or `2d`")
    })
}
