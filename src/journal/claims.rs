//! The beginning of a run: which inputs are free, and taking hold of them.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Journal, Known, RuleId, RunKey, State, Tx,
    batch::Batcher,
    cluster::{Turn, use_turn},
    db::{Mode, params},
    history, input_locks,
    inputs::known,
    runs::held,
    taken_over,
};
use crate::{fault::Result, fs::Stamp};

pub struct Claim {
    pub path: PathBuf,
    /// The other volumes of its set. While `path` was missing, one of them named the input.
    pub volumes: Vec<PathBuf>,
    pub stamp: Stamp,
    pub rank: i64,
    /// How many runs led to it.
    pub depth: u64,
    /// Whether an incomplete input is wanted although it has not changed.
    pub insist: bool,
}

/// The workers that ask at the same time share one transaction.
pub(super) type Queue = Batcher<Request, Option<Begun>>;
/// The inputs that are wanted for one run.
type Request = (RuleId, Vec<Claim>);
/// A run, and for each input that was wanted whether the run holds it.
type Begun = (RunKey, Vec<bool>);

/// A run that is about to begin.
struct NewRun {
    rule: RuleId,
    rank: i64,
    /// The run that this may be a further attempt at.
    earlier: Option<i64>,
}

impl Journal {
    /// Begins a run with those of the inputs that are free. Gives `None` if none is. It is not
    /// durable: a run that a power cut erases had published nothing.
    ///
    /// If the rule `takes_away` its inputs, it fails while an agent with another journal has one of them.
    pub fn claim(
        &self,
        rule: RuleId,
        claims: Vec<Claim>,
        takes_away: bool,
    ) -> Result<Option<Begun>> {
        if claims.is_empty() {
            return Ok(None);
        }
        if self.read_only {
            return Ok(Some((RunKey::unrecorded("dry-run"), vec![true; claims.len()])));
        }
        // The agents of one server settle this in its tables, and may take over from one that is frozen.
        let must_lock = takes_away && !self.is_shared();
        let locks = input_locks::take(if must_lock { &claims } else { &[] })?;
        let db = self.db_for_claims.as_ref().unwrap_or(&self.db);
        let begun = self.claims.ask((rule, claims), |requests| {
            self.write_on(db, Mode::Write { durable: false }, |tx| self.claim_all(tx, requests))
        })?;
        Ok(begun.map(|(run, held)| (RunKey { locks, ..run }, held)))
    }

    fn claim_all(&self, tx: &mut Tx<'_>, requests: &[Request]) -> Result<Vec<Option<Begun>>> {
        let mut found = self.find_free(tx, requests)?.into_iter();
        let found: Vec<Vec<_>> = requests
            .iter()
            .map(|(_, claims)| found.by_ref().take(claims.len()).collect())
            .collect();
        let new_runs = requests.iter().zip(&found).filter_map(|((rule, claims), found)| {
            let mut free =
                claims.iter().zip(found).filter_map(|(claim, is)| Some((claim, is.as_ref()?)));
            let rank = free.clone().map(|(claim, _)| claim.rank).max()?;
            Some(NewRun {
                rule: *rule,
                rank,
                earlier: free.find_map(|(_, known)| resumed(known.as_ref()?)),
            })
        });
        let now = tx.now()?;
        let mut runs = self.begin(tx, &new_runs.collect::<Vec<_>>(), now)?.into_iter();
        let mut hold = |claims: &[Claim], found: Vec<Option<Option<Known>>>| {
            let held: Vec<bool> = found.iter().map(Option::is_some).collect();
            let Some(run) = held.contains(&true).then(|| runs.next()).flatten() else {
                return Ok(None);
            };
            for (claim, known) in claims.iter().zip(found) {
                let Some(known) = known else { continue };
                claim.hold(tx, &run, known.as_ref())?;
                let asked =
                    known.filter(|known| known.asked && known.stamp.looks_like(&claim.stamp));
                if let Some(earlier) = asked.and_then(|known| known.run) {
                    let sql = "UPDATE runs SET retried = ?2 WHERE id = ?1 AND retried <> 0";
                    tx.send(sql, params![earlier, run.id])?;
                }
            }
            Ok(Some((run, held)))
        };
        requests.iter().zip(found).map(|((_, claims), found)| hold(claims, found)).collect()
    }

    /// For each claim of each request whose input is free, what is known of it.
    fn find_free(
        &self,
        tx: &mut Tx<'_>,
        requests: &[Request],
    ) -> Result<Vec<Option<Option<Known>>>> {
        let all =
            requests.iter().flat_map(|(rule, claims)| claims.iter().map(|claim| (*rule, claim)));
        let all: Vec<(RuleId, &Claim)> = all.collect();
        let turns = self.lock_turns(tx, &all)?;
        let known = known(tx, all.iter().map(|(rule, claim)| (*rule, &*claim.path)))?;
        let mut taken = HashSet::new();
        let free = all.iter().zip(turns).zip(known).map(|(((rule, claim), turn), known)| {
            let is_free =
                turn != Turn::Barred && claim.is_free(known.as_ref(), turn == Turn::ToCome);
            (is_free && taken.insert((*rule, claim.path.as_os_str()))).then_some(known)
        });
        Ok(free.collect())
    }

