//! Keeps runs of two agents from planning for one name at the same time. Names are hashes, and a
//! run keeps them until it ends or is put off.

use std::collections::{HashMap, HashSet};

use crate::{
    fault::Result,
    journal::{Journal, RunKey, Tx, db::params, runs::held},
};

/// A list of numbers, which travels as text.
const NAMES: &str = "CAST(?1 AS BIGINT[])";
/// How long a name stays reserved for something that is no run, if it cannot be given back.
const BRIEFLY: i64 = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Granted,
    /// Another run has one of the names.
    Busy,
    /// The run has been taken over.
    Lost,
}

impl Journal {
    /// For each run, all of its names or none. No run overtakes an earlier one that wants the same.
    pub fn reserve(&self, runs: &[(&RunKey, Vec<u64>)]) -> Result<Vec<Verdict>> {
        let mut wanted = HashSet::new();
        let mut verdicts = vec![Verdict::Busy; runs.len()];
        let mut first = Vec::new();
        for (index, (_, names)) in runs.iter().enumerate() {
            first.extend(names.iter().all(|name| !wanted.contains(name)).then_some(index));
            wanted.extend(names.iter().copied());
        }
        self.write(false, |tx| {
            let keys: Vec<&RunKey> = first.iter().map(|index| runs[*index].0).collect();
            let owners = owners(tx, wanted)?;
            for (index, is_held) in first.into_iter().zip(held(tx, self.session(), &keys)?) {
                let (run, names) = &runs[index];
                if !is_held {
                    verdicts[index] = Verdict::Lost;
                } else if names.iter().all(|name| owners.get(name).is_none_or(|id| *id == run.id)) {
                    self.insert(tx, names, run.id, None)?;
                    verdicts[index] = Verdict::Granted;
                }
            }
            Ok(verdicts)
        })
    }

    /// Runs `work` while no run has the name. `None` if one has.
    pub fn while_reserved<T>(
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
