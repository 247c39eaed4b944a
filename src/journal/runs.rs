//! The life of a run: claimed, decided, ended. Each step names the attempt, and a stale one changes nothing.

use std::path::{Path, PathBuf};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    Expiry, Handover, Journal, Known, Notice, Row, RuleId, State, Status, Tx,
    db::{json, params},
    history::{self, Moved},
    inputs::known,
    notices,
};
use crate::{
    fault::{Code, Fault, Result},
    fs::Stamp,
};

#[derive(Clone, Debug, Default)]
pub struct RunKey {
    pub id: i64,
    /// The run id that users see: when it first started, and its number.
    pub label: String,
    pub rule: RuleId,
    pub rank: i64,
    pub attempt: i64,
    pub started: i64,
}

pub struct Claim<'a> {
    pub path: &'a Path,
    pub stamp: Stamp,
    pub rank: i64,
    /// How many runs led to it.
    pub depth: u64,
    /// Whether an incomplete input is wanted although it has not changed.
    pub insist: bool,
}

#[derive(Default)]
pub struct Claimed {
    /// `None` if no input was free.
    pub run: Option<RunKey>,
    /// For each claim, whether the run holds it.
    pub held: Vec<bool>,
}

/// What is stored at the commit point.
pub struct Decision<'a, P> {
    pub run: &'a RunKey,
    pub plan: &'a P,
    pub rows: &'a [Row],
    pub handovers: &'a [Handover],
    pub expiries: &'a [Expiry],
    /// Subfolder and hash of each input, for `duplicates = "skip"`.
    pub deliveries: &'a [(String, String)],
    pub roots: &'a [(PathBuf, Option<i64>)],
}

pub struct Ending<'a> {
    pub run: &'a RunKey,
    pub status: Status,
    pub error: Option<&'a str>,
    pub files: u64,
    pub bytes: u64,
    pub left_out: u64,
    /// For a run that was never decided.
    pub rows: &'a [Row],
    pub inputs: Vec<(&'a Path, Fate<'a>)>,
    /// Planned targets, and the one used instead or `None` if superseded.
    pub changes: &'a [(PathBuf, Option<PathBuf>)],
    pub notices: Vec<Notice>,
}

pub enum Fate<'a> {
    /// Moved or deleted.
    Left(Vec<Moved>),
    Kept {
        hash: Option<&'a str>,
        marker: Option<Stamp>,
    },
    Incomplete {
        checksum: Option<Stamp>,
    },
    Retrying {
        full: Option<(&'a Path, u64)>,
    },
}

/// A run that has not ended.
pub struct Open {
    pub id: i64,
    pub attempt: i64,
    pub rule: RuleId,
}

