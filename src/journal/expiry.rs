//! The files that `delete-outputs-after`, `delete-moved-after` and `keep-moved` will delete.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Journal, RuleId, RunKey, Tx,
    db::{Columns, params},
};
use crate::{fault::Result, fs::Stamp};

const FORGET: &str = "DELETE FROM expiries WHERE path = ?1";

/// What a run's decision tells retention about one file.
#[derive(Clone, Debug)]
pub struct Expiry {
    /// With the links on the way resolved, so that all rules mean the same file by it.
    pub path: PathBuf,
    /// For a file of a moved input, where the file that names the input went. `None` for an output.
    pub input: Option<PathBuf>,
    pub version: Version,
}

#[derive(Clone, Copy, Debug)]
pub enum Version {
    /// It is deleted only if it still has this size and mtime.
    Written(Stamp),
    /// The run found it as it would have written it. Its time begins again, or ends for good if
    /// another rule wrote it.
    Unchanged,
    /// It must stay, however like an earlier file of that name it looks.
    Spared,
}

/// A file that the journal lists for deletion.
pub struct Expiring {
    pub path: PathBuf,
    pub input: Option<PathBuf>,
    run: i64,
    size: u64,
    mtime: i64,
}

impl Expiry {
    pub(super) fn store(&self, tx: &mut Tx<'_>, run: &RunKey, now: i64) -> Result<()> {
        let (path, rule) = (&*self.path, run.rule.0);
        let Stamp { size, mtime, .. } = match self.version {
            Version::Written(stamp) => stamp,
            Version::Unchanged => {
                tx.send(&format!("{FORGET} AND rule_id <> ?2"), params![path, rule])?;
                let sql = "UPDATE expiries SET run_id = ?2, written = ?3 WHERE path = ?1";
                return tx.send(sql, params![path, run.id, now]);
            }
            Version::Spared => return tx.send(FORGET, params![path]),
        };
        let sql = "INSERT INTO expiries (path, rule_id, run_id, written, is_moved, size, mtime, input)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (path) DO UPDATE
            SET rule_id = ?2, run_id = ?3, written = ?4, is_moved = ?5, size = ?6, mtime = ?7, input = ?8";
        let input = self.input.as_deref();
        tx.send(sql, params![path, rule, run.id, now, input.is_some(), size, mtime, input])
    }
}

impl Expiring {
    /// Whether the file has not changed since its run.
    pub fn is_of(&self, stamp: &Stamp) -> bool {
        (self.size, self.mtime) == (stamp.size, stamp.mtime)
    }

    fn read(row: &Columns<'_>) -> Result<Self> {
        let (path, input, run) = (row.get(0)?, row.get(1)?, row.get(2)?);
        Ok(Self { path, input, run, size: row.get(3)?, mtime: row.get(4)? })
    }
}

/// The files of a run that is not finished may be still to come, so they are left out.
const SELECT: &str = "SELECT path, input, run_id, size, mtime FROM expiries
    WHERE rule_id = ?1 AND is_moved = ?2 AND run_id NOT IN (SELECT run_id FROM plans)";

impl Journal {
    pub fn has_expiries(&self) -> Result<bool> {
        self.look_up(|tx| tx.any("SELECT 1 FROM expiries LIMIT 1", &[]))
    }

    /// Up to `limit` files of the rule that were written at least `age` ago, after the first `skip`.
    pub fn expired(
        &self,
        rule: RuleId,
        is_moved: bool,
        age: Duration,
        skip: u64,
        limit: u64,
    ) -> Result<Vec<Expiring>> {
        let sql = format!("{SELECT} AND written <= ?3 ORDER BY written LIMIT ?4 OFFSET ?5");
        self.read(|tx| {
            let before = tx.now()? - age.as_millis() as i64;
            tx.all(&sql, params![rule.0, is_moved, before, limit, skip], Expiring::read)
        })
    }

    /// The files of the inputs that the rule has moved: the newest first, and those of one input together.
    pub fn moved_inputs(&self, rule: RuleId) -> Result<Vec<Expiring>> {
        let sql = format!("{SELECT} ORDER BY written DESC, run_id DESC, input DESC");
        self.look_up(|tx| tx.all(&sql, params![rule.0, true], Expiring::read))
    }

    /// Whether no run has delivered the file again since it was listed.
    pub fn is_still_expiring(&self, file: &Expiring) -> Result<bool> {
        let sql = "SELECT 1 FROM expiries WHERE path = ?1 AND run_id = ?2";
        self.look_up(|tx| tx.any(sql, params![&*file.path, file.run]))
    }

    pub fn forget_expiry(&self, path: &Path) -> Result<()> {
        self.write(false, |tx| tx.send(FORGET, params![path]))
    }
}
