//! Past runs and their result tables.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{
    Action, Journal, Status, Tx,
    db::{Columns, params},
};
use crate::{fault::Result, fs};

#[derive(Clone, Debug)]
pub struct Run {
    pub id: i64,
    pub label: String,
    pub rule: String,
    pub inputs: Vec<RunInput>,
    pub status: Status,
    pub error: Option<String>,
    pub started: ZonedDateTime,
    pub duration_ms: u64,
    pub files: u64,
    pub bytes: u64,
    /// Entries that a selector left out.
    pub left_out: u64,
    /// Rows that `validate` has put into rejects files.
    pub rejected_rows: u64,
    /// `retry` has asked for its inputs.
    pub retried: bool,
    /// In a shared journal, the agent that had it last.
    pub agent: Option<String>,
}

#[derive(Clone, Debug)]
pub struct RunInput {
    pub path: PathBuf,
    /// `None` if it was kept, and empty if it was deleted.
    pub moved: Option<Vec<Moved>>,
}

/// One file of an input: a volume, a marker or a checksum file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moved {
    #[serde(with = "fs::text")]
    pub from: PathBuf,
    #[serde(with = "fs::text")]
    pub to: PathBuf,
}

/// A row of a result table.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// `None` if the entry is not at any target.
    pub target: Option<PathBuf>,
    pub uri: Option<String>,
    pub entry_path: String,
    pub size: Option<u64>,
    /// In seconds.
    pub mtime: Option<i64>,
    pub action: Action,
    pub detail: Option<String>,
    /// `None` if it is `entry_path`.
    pub source_entry: Option<String>,
    pub sha256: Option<String>,
    pub input_path: Arc<str>,
    /// The other inputs that have gone into its file.
    pub merged: BTreeSet<String>,
}

/// A `LIMIT` that no table reaches.
pub(super) const ALL: u64 = i64::MAX as u64;

const RUNS: &str = "SELECT runs.id, label, name, status, error, started, duration_ms, files, bytes,
    left_out, retried, agent, rejected_rows FROM runs JOIN rules ON rules.id = rule_id";

pub(super) const ROW: &str = "target, uri, entry_path, size, mtime, action, detail, source_entry, sha256, input_path, merged";

/// The rows of run `?1` for the file or folder `?2`. `0` is the character after `/`.
const AT_OR_BELOW: &str = "run_id + 0 = ?1 AND target >= ?2 AND target < ?2 || '0'
    AND (target = ?2 OR target > ?2 || '/')";

pub(super) fn local_time(milliseconds: i64) -> ZonedDateTime {
    Timestamp::from_millisecond(milliseconds)
        .unwrap_or_default()
        .to_zoned_datetime(TimeZone::system())
}

impl Journal {
    /// The run with this id, given whole or as the number at its end.
    pub fn run(&self, label: &str) -> Result<Option<Run>> {
        let number = label.rsplit('-').next().unwrap_or(label);
        let Ok(id) = number.parse::<i64>() else { return Ok(None) };
        let found = self.read(|tx| run(tx, id))?;
        Ok(found.filter(|run| number == label || run.label == label))
    }

    /// Up to `limit` rows of a run's table, from the row with the index `from`.
    pub fn rows(&self, run: i64, from: u64, limit: u64) -> Result<Vec<Row>> {
        let sql = format!(
            "SELECT {ROW} FROM results WHERE run_id = ?1 AND number >= ?2 ORDER BY number LIMIT ?3"
        );
        self.look_up(|tx| tx.all(&sql, params![run, from, limit], row))
    }

    /// The latest run that published at `target`, and its row for it.
    pub fn source_of(&self, target: &Path) -> Result<Option<(Run, Row)>> {
        let sql = format!(
            "SELECT {ROW}, run_id FROM results WHERE target = ?1 ORDER BY run_id DESC LIMIT 1"
        );
        self.read(|tx| {
            let found = tx.one(&sql, params![target], |r| Ok((r.get::<i64>(11)?, row(r)?)))?;
            let Some((id, row)) = found else { return Ok(None) };
            Ok(run(tx, id)?.map(|run| (run, row)))
        })
    }

    /// Whether a run has loaded rows in `append` mode.
    pub fn has_appended_rows(&self, run: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM results WHERE run_id = ?1 AND action = ?2 LIMIT 1";
        self.look_up(|tx| tx.any(sql, params![run, Action::Loaded]))
    }

    /// How many files and bytes a run's table lists at or below `target`.
    pub fn written_at(&self, run: i64, target: &Path) -> Result<(u64, u64)> {
        let sql = format!(
            "SELECT count(*), CAST(coalesce(sum(size), 0) AS BIGINT) FROM results WHERE {AT_OR_BELOW}"
        );
        let read = |row: &Columns<'_>| Ok((row.get(0)?, row.get(1)?));
        Ok(self.look_up(|tx| tx.one(&sql, params![run, target], read))?.unwrap_or_default())
    }

    /// The latest run that took an input from `path`, or moved one there.
    pub fn last_run_of(&self, path: &Path) -> Result<Option<Run>> {
        let moved = format!("\"to\":{}", super::db::json(&fs::text::of(path))?);
        let sql = "SELECT max(run_id) FROM run_inputs WHERE path = ?1 OR moved LIKE ?2 ESCAPE '!'";
        self.read(|tx| {
            let id = tx.one(sql, params![path, containing(&moved)], |row| row.get(0))?;
            id.flatten().map_or(Ok(None), |id| run(tx, id))
        })
    }

