//! The names that are reserved on the server, against the runs of other agents. A run keeps them
//! until it ends or is postponed.

use std::collections::{HashMap, HashSet};

use crate::{
    fault::Result,
    journal::{Journal, Names, RunKey, Tx, Verdict, db::params, runs::held},
};

/// How long a name stays reserved for something that is no run, if it cannot be given back.
const BRIEFLY: i64 = 60_000;

impl Journal {
    /// Asks for the names of the runs that have been granted theirs in this process, and corrects their verdicts.
    pub(in crate::journal) fn reserve_on_server(
        &self,
        runs: &[(&RunKey, &Names)],
        verdicts: &mut [Verdict],
    ) -> Result<()> {
        let all = runs.iter().zip(verdicts);
        let asking: Vec<_> = all.filter(|(_, verdict)| **verdict == Verdict::Granted).collect();
        if self.member.get().is_none() || asking.is_empty() {
            return Ok(());
        }
        let keys: Vec<&RunKey> = asking.iter().map(|((run, _), _)| *run).collect();
        let wanted = |(run, names): &(&RunKey, &Names)| {
            names.all().map(|name| (name, run.id)).collect::<Vec<_>>()
        };
        self.write(false, |tx| {
            let all = asking.iter().flat_map(|(request, _)| wanted(request)).collect();
            let new = self.insert_missing(tx, all, None)?;
            let names = asking.iter().flat_map(|((_, names), _)| names.all());
            // A run that is being replayed may have its names from before.
            let owners = owners(tx, names.filter(|name| !new.contains(name)).collect())?;
            let is_ours = |name| {
                new.contains(&name) || keys.iter().any(|key| owners.get(&name) == Some(&key.id))
            };
            let (mut granted, mut is_any_refused) = (Vec::new(), false);
            for ((request, verdict), is_held) in
                asking.into_iter().zip(held(tx, self.session(), &keys)?)
            {
                match (is_held, request.1.all().all(is_ours)) {
                    (true, true) => granted.push(request),
                    (true, false) => *verdict = Verdict::Busy,
                    (false, _) => *verdict = Verdict::Lost,
                }
                is_any_refused |= *verdict != Verdict::Granted;
            }
            if is_any_refused {
                // No one else can take a name that is deleted here before this transaction ends.
                let sql = "DELETE FROM reservations WHERE name = ANY(CAST(?1 AS BIGINT[]))";
                tx.send(sql, params![list(new.iter().copied())])?;
                self.insert_missing(tx, granted.into_iter().flat_map(wanted).collect(), None)?;
            }
            Ok(())
        })
    }

    /// Runs `work` while no run of another agent has the name. Gives `None` if one has.
    pub(in crate::journal) fn while_reserved_on_server<T>(
        &self,
        name: u64,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        if !self.is_shared() {
            return work().map(Some);
        }
        let new = self.write(false, |tx| {
            let until = tx.now()? + BRIEFLY;
            self.insert_missing(tx, vec![(name, 0)], Some(until))
        })?;
        if new.is_empty() {
            return Ok(None);
        }
        let result = work();
        let sql = "DELETE FROM reservations WHERE name = ?1 AND run_id = 0 AND session = ?2";
        self.write(false, |tx| tx.send(sql, params![name, self.session()]))?;
        result.map(Some)
    }

    /// Reserves each name that is free for the run beside it, and gives those names. The unique key
    /// decides between agents that ask at the same time.
    fn insert_missing(
        &self,
        tx: &mut Tx<'_>,
        mut names: Vec<(u64, i64)>,
        until: Option<i64>,
    ) -> Result<HashSet<u64>> {
        let expired = "DELETE FROM reservations WHERE name IN (SELECT name FROM reservations
            WHERE run_id = 0 AND expires < ?1 FOR UPDATE SKIP LOCKED)";
        let now = tx.now()?;
        tx.send(expired, params![now])?;
        let sql = "INSERT INTO reservations (name, run_id, session, expires)
            SELECT name, run, ?3, CAST(?4 AS BIGINT)
            FROM unnest(CAST(?1 AS BIGINT[]), CAST(?2 AS BIGINT[])) AS wanted (name, run)
            ON CONFLICT DO NOTHING RETURNING name";
        names.sort_unstable();
        let runs = list(names.iter().map(|(_, run)| run.cast_unsigned()));
        let params =
            params![list(names.iter().map(|(name, _)| *name)), runs, self.session(), until];
        Ok(tx.all(sql, params, |row| row.get(0))?.into_iter().collect())
    }
}

pub fn release(tx: &mut Tx<'_>, run: i64) -> Result<()> {
    match tx.is_shared() {
        true => tx.send("DELETE FROM reservations WHERE run_id = ?1", params![run]),
        false => Ok(()),
    }
}

/// The run that has each of these names, for those that are reserved.
fn owners(tx: &mut Tx<'_>, names: Vec<u64>) -> Result<HashMap<u64, i64>> {
    if names.is_empty() {
        return Ok(HashMap::new());
    }
    let sql = "SELECT name, run_id FROM reservations WHERE name = ANY(CAST(?1 AS BIGINT[]))";
    let rows = tx.all(sql, params![list(names)], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(rows.into_iter().collect())
}

/// A list of numbers travels as text.
fn list(names: impl IntoIterator<Item = u64>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.cast_signed().to_string()).collect();
    format!("{{{}}}", names.join(","))
}
