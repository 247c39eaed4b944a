//! What a rule's loop does because other agents share its journal.

use std::{path::Path, sync::Arc, time::Instant};

use super::RuleLoop;
use crate::{
    agent::{scheduler::Portion, window::Window},
    fault::Result,
    pause::Pause,
};

impl RuleLoop {
    /// True while a shared journal is away. What failed meanwhile is then tried again at once.
    pub(super) fn sits_out_outage(&mut self) -> bool {
        let outage = self.agent.services.journal.outage();
        let was_in_outage = std::mem::replace(&mut self.is_in_outage, outage.is_some());
        if let Some(fault) = outage {
            self.link.health.lock().set_problems(vec![fault.to_string()], None);
        } else if was_in_outage {
            self.journal_fault = None;
            self.role.look_at_once();
            self.scheduler.resume(|_| true, Instant::now());
            self.scheduler.recheck_all();
        }
        self.is_in_outage
    }

    /// False if the rule is for another agent to run now.
    pub(super) fn takes_part(&mut self) -> bool {
        if self.role.is_due(&self.agent.services.journal, Instant::now())
            && let Err(fault) = self.look_at_other_agents()
        {
            self.agent.report_fault(fault);
        }
        if self.role.stands_by {
            self.scheduler.forget_waiting();
            self.scanner.tracker.take_changed().for_each(drop);
            self.window = Window::Unknown;
        }
        !self.role.stands_by
    }

    fn look_at_other_agents(&mut self) -> Result<()> {
        let services = Arc::clone(&self.agent.services);
        let open = services.journal.open_runs(|rule| rule == self.rule.id)?;
        if open.iter().any(|run| !run.is_put_off) {
            self.recover();
        } else if !open.is_empty() {
            self.recovery.get_or_insert(Pause::after(None));
        }
        let (intake, tracker) = (&self.rule.intake, &self.scanner.tracker);
        // An agent that has lost its share must not keep the rule from those that have it.
        let is_wanted = || {
            self.scheduler.has_runs()
                || intake.missing_requirement(&*services.source).is_none()
                    && intake.selector().folders().iter().any(|folder| tracker.has_folder(folder))
        };
        if self.role.update(&services.journal, &self.rule, is_wanted)? {
            self.scheduler.recheck(tracker.files().map(Path::to_owned));
        }
        self.scheduler.set_portion(self.portion()?);
        Ok(())
    }

    fn portion(&self) -> Result<Portion> {
        if self.rule.runs_one_at_a_time() {
            return Ok(Portion::default());
        }
        let journal = &self.agent.services.journal;
        let (agents, own) = (journal.agents()?, journal.agent());
        let index = agents.iter().position(|name| Some(name) == own.as_ref()).unwrap_or(0) as u64;
        Ok(Portion { index, agents: agents.len() as u64, workers: self.agent.workers.limit() })
    }
}
