//! The counts that the status page shows. Each comes from a range of an index, so none takes longer
//! as the history grows.

use jiff::Timestamp;

use super::{Journal, db::params, status::Status};
use crate::fault::Result;

/// How many runs started in some period.
pub struct Tally {
    pub good: u64,
    pub failed: u64,
    /// Running, `incomplete` or `retrying`.
    pub open: u64,
}

impl Journal {
    pub fn row_count(&self, run: i64) -> Result<u64> {
        let sql = "SELECT coalesce(max(number) + 1, 0) FROM results WHERE run_id = ?1";
        Ok(self.look_up(|tx| tx.one(sql, params![run], |row| row.get(0)))?.unwrap_or(0))
    }

    /// One tally for the time between each two neighbours of `bounds`.
    pub fn tallies(&self, rule: Option<&str>, bounds: &[Timestamp]) -> Result<Vec<Tally>> {
        self.read(|tx| {
            // `+ 0` keeps the planner to the index of times.
            let of_rule = self.of_rule(tx, rule, "rule_id + 0")?;
            let count = |is_counted: fn(Status) -> bool| {
                format!(
                    "(SELECT count(*) FROM runs WHERE status IN ({}) AND started >= ?1
                        AND started < ?2 AND {of_rule})",
                    Status::list(is_counted)
                )
            };
            let open = count(|status| !status.is_good() && !status.is_failure());
            let sql =
                format!("SELECT {}, {}, {open}", count(Status::is_good), count(Status::is_failure));
            let mut tallies = Vec::new();
            for [from, to] in bounds.array_windows() {
                let params = params![from.as_millisecond(), to.as_millisecond()];
                tallies.extend(tx.one(&sql, params, |row| {
                    Ok(Tally { good: row.get(0)?, failed: row.get(1)?, open: row.get(2)? })
                })?);
            }
            Ok(tallies)
        })
    }
}
