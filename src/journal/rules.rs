//! The identity of rules, and what each has made and delivered.

use std::path::Path;

use super::{Journal, db::params};
use crate::fault::Result;

/// The default is no rule that the journal knows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RuleId(pub(super) i64);

impl Journal {
    /// The ids of the configured rules, each given as its name and input globs. A new name with the
    /// globs of a rule that is gone takes over that rule's history.
    pub fn rules(&self, rules: &[(&str, String)]) -> Result<Vec<RuleId>> {
        let stored = |tx: &mut super::Tx<'_>| {
            let read = |row: &super::db::Columns<'_>| Ok((row.get(0)?, row.get(1)?, row.get(2)?));
            let mut known: Vec<(i64, String, String)> =
                tx.all("SELECT id, name, input FROM rules ORDER BY id DESC", &[], read)?;
            let mut find = |name: &str, input: &str| {
                let is_gone = |old: &str| rules.iter().all(|(name, _)| *name != old);
                let index = (known.iter().position(|old| old.1 == name))
                    .or_else(|| known.iter().position(|old| old.2 == input && is_gone(&old.1)))?;
                let (id, old_name, old_input) = known.remove(index);
                Some((id, old_name == name && old_input == input))
            };
            Ok(rules.iter().map(|(name, input)| find(name, input)).collect::<Vec<_>>())
        };
        let found = self.read(stored)?;
        if self.read_only || found.iter().all(|rule| matches!(rule, Some((_, true)))) {
            return Ok(found.into_iter().map(|rule| RuleId(rule.unwrap_or_default().0)).collect());
        }
        // Not durable by itself: whatever comes to depend on it is.
        self.write(false, |tx| {
            let mut ids = Vec::new();
            for ((name, input), found) in rules.iter().zip(stored(tx)?) {
                ids.push(RuleId(match found {
                    Some((id, _)) => {
                        let sql = "UPDATE rules SET name = ?1, input = ?2 WHERE id = ?3";
                        tx.execute(sql, params![*name, input.as_str(), id])?;
                        id
                    }
                    None => {
                        let sql = "INSERT INTO rules (name, input, since) VALUES (?1, ?2, ?3) RETURNING id";
                        let now = tx.now()?;
                        tx.insert(sql, params![*name, input.as_str(), now])?
                    }
                }));
            }
            Ok(ids)
        })
    }

    /// An SQL condition that `column` holds the id of a rule with this name, or of any rule.
    pub(super) fn of_rule(
        &self,
        tx: &mut super::Tx<'_>,
        name: Option<&str>,
        column: &str,
    ) -> Result<String> {
        let Some(name) = name else { return Ok("TRUE".into()) };
        let id = tx.one("SELECT id FROM rules WHERE name = ?1", params![name], |row| row.get(0))?;
        Ok(format!("{column} = {}", id.unwrap_or(0i64)))
    }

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
            self.read(|tx| tx.one(sql, params![root, rule.0], read))?;
        Ok(births.is_some_and(|(latest, earlier)| {
            birth.is_none() || latest.is_none() || birth == latest || birth == earlier
        }))
    }

    /// Whether any run of the rule has a higher rank, without which nothing can be superseded.
    pub fn has_later_run(&self, rule: RuleId, rank: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM runs WHERE rule_id = ?1 AND rank > ?2 LIMIT 1";
        self.read(|tx| tx.any(sql, params![rule.0, rank]))
    }

    /// Whether a run of the rule with a higher rank has published the file or root at `path`.
    pub fn is_superseded(&self, rule: RuleId, rank: i64, path: &Path) -> Result<bool> {
        // Only the latest few can matter, and a target may have been written a million times.
        let file = "SELECT 1 FROM runs WHERE rule_id = ?1 AND rank > ?2 AND id IN
            (SELECT run_id FROM results WHERE target = ?3 ORDER BY run_id DESC LIMIT 64) LIMIT 1";
        let root = "SELECT 1 FROM roots WHERE rule_id = ?1 AND rank > ?2 AND path = ?3";
        let params = params![rule.0, rank, path];
        self.read(|tx| Ok(tx.any(file, params)? || tx.any(root, params)?))
    }
}
