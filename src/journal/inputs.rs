//! What the journal knows about files in input folders.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Handover, Journal, RuleId, Tx,
    db::{Columns, FromValue, Value, json, params},
    handovers,
};
use crate::{fault::Result, fs::Stamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// A run holds it.
    Running,
    /// Its run was interrupted, or someone asked for another.
    Waiting,
    Retrying,
    Incomplete,
    /// It was processed and kept.
    Done,
    /// It lay there when the rule first saw its folder.
    Ignored,
}

const STATES: [(State, &str); 6] = [
    (State::Running, "running"),
    (State::Waiting, "waiting"),
    (State::Retrying, "retrying"),
    (State::Incomplete, "incomplete"),
    (State::Done, "done"),
    (State::Ignored, "ignored"),
];

/// The version of an input that a rule last dealt with.
#[derive(Clone, Debug)]
pub struct Known {
    pub state: State,
    pub stamp: Stamp,
    pub hash: Option<String>,
    pub run: Option<i64>,
    pub rank: Option<i64>,
    /// How long it has been in this state.
    pub age: Duration,
    /// How often the process ended while it ran.
    pub crashes: u64,
    /// `retry` asked for it.
    pub asked: bool,
    /// The marker that approved a version, and so approves no other.
    pub marker: Option<Stamp>,
    pub checksum: Option<Stamp>,
    /// The folder whose disk it filled, and how much it had written.
    pub full: Option<(PathBuf, u64)>,
    /// The id of a run of this input that was decided, and erased because it had to be made again.
    pub remake_of: Option<String>,
    /// Another machine may have taken the stamp, and numbers inodes its own way.
    is_shared: bool,
}

impl Known {
    /// Whether the file is untouched since.
    pub fn has_stamp(&self, stamp: &Stamp) -> bool {
        let inode = if self.is_shared { stamp.inode } else { self.stamp.inode };
        *stamp == Stamp { inode, ..self.stamp }
    }
}

impl Journal {
    /// What is known about each of these files.
    pub fn known(
        &self,
        rule: RuleId,
        paths: &[&Path],
    ) -> Result<Vec<(Option<Known>, Option<Handover>)>> {
        self.read(|tx| {
            let mut handovers = handovers::at(tx, paths)?.into_iter();
            let known = known(tx, paths.iter().map(|path| (rule, *path)))?.into_iter();
            Ok(known.map(|known| (known, handovers.next().flatten())).collect())
        })
    }

    /// Notes that a kept input has a new stamp and the same content.
    pub fn restamp(&self, rule: RuleId, path: &Path, stamp: &Stamp) -> Result<()> {
        let sql = "UPDATE inputs SET ctime = ?3, inode = ?4 WHERE rule_id = ?1 AND path = ?2";
        let params = params![rule.0, path, stamp.ctime, stamp.inode];
        self.write(false, |tx| tx.execute(sql, params).map(drop))
    }

    /// Notes that a kept input no longer has the content `hash` behind its old size and mtime.
    pub fn forget_hash(&self, rule: RuleId, path: &Path, hash: &str) -> Result<()> {
        let sql = "UPDATE inputs SET hash = NULL WHERE rule_id = ?1 AND path = ?2 AND hash = ?3";
        self.write(false, |tx| tx.send(sql, params![rule.0, path, hash]))
    }