impl Journal {
    /// Begins a run with those inputs that are free. It is not durable: a run that a power cut
    /// erases had published nothing.
    pub fn claim(
        &self,
        rule: RuleId,
        claims: &[Claim<'_>],
        begun: impl FnOnce(i64),
    ) -> Result<Claimed> {
        self.write(false, |tx| {
            let now = tx.now()?;
            let mut free = Vec::new();
            let mut held = Vec::new();
            for claim in claims {
                let known = known(tx, rule, claim.path, now)?;
                let is_free = known.as_ref().is_none_or(|known| claim.is_free(known));
                held.push(is_free);
                free.extend(is_free.then_some((claim, known)));
            }
            let Some(rank) = free.iter().map(|(claim, _)| claim.rank).max() else {
                return Ok(Claimed { run: None, held });
            };
            let earlier = free.iter().find_map(|(claim, known)| claim.resumes(known.as_ref()?));
            let run = self.begin(tx, rule, rank, earlier, now)?;
            for (claim, known) in free {
                claim.hold(tx, &run, known.as_ref())?;
            }
            begun(run.id);
            Ok(Claimed { run: Some(run), held })
        })
    }

    fn begin(
        &self,
        tx: &mut Tx<'_>,
        rule: RuleId,
        rank: i64,
        earlier: Option<i64>,
        now: i64,
    ) -> Result<RunKey> {
        let sql = "UPDATE runs SET attempt = attempt + 1, session = ?2, rank = ?3, started = ?4,
            status = 'running', error = NULL, retried = 0
            WHERE id = ?1 AND status IN ('retrying', 'incomplete') RETURNING label, attempt";
        if let Some(id) = earlier
            && let Some((label, attempt)) =
                tx.one(sql, params![id, self.session(), rank, now], |r| Ok((r.get(0)?, r.get(1)?)))?
        {
            history::clear(tx, id)?;
            return Ok(RunKey { id, label, rule, rank, attempt, started: now });
        }
        let sql = "INSERT INTO runs (label, rule_id, rank, session, attempt, status, started)
            VALUES ('', ?1, ?2, ?3, 1, 'running', ?4) RETURNING id";
        let id = tx.insert(sql, params![rule.0, rank, self.session(), now])?;
        let time = history::local_time(now).strftime("%Y%m%d-%H%M%S").to_string();
        let label = format!("{time}-{id}");
        tx.execute("UPDATE runs SET label = ?2 WHERE id = ?1", params![id, label.as_str()])?;
        Ok(RunKey { id, label, rule, rank, attempt: 1, started: now })
    }

    /// Takes one input out of a run, into a run of its own.
    pub fn split(&self, run: &RunKey, path: &Path, begun: impl FnOnce(i64)) -> Result<RunKey> {
        self.write(false, |tx| {
            fence(tx, run)?;
            let own = self.begin(tx, run.rule, run.rank, None, run.started)?;
            let sql = "UPDATE run_inputs SET run_id = ?3 WHERE run_id = ?1 AND path = ?2";
            tx.execute(sql, params![run.id, path, own.id])?;
            let sql = "UPDATE inputs SET run_id = ?3 WHERE rule_id = ?1 AND path = ?2";
            tx.execute(sql, params![run.rule.0, path, own.id])?;
            begun(own.id);
            Ok(own)
        })
    }

    /// The commit point of each of these runs. Gives, for each, whether this process still held it.
    pub fn decide<P: Serialize>(
        &self,
        durable: bool,
        runs: &[Decision<'_, P>],
    ) -> Result<Vec<bool>> {
        self.write(durable, |tx| {
            let one = |decision: &Decision<'_, P>| {
                let is_held = holds(tx, decision.run)?;
                if is_held {
                    decision.store(tx)?;
                }
                Ok(is_held)
            };
            runs.iter().map(one).collect()
        })
    }

    /// Ends these runs, or their attempts if they are `incomplete` or `retrying`.
    pub fn end(&self, durable: bool, endings: &[Ending<'_>]) -> Result<()> {
        self.write(durable, |tx| {
            let now = tx.now()?;
            endings.iter().try_for_each(|ending| match holds(tx, ending.run)? {
                true => ending.store(tx, self.session(), now),
                false => Ok(()),
            })
        })
    }

    /// Notes why a decided run cannot be finished for now. It keeps its plan and its inputs.
    pub fn postpone(&self, ending: &Ending<'_>) -> Result<()> {
        let sql = "UPDATE runs SET status = 'retrying', error = ?3 WHERE id = ?1 AND attempt = ?2";
        let Ending { run, error, notices, .. } = ending;
        self.write(false, |tx| match tx.execute(sql, params![run.id, run.attempt, *error])? {
            0 => Ok(()),
            _ => notices::queue_for_run(tx, self.session(), run.id, notices),
        })
    }

    /// Erases a run that has published nothing. Its inputs wait again, in their old order.
    pub fn release(&self, run: &RunKey, crashed: bool) -> Result<()> {
        self.write(false, |tx| {
            if !holds(tx, run)? {
                return Ok(());
            }
            let sql = "UPDATE inputs SET state = 'waiting', run_id = NULL, crashes = crashes + ?3
                WHERE rule_id = ?2 AND run_id = ?1 AND path IN (SELECT path FROM run_inputs WHERE run_id = ?1)";
            tx.execute(sql, params![run.id, run.rule.0, crashed])?;
            if tx.execute("DELETE FROM plans WHERE run_id = ?1", params![run.id])? > 0 {
                let sql = "DELETE FROM deliveries WHERE rule_id = ?2 AND run_id = ?1";
                tx.execute(sql, params![run.id, run.rule.0])?;
            }
            history::erase(tx, run.id)
        })
    }

    /// The runs that have not ended, oldest first. The caller knows which of them it is working on.
    pub fn open_runs(&self) -> Result<Vec<Open>> {
        let sql = "SELECT id, attempt, rule_id, rank FROM runs WHERE status = 'running'
            UNION SELECT id, attempt, rule_id, rank FROM plans CROSS JOIN runs WHERE id = run_id ORDER BY rank";
        self.read(|tx| {
            tx.all(sql, &[], |r| {
                Ok(Open { id: r.get(0)?, attempt: r.get(1)?, rule: RuleId(r.get(2)?) })
            })
        })
    }

    /// Takes an open run over, unless it has moved on. Gives its plan, and whether another process left it.
    pub fn adopt<P: DeserializeOwned>(
        &self,
        open: &Open,
    ) -> Result<Option<(RunKey, Option<P>, bool)>> {
        self.write(false, |tx| {
            let sql = "SELECT label, rank, started, session, plan FROM runs LEFT JOIN plans ON run_id = id
                WHERE id = ?1 AND attempt = ?2 AND (status = 'running' OR plan IS NOT NULL)";
            let found = tx.one(sql, params![open.id, open.attempt], |row| {
                let (label, rank, started) = (row.get(0)?, row.get(1)?, row.get(2)?);
                let (id, rule, attempt) = (open.id, open.rule, open.attempt + 1);
                let key = RunKey { id, label, rule, rank, attempt, started };
                Ok((key, row.json(4)?, row.get::<String>(3)? != self.session()))
            })?;
            let sql = "UPDATE runs SET attempt = attempt + 1, session = ?3 WHERE id = ?1 AND attempt = ?2";
            let is_taken =
                found.is_some() && tx.execute(sql, params![open.id, open.attempt, self.session()])? == 1;
            Ok(found.filter(|_| is_taken))
        })
    }

    pub fn plans<P: DeserializeOwned>(&self) -> Result<Vec<P>> {
        self.read(|tx| tx.all("SELECT plan FROM plans", &[], |row| row.json(0)))
    }
}

fn holds(tx: &mut Tx<'_>, run: &RunKey) -> Result<bool> {
    tx.any("SELECT 1 FROM runs WHERE id = ?1 AND attempt = ?2", params![run.id, run.attempt])
}

fn fence(tx: &mut Tx<'_>, run: &RunKey) -> Result<()> {
    match holds(tx, run)? {
        true => Ok(()),
        false => Err(Fault::new(Code::Stopped, "the run was taken over", "it goes on elsewhere")),
    }
}

impl Claim<'_> {
    fn is_free(&self, known: &Known) -> bool {
        match known.state {
            State::Running => false,
            State::Done => known.stamp != self.stamp,
            State::Ignored => !known.stamp.looks_like(&self.stamp),
            State::Incomplete => self.insist || known.stamp != self.stamp,
            State::Waiting | State::Retrying => true,
        }
    }

    /// The run that this is a further attempt at.
    fn resumes(&self, known: &Known) -> Option<i64> {
        known.run.filter(|_| matches!(known.state, State::Retrying | State::Incomplete))
    }

    fn hold(&self, tx: &mut Tx<'_>, run: &RunKey, known: Option<&Known>) -> Result<()> {
        if let Some(other) = known.and_then(|known| self.resumes(known)).filter(|id| *id != run.id)
        {
            let sql = "SELECT 1 FROM runs WHERE id = ?1 AND status IN ('retrying', 'incomplete')";
            if tx.any(sql, params![other])? {
                history::erase(tx, other)?;
            }
        }
        let same = known.filter(|known| known.stamp.looks_like(&self.stamp));
        let Stamp { size, mtime, ctime, inode } = self.stamp;
        let sql = "INSERT INTO inputs (rule_id, path, state, size, mtime, ctime, inode, run_id, rank, since, crashes, depth)
            VALUES (?1, ?2, 'running', ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
            ON CONFLICT (rule_id, path) DO UPDATE SET state = 'running', size = ?3, mtime = ?4, ctime = ?5,
                inode = ?6, run_id = ?7, rank = ?8, since = ?9, crashes = ?10, depth = ?11, hash = NULL, asked = 0";
        let crashes = same.map_or(0, |known| known.crashes);
        tx.execute(
            sql,
            params![
                run.rule.0,
                self.path,
                size,
                mtime,
                ctime,
                inode,
                run.id,
                self.rank,
                run.started,
                crashes,
                self.depth
            ],
        )?;
        let sql = "INSERT INTO run_inputs (run_id, path) VALUES (?1, ?2)";
        tx.execute(sql, params![run.id, self.path]).map(drop)
    }
}

impl<P: Serialize> Decision<'_, P> {
    fn store(&self, tx: &mut Tx<'_>) -> Result<()> {
        let RunKey { id, rule, rank, label, .. } = self.run;
        let sql = "INSERT INTO plans (run_id, plan) VALUES (?1, ?2)";
        tx.execute(sql, params![*id, json(self.plan)?])?;
        history::store_rows(tx, *id, self.rows)?;
        self.handovers.iter().try_for_each(|handover| handover.store(tx))?;
        if !self.expiries.is_empty() {
            let now = tx.now()?;
            self.expiries.iter().try_for_each(|expiry| expiry.store(tx, self.run, now))?;
        }
        for (subdir, hash) in self.deliveries {
            let sql = "INSERT INTO deliveries (rule_id, subdir, hash, run_id, label)
                VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
            tx.execute(sql, params![rule.0, &**subdir, &**hash, *id, &**label])?;
        }
        for (root, birth) in self.roots {
            let sql = "INSERT INTO roots (path, rule_id, rank, birth) VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (path) DO UPDATE SET rule_id = ?2, rank = ?3, birth = ?4, earlier_birth = roots.birth";
            tx.execute(sql, params![&**root, rule.0, *rank, *birth])?;
        }
        Ok(())
    }
}

impl Ending<'_> {
    fn store(&self, tx: &mut Tx<'_>, session: &str, now: i64) -> Result<()> {
        let RunKey { id, started, .. } = *self.run;
        let sql =
            "UPDATE runs SET status = ?2, error = ?3, duration_ms = ?4, files = ?5, bytes = ?6,
            left_out = ?7 WHERE id = ?1";
        let duration = (now - started).max(0);
        tx.execute(
            sql,
            params![id, self.status, self.error, duration, self.files, self.bytes, self.left_out],
        )?;
        tx.execute("DELETE FROM plans WHERE run_id = ?1", params![id])?;
        history::store_rows(tx, id, self.rows)?;
        notices::queue_for_run(tx, session, id, &self.notices)?;
        if self.status == Status::Succeeded {
            let sql = "UPDATE rules SET last_success = ?2, overdue = 0 WHERE id = ?1";
            tx.execute(sql, params![self.run.rule.0, now])?;
        }
        for (planned, used) in self.changes {
            history::amend_row(tx, id, planned, used.as_deref())?;
        }
        self.inputs.iter().try_for_each(|(path, fate)| self.store_input(tx, path, fate, now))
    }

