//! The names that are reserved on the server, against the runs of other agents. A run keeps them
//! until it ends or is postponed.

use std::collections::HashMap;

use crate::{
    fault::Result,
    journal::{Journal, Names, RunKey, Tx, Verdict, db::params, runs::held},
};

/// A list of numbers, which travels as text.
const NAMES: &str = "CAST(?1 AS BIGINT[])";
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
        self.write(false, |tx| {
            let owners = owners(tx, asking.iter().flat_map(|((_, names), _)| names.all()))?;
            let is_free =
                |name| owners.get(&name).is_none_or(|id| keys.iter().any(|k| k.id == *id));
            let held = held(tx, self.session(), &keys)?;
            for (((run, names), verdict), is_held) in asking.into_iter().zip(held) {
                if !is_held {
                    *verdict = Verdict::Lost;
                } else if names.all().all(is_free) {
                    self.insert(tx, &names.all().collect::<Vec<_>>(), run.id, None)?;
                } else {
                    *verdict = Verdict::Busy;
                }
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
        let is_ours = self.write(false, |tx| {
            let (is_free, until) = (owners(tx, [name])?.is_empty(), tx.now()? + BRIEFLY);
            is_free.then(|| self.insert(tx, &[name], 0, Some(until))).transpose()
        })?;
        if is_ours.is_none() {
            return Ok(None);
        }
        let result = work();
        let sql = "DELETE FROM reservations WHERE name = ?1 AND run_id = 0 AND session = ?2";
        self.write(false, |tx| tx.send(sql, params![name, self.session()]))?;
        result.map(Some)
    }

    fn insert(&self, tx: &mut Tx<'_>, names: &[u64], run: i64, until: Option<i64>) -> Result<()> {
        let sql = format!(
            "INSERT INTO reservations (name, run_id, session, expires)
            SELECT DISTINCT unnest({NAMES}), ?2, ?3, CAST(?4 AS BIGINT)
            ON CONFLICT (name) DO UPDATE SET run_id = ?2, session = ?3, expires = excluded.expires"
        );
        tx.send(&sql, params![list(names.iter().copied()), run, self.session(), until])
    }
}

pub fn release(tx: &mut Tx<'_>, run: i64) -> Result<()> {
    match tx.is_shared() {
        true => tx.send("DELETE FROM reservations WHERE run_id = ?1", params![run]),
        false => Ok(()),
    }
}

/// The run that has each of these names, for those that are reserved.
fn owners(tx: &mut Tx<'_>, names: impl IntoIterator<Item = u64>) -> Result<HashMap<u64, i64>> {
    let sql = format!(
        "SELECT name, run_id FROM reservations WHERE name = ANY({NAMES}) AND coalesce(expires, ?2) >= ?2"
    );
    let now = tx.now()?;
    let rows = tx.all(&sql, params![list(names), now], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(rows.into_iter().collect())
}

fn list(names: impl IntoIterator<Item = u64>) -> String {
    let names: Vec<String> = names.into_iter().map(|name| name.cast_signed().to_string()).collect();
    format!("{{{}}}", names.join(","))
}
