//! Work that belongs to no input: runs of rules that are gone, leftovers, and old history.

use super::{Agent, Setup, keeper::Keeper};
use crate::{
    fault::{Fault, Result},
    fs::{self, text::printable},
    run::Outcome,
};

impl Agent {
    pub(super) fn do_chores(&self, setup: &Setup) {
        if self.runner.is_dry() {
            return;
        }
        let mut ended = Vec::new();
        if let Err(fault) = self.chores(setup, &mut ended) {
            self.report_fault(fault);
        }
        self.report(&ended);
    }

    fn chores(&self, setup: &Setup, ended: &mut Vec<Outcome>) -> Result<()> {
        let orphans = self.runner.deserted(|rule| !setup.configured.contains(&rule))?;
        self.runner.recover(None, &orphans, ended)?;
        self.runner.sweep()?;
        while !self.is_stopping() && self.runner.journal.prune(setup.keep_history)? {}
        self.runner.journal.prune_handovers(setup.keep_history, |path| {
            fs::exists(path).is_ok_and(|exists| !exists)
                && self.runner.places.check_mounted(path).is_ok()
        })
    }
}

impl Keeper {
    /// So that a share which goes away before the first run is missed too.
    pub(super) fn note_mounts(&self) {
        let runner = &self.agent.runner;
        for folder in self.rule.fixed_folders().filter(|_| !runner.is_dry()) {
            // What is wrong there is reported by the run that needs it.
            let _ = runner.places.check_mounted(folder);
        }
    }

    /// Deletes what has reached its age. False if something could not be.
    pub(super) fn expire(&self) -> bool {
        let warn = |fault: &Fault| {
            tracing::warn!(rule = self.rule.name, "{}", printable(&fault.to_string()))
        };
        self.agent.runner.expire(&self.rule).inspect_err(warn).is_ok()
    }

    /// A `retrying` run whose input someone has taken away would stay so for ever.
    pub(super) fn drop_stale_retries(&self) {
        if self.scout.problems.is_empty() {
            let journal = &self.agent.runner.journal;
            // Another agent may have found a file that came after this one's scan.
            let is_there = |path: &std::path::Path| {
                self.scout.tracker.has_file(path) || journal.is_shared() && path.is_file()
            };
            // All are tried again after the next scan.
            let _ = journal.drop_stale_retries(self.rule.id, &is_there);
            let _ = journal.drop_stale_turns(self.rule.id, &is_there);
            let _ = journal.drop_stale_approvals(self.rule.id, &is_there);
        }
    }
}
