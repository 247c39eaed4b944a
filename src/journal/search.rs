//! Finds runs by a [`Filter`], and runs and rows by a part of a name.
//!
//! Rule, status and time narrow the runs in SQL. No index finds a glob or a part of a name, so
//! those are tried on each remaining run, newest first.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use unicode_normalization::UnicodeNormalization;

use super::{
    Journal,
    db::{Tx, Value, params},
    filter::Filter,
    history::{self, ALL, ROW, Row, Run},
    status::Status,
};
use crate::fault::Result;

/// How many runs or rows one query reads while names are compared.
const STEP: u64 = 2000;
/// After this long, a search for the status page gives what it has and says where to go on.
const SEARCH_TIME: Duration = Duration::from_millis(200);
/// How many of its inputs a [`Listed`] run has. A `collect` run may have 100,000.
const LISTED_INPUTS: u64 = 3;

/// A part of a longer list.
#[derive(Default)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Where the next page begins, if there may be one.
    pub next: Option<i64>,
}

/// A run with no more than its first few inputs.
pub struct Listed {
    pub run: Run,
    pub input_count: u64,
}

/// A text to find in paths. As for globs, letter case does not count, and an accent is the same
/// whether it is part of its letter or follows it.
pub struct Needle {
    folded: String,
    /// A `LIKE` pattern that every match passes. The databases fold only ASCII, so it has a
    /// wildcard for every other character.
    rough: String,
}

impl Needle {
    pub fn new(text: &str) -> Self {
        let pattern = |char: char| match char {
            '!' | '%' | '_' => format!("!{char}"),
            _ if char.is_ascii() => char.to_ascii_lowercase().to_string(),
            _ => "%".to_owned(),
        };
        // Each wildcard multiplies the time that a mismatch can take, and a few are selective enough.
        let rough: String = text.nfc().map(pattern).collect();
        let start = rough.split_inclusive('%').filter(|part| *part != "%").take(3);
        Self { folded: fold(text), rough: format!("%{}%", start.collect::<String>()) }
    }

    pub fn is_in(&self, path: &str) -> bool {
        self.folded.is_empty() || fold(path).contains(&self.folded)
    }
}

fn fold(text: &str) -> String {
    // Through upper case, so that the two Greek small sigmas become one.
    text.nfc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// The path by which a row of `results` is found.
const ROW_PATH: &str = "coalesce(target, entry_path)";

impl Journal {
    /// The runs that pass the filter, newest first.
    pub fn runs(&self, filter: &Filter) -> Result<Vec<Run>> {
        self.read(|tx| {
            let ids = self.find(tx, filter, None, Duration::MAX)?.items;
            history::runs(tx, &ids, ALL)
        })
    }

    /// As [`Self::runs`], but it answers in time. With `search`, only runs that have that text in the
    /// path of an input or output.
    pub fn page_of_runs(&self, filter: &Filter, search: Option<&str>) -> Result<Page<Listed>> {
        let needle = search.map(Needle::new);
        self.read(|tx| {
            let Page { items: ids, next } = self.find(tx, filter, needle.as_ref(), SEARCH_TIME)?;
            let mut items = Vec::new();
            for run in history::runs(tx, &ids, LISTED_INPUTS)? {
                let sql = "SELECT count(*) FROM run_inputs WHERE run_id = ?1";
                let input_count = tx.one(sql, params![run.id], |row| row.get(0))?.unwrap_or(0);
                items.push(Listed { run, input_count });
            }
            Ok(Page { items, next })
        })
    }

    /// Up to `limit` rows of a run's table from the index `from`, of those with `search` in their path.
    pub fn page_of_rows(&self, run: i64, from: u64, limit: u64, search: &str) -> Result<Page<Row>> {
        let needle = Needle::new(search);
        let mut rows = self.read(|tx| matching_rows(tx, run, from, limit + 1, &needle))?;
        let next = (rows.len() as u64 > limit).then(|| rows.pop()).flatten().map(|row| row.0);
        Ok(Page { items: rows.into_iter().map(|row| row.1).collect(), next })
    }

    /// The run that the last retry of this one has led to.
    pub fn later_run(&self, run: i64) -> Result<Option<Run>> {
        let sql = "SELECT id FROM runs JOIN run_inputs ON run_id = id
            WHERE id > ?1 AND id = (SELECT retried FROM runs WHERE id = ?1)
            AND rule_id = (SELECT rule_id FROM runs WHERE id = ?1)
            AND path IN (SELECT path FROM run_inputs WHERE run_id = ?1) LIMIT 1";
        self.read(|tx| {
            let ids: Vec<i64> = tx.all(sql, params![run], |row| row.get(0))?;
            Ok(history::runs(tx, &ids, LISTED_INPUTS)?.pop())
        })
    }

    /// The ids of the wanted runs. Once `patience` is over, it stops after the next step.
    fn find(
        &self,
        tx: &mut Tx<'_>,
        filter: &Filter,
        needle: Option<&Needle>,
        patience: Duration,
    ) -> Result<Page<i64>> {
        let candidates = self.candidates(tx, filter)?;
        let since = filter.since.map_or(i64::MIN, |time| time.as_millisecond());
        let until = filter.until.map_or(i64::MAX, |time| time.as_millisecond());
        let compares_names = needle.is_some() || filter.input.is_some();
        let step = if compares_names { STEP } else { filter.limit.saturating_add(1).min(STEP) };
        let (began, mut items) = (Instant::now(), Vec::new());
        let mut before = filter.before.unwrap_or(i64::MAX);
        loop {
            let bounds = params![before, step, since, until];
            let ids: Vec<i64> = tx.all(&candidates, bounds, |row| row.get(0))?;
            let names = match compares_names {
                true => Names::read(tx, &candidates, bounds, needle)?,
                false => Names::default(),
            };
            for &id in &ids {
                if !names.pass(tx, id, filter, needle)? {
                    continue;
                }
                if items.len() as u64 == filter.limit {
                    return Ok(Page { next: items.last().copied(), items });
                }
                items.push(id);
            }
            let next = ids.last().copied().filter(|_| ids.len() as u64 == step);
            match next.filter(|_| began.elapsed() < patience) {
                Some(oldest) => before = oldest,
                None => return Ok(Page { items, next }),
            }
        }
    }

    /// A query for up to `?2` ids below `?1`, newest first, of the runs that started from `?3` to `?4`
    /// and whose rule and status fit. Each status has a range of an index to itself, ordered by id.
    fn candidates(&self, tx: &mut Tx<'_>, filter: &Filter) -> Result<String> {
        let of_rule = self.of_rule(tx, filter.rule.as_deref(), "rule_id")?;
        // `+ 0` keeps the planner from the index of times, which is not in the order of ids.
        let range = |status: Status| {
            format!(
                "SELECT id FROM (SELECT id FROM runs WHERE status = '{status}' AND {of_rule}
                    AND started + 0 >= ?3 AND started + 0 < ?4 AND id < ?1 ORDER BY id DESC LIMIT ?2) AS of_{status}"
            )
        };
        let is_wanted = |status: &Status| filter.status.is_none_or(|only| only == *status);
        let ranges: Vec<String> = Status::ALL.into_iter().filter(is_wanted).map(range).collect();
        Ok(format!("{} ORDER BY id DESC LIMIT ?2", ranges.join(" UNION ALL ")))
    }
}

