//! What a rule's loop tells of its inputs and its trouble, on the page and in the log.

use std::time::Instant;

use super::RuleLoop;
use crate::{agent::board::Waiting, fs::text::printable};

/// `--once` names this many of the inputs that it leaves.
const MOST_NAMED: usize = 100;

impl RuleLoop {
    /// Brings the rule's health up to date, and logs what is new in it.
    pub(super) fn update_health(&mut self) {
        let rule = self.rule.name.as_str();
        let changes = self.scheduler.take_changes().into_iter().map(|path| {
            let waiting = self.scheduler.reason(&path).map(|(reason, since)| {
                tracing::debug!(rule, "{path:?} waits: {reason:?}");
                Waiting { reason, since }
            });
            (path, waiting)
        });
        let changes: Vec<_> = changes.collect();
        let failure = self.journal_fault.as_ref().map(|known| known.fault.clone());
        let failure = failure.or_else(|| self.agent.workers.refusal()).map(|f| f.to_string());

        let mut problems = self.scanner.problems.clone();
        for trouble in
            self.shares.iter().filter_map(|share| self.agent.services.source.trouble(share))
        {
            problems
                .extend(Some(trouble.to_string()).filter(|trouble| !problems.contains(trouble)));
        }
        let mut health = self.link.health.lock();
        for (path, waiting) in changes {
            _ = match waiting {
                Some(waiting) => health.waiting.insert(path, waiting),
                None => health.waiting.remove(&path),
            };
        }
        if let Some(unmatched) = self.unmatched.take_changes() {
            health.unmatched = unmatched;
        }
        health.holder.clone_from(&self.role.holder);
        let earlier = health.set_problems(problems, failure.clone());
        let problems = health.problems.clone();
        drop(health);
        for problem in problems.iter().filter(|problem| !earlier.contains(problem)) {
            match failure.as_ref() == Some(problem) {
                // An outage is logged once for all rules.
                true if self.agent.services.journal.outage().is_some() => {}
                true => tracing::error!(rule, "{}", printable(problem)),
                false => tracing::warn!(rule, "{}", printable(problem)),
            }
        }
        if problems.is_empty() && !earlier.is_empty() {
            tracing::info!(rule, "it is available again");
        }
    }

    /// Names the inputs that `--once` leaves, and remembers for how long they have been unchanged.
    pub(super) fn report_inputs_left(&self) {
        let (rule, mut paths) = (self.rule.name.as_str(), self.scheduler.paths());
        paths.sort();
        let untried = paths.iter().filter(|path| !self.scheduler.is_left_as_expected(path));
        let mut untried = untried.filter_map(|path| Some((path, self.scheduler.reason(path)?.0)));
        for (path, reason) in untried.by_ref().take(MOST_NAMED) {
            tracing::warn!(rule, "{}", printable(&format!("left {}: {reason}", path.display())));
        }
        if let more @ 1.. = untried.count() {
            tracing::warn!(rule, "left {more} more inputs");
        }
        let seen = self.scanner.tracker.sightings(paths, Instant::now());
        self.warn_of(self.agent.services.journal.keep_sightings(self.rule.id, &seen));
    }
}
