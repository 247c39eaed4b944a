//! A keeper among those of other agents: it takes over what they leave, stands by while one of them
//! holds its rule, and pauses while the journal is away.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use super::{TICK, keeper::Keeper};
use crate::{fault::Result, fs::text::printable, journal::Hold, pause::Pause};

const LOOK_AROUND: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Peers {
    next_look: Option<Instant>,
    hold: Option<Hold>,
    /// The rule runs on one agent at a time, and that is not this one.
    stands_by: bool,
}

impl Keeper {
    /// False if the rule is not for this agent to run now.
    pub(super) fn mind_peers(&mut self) -> bool {
        let services = &self.agent.services;
        if !services.journal.is_shared() || services.journal.is_read_only() {
            return true;
        }
        if !self.is_retired && self.peers.next_look.is_none_or(|next| next <= Instant::now()) {
            self.peers.next_look = Some(Instant::now() + LOOK_AROUND);
            if let Err(fault) = self.take_over().and_then(|()| self.hold_rule()) {
                self.agent.report_fault(fault);
            }
        }
        if self.peers.stands_by {
            self.forget_inputs();
        }
        !self.peers.stands_by
    }

    fn take_over(&mut self) -> Result<()> {
        let open = self.agent.services.journal.open_runs(|rule| rule == self.rule.id)?;
        if open.iter().any(|run| !run.is_put_off) {
            self.recover();
        } else if !open.is_empty() {
            self.recovery.get_or_insert(Pause::after(None));
        }
        Ok(())
    }

    fn hold_rule(&mut self) -> Result<()> {
        if !self.rule.runs_one_at_a_time() {
            return Ok(());
        }
        let (journal, intake) = (&self.agent.services.journal, &self.rule.intake);
        // An agent that has lost its share must not keep the rule from those that have it.
        let is_able = intake.missing_requirement().is_none()
            && intake.selector().folders().iter().any(|f| self.scout.tracker.has_folder(f));
        let wish = || journal.wish_to_hold(self.rule.id);
        self.peers.hold = (is_able || !self.busy.is_empty()).then(wish).flatten();
        let holder = self.peers.hold.as_ref().map(|hold| journal.take_hold(hold)).transpose()?;
        let stood_by = std::mem::replace(&mut self.peers.stands_by, holder != Some(None));
        let holder = holder.flatten();
        if let Some(name) = holder.as_ref().filter(|_| self.health.lock().holder != holder) {
            tracing::info!(rule = self.rule.name, "agent {} holds this rule", printable(name));
        }
        self.health.lock().holder = holder;
        if stood_by && !self.peers.stands_by {
            tracing::info!(rule = self.rule.name, "this agent holds the rule now");
            self.stale.extend(self.scout.tracker.files().map(Path::to_owned));
        }
        Ok(())
    }

    /// Waits while the journal is away. What failed meanwhile is then tried again at once.
    pub(super) fn sit_out_outage(&mut self) {
        let journal = &self.agent.services.journal;
        let Some(fault) = journal.outage() else { return };
        self.health.lock().problems = vec![fault.to_string()];
        while journal.outage().is_some() && !self.agent.is_stopping() {
            thread::sleep(TICK);
        }
        self.peers.next_look = None;
        self.listen(Instant::now());
        self.stale.extend(self.paused.keys().cloned());
        self.stale.extend(self.health.lock().waiting.keys().cloned());
        self.paused.values_mut().for_each(|paused| paused.pause.until = Instant::now());
    }
}
