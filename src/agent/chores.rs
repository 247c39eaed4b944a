//! Work that belongs to no input: runs of rules that are gone, leftovers, and old history.

use super::{Agent, Setup, keeper::Keeper};
use crate::{
    commit::{self, Outcome},
    fault::{Fault, Result},
    fs::{self, text::printable},
    notify::overdue_message,
    retention,
};

impl Agent {
    pub(super) fn do_chores(&self, setup: &Setup) {
        let mut ended = Vec::new();
        if let Err(fault) = self.chores(setup, &mut ended) {
            self.report_fault(fault);
        }
        self.report(&ended);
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

impl Keeper {
    /// So that a share which goes away before the first run is missed too.
    pub(super) fn note_mounts(&self) {
        if let Err(fault) = self.agent.services.store.watch_shares(&self.rule.folders()) {
            tracing::warn!(rule = self.rule.name, "{}", printable(&fault.to_string()));
        }
    }

    /// Deletes what has reached its age. False if something could not be.
    pub(super) fn expire(&self) -> bool {
        let warn = |fault: &Fault| {
            tracing::warn!(rule = self.rule.name, "{}", printable(&fault.to_string()))
        };
        retention::expire(&self.agent.services, &self.rule).inspect_err(warn).is_ok()
    }

    /// A `retrying` run whose input someone has taken away would stay so for ever.
    pub(super) fn drop_stale_retries(&self) {
        if self.scout.problems.is_empty() {
            let journal = &self.agent.services.journal;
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
