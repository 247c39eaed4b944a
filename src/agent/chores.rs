//! Work that belongs to no input: runs of rules that are gone, leftovers, and old history.

use super::{Agent, Setup};
use crate::{
    commit::{self, Ended, Outcome},
    fault::Result,
    fs,
    notify::overdue_message,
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
            fs::exists(path).is_ok_and(|exists| !exists)
                && self.services.store.check_available(path).is_ok()
        })
    }
}

impl Agent {
    /// Whether any rule is overdue.
    pub(super) fn check_overdue(&self) -> Result<bool> {
        let mut any = false;
        for (rule, health) in self.board.rules() {
            let Some(every) = rule.expect_every else { continue };
            let notices = || self.services.channels.overdue_notices(&rule.name, every);
            let is_overdue = self.services.journal.is_overdue(rule.id, every, notices)?;
            if !std::mem::replace(&mut health.lock().is_overdue, is_overdue) && is_overdue {
                tracing::warn!(rule = rule.name, "{}", overdue_message(every));
            }
            any |= is_overdue;
        }
        Ok(any)
    }
}
