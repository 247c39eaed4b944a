//! The rows of a run's result table while it is made, and what one pass learns for the next.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use super::Rule;
use crate::{
    entry::{Head, Origin, RunValues, Values},
    fault::Fault,
    journal::{Action, Row},
    pattern::Level,
    publish::Destination,
};

#[derive(Clone)]
pub struct Listed {
    pub origin: Origin,
    pub row: Row,
    /// Its number in the tree of outputs.
    pub output: Option<usize>,
    pub location: Option<Arc<(String, PathBuf)>>,
    /// The file of its result table, if entry variables split that.
    pub table: Option<Box<Destination>>,
}

/// No step can undo its work. Instead the staging is discarded, and the next pass knows better.
#[derive(Default)]
pub struct Lessons {
    pub hinted: HashSet<Origin>,
    /// Under `what-worked`: entries to leave out.
    pub failed_entries: BTreeMap<Origin, (Listed, Fault)>,
    /// Under `collect`: inputs that leave the batch.
    pub failed_inputs: BTreeMap<usize, Fault>,
}

impl Listed {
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
            ..Row::default()
        };
        let (origin, table) = (head.origin.clone(), table.map(Box::new));
        Self { origin, row, output: None, location: None, table }
    }

    /// Marks it `skipped` or `failed`.
    pub fn marked(mut self, action: Action, why: impl ToString) -> Self {
        self.mark(action, why);
        self
    }

    pub fn mark(&mut self, action: Action, why: impl ToString) {
        (self.row.action, self.row.detail, self.output) = (action, Some(why.to_string()), None);
    }
}

impl Lessons {
    /// Grows whenever a pass has learned something.
    pub fn count(&self) -> usize {
        self.hinted.len() + self.failed_entries.len() + self.failed_inputs.len()
    }

    pub fn excludes(&self, origin: &Origin) -> bool {
        self.failed_inputs.contains_key(&origin.input_index())
            || self.failed_entries.contains_key(origin)
    }
}
