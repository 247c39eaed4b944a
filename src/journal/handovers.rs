//! Files that a rule put where some rule looks for inputs.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{Journal, RuleId, Tx, db::params};
use crate::{fault::Result, fs::Stamp};

/// Stands for the mtime that a server gives a file, until that is known.
pub(super) const ANY_MTIME: i64 = i64::MIN;

#[derive(Clone, Debug)]
pub struct Handover {
    pub path: PathBuf,
    pub rule: RuleId,
    pub size: u64,
    pub mtime: i64,
    pub depth: u64,
}

impl Handover {
    pub fn is_of(&self, stamp: &Stamp) -> bool {
        self.size == stamp.size && [stamp.mtime, ANY_MTIME].contains(&self.mtime)
    }

    pub(super) fn store(&self, tx: &mut Tx<'_>, now: i64) -> Result<()> {
        let sql =
            "INSERT INTO handovers (path, rule_id, size, mtime, depth, seen)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (path) DO UPDATE SET rule_id = ?2, size = ?3, mtime = ?4, depth = ?5, seen = ?6";
        tx.send(sql, params![&*self.path, self.rule.0, self.size, self.mtime, self.depth, now])
    }
}

impl Journal {
    /// Looks at some of the handovers, last copies and unmatched files that were last seen more than `age` ago, and
    /// forgets each whose file `is_gone`.
    pub fn forget_gone_files(&self, age: Duration, is_gone: impl Fn(&Path) -> bool) -> Result<()> {
        ["handovers", "last_copies", "unmatched"]
            .iter()
            .try_for_each(|table| self.forget(table, age, &is_gone))
    }

    fn forget(&self, table: &str, age: Duration, is_gone: &dyn Fn(&Path) -> bool) -> Result<()> {
        // The file of a run that is not finished may be still to come.
        let sql = format!(
            "SELECT path, seen FROM {table} WHERE seen < ?1
            AND NOT EXISTS (SELECT 1 FROM plans) ORDER BY seen LIMIT 10000"
        );
        let old: Vec<(PathBuf, i64)> = self.read(|tx| {
            let before = tx.now()? - age.as_millis() as i64;
            tx.all(&sql, params![before], |row| Ok((row.get(0)?, row.get(1)?)))
        })?;
        if old.is_empty() {
            return Ok(());
        }
        let (gone, there): (Vec<_>, Vec<_>) = old.iter().partition(|(path, _)| is_gone(path));
        self.write_alone(false, |tx| {
            let now = tx.now()?;
            let sql = format!("UPDATE {table} SET seen = ?2 WHERE path = ?1");
            there.iter().try_for_each(|(path, _)| tx.send(&sql, params![&**path, now]))?;
            let sql = format!("DELETE FROM {table} WHERE path = ?1 AND seen = ?2");
            gone.iter().try_for_each(|(path, seen)| tx.send(&sql, params![&**path, *seen]))
        })
    }
}

/// Empty if there are none at all.
pub(super) fn at(tx: &mut Tx<'_>, paths: &[&Path]) -> Result<Vec<Option<Handover>>> {
    if !tx.any("SELECT 1 FROM handovers LIMIT 1", &[])? {
        return Ok(Vec::new());
    }
    let sql = "SELECT rule_id, size, mtime, depth, path FROM handovers WHERE path = ?1";
    let sets: Vec<_> = paths.iter().map(|path| params![*path].to_vec()).collect();
    tx.one_each(sql, &sets, |row| {
        let (rule, path) = (RuleId(row.get(0)?), row.get(4)?);
        Ok(Handover { path, rule, size: row.get(1)?, mtime: row.get(2)?, depth: row.get(3)? })
    })
}
