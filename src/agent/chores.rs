//! Work that belongs to no input: runs of rules that are gone, leftovers, and old history.

use super::{Agent, Setup};
use crate::{
    commit::{self, Ended, Outcome},
    fault::Result,
    notify::{Monitor, RuleHealth},
};

impl Agent {
    pub(super) fn do_chores(&self, setup: &Setup) {
        let mut ended = Vec::new();
        if let Err(fault) = self.chores(setup, &mut ended) {
            self.report_fault(fault);
        }
        self.observe(&ended);
        for outcome in ended {
            if let Ended::Unrecorded(fault) = outcome.result {
                self.report_fault(fault);
            }
        }
    }

    fn chores(&self, setup: &Setup, ended: &mut Vec<Outcome>) -> Result<()> {
        let orphans = self.services.journal.open_runs(|rule| !setup.configured.contains(&rule))?;
        commit::recover(&self.services, None, &orphans, ended)?;
        commit::sweep(&self.services)?;
        while !self.is_stopping() && self.services.journal.prune(setup.keep_history)? {}
        self.services.journal.forget_gone_files(setup.keep_history, |path| {
            self.services.store.look_up(path).is_ok_and(|found| found.is_none())
                && self.services.store.check_available(path).is_ok()
        })
    }
}

impl Agent {
    /// Queues notices of missed deadlines and of trouble that lasts. Gives whether a rule is overdue.
    pub(super) fn monitor(&self, monitor: &mut Monitor) -> Result<bool> {
        let rules = self.board.rules().into_iter().map(|(rule, health)| {
            let health = health.lock();
            (rule, health.is_known.then(|| health.problems.clone()))
        });
        let rules: Vec<RuleHealth> = rules.collect();
        monitor.check(&self.services.journal, &self.services.channels, &rules)
    }
}
