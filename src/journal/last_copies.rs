//! What the journal knows about a file that is about to be replaced or deleted.

use std::path::{Path, PathBuf};

use super::{Journal, RuleId, Tx, db::params};
use crate::{fault::Result, fs::Stamp};

impl Journal {
    pub fn has_last_copies(&self) -> Result<bool> {
        self.look_up(|tx| tx.any("SELECT 1 FROM last_copies LIMIT 1", &[]))
    }

    pub fn is_last_copy(&self, path: &Path) -> Result<bool> {
        self.look_up(|tx| tx.any("SELECT 1 FROM last_copies WHERE path = ?1", params![path]))
    }

    /// Whether the file is a last copy that the retention of `rule` was not going to delete.
    pub fn is_kept_for_good(&self, rule: RuleId, path: &Path) -> Result<bool> {
        let sql = "SELECT 1 FROM last_copies WHERE path = ?1
            AND NOT EXISTS (SELECT 1 FROM expiries WHERE path = ?1 AND rule_id = ?2)";
        self.look_up(|tx| tx.any(sql, params![path, rule.0]))
    }

    /// Whether some rule has processed or ignored the input at `path`, and left it where it lies,
    /// since a file of it got this stamp. A run that has failed does not count.
    pub fn is_dealt_with(&self, path: &Path, stamp: &Stamp) -> Result<bool> {
        let sql = "SELECT 1 FROM inputs WHERE rule_id IN (SELECT id FROM rules) AND path = ?1
            AND state IN ('done', 'ignored') AND (size = ?2 AND mtime = ?3 OR size > ?2 AND ctime >= ?4)
            AND NOT EXISTS (SELECT 1 FROM runs WHERE id = run_id AND status IN ('failed', 'partial')) LIMIT 1";
        self.look_up(|tx| tx.any(sql, params![path, stamp.size, stamp.mtime, stamp.ctime]))
    }

    /// The name of the rule that last published at `path`, unless that is `own`.
    pub fn other_publisher(&self, own: RuleId, path: &Path) -> Result<Option<String>> {
        let sql = "SELECT name FROM rules WHERE id <> ?1 AND id = (SELECT rule_id FROM runs
            WHERE id = (SELECT max(run_id) FROM results WHERE target = ?2))";
        self.look_up(|tx| tx.one(sql, params![own.0, path], |row| row.get(0)))
    }
}

/// Forgets the `former` last copies, which are set aside, and then notes the `new` ones.
pub(super) fn store(tx: &mut Tx<'_>, former: &[PathBuf], new: &[PathBuf], now: i64) -> Result<()> {
    for path in former {
        tx.send("DELETE FROM last_copies WHERE path = ?1", params![&**path])?;
    }
    let sql = "INSERT INTO last_copies (path, seen) VALUES (?1, ?2)
        ON CONFLICT (path) DO UPDATE SET seen = ?2";
    new.iter().try_for_each(|path| tx.send(sql, params![&**path, now]))
}
