//! What the status page asks of the history. No answer takes longer as the history grows: each
//! comes from a range of an index, or from a search that stops in time and says where.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{
    Filter, Journal, Row, Run, Status, Tx,
    db::{Value, params},
    history::{self, ROW, containing},
};
use crate::fault::Result;

/// No index finds a part of a name, so a search reads this many runs at a time, newest first.
const SEARCH_STEP: i64 = 2000;
const SEARCH_TIME: Duration = Duration::from_millis(200);

/// A `collect` run may have 100,000.
const LISTED_INPUTS: u64 = 3;

const ROW_MATCHES: &str = "lower(coalesce(target, entry_path)) LIKE lower(?1) ESCAPE '!'";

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

/// How many runs started in some period.
pub struct Tally {
    pub good: u64,
    pub failed: u64,
    /// Running, `incomplete` or `retrying`.
    pub open: u64,
}

impl Journal {
    /// The latest runs, newest first. With `search`, those that have it in the path of an input or output.
    pub fn page_of_runs(&self, filter: &Filter, search: Option<&str>) -> Result<Page<Listed>> {
        self.read(|tx| {
            let Some(rule) = rule_id(tx, filter.rule.as_deref())? else {
                return Ok(Page { items: Vec::new(), next: None });
            };
            let Page { items, next } = match search {
                None => Page::of(latest(tx, rule, filter)?, filter.limit),
                Some(text) => found(tx, rule, filter, &containing(text))?,
            };
            let items = items.into_iter().filter_map(|id| listed(tx, id).transpose());
            Ok(Page { items: items.collect::<Result<_>>()?, next })
        })
    }

    /// Up to `limit` rows of a run's table from the index `from`, or of those that have `search` in their path.
    pub fn page_of_rows(&self, run: i64, from: u64, limit: u64, search: &str) -> Result<Page<Row>> {
        let sql = format!(
            "SELECT {ROW}, number FROM results WHERE run_id = ?2 AND number >= ?3 AND {ROW_MATCHES}
            ORDER BY number LIMIT ?4"
        );
        let params = params![containing(search), run, from, limit + 1];
        let mut rows =
            self.read(|tx| tx.all(&sql, params, |row| Ok((history::row(row)?, row.get(10)?))))?;
        let next = (rows.len() as u64 > limit).then(|| rows.pop()).flatten().map(|row| row.1);
        Ok(Page { items: rows.into_iter().map(|row| row.0).collect(), next })
    }

    pub fn row_count(&self, run: i64) -> Result<u64> {
        let sql = "SELECT coalesce(max(number) + 1, 0) FROM results WHERE run_id = ?1";
        Ok(self.read(|tx| tx.one(sql, params![run], |row| row.get(0)))?.unwrap_or(0))
    }

    /// One tally for the time between each two neighbours of `bounds`.
    pub fn tallies(&self, rule: Option<&str>, bounds: &[Timestamp]) -> Result<Vec<Tally>> {
        let count = |is_counted: fn(Status) -> bool| {
            let statuses = Status::ALL.into_iter().filter(|status| is_counted(*status));
            let statuses: Vec<String> = statuses.map(|status| format!("'{status}'")).collect();
            // `+ 0` keeps the planner to the index of times.
            format!(
                "(SELECT count(*) FROM runs WHERE status IN ({}) AND started >= ?1 AND started < ?2
                    AND rule_id + 0 BETWEEN ?3 AND ?4)",
                statuses.join(", ")
            )
        };
        let open = count(|status| !status.is_good() && !status.is_failure());
        let sql =
            format!("SELECT {}, {}, {open}", count(Status::is_good), count(Status::is_failure));
        self.read(|tx| {
            let (first, last) = rule_id(tx, rule)?.map_or((1, 0), rule_range);
            let mut tallies = Vec::new();
            for [from, to] in bounds.array_windows() {
                let params = params![from.as_millisecond(), to.as_millisecond(), first, last];
                tallies.extend(tx.one(&sql, params, |row| {
                    Ok(Tally { good: row.get(0)?, failed: row.get(1)?, open: row.get(2)? })
                })?);
            }
            Ok(tallies)
        })
    }
}

