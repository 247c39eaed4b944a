//! A rule among the agents of a shared journal: it takes over the runs that others leave, and stands
//! by while another agent holds it.

use std::time::{Duration, Instant};

use crate::{
    fault::Result,
    fs::text::printable,
    journal::{Hold, Journal},
    rule::Rule,
};

const INTERVAL: Duration = Duration::from_millis(500);

/// This agent's part in one rule. With a journal of its own, it always runs the rule.
#[derive(Default)]
pub struct Role {
    next_look: Option<Instant>,
    hold: Option<Hold>,
    /// The rule runs on one agent at a time, and that is not this one.
    pub stands_by: bool,
    /// The name of the other agent that holds the rule.
    pub holder: Option<String>,
}

impl Role {
    /// Whether it is time to ask the journal what the other agents have done.
    pub fn is_due(&mut self, journal: &Journal, now: Instant) -> bool {
        let is_due = journal.agent().is_some() && self.next_look.is_none_or(|next| next <= now);
        if is_due {
            self.next_look = Some(now + INTERVAL);
        }
        is_due
    }

    pub fn look_at_once(&mut self) {
        self.next_look = None;
    }

    /// Takes the rule if it is `wanted` and free, and lets it go if it is not wanted. Gives whether
    /// this agent has just stopped standing by.
    pub fn update(
        &mut self,
        journal: &Journal,
        rule: &Rule,
        wanted: impl Fn() -> bool,
    ) -> Result<bool> {
        let is_exclusive = rule.runs_one_at_a_time();
        self.hold = (is_exclusive && wanted()).then(|| journal.wish_to_hold(rule.id)).flatten();
        let holder = self.hold.as_ref().map(|hold| journal.take_hold(hold)).transpose()?;
        let stood_by = std::mem::replace(&mut self.stands_by, is_exclusive && holder != Some(None));
        let holder = holder.flatten();
        if let Some(name) = holder.as_ref().filter(|_| self.holder != holder) {
            tracing::info!(rule = rule.name, "agent {} holds this rule", printable(name));
        }
        self.holder = holder;
        let has_taken_over = stood_by && !self.stands_by;
        if has_taken_over {
            tracing::info!(rule = rule.name, "this agent holds the rule now");
        }
        Ok(has_taken_over)
    }
}