    /// Erases some of the runs that ended more than `age` ago. False once none is left.
    pub fn prune(&self, age: Duration) -> Result<bool> {
        // A run stays while an earlier input of its rule is outstanding, which it may supersede.
        let ended = Status::list(|status| !matches!(status, Status::Running | Status::Retrying));
        self.write_alone(false, |tx| {
            let sql = format!(
                "SELECT id FROM runs WHERE status IN ({ended}) AND started < ?1 AND {}
                AND started + duration_ms < ?1 AND NOT EXISTS (SELECT 1 FROM runs AS earlier
                    WHERE earlier.status IN ('running', 'retrying') AND earlier.rule_id = runs.rule_id
                    AND earlier.rank < runs.rank) LIMIT 200",
                self.of_rule(tx, None, "rule_id")?
            );
            let before = tx.now()? - age.as_millis() as i64;
            let old = tx.all(&sql, params![before], |row| row.get(0))?;
            old.iter().try_for_each(|id| erase(tx, *id))?;
            Ok(!old.is_empty())
        })
    }
}

/// A pattern for `LIKE … ESCAPE '!'` that finds `text` anywhere.
fn containing(text: &str) -> String {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}

fn run(tx: &mut Tx<'_>, id: i64) -> Result<Option<Run>> {
    Ok(runs(tx, &[id], ALL)?.pop())
}

/// The runs with these ids, each with no more than its first `most_inputs` inputs.
pub(super) fn runs(tx: &mut Tx<'_>, ids: &[i64], most_inputs: u64) -> Result<Vec<Run>> {
    let sets: Vec<_> = ids.iter().map(|id| params![*id].to_vec()).collect();
    let runs = tx.one_each(&format!("{RUNS} WHERE runs.id = ?1"), &sets, |row| {
        Ok(Run {
            id: row.get(0)?,
            label: row.get(1)?,
            rule: row.get(2)?,
            inputs: Vec::new(),
            status: row.get(3)?,
            error: row.get(4)?,
            started: local_time(row.get(5)?),
            duration_ms: row.get(6)?,
            files: row.get(7)?,
            bytes: row.get(8)?,
            left_out: row.get(9)?,
            retried: row.get(10)?,
            agent: row.get(11)?,
            rejected_rows: row.get(12)?,
        })
    })?;
    let mut runs: Vec<Run> = runs.into_iter().flatten().collect();
    let sql = "SELECT path, moved FROM run_inputs WHERE run_id = ?1 ORDER BY path LIMIT ?2";
    let sets: Vec<_> = runs.iter().map(|run| params![run.id, most_inputs].to_vec()).collect();
    tx.0.query_each(sql, &sets, &mut |index, row| {
        runs[index].inputs.push(RunInput { path: row.get(0)?, moved: row.json(1)? });
        Ok(())
    })?;
    Ok(runs)
}

pub(super) fn row(row: &Columns<'_>) -> Result<Row> {
    Ok(Row {
        target: row.get(0)?,
        uri: row.get(1)?,
        entry_path: row.get(2)?,
        size: row.get(3)?,
        mtime: row.get(4)?,
        action: row.get(5)?,
        detail: row.get(6)?,
        source_entry: row.get(7)?,
        sha256: row.get(8)?,
        input_path: row.get::<String>(9)?.into(),
        merged: row.json::<Option<_>>(10)?.unwrap_or_default(),
    })
}

pub(super) fn store_rows(tx: &mut Tx<'_>, run: i64, rows: &[Row]) -> Result<()> {
    let sql = format!(
        "INSERT INTO results (run_id, number, {ROW}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)"
    );
    for (number, row) in (0i64..).zip(rows) {
        let params = params![
            run,
            number,
            row.target.as_deref(),
            row.uri.as_deref(),
            row.entry_path.as_str(),
            row.size,
            row.mtime,
            row.action,
            row.detail.as_deref(),
            row.source_entry.as_deref(),
            row.sha256.as_deref(),
            &*row.input_path,
            (!row.merged.is_empty()).then(|| super::db::json(&row.merged)).transpose()?,
        ];
        tx.send(&sql, params)?;
    }
    Ok(())
}

pub(super) fn amend_row(
    tx: &mut Tx<'_>,
    run: i64,
    planned: &Path,
    used: Option<&Path>,
) -> Result<()> {
    let (action, detail) = match used {
        Some(_) => (Action::Renamed, "another file took its name while it was published"),
        None => (Action::Skipped, "superseded: a later input has published this target"),
    };
    let sql = format!(
        "UPDATE results SET target = ?3 || substr(target, length(?2) + 1), uri = NULL, action = ?4,
            detail = ?5 WHERE {AT_OR_BELOW}"
    );
    tx.send(&sql, params![run, planned, used, action, detail])?;
    if used.is_none() {
        // `delete-moved-after` spares an input of which not all was delivered.
        let sql = "DELETE FROM expiries WHERE rule_id = (SELECT rule_id FROM runs WHERE id = ?1)
            AND is_moved = 1 AND run_id = ?1";
        tx.send(sql, params![run])?;
    }
    Ok(())
}

/// Empties a run for its next attempt.
pub(super) fn clear(tx: &mut Tx<'_>, run: i64) -> Result<()> {
    tx.send("DELETE FROM results WHERE run_id = ?1", params![run])?;
    tx.send("DELETE FROM run_inputs WHERE run_id = ?1", params![run])
}

pub(super) fn erase(tx: &mut Tx<'_>, run: i64) -> Result<()> {
    clear(tx, run)?;
    tx.send("DELETE FROM runs WHERE id = ?1", params![run])
}
