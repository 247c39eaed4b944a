//! Compiles a rule's `expect`.

use std::{collections::BTreeSet, fmt, path::Path};

use jiff::{
    civil::{Date, Time, Weekday},
    tz::TimeZone,
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{
        MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use toml::Value;

use crate::{
    pattern::{self, EntryGlobs},
    rule::{Day, Deadline, ExpectedFile},
    setting::{List, Mistake, secret::read_text},
};

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The value of `expect`: one table, or a list of them.
#[derive(Default)]
pub struct Expectations(Vec<Expect>);

/// A time by which a run must have succeeded on that day.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {
    /// A time of day, such as `"07:30"`. Seconds may follow.
    #[schemars(with = "String")]
    by: Value,
    /// `"daily"` (the default), days of the week (`"mon-fri"`), days of the month (`1`), `"first-working-day"` or `"last-working-day"`.
    #[schemars(with = "Option<List<serde_json::Value>>")]
    on: Option<Value>,
    /// An IANA name, such as `"Europe/Berlin"`. The default is the machine's.
    timezone: Option<String>,
    /// Dates, or files with one on each line. They are no working days, and have no deadline.
    #[schemars(with = "Option<List>")]
    holidays: Option<Value>,
    /// Entry globs on the path below the input folder. Each needs a success of its own.
    #[serde(default)]
    files: List,
}

impl Expectations {
    /// `base` is the folder of the configuration.
    pub fn compile(&self, base: &Path, case_sensitive: bool) -> Result<Vec<Deadline>, Mistake> {
        self.0.iter().map(|expect| expect.compile(base, case_sensitive)).collect()
    }
}

impl Expect {
    fn compile(&self, base: &Path, case_sensitive: bool) -> Result<Deadline, Mistake> {
        let file = |text: &String| {
            let glob = EntryGlobs::configured(std::slice::from_ref(text), case_sensitive)?;
            Ok(ExpectedFile { text: text.clone(), glob })
        };
        let mut holidays = BTreeSet::new();
        for item in self.holidays.iter().flat_map(items) {
            holidays.extend(dates(&item, base)?);
        }
        Ok(Deadline {
            by: time(&text(&self.by))?,
            days: self.on.as_ref().map_or(Ok(vec![Day::Every]), days)?,
            zone: self.timezone.as_deref().map_or_else(|| Ok(TimeZone::system()), zone)?,
            holidays,
            files: self.files.0.iter().map(file).collect::<Result<_, Mistake>>()?,
        })
    }
}

/// TOML has numbers, dates and times of its own. They count as the text that spells them.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Datetime(time) => time.to_string(),
        other => other.to_string(),
    }
}

fn items(value: &Value) -> Vec<String> {
    value.as_array().map_or_else(|| vec![text(value)], |items| items.iter().map(text).collect())
}

fn time(typed: &str) -> Result<Time, Mistake> {
    let time = ["%H:%M", "%H:%M:%S"].iter().find_map(|form| Time::strptime(form, typed).ok());
    time.ok_or_else(|| {
        Mistake::new(format!("`by`: \"{typed}\" is not a time of day"))
            .hint("write it like \"07:30\" or \"23:59:59\"")
    })
}

fn zone(name: &str) -> Result<TimeZone, Mistake> {
    TimeZone::get(name.trim()).map_err(|_| {
        Mistake::new(format!("this machine knows no time zone `{name}`"))
            .hint("give an IANA name such as \"Europe/Berlin\"; the package tzdata holds them")
    })
}

fn days(typed: &Value) -> Result<Vec<Day>, Mistake> {
    let wrong = |what: String| {
        Mistake::new(format!("`on` {what}")).hint(
            "write \"daily\", \"mon-fri\", [\"tue\", \"thu\"], a day of the month from 1 to 31, \
             \"first-working-day\" or \"last-working-day\"",
        )
    };
    let mut days = Vec::new();
    for word in items(typed).iter().flat_map(|item| item.split(',')).map(str::trim) {
        let named = days_named(&word.to_lowercase());
        days.extend(named.ok_or_else(|| wrong(format!("does not know \"{word}\"")))?);
    }
    if days.is_empty() { Err(wrong("names no day".into())) } else { Ok(days) }
}

fn days_named(word: &str) -> Option<Vec<Day>> {
    Some(match word {
        "daily" => vec![Day::Every],
        "first-working-day" => vec![Day::FirstWorking],
        "last-working-day" => vec![Day::LastWorking],
        _ if let Ok(number @ 1..=31) = word.parse::<i8>() => vec![Day::OfMonth(number)],
        _ => {
            let (first, last) = word.split_once(['-', '–']).unwrap_or((word, word));
            let (first, last) = (weekday(first)?, weekday(last)?);
            (0..=first.until(last)).map(|days| Day::OfWeek(first.wrapping_add(days))).collect()
        }
    })
}

/// A day's name, or at least its first three letters.
fn weekday(word: &str) -> Option<Weekday> {
    let word = word.trim();
    let index = WEEKDAYS.iter().position(|name| word.len() >= 3 && name.starts_with(word))?;
    Weekday::from_monday_zero_offset(index as i8).ok()
}

/// An item of `holidays`: a date, or a file in which each line begins with one.
fn dates(item: &str, base: &Path) -> Result<Vec<Date>, Mistake> {
    let date = |text: &str| Date::strptime("%Y-%m-%d", text).ok().filter(|date| date.year() > 999);
    if let Some(date) = date(item) {
        return Ok(vec![date]);
    }
    let file = pattern::absolute(base, Path::new(item));
    let content = read_text(&file).map_err(|error| {
        Mistake::new(format!("the holiday \"{item}\" is no date, and no file to read: {error}"))
            .hint("write a date like \"2025-12-25\"")
    })?;
    let lines = (1..).zip(content.lines().map(str::trim));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let read = |(number, line): (usize, &str)| {
        line.split([' ', '\t', ',', ';', '#']).next().and_then(date).ok_or_else(|| {
            Mistake::new(format!("line {number} of {} begins with no date", file.display()))
                .hint("write it like 2025-12-25, or put a `#` in front of the line")
        })
    };
    lines.map(read).collect()
}

impl<'de> Deserialize<'de> for Expectations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Tables;

        impl<'de> Visitor<'de> for Tables {
            type Value = Vec<Expect>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a table such as { by = \"07:30\" }, or a list of them")
            }

            fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Self::Value, A::Error> {
                Expect::deserialize(MapAccessDeserializer::new(keys)).map(|table| vec![table])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, tables: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(tables))
            }
        }

        deserializer.deserialize_any(Tables).map(Self)
    }
}
