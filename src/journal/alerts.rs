//! Trouble that lasts: rules that are overdue or unavailable, and runs that keep retrying. The
//! journal notes what has been told, so that neither a restart nor another agent tells it again.

use std::{collections::HashMap, path::Path, time::Duration};

use jiff::Timestamp;

use super::{
    Journal, Tx,
    db::{json, params},
    notices::{self, Facts, Notice},
    rules::RuleId,
    status::Status,
};
use crate::fault::Result;
use crate::fs::Stamp;

/// Some trouble of a rule, and how much of it has been told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alert {
    pub since: Timestamp,
    /// The longest `stuck-after` whose recipients have been told.
    pub told: Option<Duration>,
}

/// All alerts, each by its rule and subject, and the time on the journal's clock.
pub struct Alerts {
    pub now: Timestamp,
    pub raised: HashMap<(RuleId, String), Alert>,
}

pub struct Stuck {
    pub run: i64,
    pub since: Timestamp,
    pub facts: Facts,
}

impl Journal {
    pub fn alerts(&self) -> Result<Alerts> {
        self.read(|tx| {
            let raised =
                tx.all("SELECT rule_id, subject, since, told FROM alerts", &[], |row| {
                    let told = u64::try_from(row.get::<i64>(3)?).ok().map(Duration::from_millis);
                    Ok(((RuleId(row.get(0)?), row.get(1)?), Alert { since: row.get(2)?, told }))
                })?;
            Ok(Alerts { now: tx.timestamp()?, raised: raised.into_iter().collect() })
        })
    }

    /// Stores the alert and queues its notices, unless the same or a later one is stored already.
    pub fn raise(
        &self,
        rule: RuleId,
        subject: &str,
        alert: Alert,
        notices: &[Notice],
    ) -> Result<()> {
        let sql = "INSERT INTO alerts (rule_id, subject, since, told) VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (rule_id, subject) DO UPDATE SET since = ?3, told = ?4
            WHERE alerts.since < ?3 OR alerts.since = ?3 AND alerts.told < ?4";
        let params =
            params![rule.0, subject, alert.since.as_millisecond(), alert.told.map_or(-1, millis)];
        self.write(false, |tx| match tx.execute(sql, params)? {
            0 => Ok(()),
            _ => notices::queue(tx, self.session(), notices),
        })
    }

    pub fn clear_alert(&self, rule: RuleId, subject: &str) -> Result<()> {
        let sql = "DELETE FROM alerts WHERE rule_id = ?1 AND subject = ?2";
        self.write(false, |tx| tx.send(sql, params![rule.0, subject]))
    }

    /// Queues the notices about a file that no rule takes, unless this version of it has been noted
    /// before. Gives whether it is new.
    pub fn note_unmatched(&self, path: &Path, stamp: &Stamp, notices: &[Notice]) -> Result<bool> {
        let sql = "INSERT INTO unmatched (path, mtime, seen) VALUES (?1, ?2, ?3)
            ON CONFLICT (path) DO UPDATE SET mtime = ?2, seen = ?3 WHERE unmatched.mtime <> ?2";
        let is_known = "SELECT 1 FROM unmatched WHERE path = ?1 AND mtime = ?2";
        if self.look_up(|tx| tx.any(is_known, params![path, stamp.mtime]))? {
            return Ok(false);
        }
        self.write(false, |tx| {
            let now = tx.now()?;
            match tx.execute(sql, params![path, stamp.mtime, now])? {
                0 => Ok(false),
                _ => notices::queue(tx, self.session(), notices).map(|()| true),
            }
        })
    }

    /// The runs that have been `retrying` for `length`, and have not been told as such.
    pub fn stuck_runs(&self, length: Duration) -> Result<Vec<Stuck>> {
        let sql = "SELECT id, retrying_since, facts FROM runs
            WHERE status = 'retrying' AND retrying_since <= ?1 AND stuck_told < ?2 ORDER BY id";
        self.read(|tx| {
            let latest = tx.now()? - millis(length);
            tx.all(sql, params![latest, millis(length)], |row| {
                Ok(Stuck { run: row.get(0)?, since: row.get(1)?, facts: row.json(2)? })
            })
        })
    }

    /// Queues the notices about a run of [`Self::stuck_runs`], unless another agent has.
    pub fn tell_stuck(&self, run: i64, length: Duration, notices: &[Notice]) -> Result<()> {
        let sql = "UPDATE runs SET stuck_told = ?2 WHERE id = ?1 AND stuck_told < ?2";
        self.write(false, |tx| match tx.execute(sql, params![run, millis(length)])? {
            0 => Ok(()),
            _ => notices::queue(tx, self.session(), notices),
        })
    }
}

/// Starts the run's clock for `stuck-after` when an attempt first ends as `retrying`. It stops when
/// one ends as `incomplete`, which is the only other status from which a run goes on.
pub(super) fn note_attempt(tx: &mut Tx<'_>, run: i64, status: Status, facts: &Facts) -> Result<()> {
    match status {
        Status::Retrying => {
            let sql = "UPDATE runs SET retrying_since = coalesce(retrying_since, ?2), facts = ?3 WHERE id = ?1";
            let now = tx.now()?;
            tx.send(sql, params![run, now, json(facts)?])
        }
        Status::Incomplete => {
            let sql = "UPDATE runs SET retrying_since = NULL, stuck_told = -1 WHERE id = ?1";
            tx.send(sql, params![run])
        }
        _ => Ok(()),
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis() as i64
}
