//! A row of a run's result table, while the run is being made.

use std::{path::PathBuf, sync::Arc};

use crate::{
    entry::{Head, Origin, RunValues, Values},
    fault::Fault,
    journal::{Action, Row},
    pattern::Level,
    rule::Rule,
    store::Destination,
};

/// A [`Row`], and what the commit needs to complete it once the plan says what becomes of its file.
#[derive(Clone)]
pub struct ResultRow {
    pub origin: Origin,
    pub row: Row,
    /// The number of its file among the outputs, unless it was skipped or has failed.
    pub output: Option<usize>,
    /// A step has made it of the content of entries, which may have come from several inputs.
    pub is_converted: bool,
    /// The name and folder of its location, if the target was given as `target-data-uri`.
    pub location: Option<Arc<(String, PathBuf)>>,
    /// The file of its result table, if variables split that table.
    pub table: Option<Box<Destination>>,
    /// Why it has failed.
    pub fault: Option<Fault>,
}

impl ResultRow {
    pub fn of(head: &Head, rule: &Rule, values: &RunValues, input_path: Arc<str>) -> Self {
        let varies = if rule.collect.is_some() { Level::Input } else { Level::Entry };
        let splits = rule.results.as_ref().filter(|results| results.0.level() >= varies);
        let table =
            splits.and_then(|results| Destination::of(&results.0, &Values::new(values, head)).ok());
        let row = Row {
            entry_path: if head.path.is_empty() {
                head.source_entry.clone()
            } else {
                head.path.to_string()
            },
            size: head.size,
            mtime: Some(head.mtime.as_second()),
            detail: head.note.clone(),
            source_entry: (head.source_entry != head.path.as_str())
                .then(|| head.source_entry.clone()),
            input_path,
            merged: head
                .merged
                .iter()
                .map(|input| input.file.to_string_lossy().into_owned())
                .collect(),
            ..Row::default()
        };
        let (origin, table) = (head.origin.clone(), table.map(Box::new));
        let (output, location, fault) = Default::default();
        Self { origin, row, output, is_converted: head.is_converted, location, table, fault }
    }

    /// Marks it `skipped` or `failed`.
    pub fn marked(mut self, action: Action, why: impl ToString) -> Self {
        self.mark(action, why);
        self
    }

    pub fn failed(self, fault: &Fault) -> Self {
        Self { fault: Some(fault.clone()), ..self.marked(Action::Failed, fault) }
    }

    pub fn mark(&mut self, action: Action, why: impl ToString) {
        (self.row.action, self.row.detail, self.output) = (action, Some(why.to_string()), None);
    }
}
