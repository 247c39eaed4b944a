//! An attempt at a run, which is what the commit takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use super::{append::ToAppend, files::Files, rows::ResultRow};
use crate::{
    entry::{Head, RunValues},
    fault::{Blame, Fault, Result},
    fs::RealPaths,
    input::{Claimed, verify},
    journal::{Action, RunKey, Status},
    meter::Meter,
    rule::Rule,
    services::Services,
    steps::Trace,
    store::{Staging, Transaction},
};

/// One attempt at a run, from its claim to its decision. `run/` fills it by running the pipeline,
/// and hands it to the [`super::Committer`]. A failed run is committed like any other: it has no
/// outputs, but it may have a result table, and its input may be moved.
///
/// Dropping an attempt removes what it has staged.
pub struct Attempt {
    pub rule: Arc<Rule>,
    pub key: RunKey,
    pub values: RunValues,
    pub meter: Arc<Meter>,
    pub inputs: Vec<Claimed>,
    pub staging: Box<dyn Staging>,
    pub staged: Staged,
    pub status: Status,
    pub error: Option<String>,
    /// Set under `dropwright try`.
    pub trace: Option<Arc<Trace>>,
    pub(super) real_paths: RealPaths,
}

/// What the pipeline has made of the inputs.
#[derive(Default)]
pub struct Staged {
    pub outputs: Files,
    pub transactions: Vec<Box<dyn Transaction>>,
    pub to_append: Vec<ToAppend>,
    pub rows: Vec<ResultRow>,
    /// Each target root, with an entry that went there.
    pub roots: BTreeMap<PathBuf, Head>,
    /// How many entries a selector left out.
    pub left_out: u64,
    /// How many rows `validate` has put into rejects files.
    pub rejected_rows: u64,
    /// The inputs of which an entry reached a target, or reached a step that may merge it with others.
    pub contributors: BTreeSet<usize>,
}

impl Attempt {
    pub fn new(
        services: &Services,
        rule: &Arc<Rule>,
        key: RunKey,
        inputs: Vec<Claimed>,
        meter: &Arc<Meter>,
    ) -> Self {
        Self {
            rule: Arc::clone(rule),
            values: RunValues::new(&rule.name, &key.label),
            staging: services.store.stage(&rule.style, meter),
            meter: Arc::clone(meter),
            staged: Staged::default(),
            status: Status::Running,
            error: None,
            trace: None,
            real_paths: RealPaths::default(),
            key,
            inputs,
        }
    }

    pub fn input_paths(&self) -> Vec<PathBuf> {
        self.inputs.iter().map(|input| input.path().to_owned()).collect()
    }

    /// Whether its flush would hold up small runs, if they were in its group.
    pub fn is_large(&self) -> bool {
        self.meter.bytes_stored() > 8 << 20
            || self.staged.outputs.len() > 256
            || !self.staged.to_append.is_empty()
    }

    /// Makes this a failed run with no outputs, if the fault is the input's for good. Any other
    /// fault is given back.
    pub fn fail(&mut self, fault: Fault) -> Result<()> {
        let is_final = self.inputs.iter().all(|input| input.ready.is_final);
        if fault.blame() != Blame::Input && !(fault.blame() == Blame::Incomplete && is_final) {
            return Err(fault);
        }
        self.list_inputs(Action::Failed, &fault.to_string());
        self.staged.rows.iter_mut().for_each(|listed| listed.fault = Some(fault.clone()));
        (self.status, self.error) = (Status::Failed, Some(self.describe(&fault)));
        Ok(())
    }

    /// Drops what was staged, and lists the inputs themselves in the result table.
    pub fn list_inputs(&mut self, action: Action, why: &str) {
        self.staging.discard();
        let list = |input: &Claimed| {
            let path = input.path().to_string_lossy().into();
            ResultRow::of(&input.head, &self.rule, &self.values, path).marked(action, why)
        };
        self.staged = Staged { rows: self.inputs.iter().map(list).collect(), ..Staged::default() };
    }

    /// The fault as the error of the run, which names the input if there is only one.
    pub(super) fn describe(&self, fault: &Fault) -> String {
        match &self.inputs[..] {
            [only]
                if fault
                    .subject()
                    .is_some_and(|subject| is_about(subject, only.head.path.as_str())) =>
            {
                fault.to_string()
            }
            [only] => format!("{}: {fault}", only.head.path),
            _ => fault.to_string(),
        }
    }

    /// Fails if an input has changed since it was found ready, or a writer has opened it.
    pub(super) fn verify_inputs(&self) -> Result<()> {
        self.inputs.iter().try_for_each(|input| verify(&input.ready))
    }
}

/// Whether a fault's subject is this file, or a line or sheet of it.
fn is_about(subject: &str, file: &str) -> bool {
    subject.strip_prefix(file).is_some_and(|rest| rest.is_empty() || rest.starts_with(','))
}
