//! A rule's ready inputs in their order, and when a `collect` run is due.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use jiff::{Timestamp, ZonedDateTime, civil::Time};

use crate::{input::Ready, rule::Collect};

const LARGEST_BATCH: usize = 100_000;

#[derive(Default)]
pub struct Queue {
    ready: BTreeMap<(i64, PathBuf), Ready>,
    ranks: HashMap<PathBuf, i64>,
    /// When the inputs that are being collected form their run.
    due: Option<Due>,
}

/// A time of day follows the wall clock, also across a suspend; a duration does not.
#[derive(Clone, Copy)]
enum Due {
    After(Instant),
    At(Timestamp),
}

impl Queue {
    pub fn push(&mut self, ready: Ready, collect: Option<Collect>) {
        self.due = self.due.or(collect.map(Due::of));
        self.ranks.insert(ready.path().to_owned(), ready.rank);
        self.ready.insert((ready.rank, ready.path().to_owned()), ready);
    }

    pub fn remove(&mut self, path: &Path) -> Option<Ready> {
        let (path, rank) = self.ranks.remove_entry(path)?;
        self.ready.remove(&(rank, path))
    }

    pub fn first_rank(&self) -> Option<i64> {
        self.ready.first_key_value().map(|(key, _)| key.0)
    }

    pub fn pop(&mut self) -> Option<Ready> {
        let ((_, path), ready) = self.ready.pop_first()?;
        self.ranks.remove(&path);
        Some(ready)
    }

    /// The next `collect` run. Inputs that were in one before do not wait for another.
    pub fn batch(&mut self, at_once: bool) -> Vec<Ready> {
        let is_due = at_once
            || self.until_due().is_some_and(|left| left.is_zero())
            || self.ready.len() >= LARGEST_BATCH;
        let is_in = |ready: &&Ready| is_due || ready.known.is_some();
        let paths: Vec<PathBuf> =
            match self.ready.values().find(|ready| is_in(ready) && ready.is_suspect()) {
                // A second crash in company would still not tell which input it was.
                Some(suspect) if suspect.known.as_ref().is_some_and(|known| known.crashes > 1) => {
                    vec![suspect.path().into()]
                }
                _ => self
                    .ready
                    .values()
                    .filter(is_in)
                    .take(LARGEST_BATCH)
                    .map(|r| r.path().into())
                    .collect(),
            };
        let batch = paths.iter().filter_map(|path| self.remove(path)).collect();
        self.due = self.due.filter(|_| !self.ready.is_empty());
        batch
    }

    pub fn until_due(&self) -> Option<Duration> {
        Some(match self.due? {
            Due::After(instant) => instant.saturating_duration_since(Instant::now()),
            Due::At(time) => time.duration_since(Timestamp::now()).try_into().unwrap_or_default(),
        })
    }
}

impl Due {
    fn of(collect: Collect) -> Self {
        match collect {
            Collect::After(duration) => Self::After(Instant::now() + duration),
            Collect::At(time) => {
                Self::At(next(time, &ZonedDateTime::now()).unwrap_or_else(Timestamp::now))
            }
        }
    }
}

fn next(time: Time, now: &ZonedDateTime) -> Option<Timestamp> {
    let on = |day: jiff::civil::Date| now.time_zone().to_timestamp(day.to_datetime(time)).ok();
    on(now.date())
        .filter(|today| *today > now.timestamp())
        .or_else(|| on(now.date().tomorrow().ok()?))
}
