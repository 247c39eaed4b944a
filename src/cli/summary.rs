//! `--once` with many inputs, on a terminal: counts for each status instead of a table for each run.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, Weak},
};

use parking_lot::Mutex;

use crate::{
    agent::Agent,
    journal::{Run, Status},
    table::counted,
};

/// With more inputs than this, the tables would scroll away unread.
const MANY: u64 = 20;

/// Counts the runs of one call.
#[derive(Default)]
pub struct Summary {
    agent: OnceLock<Weak<Agent>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    runs: BTreeMap<Status, u64>,
    done: u64,
    /// The most inputs that were done, running and waiting at one time.
    total: u64,
}

impl Summary {
    pub fn follow(&self, agent: &Arc<Agent>) {
        self.agent.get_or_init(|| Arc::downgrade(agent));
    }

    /// Gives whether the counts take the place of this run's table.
    pub fn add(&self, run: &Run) -> bool {
        let is_many = self.state.lock().total > MANY || self.progress().is_some();
        let mut state = self.state.lock();
        *state.runs.entry(run.status).or_default() += 1;
        state.done += run.inputs.len() as u64;
        is_many && run.status.is_good()
    }

    /// How many inputs are done, and of how many. `None` unless they are many.
    pub fn progress(&self) -> Option<(u64, u64)> {
        let left =
            self.agent.get().and_then(Weak::upgrade).map_or(0, |agent| agent.unfinished_inputs());
        let mut state = self.state.lock();
        state.total = state.total.max(state.done + left as u64);
        (state.total > MANY).then_some((state.done, state.total))
    }

    pub fn last_line(&self) -> Option<String> {
        let state = self.state.lock();
        let counts: Vec<String> =
            state.runs.iter().map(|(status, count)| format!("{count} {status}")).collect();
        let runs = counted(state.runs.values().sum(), "run");
        (state.total > MANY && !counts.is_empty())
            .then(|| format!("{runs}: {}\n", counts.join(", ")))
    }
}
