//! When the present `collect` window of each rule opened.

use jiff::Timestamp;

use super::{Journal, RuleId, db::params};
use crate::fault::Result;

impl Journal {
    /// Opens the rule's window at `time`, unless it is open, and gives when it opened. That is never
    /// before the journal first saw the rule.
    pub fn open_window(&self, rule: RuleId, time: Timestamp) -> Result<Timestamp> {
        let sql = "UPDATE rules SET window_opened =
            coalesce(window_opened, CASE WHEN since > ?2 THEN since ELSE ?2 END)
            WHERE id = ?1 RETURNING window_opened";
        let params = params![rule.0, time.as_millisecond()];
        let opened = self.write(false, |tx| tx.one(sql, params, |row| row.get(0)))?;
        Ok(opened.and_then(|opened| Timestamp::from_millisecond(opened).ok()).unwrap_or(time))
    }

    pub fn close_window(&self, rule: RuleId) -> Result<()> {
        let sql =
            "UPDATE rules SET window_opened = NULL WHERE id = ?1 AND window_opened IS NOT NULL";
        self.write(false, |tx| tx.send(sql, params![rule.0]))
    }
}
