//! The life of a run that has begun: decided, ended, or taken over. Each step names the attempt, and a stale one changes nothing.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Expiry, Facts, Handover, Journal, Notice, Row, RuleId, Status, Tx,
    active::Activity,
    alerts, approvals,
    cluster::{Term, release_names},
    db::{json, params},
    history::{self, Moved},
    last_copies, notices, successes,
};
use crate::{
    fault::{Code, Fault, Result},
    fs::{NameLock, Stamp},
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
    /// In a shared journal, the term of this agent in which it took the run.
    pub term: Option<Arc<Term>>,
    /// While a key of a run exists, recovery leaves that run alone.
    pub(super) _activity: Option<Arc<Activity>>,
    /// Keep agents with other journals from the run's inputs.
    pub(super) locks: Arc<[NameLock]>,
}

/// The rule of run `?1`. A reload may have given the run to another than the one in its key.
const RULE: &str = "(SELECT rule_id FROM runs WHERE id = ?1)";

impl RunKey {
    /// For a run that no journal has. It counts as its rule's latest.
    pub fn unrecorded(label: &str) -> Self {
        let (label, started) = (label.to_owned(), Timestamp::now().as_millisecond());
        Self { label, rank: i64::MAX, started, ..Self::default() }
    }

    /// Fails if another agent may have taken the run over.
    pub fn check_lease(&self) -> Result<()> {
        self.term.as_ref().map_or(Ok(()), |term| term.check())
    }

    pub fn agent(&self) -> Option<String> {
        self.term.as_ref().map(|term| term.agent.clone())
    }

    /// On the clock that `started` was read from.
    pub fn elapsed_ms(&self) -> u64 {
        let now = self.term.as_ref().map_or_else(Timestamp::now, |term| term.now());
        (now.as_millisecond() - self.started).max(0) as u64
    }
}

/// What is stored at the commit point.
pub struct Decision<'a, P> {
    pub run: &'a RunKey,
    pub plan: &'a P,
    pub rows: &'a [Row],
    pub records: &'a Records,
}

/// What later runs, and retention, must know of a run.
#[derive(Default)]
pub struct Records {
    pub handovers: Vec<Handover>,
    pub expiries: Vec<Expiry>,
    pub deliveries: Vec<Delivery>,
    /// The roots that `replace-folder` makes, each with the birth of its new folder.
    pub roots: Vec<(PathBuf, Option<i64>)>,
    pub last_copies: Vec<PathBuf>,
    /// The paths from which last copies are set aside.
    pub former_last_copies: Vec<PathBuf>,
    /// The value of `${counter}` that the run uses up.
    pub counter: Option<u64>,
}

/// An input, as `duplicates = "skip"` knows it again.
pub struct Delivery {
    pub subdir: String,
    pub hash: String,
    /// Nothing of it was skipped.
    pub is_whole: bool,
}

pub struct Ending<'a> {
    pub run: &'a RunKey,
    pub status: Status,
    pub error: Option<&'a str>,
    pub files: u64,
    pub bytes: u64,
    pub left_out: u64,
    pub rejected_rows: u64,
    pub duration_ms: u64,
    /// For a run that was never decided.
    pub rows: &'a [Row],
    pub inputs: Vec<(&'a Path, Fate<'a>)>,
    /// Planned targets, and the one used instead or `None` if superseded.
    pub changes: &'a [(PathBuf, Option<PathBuf>)],
    pub facts: &'a Facts,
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
    /// It is decided, and a fault has kept it from being finished.
    pub is_put_off: bool,
}