impl Page<i64> {
    fn of(ids: Vec<i64>, limit: u64) -> Self {
        let is_cut = ids.len() as u64 > limit;
        let items: Vec<i64> = ids.into_iter().take(limit as usize).collect();
        Self { next: items.last().copied().filter(|_| is_cut), items }
    }
}

/// `None` if no rule has this name, and `Some(None)` if any rule will do.
fn rule_id(tx: &mut Tx<'_>, name: Option<&str>) -> Result<Option<Option<i64>>> {
    let Some(name) = name else { return Ok(Some(None)) };
    tx.one("SELECT id FROM rules WHERE name = ?1", params![name], |row| row.get(0))
}

fn rule_range(rule: Option<i64>) -> (i64, i64) {
    rule.map_or((0, i64::MAX), |id| (id, id))
}

/// One more than the limit. Each status has a range of an index to itself, in the order of ids.
fn latest(tx: &mut Tx<'_>, rule: Option<i64>, filter: &Filter) -> Result<Vec<i64>> {
    let mut params: Vec<Value<'_>> =
        vec![filter.before.unwrap_or(i64::MAX).into(), (filter.limit + 1).into()];
    params.extend(rule.map(Value::from));
    let of_rule = if rule.is_some() { "AND rule_id = ?3" } else { "" };
    let range = |status: Status| {
        format!(
            "SELECT id FROM (SELECT id FROM runs WHERE status = '{status}' {of_rule} AND id < ?1
                ORDER BY id DESC LIMIT ?2) AS of_{status}"
        )
    };
    let wanted = Status::ALL.into_iter().filter(|s| filter.status.is_none_or(|only| only == *s));
    let ranges: Vec<String> = wanted.map(range).collect();
    let sql = format!("{} ORDER BY id DESC LIMIT ?2", ranges.join(" UNION ALL "));
    tx.all(&sql, &params, |row| row.get(0))
}

fn found(tx: &mut Tx<'_>, rule: Option<i64>, filter: &Filter, pattern: &str) -> Result<Page<i64>> {
    let of_status = filter.status.map(|s| format!("AND status = '{s}'")).unwrap_or_default();
    let sql = format!(
        "SELECT id FROM runs WHERE id < ?2 AND id >= ?3 AND rule_id + 0 BETWEEN ?4 AND ?5 {of_status}
            AND (EXISTS (SELECT 1 FROM run_inputs WHERE run_id = id AND lower(path) LIKE lower(?1) ESCAPE '!')
                OR EXISTS (SELECT 1 FROM results WHERE run_id = id AND {ROW_MATCHES}))
        ORDER BY id DESC LIMIT ?6"
    );
    let (first, last) = rule_range(rule);
    let (began, mut before, mut ids) = (Instant::now(), filter.before.unwrap_or(i64::MAX), vec![]);
    loop {
        let newest = "SELECT max(id) FROM runs WHERE id < ?1";
        let newest = tx.one(newest, params![before], |row| row.get::<Option<i64>>(0))?.flatten();
        let Some(newest) = newest else { return Ok(Page { items: ids, next: None }) };
        if began.elapsed() > SEARCH_TIME && before != filter.before.unwrap_or(i64::MAX) {
            return Ok(Page { items: ids, next: Some(before) });
        }
        let (from, room) = (newest - SEARCH_STEP, filter.limit + 1 - ids.len() as u64);
        ids.extend(tx.all(&sql, params![pattern, before, from, first, last, room], |row| {
            row.get::<i64>(0)
        })?);
        if ids.len() as u64 > filter.limit {
            return Ok(Page::of(ids, filter.limit));
        }
        before = from;
    }
}

fn listed(tx: &mut Tx<'_>, id: i64) -> Result<Option<Listed>> {
    let runs = history::runs_with(tx, "runs.id = ?1", params![id], LISTED_INPUTS)?;
    let sql = "SELECT count(*) FROM run_inputs WHERE run_id = ?1";
    let input_count = tx.one(sql, params![id], |row| row.get(0))?.unwrap_or(0);
    Ok(runs.into_iter().next().map(|run| Listed { run, input_count }))
}
