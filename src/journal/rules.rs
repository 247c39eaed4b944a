//! What each rule has made and delivered.

use std::path::Path;

use super::{Journal, db::params};
use crate::fault::Result;

/// The default is no rule that the journal knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RuleId(pub(super) i64);

impl Journal {
    /// The run in which the rule delivered this content from this subfolder.
    /// Also gives whether nothing of it was skipped.
    pub fn delivery(
        &self,
        rule: RuleId,
        subdir: &str,
        hash: &str,
    ) -> Result<Option<(String, bool)>> {
        let sql = "SELECT label, is_whole FROM deliveries WHERE rule_id = ?1 AND subdir = ?2 AND hash = ?3";
        self.read(|tx| {
            tx.one(sql, params![rule.0, subdir, hash], |row| Ok((row.get(0)?, row.get(1)?)))
        })
    }

    /// Whether the rule's `replace-folder` made `root`, as far as births can tell.
    pub fn made_root(&self, rule: RuleId, root: &Path, birth: Option<i64>) -> Result<bool> {
        let sql = "SELECT birth, earlier_birth FROM roots WHERE path = ?1 AND rule_id = ?2";
        let read = |row: &super::db::Columns<'_>| Ok((row.get(0)?, row.get(1)?));
        let births: Option<(Option<i64>, Option<i64>)> =
            self.look_up(|tx| tx.one(sql, params![root, rule.0], read))?;
        Ok(births.is_some_and(|(latest, earlier)| {
            birth.is_none() || latest.is_none() || birth == latest || birth == earlier
        }))
    }

    /// Whether any run of the rule has a higher rank, without which nothing can be superseded.
    pub fn has_later_run(&self, rule: RuleId, rank: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE rule_id = ?1 AND rank > ?2 LIMIT 1";
        self.look_up(|tx| tx.any(sql, params![rule.0, rank]))
    }

    /// Whether a run of the rule with a higher rank has published the file or root at `path`.
    pub fn is_superseded(&self, rule: RuleId, rank: i64, path: &Path) -> Result<bool> {
        // Only the latest few can matter, and a target may have been written a million times.
        let file = "SELECT 1 FROM runs WHERE rule_id = ?1 AND rank > ?2 AND id IN
            (SELECT run_id FROM results WHERE target = ?3 ORDER BY run_id DESC LIMIT 64) LIMIT 1";
        let root = "SELECT 1 FROM roots WHERE rule_id = ?1 AND rank > ?2 AND path = ?3";
        let params = params![rule.0, rank, path];
        self.look_up(|tx| {
            tx.any(&format!("SELECT 1 FROM ({file}) AS file UNION ALL {root}"), params)
        })
    }
}
