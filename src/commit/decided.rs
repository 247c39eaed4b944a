//! A run whose plan is in the journal.

use std::{path::PathBuf, sync::Arc};

use super::{attempt::Attempt, plan::Plan};
use crate::{
    fault::{Fault, Result},
    journal::{Decision, Moved, Records, Row, RunKey, taken_over},
    meter::Meter,
    rule::Rule,
    services::Services,
    store::{Staging, Transaction},
};

/// A decided run, and how far this process has come with its plan. It comes either straight from
/// the decision or, as a replay, from the journal. Both are finished by the same code.
pub struct Decided {
    pub key: RunKey,
    pub plan: Plan,
    pub meter: Arc<Meter>,
    /// `None` if the rule is no longer configured.
    pub rule: Option<Arc<Rule>>,
    /// `None` in a replay.
    pub staging: Option<Box<dyn Staging>>,
    /// Those that are not published yet. A replay has none.
    pub transactions: Vec<Box<dyn Transaction>>,
    /// The result table. A replay does not load it.
    pub rows: Vec<Row>,
    /// A fault has kept it from being finished before, so its rule may have been mended since.
    pub was_postponed: bool,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    pub has_published: bool,
    /// Planned targets, each with the one that was used instead, or `None` if it was superseded.
    pub changes: Vec<(PathBuf, Option<PathBuf>)>,
    /// For each input, where its files went.
    pub moved: Vec<Vec<Moved>>,
    pub fault: Option<Fault>,
    /// What it had prepared is gone, so the run must be made again from its input.
    pub must_be_remade: bool,
}

impl Decided {
    pub fn of_attempt(attempt: Attempt, plan: Plan, rows: Vec<Row>) -> Self {
        let Attempt { key, meter, rule, staging, staged, .. } = attempt;
        let transactions = staged.transactions;
        let (rule, staging, progress) = (Some(rule), Some(staging), Progress::default());
        Self { key, plan, meter, rule, staging, transactions, rows, was_postponed: false, progress }
    }

    pub fn is_replay(&self) -> bool {
        self.staging.is_none()
    }

    /// Whether nothing has kept it from going on so far.
    pub fn is_on_course(&self) -> bool {
        self.progress.fault.is_none() && !self.progress.must_be_remade
    }

    pub fn input_paths(&self) -> Vec<PathBuf> {
        self.plan.inputs.iter().map(|input| input.path.clone()).collect()
    }

    /// Replaces the stored plan with the one that the run has now.
    pub fn store_plan(&self, services: &Services, records: &Records) -> Result<()> {
        let decision = Decision { run: &self.key, plan: &self.plan, rows: &[], records };
        let lost = services.journal.decide(self.plan.durable, &[decision])?;
        if lost.is_empty() { Ok(()) } else { Err(taken_over()) }
    }
}
