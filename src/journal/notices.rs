//! Notifications that are still to be sent, and how long each rule has gone without a success.

use std::time::Duration;

use jiff::Timestamp;

use super::{Journal, RuleId, Tx, db::params};
use crate::fault::Result;

#[derive(Clone, Debug)]
pub struct Notice {
    /// Stands for the URL or command, which may be secret.
    pub channel: String,
    pub rule: String,
    /// A status, or `overdue`.
    pub event: String,
    pub body: String,
}

impl Journal {
    /// The next notices of a channel, with their ids. One that keeps failing goes to the back.
    pub fn notices(&self, channel: &str, limit: u64) -> Result<Vec<(i64, Notice)>> {
        let sql = "SELECT id, rule, event, body FROM notices WHERE channel = ?1
            AND session = coalesce(?3, session) ORDER BY round, id LIMIT ?2";
        self.read(|tx| {
            tx.all(sql, params![channel, limit, self.sender()], |row| {
                let (rule, event, body) = (row.get(1)?, row.get(2)?, row.get(3)?);
                Ok((row.get(0)?, Notice { channel: channel.to_owned(), rule, event, body }))
            })
        })
    }

    /// The channels that have notices waiting.
    pub fn notice_channels(&self) -> Result<Vec<String>> {
        self.read(|tx| {
            // Those about the rules of another configuration file are for that file's recipients.
            let sql = format!(
                "SELECT DISTINCT channel FROM notices WHERE session = coalesce(?1, session)
                AND rule NOT IN (SELECT name FROM rules EXCEPT SELECT name FROM rules WHERE {})",
                self.of_rule(tx, None, "id")?
            );
            tx.all(&sql, params![self.sender()], |row| row.get(0))
        })
    }

    /// Each of several agents sends its own notices, and those that it has taken on.
    fn sender(&self) -> Option<&str> {
        self.member.get().map(|_| self.session())
    }

    pub fn notice_failed(&self, id: i64) -> Result<()> {
        let sql = "UPDATE notices SET tries = tries + 1, round = (tries + 1) / 5 WHERE id = ?1";
        self.write(false, |tx| tx.execute(sql, params![id]).map(drop))
    }

    /// Hands a notice to another channel or, with `None`, ends it.
    pub fn pass_notice(&self, id: i64, channel: Option<&str>) -> Result<()> {
        self.write(false, |tx| {
            match channel {
                Some(channel) => tx
                    .execute("UPDATE notices SET channel = ?2 WHERE id = ?1", params![id, channel]),
                None => tx.execute("DELETE FROM notices WHERE id = ?1", params![id]),
            }
            .map(drop)
        })
    }

    pub fn last_success(&self, rule: RuleId) -> Result<Option<Timestamp>> {
        let sql = "SELECT last_success FROM rules WHERE id = ?1";
        let found =
            self.read(|tx| tx.one(sql, params![rule.0], |row| row.get::<Option<i64>>(0)))?;
        Ok(found.flatten().and_then(|time| Timestamp::from_millisecond(time).ok()))
    }

    /// Whether the rule has gone longer than `every` without a success. The first time that it has,
    /// `notices` are queued.
    pub fn is_overdue(
        &self,
        rule: RuleId,
        every: Duration,
        notices: impl FnOnce() -> Vec<Notice>,
    ) -> Result<bool> {
        const LATE: &str =
            "CAST(CASE WHEN coalesce(last_success, since) < ?2 THEN 1 ELSE 0 END AS BIGINT)";
        let (limit, found) = self.read(|tx| {
            let limit = tx.now()? - every.as_millis() as i64;
            let sql = format!("SELECT {LATE}, overdue FROM rules WHERE id = ?1");
            Ok((limit, tx.one(&sql, params![rule.0, limit], |row| Ok((row.get(0)?, row.get(1)?)))?))
        })?;
        let (is_late, was_told): (bool, bool) = found.unwrap_or_default();
        if is_late != was_told {
            self.write(false, |tx| {
                let sql = format!(
                    "UPDATE rules SET overdue = ?3 WHERE id = ?1 AND overdue <> ?3 AND {LATE} = ?3"
                );
                match tx.execute(&sql, params![rule.0, limit, is_late])? {
                    1 if is_late => queue(tx, self.session(), &notices()),
                    _ => Ok(()),
                }
            })?;
        }
        Ok(is_late)
    }
}

/// Queues the notices of a run, unless it has had this status before: `retrying` is told once.
pub(super) fn queue_for_run(
    tx: &mut Tx<'_>,
    session: &str,
    run: i64,
    notices: &[Notice],
) -> Result<()> {
    let Some(first) = notices.first() else { return Ok(()) };
    let sql = "UPDATE runs SET told = ?2 WHERE id = ?1 AND coalesce(told, '') <> ?2";
    match tx.execute(sql, params![run, first.event.as_str()])? {
        0 => Ok(()),
        _ => queue(tx, session, notices),
    }
}

fn queue(tx: &mut Tx<'_>, session: &str, notices: &[Notice]) -> Result<()> {
    let sql =
        "INSERT INTO notices (channel, rule, event, body, session) VALUES (?1, ?2, ?3, ?4, ?5)";
    for Notice { channel, rule, event, body } in notices {
        tx.send(sql, params![&**channel, &**rule, &**event, &**body, session])?;
    }
    Ok(())
}