impl Journal {
    /// The commit point of each of these runs. For one that is decided already, it replaces the plan.
    /// Gives the ids of those that have been taken over, of which nothing is stored.
    pub fn decide<P: Serialize>(
        &self,
        durable: bool,
        runs: &[Decision<'_, P>],
    ) -> Result<Vec<i64>> {
        self.write(durable, |tx| {
            let keys: Vec<&RunKey> = runs.iter().map(|decision| decision.run).collect();
            let mut lost = Vec::new();
            for (decision, is_held) in runs.iter().zip(held(tx, self.session(), &keys)?) {
                match is_held {
                    true => decision.store(tx)?,
                    false => lost.push(decision.run.id),
                }
            }
            Ok(lost)
        })
    }

    /// Ends these runs, or their attempts if they are `incomplete` or `retrying`. Gives the ids of
    /// those that have been taken over, and so are not for this process to end.
    pub fn end(&self, durable: bool, endings: &[Ending<'_>]) -> Result<Vec<i64>> {
        self.write(durable, |tx| {
            let keys: Vec<&RunKey> = endings.iter().map(|ending| ending.run).collect();
            let (now, held) = (tx.now()?, held(tx, self.session(), &keys)?);
            let (own, lost): (Vec<_>, Vec<_>) = endings.iter().zip(held).partition(|run| run.1);
            approvals::forget(tx, own.iter().flat_map(|run| run.0.used_approvals()).collect())?;
            own.iter().try_for_each(|run| run.0.store(tx, self.session(), now))?;
            Ok(lost.iter().map(|run| run.0.run.id).collect())
        })
    }

    /// Notes why a decided run cannot be finished for now. It keeps its plan and its inputs, and any
    /// agent may try next. False if one has taken it over already.
    pub fn postpone(&self, ending: &Ending<'_>) -> Result<bool> {
        let sql = "UPDATE runs SET status = 'retrying', error = ?3, session = ''
            WHERE id = ?1 AND attempt = ?2";
        let Ending { run, error, facts, notices, .. } = ending;
        self.write(false, |tx| {
            let is_held = tx.execute(sql, params![run.id, run.attempt, *error])? == 1;
            if is_held {
                release_names(tx, run.id)?;
                alerts::note_attempt(tx, run.id, Status::Retrying, facts)?;
                notices::queue_for_run(tx, self.session(), run.id, notices)?;
            }
            Ok(is_held)
        })
    }

    /// Erases a run that has published nothing. Its inputs wait again, in their old order.
    pub fn release(&self, run: &RunKey, crashed: bool) -> Result<()> {
        self.write(false, |tx| {
            if held(tx, self.session(), &[run])? != [true] {
                return Ok(());
            }
            release_names(tx, run.id)?;
            let was_decided = tx.execute("DELETE FROM plans WHERE run_id = ?1", params![run.id])? > 0;
            let sql = format!("UPDATE inputs SET state = 'waiting', run_id = NULL, crashes = crashes + ?2,
                remake_of = coalesce(remake_of, ?3)
                WHERE rule_id = {RULE} AND run_id = ?1 AND path IN (SELECT path FROM run_inputs WHERE run_id = ?1)");
            let remake_of = was_decided.then_some(run.label.as_str());
            tx.send(&sql, params![run.id, crashed, remake_of])?;
            if was_decided {
                let sql = "DELETE FROM deliveries WHERE rule_id = ?2 AND run_id = ?1";
                tx.execute(sql, params![run.id, run.rule.0])?;
                // The run that is made in its place gets the same number.
                tx.send("UPDATE rules SET counter = counter - 1, counter_run = NULL WHERE counter_run = ?1", params![run.id])?;
            }
            history::erase(tx, run.id)
        })
    }

    /// Gives up this process's undecided runs before it stops, so that they do not count as crashes.
    pub fn abandon_runs(&self) -> Result<()> {
        let sql = "UPDATE runs SET session = '' WHERE status = 'running' AND session = ?1
            AND id NOT IN (SELECT run_id FROM plans)";
        self.write(false, |tx| tx.send(sql, params![self.session()]))
    }

    /// The value of `${counter}` for the rule's next run, which is at least `start`.
    pub fn next_counter(&self, rule: RuleId, start: u64) -> Result<u64> {
        let sql = "SELECT counter + 1 FROM rules WHERE id = ?1 AND counter IS NOT NULL";
        let next: Option<u64> =
            self.look_up(|tx| tx.one(sql, params![rule.0], |row| row.get(0)))?;
        Ok(next.map_or(start, |next| next.max(start)))
    }

    /// How many runs this process is working on.
    pub fn active_runs(&self) -> usize {
        self.active.count()
    }

    /// The runs of the chosen rules that have not ended and that no agent is working on, oldest first.
    pub fn open_runs(&self, is_chosen: impl Fn(RuleId) -> bool) -> Result<Vec<Open>> {
        let sql = |of_this_file: String| {
            format!("SELECT id, attempt, rule_id, status = 'retrying' FROM runs
            WHERE id IN (SELECT id FROM runs WHERE status = 'running' UNION SELECT run_id FROM plans)
            AND session NOT IN (SELECT session FROM agents WHERE session <> ?1) AND {of_this_file} ORDER BY rank + 0")
        };
        let mut open = self.read(|tx| {
            let sql = sql(self.of_rule(tx, None, "rule_id")?);
            tx.all(&sql, params![self.session()], |r| {
                Ok(Open {
                    id: r.get(0)?,
                    attempt: r.get(1)?,
                    rule: RuleId(r.get(2)?),
                    is_put_off: r.get(3)?,
                })
            })
        })?;
        open.retain(|run| is_chosen(run.rule) && !self.active.contains(run.id));
        Ok(open)
    }

    /// Takes an open run over, unless it has moved on. Gives its plan, and whether a process crashed in it.
    pub fn adopt<P: DeserializeOwned>(
        &self,
        open: &Open,
    ) -> Result<Option<(RunKey, Option<P>, bool)>> {
        self.write_alone(false, |tx| {
            if self.active.contains(open.id) {
                return Ok(None);
            }
            let sql = "SELECT label, rank, started, session, plan FROM runs LEFT JOIN plans ON run_id = id
                WHERE id = ?1 AND attempt = ?2 AND (status = 'running' OR plan IS NOT NULL)";
            let found = tx.one(sql, params![open.id, open.attempt], |row| {
                let (label, rank, started) = (row.get(0)?, row.get(1)?, row.get(2)?);
                let (id, rule, attempt) = (open.id, open.rule, open.attempt + 1);
                let (term, _activity) = (self.term(), Some(self.active.begin(id)));
                let key = RunKey { id, label, rule, rank, attempt, started, term, _activity, locks: Arc::default() };
                Ok((key, row.json(4)?, !["", self.session()].contains(&&*row.get::<String>(3)?)))
            })?;
            let sql = "UPDATE runs SET attempt = attempt + 1, session = ?3, agent = coalesce(?4, agent)
                WHERE id = ?1 AND attempt = ?2";
            let params = params![open.id, open.attempt, self.session(), self.agent()];
            let is_taken = found.is_some() && tx.execute(sql, params)? == 1;
            Ok(found.filter(|_| is_taken))
        })
    }
}

/// Ends the work on a run and leaves its staging folder, which the agent that has it now still needs.
pub fn taken_over() -> Fault {
    Fault::new(Code::Stopped, "the run was taken over", "it goes on elsewhere")
}

/// For each run, whether this attempt of this session is its latest.
pub(super) fn held(tx: &mut Tx<'_>, session: &str, runs: &[&RunKey]) -> Result<Vec<bool>> {
    let sql = "SELECT 1 FROM runs WHERE id = ?1 AND attempt = ?2 AND session = ?3";
    let sets: Vec<_> =
        runs.iter().map(|run| params![run.id, run.attempt, session].to_vec()).collect();
    Ok(tx.one_each(sql, &sets, |_| Ok(()))?.iter().map(Option::is_some).collect())
}

impl<P: Serialize> Decision<'_, P> {
    fn store(&self, tx: &mut Tx<'_>) -> Result<()> {
        let RunKey { id, rule, rank, label, .. } = self.run;
        let sql = "INSERT INTO plans (run_id, plan) VALUES (?1, ?2)
            ON CONFLICT (run_id) DO UPDATE SET plan = ?2";
        tx.send(sql, params![*id, json(self.plan)?])?;
        history::store_rows(tx, *id, self.rows)?;
        let Records {
            handovers,
            expiries,
            deliveries,
            roots,
            last_copies,
            former_last_copies,
            counter,
        } = self.records;
        if !handovers.is_empty() || !expiries.is_empty() || !last_copies.is_empty() {
            let now = tx.now()?;
            handovers.iter().try_for_each(|handover| handover.store(tx, now))?;
            expiries.iter().try_for_each(|expiry| expiry.store(tx, self.run, now))?;
            last_copies::store(tx, former_last_copies, last_copies, now)?;
        }
        if let Some(counter) = *counter {
            let sql = format!("UPDATE rules SET counter = ?2, counter_run = ?1 WHERE id = {RULE}");
            tx.send(&sql, params![*id, counter])?;
        }
        for Delivery { subdir, hash, is_whole } in deliveries {
            let sql = "INSERT INTO deliveries (rule_id, subdir, hash, run_id, label, is_whole)
                VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
            tx.send(sql, params![rule.0, &**subdir, &**hash, *id, &**label, *is_whole])?;
        }
        for (root, birth) in roots {
            let sql = "INSERT INTO roots (path, rule_id, rank, birth) VALUES (?1, ?2, ?3, ?4)
                ON CONFLICT (path) DO UPDATE SET rule_id = ?2, rank = ?3, birth = ?4, earlier_birth = roots.birth";
            tx.send(sql, params![&**root, rule.0, *rank, *birth])?;
        }
        Ok(())
    }
}

impl Ending<'_> {
    /// An incomplete input may grow under the marker that it has: its format tells when it is whole.
    fn used_approvals(&self) -> impl Iterator<Item = (RuleId, &Path)> {
        let inputs = self.inputs.iter().filter(|(_, fate)| !matches!(fate, Fate::Retrying { .. }));
        inputs.map(|(path, _)| (self.run.rule, *path))
    }

    fn store(&self, tx: &mut Tx<'_>, session: &str, now: i64) -> Result<()> {
        let (id, duration) = (self.run.id, self.duration_ms);
        let sql =
            "UPDATE runs SET status = ?2, error = ?3, duration_ms = ?4, files = ?5, bytes = ?6,
            left_out = ?7, rejected_rows = ?8 WHERE id = ?1";
        tx.send(
            sql,
            params![
                id,
                self.status,
                self.error,
                duration,
                self.files,
                self.bytes,
                self.left_out,
                self.rejected_rows
            ],
        )?;
        tx.send("DELETE FROM plans WHERE run_id = ?1", params![id])?;
        release_names(tx, id)?;
        history::store_rows(tx, id, self.rows)?;
        notices::queue_for_run(tx, session, id, &self.notices)?;
        if self.status == Status::Succeeded {
            successes::note(tx, self.run.rule, &self.facts.expected, now)?;
        }
        alerts::note_attempt(tx, id, self.status, self.facts)?;
        for (planned, used) in self.changes {
            history::amend_row(tx, id, planned, used.as_deref())?;
        }
        self.inputs.iter().try_for_each(|(path, fate)| self.store_input(tx, path, fate, now))
    }

    fn store_input(&self, tx: &mut Tx<'_>, path: &Path, fate: &Fate<'_>, now: i64) -> Result<()> {
        let id = self.run.id;
        let this_input = format!("rule_id = {RULE} AND path = ?2");
        let stamp = |stamp: &Option<Stamp>| stamp.as_ref().map(json).transpose();
        match fate {
            Fate::Left(moved) => {
                // Unless it is about the next file of that name already.
                let sql = format!(
                    "DELETE FROM handovers WHERE path = ?2 AND EXISTS (SELECT 1 FROM inputs
                    WHERE {this_input} AND size = handovers.size AND mtime = handovers.mtime
                    AND depth = handovers.depth)"
                );
                tx.send(&sql, params![id, path])?;
                tx.send(&format!("DELETE FROM inputs WHERE {this_input}"), params![id, path])?;
                let sql = "UPDATE run_inputs SET moved = ?3 WHERE run_id = ?1 AND path = ?2";
                tx.send(sql, params![id, path, json(moved)?])
            }
            Fate::Kept { hash, marker } => {
                let sql = format!(
                    "UPDATE inputs SET state = 'done', since = ?3, hash = ?4, marker = ?5, crashes = 0,
                    asked = 0, full_folder = NULL, remake_of = NULL WHERE {this_input}"
                );
                tx.send(&sql, params![id, path, now, *hash, stamp(marker)?])
            }
            Fate::Incomplete { checksum } => {
                let sql = format!(
                    "UPDATE inputs SET state = 'incomplete', since = ?3, checksum = ?4, crashes = 0
                    WHERE {this_input}"
                );
                tx.send(&sql, params![id, path, now, stamp(checksum)?])
            }
            Fate::Retrying { full } => {
                let sql = format!(
                    "UPDATE inputs SET state = 'retrying', since = ?3, crashes = 0, full_folder = ?4,
                    full_bytes = ?5 WHERE {this_input}"
                );
                tx.send(&sql, params![id, path, now, full.map(|f| f.0), full.map(|f| f.1)])
            }
        }
    }
}
