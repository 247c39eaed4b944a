//! Which version of an input its `ready-marker` has approved, while that input waits for its run.

use std::path::{Path, PathBuf};

use super::{
    Journal, RuleId, Tx,
    db::{json, params},
    lock_order,
};
use crate::{fault::Result, fs::Stamp};

pub struct Approval {
    pub input: Stamp,
    pub marker: Stamp,
}

impl Journal {
    pub fn approve(&self, rule: RuleId, approvals: &[(&Path, Approval)]) -> Result<()> {
        if approvals.is_empty() {
            return Ok(());
        }
        let sql = "INSERT INTO approvals (rule_id, path, stamp, marker) VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (rule_id, path) DO UPDATE SET stamp = ?3, marker = ?4";
        let mut approvals: Vec<_> = approvals.iter().collect();
        approvals.sort_by_key(|approval| lock_order(approval.0));
        self.write(false, |tx| {
            approvals.iter().try_for_each(|(path, Approval { input, marker })| {
                tx.send(sql, params![rule.0, *path, json(input)?, json(marker)?])
            })
        })
    }

    pub fn approval(&self, rule: RuleId, path: &Path) -> Result<Option<Approval>> {
        let sql = "SELECT stamp, marker FROM approvals WHERE rule_id = ?1 AND path = ?2";
        self.read(|tx| {
            tx.one(sql, params![rule.0, path], |row| {
                Ok(Approval { input: row.json(0)?, marker: row.json(1)? })
            })
        })
    }

    /// Forgets the approvals of inputs that someone has taken away.
    pub fn drop_stale_approvals(
        &self,
        rule: RuleId,
        is_there: &dyn Fn(&Path) -> bool,
    ) -> Result<()> {
        let sql = "SELECT path FROM approvals WHERE rule_id = ?1";
        let mut paths: Vec<PathBuf> =
            self.look_up(|tx| tx.all(sql, params![rule.0], |row| row.get(0)))?;
        paths.retain(|path| !is_there(path));
        if paths.is_empty() {
            return Ok(());
        }
        self.write(false, |tx| forget(tx, paths.iter().map(|path| (rule, &**path)).collect()))
    }
}

pub(super) fn forget(tx: &mut Tx<'_>, mut inputs: Vec<(RuleId, &Path)>) -> Result<()> {
    let sql = "DELETE FROM approvals WHERE rule_id = ?1 AND path = ?2";
    inputs.sort_by_key(|input| lock_order(input.1));
    inputs.into_iter().try_for_each(|(rule, path)| tx.send(sql, params![rule.0, path]))
}