    /// Notes that these inputs wait, with ranks from `first` on.
    pub(super) fn line_up(
        &self,
        rule: RuleId,
        first: i64,
        inputs: &[(&Path, Stamp)],
    ) -> Result<()> {
        let sql = "INSERT INTO inputs (rule_id, path, state, size, mtime, ctime, inode, rank, since)
            VALUES (?1, ?2, 'waiting', ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (rule_id, path) DO UPDATE
            SET state = 'waiting', size = ?3, mtime = ?4, ctime = ?5, inode = ?6, rank = ?7, crashes = 0
            WHERE inputs.state IN ('done', 'waiting')";
        self.write(false, |tx| {
            let now = tx.now()?;
            (first..).zip(inputs).try_for_each(|(rank, (path, stamp))| {
                let Stamp { size, mtime, ctime, inode } = *stamp;
                tx.send(sql, params![rule.0, *path, size, mtime, ctime, inode, rank, now])
            })
        })
    }

    /// Erases the `retrying` runs, undecided, of which no input `is_there` any more.
    pub fn drop_stale_retries(&self, rule: RuleId, is_there: &dyn Fn(&Path) -> bool) -> Result<()> {
        const UNDECIDED: &str = "status = 'retrying' AND id NOT IN (SELECT run_id FROM plans)";
        let sql = format!(
            "SELECT id, path FROM runs JOIN run_inputs ON run_id = id WHERE {UNDECIDED} AND rule_id + 0 = ?1 ORDER BY id"
        );
        let inputs: Vec<(i64, PathBuf)> =
            self.look_up(|tx| tx.all(&sql, params![rule.0], |row| Ok((row.get(0)?, row.get(1)?))))?;
        for run in inputs.chunk_by(|a, b| a.0 == b.0) {
            if !run.iter().any(|(_, path)| is_there(path)) {
                let sql = format!("SELECT 1 FROM runs WHERE id = ?1 AND {UNDECIDED}");
                self.write_alone(false, |tx| match tx.any(&sql, params![run[0].0])? {
                    true => super::history::erase(tx, run[0].0),
                    false => Ok(()),
                })?;
            }
        }
        Ok(())
    }

    pub fn has_seen_folder(&self, rule: RuleId, folder: &Path) -> Result<bool> {
        let sql = "SELECT 1 FROM folders WHERE rule_id = ?1 AND path = ?2";
        self.look_up(|tx| tx.any(sql, params![rule.0, folder]))
    }

    /// Notes the rule's first sight of a folder, and the files there that it leaves alone.
    pub fn see_folder(
        &self,
        rule: RuleId,
        folder: &Path,
        ignored: &[(&Path, Stamp)],
    ) -> Result<()> {
        self.write_alone(!ignored.is_empty(), |tx| {
            let sql = "INSERT INTO folders (rule_id, path) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            if tx.execute(sql, params![rule.0, folder])? == 0 {
                return Ok(());
            }
            let now = tx.now()?;
            let sql = "INSERT INTO inputs (rule_id, path, state, size, mtime, ctime, inode, since)
                VALUES (?1, ?2, 'ignored', ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO NOTHING";
            for (path, Stamp { size, mtime, ctime, inode }) in ignored {
                tx.send(sql, params![rule.0, *path, *size, *mtime, *ctime, *inode, now])?;
            }
            Ok(())
        })
    }

    /// The files that an earlier `--once` saw, and for how long each has been known unchanged.
    pub fn sightings(&self, rule: RuleId) -> Result<Vec<(PathBuf, Stamp, Duration)>> {
        self.read(|tx| {
            let now = tx.now()?;
            let sql = "SELECT path, stamp, since FROM sightings WHERE rule_id = ?1";
            tx.all(sql, params![rule.0], |row| Ok((row.get(0)?, row.json(1)?, age(row, 2, now)?)))
        })
    }

    pub fn keep_sightings(&self, rule: RuleId, seen: &[(PathBuf, Stamp, Duration)]) -> Result<()> {
        self.write_alone(false, |tx| {
            let now = tx.now()?;
            tx.execute("DELETE FROM sightings WHERE rule_id = ?1", params![rule.0])?;
            let sql = "INSERT INTO sightings (rule_id, path, stamp, since) VALUES (?1, ?2, ?3, ?4)";
            for (path, stamp, age) in seen {
                let since = now - age.as_millis() as i64;
                tx.send(sql, params![rule.0, &**path, json(stamp)?, since])?;
            }
            Ok(())
        })
    }

    /// Asks for another run of an input, in the place in the order that it had in run `run` or, with
    /// `as_new`, behind all inputs so far.
    pub fn ask(&self, run: i64, path: &Path, stamp: &Stamp, as_new: bool) -> Result<()> {
        self.write_alone(true, |tx| {
            let Stamp { size, mtime, ctime, inode } = *stamp;
            let sql = "INSERT INTO inputs (rule_id, path, state, size, mtime, ctime, inode, rank, since, asked, run_id)
                SELECT rule_id, ?2, 'waiting', ?3, ?4, ?5, ?6, NULLIF(rank * ?8, 0), ?7, 1, id FROM runs WHERE id = ?1
                ON CONFLICT (rule_id, path) DO UPDATE SET
                    state = CASE WHEN inputs.state IN ('running', 'retrying') THEN inputs.state ELSE 'waiting' END,
                    run_id = CASE WHEN inputs.state IN ('running', 'retrying') THEN inputs.run_id ELSE ?1 END,
                    size = ?3, mtime = ?4, rank = excluded.rank, asked = 1, crashes = 0, marker = NULL,
                    full_folder = NULL";
            let now = tx.now()?;
            tx.execute(sql, params![run, path, size, mtime, ctime, inode, now, !as_new])?;
            // The claim of the input replaces this 1 by the id of the new run.
            tx.execute("UPDATE runs SET retried = 1 WHERE id = ?1", params![run]).map(drop)
        })
    }

    /// Whether `run` is the latest of the kept input at `path`.
    pub fn is_latest(&self, run: i64, path: &Path) -> Result<bool> {
        let sql = "SELECT 1 FROM inputs WHERE rule_id = (SELECT rule_id FROM runs WHERE id = ?1)
            AND path = ?2 AND run_id = ?1";
        self.look_up(|tx| tx.any(sql, params![run, path]))
    }

    /// The state of the input at `path`, for the rule of run `run`.
    pub fn state_after(&self, run: i64, path: &Path) -> Result<Option<State>> {
        let sql = "SELECT CASE WHEN asked = 1 THEN 'waiting' ELSE state END FROM inputs
            WHERE rule_id = (SELECT rule_id FROM runs WHERE id = ?1) AND path = ?2";
        self.look_up(|tx| tx.one(sql, params![run, path], |row| row.get(0)))
    }

    /// The inputs that `retry` has asked for.
    pub fn asked(&self, rule: RuleId) -> Result<Vec<PathBuf>> {
        let sql = "SELECT path FROM inputs WHERE asked = 1 AND rule_id = ?1";
        self.look_up(|tx| tx.all(sql, params![rule.0], |row| row.get(0)))
    }
}

pub(super) fn known<'a>(
    tx: &mut Tx<'_>,
    inputs: impl Iterator<Item = (RuleId, &'a Path)>,
) -> Result<Vec<Option<Known>>> {
    let sql = "SELECT state, size, mtime, ctime, inode, hash, run_id, rank, since, crashes, asked,
        marker, checksum, full_folder, full_bytes, remake_of FROM inputs WHERE rule_id = ?1 AND path = ?2";
    let (now, is_shared) = (tx.now()?, tx.is_shared());
    let sets: Vec<_> = inputs.map(|(rule, path)| params![rule.0, path].to_vec()).collect();
    tx.one_each(sql, &sets, |row| {
        Ok(Known {
            state: row.get(0)?,
            stamp: Stamp {
                size: row.get(1)?,
                mtime: row.get(2)?,
                ctime: row.get(3)?,
                inode: row.get(4)?,
            },
            hash: row.get(5)?,
            run: row.get(6)?,
            rank: row.get(7)?,
            age: age(row, 8, now)?,
            crashes: row.get(9)?,
            asked: row.get(10)?,
            marker: row.json(11)?,
            checksum: row.json(12)?,
            full: row.get::<Option<PathBuf>>(13)?.zip(row.get::<Option<u64>>(14)?),
            remake_of: row.get(15)?,
            is_shared,
        })
    })
}

fn age(row: &Columns<'_>, index: usize, now: i64) -> Result<Duration> {
    Ok(Duration::from_millis(now.saturating_sub(row.get(index)?).max(0) as u64))
}

impl From<State> for Value<'_> {
    fn from(state: State) -> Self {
        STATES.iter().find(|known| known.0 == state).map(|known| known.1).into()
    }
}

impl FromValue for State {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        let name = String::from_value(value)?;
        STATES.iter().find(|known| known.1 == name).map(|known| known.0)
    }
}