    fn store_input(&self, tx: &mut Tx<'_>, path: &Path, fate: &Fate<'_>, now: i64) -> Result<()> {
        let RunKey { id, rule: RuleId(rule), .. } = *self.run;
        let stamp = |stamp: &Option<Stamp>| stamp.as_ref().map(json).transpose();
        match fate {
            Fate::Left(moved) => {
                // Unless it is about the next file of that name already.
                let sql = "DELETE FROM handovers WHERE path = ?2 AND EXISTS (SELECT 1 FROM inputs
                    WHERE rule_id = ?1 AND path = ?2 AND size = handovers.size AND mtime = handovers.mtime
                    AND depth = handovers.depth)";
                tx.execute(sql, params![rule, path])?;
                tx.execute("DELETE FROM inputs WHERE rule_id = ?1 AND path = ?2", params![rule, path])?;
                let sql = "UPDATE run_inputs SET moved = ?3 WHERE run_id = ?1 AND path = ?2";
                tx.execute(sql, params![id, path, json(moved)?])
            }
            Fate::Kept { hash, marker } => {
                let sql = "UPDATE inputs SET state = 'done', since = ?3, hash = ?4, marker = ?5, crashes = 0,
                    asked = 0, full_folder = NULL WHERE rule_id = ?1 AND path = ?2";
                tx.execute(sql, params![rule, path, now, *hash, stamp(marker)?])
            }
            Fate::Incomplete { checksum } => {
                let sql = "UPDATE inputs SET state = 'incomplete', since = ?3, checksum = ?4, crashes = 0
                    WHERE rule_id = ?1 AND path = ?2";
                tx.execute(sql, params![rule, path, now, stamp(checksum)?])
            }
            Fate::Retrying { full } => {
                let sql = "UPDATE inputs SET state = 'retrying', since = ?3, crashes = 0, full_folder = ?4,
                    full_bytes = ?5 WHERE rule_id = ?1 AND path = ?2";
                tx.execute(sql, params![rule, path, now, full.map(|f| f.0), full.map(|f| f.1)])
            }
        }
        .map(drop)
    }
}
