//! Rules that only one agent at a time may run.

use std::sync::{Arc, Weak};

use super::Member;
use crate::{
    fault::Result,
    journal::{Journal, RuleId, db::params},
};

/// The wish to hold a rule. While one exists, this agent begins runs of the rule only if it holds it.
/// Soon after the last is dropped, another agent may.
pub struct Hold {
    rule: RuleId,
    _wish: Arc<()>,
}

impl Journal {
    /// `None` unless this process is an agent of a shared journal.
    pub fn wish_to_hold(&self, rule: RuleId) -> Option<Hold> {
        let mut holds = self.member.get()?.holds.lock();
        let wish = holds.get(&rule).and_then(Weak::upgrade).unwrap_or_default();
        holds.insert(rule, Arc::downgrade(&wish));
        Some(Hold { rule, _wish: wish })
    }

    /// Takes the rule if no one holds it. Gives the name of the other agent that does, if any.
    pub fn take_hold(&self, hold: &Hold) -> Result<Option<String>> {
        let holder =
            "SELECT session, agents.name FROM rules JOIN agents ON session = holder WHERE id = ?1";
        let take = "UPDATE rules SET holder = (SELECT session FROM agents WHERE session = ?2)
            WHERE id = ?1 AND holder IS NULL";
        let find = |tx: &mut crate::journal::Tx<'_>| {
            tx.one(holder, params![hold.rule.0], |row| Ok((row.get::<String>(0)?, row.get(1)?)))
        };
        let found = match self.read(find)? {
            None => self.write(false, |tx| {
                tx.send(take, params![hold.rule.0, self.session()])?;
                find(tx)
            })?,
            found => found,
        };
        Ok(found.filter(|(session, _)| session != self.session()).map(|(_, name)| name))
    }

    pub(super) fn release_holds(&self, member: &Member) -> Result<()> {
        if member.holds.lock().values().all(|wish| wish.strong_count() > 0) {
            return Ok(());
        }
        let sql = "UPDATE rules SET holder = NULL WHERE id = ?1 AND holder = ?2";
        let released: Vec<RuleId> = self.write_alone(false, |tx| {
            let rules: Vec<RuleId> = member.holds.lock().keys().copied().collect();
            let unwanted: Vec<RuleId> =
                rules.into_iter().filter(|rule| !member.wants(*rule)).collect();
            unwanted.iter().try_for_each(|rule| tx.send(sql, params![rule.0, self.session()]))?;
            Ok(unwanted)
        })?;
        member
            .holds
            .lock()
            .retain(|rule, wish| wish.strong_count() > 0 || !released.contains(rule));
        Ok(())
    }
}

impl Member {
    pub(super) fn wants(&self, rule: RuleId) -> bool {
        self.holds.lock().get(&rule).is_some_and(|wish| wish.strong_count() > 0)
    }
}
