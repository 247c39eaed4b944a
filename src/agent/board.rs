//! How each rule stands right now, for whoever wants to show it.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Instant};

use parking_lot::Mutex;

use crate::rule::Rule;

type Shown = (Arc<Rule>, Arc<Mutex<Health>>);

/// The rules that are running, each with its health. Their loops write it, and the page, the metrics
/// and systemd's status line read it.
#[derive(Default)]
pub struct Board {
    rules: Mutex<Vec<Shown>>,
}

#[derive(Default)]
pub struct Health {
    /// Why the rule cannot work: a folder that cannot be listed, a required path that is missing.
    pub problems: Vec<String>,
    /// The one of those that is the agent's own: the rule's loop has died or stands still, or it
    /// cannot write the journal.
    pub failure: Option<String>,
    /// Its folders have been looked at, so that an empty `problems` means that all is well.
    pub is_known: bool,
    /// The other agent that holds the rule, if only one at a time may.
    pub holder: Option<String>,
    /// The inputs that are neither done nor handed to a worker.
    pub waiting: BTreeMap<PathBuf, Waiting>,
    /// The settled files in its input folders that no rule takes.
    pub unmatched: Vec<PathBuf>,
}

pub struct Waiting {
    pub reason: String,
    pub since: Instant,
}

impl Health {
    /// Gives the problems from before.
    pub(super) fn set_problems(
        &mut self,
        problems: Vec<String>,
        failure: Option<String>,
    ) -> Vec<String> {
        let problems = problems.into_iter().chain(failure.clone()).collect();
        (self.failure, self.is_known) = (failure, true);
        std::mem::replace(&mut self.problems, problems)
    }
}

impl Board {
    /// A rule with the same folders as before keeps its health, and with that its loop. Any other
    /// starts afresh, since its old loop may hang on a share that it no longer uses.
    pub(super) fn show(&self, rules: &[Arc<Rule>]) {
        let mut shown = self.rules.lock();
        let health = |rule: &Rule| {
            let old =
                shown.iter().find(|(old, _)| old.id == rule.id && old.folders() == rule.folders());
            old.map(|(_, health)| Arc::clone(health)).unwrap_or_default()
        };
        *shown = rules.iter().map(|rule| (Arc::clone(rule), health(rule))).collect();
    }

    /// Whether the loop of some rule has failed. See [`Health::failure`].
    pub fn has_failure(&self) -> bool {
        self.rules.lock().iter().any(|(_, health)| health.lock().failure.is_some())
    }

    /// The rules that are running, in their order.
    pub fn rules(&self) -> Vec<Shown> {
        self.rules.lock().clone()
    }
}
