//! The beginning of a run: which inputs are free, and taking hold of them.

use std::{path::Path, sync::Arc};

use super::{
    Journal, Known, RuleId, RunKey, State, Tx, db::params, history, input_locks, inputs::known,
    runs::held, taken_over,
};
use crate::{fault::Result, fs::Stamp};

pub struct Claim<'a> {
    pub path: &'a Path,
    /// The other volumes of its set. While `path` was missing, one of them named the input.
    pub volumes: Vec<&'a Path>,
    pub stamp: Stamp,
    pub rank: i64,
    /// How many runs led to it.
    pub depth: u64,
    /// Whether an incomplete input is wanted although it has not changed.
    pub insist: bool,
}

impl Journal {
    /// Begins a run with those of the inputs that are free, and tells for each whether the run holds
    /// it. Gives `None` if none is free. It is not durable: a run that a power cut erases had
    /// published nothing.
    ///
    /// If the rule `takes_away` its inputs, it fails while an agent with another journal has one of them.
    pub fn claim(
        &self,
        rule: RuleId,
        claims: &[Claim<'_>],
        takes_away: bool,
    ) -> Result<Option<(RunKey, Vec<bool>)>> {
        if self.read_only && !claims.is_empty() {
            return Ok(Some((RunKey::unrecorded("dry-run"), vec![true; claims.len()])));
        }
        // Another agent has often been quicker. Reading that costs the others no turn to write.
        let is_any_free = |tx: &mut Tx<'_>| Ok(free(tx, rule, claims)?.iter().any(Option::is_some));
        if claims.is_empty() || self.is_shared() && !self.read(is_any_free)? {
            return Ok(None);
        }
        // The agents of one server settle this in its tables, and may take over from one that is frozen.
        let must_lock = takes_away && !self.is_shared();
        let locks = input_locks::take(if must_lock { claims } else { &[] })?;
        self.write(false, |tx| {
            if !self.may_begin(tx, rule)? {
                return Ok(None);
            }
            let found = free(tx, rule, claims)?;
            let held = found.iter().map(Option::is_some).collect();
            let free: Vec<_> = claims
                .iter()
                .zip(found)
                .filter_map(|(claim, known)| Some((claim, known?)))
                .collect();
            let Some(rank) = free.iter().map(|(claim, _)| claim.rank).max() else {
                return Ok(None);
            };
            let earlier = free.iter().find_map(|(claim, known)| claim.resumes(known.as_ref()?));
            let now = tx.now()?;
            let run = RunKey { locks, ..self.begin(tx, rule, rank, earlier, now)? };
            for (claim, known) in free {
                claim.hold(tx, &run, known.as_ref())?;
            }
            Ok(Some((run, held)))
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
        let (session, agent, term) = (self.session(), self.agent(), self.term());
        let sql = "UPDATE runs SET attempt = attempt + 1, session = ?2, rank = ?3, started = ?4,
            agent = ?5, status = 'running', error = NULL, retried = 0
            WHERE id = ?1 AND status IN ('retrying', 'incomplete') RETURNING label, attempt";
        let read = |row: &super::db::Columns<'_>| Ok((row.get(0)?, row.get(1)?));
        if let Some(id) = earlier
            && let Some((label, attempt)) =
                tx.one(sql, params![id, session, rank, now, agent.as_deref()], read)?
        {
            history::clear(tx, id)?;
            let _activity = Some(self.active.begin(id));
            return Ok(RunKey {
                id,
                label,
                rule,
                rank,
                attempt,
                started: now,
                term,
                _activity,
                locks: Arc::default(),
            });
        }
        let sql =
            "INSERT INTO runs (label, rule_id, rank, session, attempt, status, started, agent)
            VALUES ('', ?1, ?2, ?3, 1, 'running', ?4, ?5) RETURNING id";
        let id = tx.insert(sql, params![rule.0, rank, session, now, agent])?;
        let time = history::local_time(now).strftime("%Y%m%d-%H%M%S").to_string();
        let label = format!("{time}-{id}");
        tx.send("UPDATE runs SET label = ?2 WHERE id = ?1", params![id, label.as_str()])?;
        let _activity = Some(self.active.begin(id));
        Ok(RunKey {
            id,
            label,
            rule,
            rank,
            attempt: 1,
            started: now,
            term,
            _activity,
            locks: Arc::default(),
        })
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
            let own = self.begin(tx, run.rule, run.rank, None, run.started)?;
            let sql = "UPDATE run_inputs SET run_id = ?3 WHERE run_id = ?1 AND path = ?2";
            tx.send(sql, params![run.id, path, own.id])?;
            let sql = "UPDATE inputs SET run_id = ?3 WHERE rule_id = ?1 AND path = ?2";
            tx.send(sql, params![run.rule.0, path, own.id])?;
            Ok(RunKey { locks: Arc::clone(&run.locks), ..own })
        })
    }
}

/// For each claim whose input is free, what is known of it.
fn free(tx: &mut Tx<'_>, rule: RuleId, claims: &[Claim<'_>]) -> Result<Vec<Option<Option<Known>>>> {
    let paths: Vec<&Path> = claims.iter().map(|claim| claim.path).collect();
    let found = known(tx, rule, &paths)?.into_iter().zip(Claim::have_turns(tx, rule, claims)?);
    let one = |(claim, (known, has_turn)): (&Claim<'_>, (Option<Known>, bool))| {
        claim.is_free(known.as_ref(), has_turn).then_some(known)
    };
    Ok(claims.iter().zip(found).map(one).collect())
}

impl Claim<'_> {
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
        for volume in &self.volumes {
            let sql = "DELETE FROM inputs WHERE rule_id = ?1 AND path = ?2 AND state = 'incomplete'
                RETURNING run_id";
            if let Some(other) = tx.one(sql, params![run.rule.0, *volume], |row| row.get(0))? {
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
        self.use_turn(tx, run.rule)?;
        tx.send(sql, params![run.id, self.path])
    }
}
