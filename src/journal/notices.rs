//! Notifications that are still to be sent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    Journal, Tx,
    db::{json, params},
};
use crate::fault::Result;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// One message for one recipient. It stays in the journal until the recipient has taken it.
#[derive(Clone, Debug)]
pub struct Notice {
    /// A key that stands for the URL, command or address, which may be secret.
    pub recipient: String,
    pub rule: String,
    /// The word of `on` that asked for it.
    pub event: String,
    /// JSON.
    pub body: String,
    /// For a recipient that is a command.
    pub variables: Variables,
}

pub struct Queued {
    pub id: i64,
    /// It rises with every fifth refusal, which puts the notice behind the others.
    pub round: i64,
    pub notice: Notice,
}

/// What notifications and deadlines need to know of a run besides its row in the history. It takes
/// the rule to find these out, so they are stored with the plan, which may be finished without it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    /// The run's target roots.
    pub targets: Vec<String>,
    pub variables: Variables,
    /// The globs of `expect` that its inputs match.
    pub expected: Vec<String>,
}

impl Journal {
    /// The next notices for a recipient, in the order in which they are to be sent.
    pub fn notices(&self, recipient: &str, limit: u64) -> Result<Vec<Queued>> {
        let sql = "SELECT id, round, rule, event, body, variables FROM notices WHERE channel = ?1
            AND session = coalesce(?3, session) ORDER BY round, id LIMIT ?2";
        self.read(|tx| {
            tx.all(sql, params![recipient, limit, self.sender()], |row| {
                let notice = Notice {
                    recipient: recipient.to_owned(),
                    rule: row.get(2)?,
                    event: row.get(3)?,
                    body: row.get(4)?,
                    variables: row.json::<Option<_>>(5)?.unwrap_or_default(),
                };
                Ok(Queued { id: row.get(0)?, round: row.get(1)?, notice })
            })
        })
    }

    /// The recipients that have notices waiting.
    pub fn waiting_recipients(&self) -> Result<Vec<String>> {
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

    pub fn notices_failed(&self, ids: &[i64]) -> Result<()> {
        let sql = "UPDATE notices SET tries = tries + 1, round = (tries + 1) / 5 WHERE id = ?1";
        self.write(false, |tx| ids.iter().try_for_each(|id| tx.send(sql, params![*id])))
    }

    pub fn remove_notices(&self, ids: &[i64]) -> Result<()> {
        self.write(false, |tx| ids.iter().try_for_each(|id| tx.send(REMOVE, params![*id])))
    }

    /// Gives a notice to these recipients, if there are any, instead of its own.
    pub fn forward_notice(&self, id: i64, recipients: &[String]) -> Result<()> {
        let sql = "INSERT INTO notices (channel, rule, event, body, variables, session)
            SELECT CAST(?2 AS TEXT), rule, event, body, variables, session FROM notices WHERE id = ?1";
        self.write(false, |tx| {
            recipients.iter().try_for_each(|key| tx.send(sql, params![id, key.as_str()]))?;
            tx.send(REMOVE, params![id])
        })
    }
}

const REMOVE: &str = "DELETE FROM notices WHERE id = ?1";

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

pub(super) fn queue(tx: &mut Tx<'_>, session: &str, notices: &[Notice]) -> Result<()> {
    let sql = "INSERT INTO notices (channel, rule, event, body, variables, session)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
    for Notice { recipient, rule, event, body, variables } in notices {
        tx.send(sql, params![&**recipient, &**rule, &**event, &**body, json(variables)?, session])?;
    }
    Ok(())
}
