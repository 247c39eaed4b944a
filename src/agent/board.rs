//! How each rule stands right now, for whoever wants to show it.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Instant};

use parking_lot::Mutex;

use crate::rule::Rule;

type Shown = (Arc<Rule>, Arc<Mutex<Health>>);

#[derive(Default)]
pub struct Board {
    rules: Mutex<Vec<Shown>>,
}

#[derive(Default)]
pub struct Health {
    /// Why the rule cannot work: a folder that cannot be listed, a required path that is missing.
    pub problems: Vec<String>,
    /// It has gone longer than its `expect-every` without a success.
    pub is_overdue: bool,
    /// The other agent that holds the rule, if only one at a time may.
    pub holder: Option<String>,
    /// The inputs that are neither done nor handed to a worker.
    pub waiting: BTreeMap<PathBuf, Waiting>,
}

pub struct Waiting {
    pub reason: String,
    pub since: Instant,
}

impl Board {
    /// Starts afresh with these rules.
    pub(super) fn show(&self, rules: &[Arc<Rule>]) {
        *self.rules.lock() = rules.iter().map(|rule| (Arc::clone(rule), Arc::default())).collect();
    }

    /// The rules that are running, in their order.
    pub fn rules(&self) -> Vec<Shown> {
        self.rules.lock().clone()
    }
}