/// What one step of a search knows of the names in its runs.
#[derive(Default)]
struct Names {
    inputs: HashMap<i64, Vec<String>>,
    /// The runs with a row that passes [`Needle::rough`].
    rough_matches: HashSet<i64>,
}

impl Names {
    /// `candidates` is the query for the runs of the step, and `bounds` are its four parameters.
    fn read(
        tx: &mut Tx<'_>,
        candidates: &str,
        bounds: &[Value<'_>],
        needle: Option<&Needle>,
    ) -> Result<Self> {
        let mut names = Self::default();
        let sql = format!("SELECT run_id, path FROM run_inputs WHERE run_id IN ({candidates})");
        for (run, path) in tx.all(&sql, bounds, |row| Ok((row.get(0)?, row.get(1)?)))? {
            names.inputs.entry(run).or_default().push(path);
        }
        if let Some(needle) = needle {
            let sql = format!(
                "SELECT id FROM ({candidates}) AS step WHERE EXISTS (SELECT 1 FROM results
                    WHERE run_id = id AND lower({ROW_PATH}) LIKE ?5 ESCAPE '!')"
            );
            let params = [bounds, params![&*needle.rough]].concat();
            names.rough_matches.extend(tx.all(&sql, &params, |row| row.get::<i64>(0))?);
        }
        Ok(names)
    }

    fn pass(
        &self,
        tx: &mut Tx<'_>,
        run: i64,
        filter: &Filter,
        needle: Option<&Needle>,
    ) -> Result<bool> {
        let inputs = self.inputs.get(&run).map_or(&[][..], Vec::as_slice);
        if filter.input.is_some() && !inputs.iter().any(|path| filter.wants_input(path)) {
            return Ok(false);
        }
        let Some(needle) = needle else { return Ok(true) };
        Ok(inputs.iter().any(|path| needle.is_in(path))
            || self.rough_matches.contains(&run)
                && !matching_rows(tx, run, 0, 1, needle)?.is_empty())
    }
}

/// Up to `limit` rows of a run that hold the needle, from the index `from`. Each comes with its index.
fn matching_rows(
    tx: &mut Tx<'_>,
    run: i64,
    mut from: u64,
    limit: u64,
    needle: &Needle,
) -> Result<Vec<(i64, Row)>> {
    let sql = format!(
        "SELECT {ROW}, number, {ROW_PATH} FROM results
        WHERE run_id = ?2 AND number >= ?3 AND lower({ROW_PATH}) LIKE ?1 ESCAPE '!' ORDER BY number LIMIT ?4"
    );
    let (mut found, mut step) = (Vec::new(), limit);
    loop {
        let rows = tx.all(&sql, params![&*needle.rough, run, from, step], |row| {
            let (number, path): (i64, String) =
                (row.get(row.0.len() - 2)?, row.get(row.0.len() - 1)?);
            Ok((number, needle.is_in(&path).then(|| history::row(row)).transpose()?))
        })?;
        let is_last = (rows.len() as u64) < step;
        from = rows.last().map_or(from, |(number, _)| number.cast_unsigned() + 1);
        found.extend(rows.into_iter().filter_map(|(number, row)| Some((number, row?))));
        if is_last || found.len() as u64 >= limit {
            found.truncate(limit as usize);
            return Ok(found);
        }
        step = STEP;
    }
}
