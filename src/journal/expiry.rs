//! The files that `delete-outputs-after` and `delete-moved-after` will delete.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Journal, RuleId, RunKey, Tx, db::params};
use crate::{fault::Result, fs::Stamp};

const FORGET: &str = "DELETE FROM expiries WHERE path = ?1";

#[derive(Clone, Debug)]
pub struct Expiry {
    pub path: PathBuf,
    /// An input that was moved, rather than an output.
    pub is_moved: bool,
    pub version: Version,
}

#[derive(Clone, Copy, Debug)]
pub enum Version {
    /// It is deleted only if it still has this size and mtime.
    Written(Stamp),
    /// The run found it as it would have written it, so its time begins again.
    Unchanged,
    /// It must stay, however like an earlier file of that name it looks.
    Spared,
}

impl Expiry {
    pub(super) fn store(&self, tx: &mut Tx<'_>, run: &RunKey, now: i64) -> Result<()> {
        let (path, rule) = (&*self.path, run.rule.0);
        let Stamp { size, mtime, .. } = match self.version {
            Version::Written(stamp) => stamp,
            Version::Unchanged => {
                let sql = "UPDATE expiries SET run_id = ?3, written = ?4 WHERE path = ?1 AND rule_id = ?2";
                return tx.send(sql, params![path, rule, run.id, now]);
            }
            Version::Spared => return tx.send(FORGET, params![path]),
        };
        let sql = "INSERT INTO expiries (path, rule_id, run_id, written, is_moved, size, mtime)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (path) DO UPDATE
            SET rule_id = ?2, run_id = ?3, written = ?4, is_moved = ?5, size = ?6, mtime = ?7";
        tx.send(sql, params![path, rule, run.id, now, self.is_moved, size, mtime])
    }
}

const DUE: &str =
    "rule_id = ?1 AND is_moved = ?2 AND written <= ?3 AND run_id NOT IN (SELECT run_id FROM plans)";

impl Journal {
    /// Up to `limit` files of the rule that were written at least `age` ago, after the first `skip`.
    pub fn expired(
        &self,
        rule: RuleId,
        is_moved: bool,
        age: Duration,
        skip: u64,
        limit: u64,
    ) -> Result<Vec<PathBuf>> {
        // A dry run could not forget them, and would be given the same ones for ever.
        if self.read_only {
            return Ok(Vec::new());
        }
        let sql =
            format!("SELECT path FROM expiries WHERE {DUE} ORDER BY written LIMIT ?4 OFFSET ?5");
        self.read(|tx| {
            let before = tx.now()? - age.as_millis() as i64;
            tx.all(&sql, params![rule.0, is_moved, before, limit, skip], |row| row.get(0))
        })
    }

    /// If the file is still due: the size and mtime that it must have, unless another rule has
    /// written it since.
    pub fn expired_version(
        &self,
        rule: RuleId,
        is_moved: bool,
        age: Duration,
        path: &Path,
    ) -> Result<Option<Option<(u64, i64)>>> {
        let sql = format!(
            "SELECT size, mtime, (SELECT run_id FROM results WHERE target = ?4 AND run_id > expiries.run_id
                AND action <> 'unchanged' AND (SELECT rule_id FROM runs WHERE id = results.run_id) <> ?1 LIMIT 1)
            FROM expiries WHERE path = ?4 AND {DUE}"
        );
        self.read(|tx| {
            let before = tx.now()? - age.as_millis() as i64;
            tx.one(&sql, params![rule.0, is_moved, before, path], |row| {
                let version = (row.get(0)?, row.get(1)?);
                Ok(row.get::<Option<i64>>(2)?.is_none().then_some(version))
            })
        })
    }

    pub fn forget_expiry(&self, path: &Path) -> Result<()> {
        self.write(false, |tx| tx.send(FORGET, params![path]))
    }
}