    /// Gives one key for each run.
    fn begin(&self, tx: &mut Tx<'_>, runs: &[NewRun], now: i64) -> Result<Vec<RunKey>> {
        let resumed: Vec<Option<RunKey>> =
            runs.iter().map(|run| self.resume(tx, run, now)).collect::<Result<_>>()?;
        let sql =
            "INSERT INTO runs (label, rule_id, rank, session, attempt, status, started, agent)
            VALUES ('', ?1, ?2, ?3, 1, 'running', ?4, ?5) RETURNING id";
        let new = runs.iter().zip(&resumed).filter(|(_, resumed)| resumed.is_none());
        let sets = new.map(|(run, _)| {
            params![run.rule.0, run.rank, self.session(), now, self.agent()].to_vec()
        });
        let mut ids =
            tx.one_each(sql, &sets.collect::<Vec<_>>(), |row| row.get::<i64>(0))?.into_iter();
        let time = history::local_time(now).strftime("%Y%m%d-%H%M%S").to_string();
        let mut name = |run: &NewRun| {
            let id = ids.next().flatten().expect("an INSERT gives its row");
            let label = format!("{time}-{id}");
            tx.send("UPDATE runs SET label = ?2 WHERE id = ?1", params![id, label.as_str()])?;
            Ok(self.key(run, id, label, 1, now))
        };
        runs.iter()
            .zip(resumed)
            .map(|(run, resumed)| resumed.map_or_else(|| name(run), Ok))
            .collect()
    }

    /// Begins a further attempt at the earlier run, if there is one and it still waits for that.
    fn resume(&self, tx: &mut Tx<'_>, run: &NewRun, now: i64) -> Result<Option<RunKey>> {
        let Some(id) = run.earlier else { return Ok(None) };
        let sql = "UPDATE runs SET attempt = attempt + 1, session = ?2, rank = ?3, started = ?4,
            agent = ?5, status = 'running', error = NULL, retried = 0
            WHERE id = ?1 AND status IN ('retrying', 'incomplete') RETURNING label, attempt";
        let params = params![id, self.session(), run.rank, now, self.agent()];
        let Some((label, attempt)) = tx.one(sql, params, |row| Ok((row.get(0)?, row.get(1)?)))?
        else {
            return Ok(None);
        };
        history::clear(tx, id)?;
        Ok(Some(self.key(run, id, label, attempt, now)))
    }

    fn key(&self, run: &NewRun, id: i64, label: String, attempt: i64, started: i64) -> RunKey {
        let (term, _activity, locks) = (self.term(), Some(self.active.begin(id)), Arc::default());
        RunKey {
            id,
            label,
            rule: run.rule,
            rank: run.rank,
            attempt,
            started,
            term,
            _activity,
            locks,
        }
    }

    /// Takes one input out of a run, into a run of its own.
    pub fn split(&self, run: &RunKey, path: &Path) -> Result<RunKey> {
        if self.read_only {
            return Ok(run.clone());
        }
        self.write(false, |tx| {
            if held(tx, self.session(), &[run])? != [true] {
                return Err(taken_over());
            }
            let new = NewRun { rule: run.rule, rank: run.rank, earlier: None };
            let own = self.begin(tx, &[new], run.started)?.remove(0);
            let sql = "UPDATE run_inputs SET run_id = ?3 WHERE run_id = ?1 AND path = ?2";
            tx.send(sql, params![run.id, path, own.id])?;
            let sql = "UPDATE inputs SET run_id = ?3 WHERE rule_id = ?1 AND path = ?2";
            tx.send(sql, params![run.rule.0, path, own.id])?;
            Ok(RunKey { locks: Arc::clone(&run.locks), ..own })
        })
    }
}

/// The run that a new one of this input is a further attempt at.
fn resumed(known: &Known) -> Option<i64> {
    known.run.filter(|_| matches!(known.state, State::Retrying | State::Incomplete))
}

impl Claim {
    fn is_free(&self, known: Option<&Known>, has_turn: bool) -> bool {
        let Some(known) = known else { return has_turn };
        let is_other = !known.stamp.looks_like(&self.stamp);
        match known.state {
            State::Running => false,
            // While the hash stands, no one has found other content behind that size and mtime.
            State::Done => {
                has_turn && (is_other || known.hash.is_none() && !known.has_stamp(&self.stamp))
            }
            State::Ignored => has_turn && is_other,
            State::Incomplete => self.insist || !known.has_stamp(&self.stamp),
            State::Waiting | State::Retrying => true,
        }
    }

    fn hold(&self, tx: &mut Tx<'_>, run: &RunKey, known: Option<&Known>) -> Result<()> {
        if let Some(other) = known.and_then(resumed).filter(|id| *id != run.id) {
            // The update locks the row against an agent that resumes it for another of its inputs.
            let sql = "UPDATE runs SET retried = 0 WHERE id = ?1 AND status IN ('retrying', 'incomplete')";
            if tx.execute(sql, params![other])? == 1 {
                history::erase(tx, other)?;
            }
        }
        for volume in &self.volumes {
            let sql = "DELETE FROM inputs WHERE rule_id = ?1 AND path = ?2 AND state = 'incomplete'
                RETURNING run_id";
            if let Some(other) = tx.one(sql, params![run.rule.0, &**volume], |row| row.get(0))? {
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
        tx.send(
            sql,
            params![
                run.rule.0,
                &*self.path,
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
        use_turn(tx, run.rule, &self.path)?;
        tx.send(sql, params![run.id, &*self.path])
    }
}
