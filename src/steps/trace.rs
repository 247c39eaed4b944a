//! What each step of a pipeline has yielded, for `dropwright try`.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::table::{Columns, Row};

/// A column's type is proposed from this many rows.
const MOST_ROWS: usize = 1000;

/// One list of things that were yielded for each step, in the order of the pipeline.
#[derive(Default)]
pub struct Trace(Mutex<State>);

#[derive(Default)]
struct State {
    steps: Vec<Vec<Yielded>>,
    /// The step that was last given an entry.
    current: usize,
}

pub enum Yielded {
    Entry { path: String, size: Option<u64> },
    Table(TableSample),
}

/// The first rows of a table, as the step that takes its records gets them.
pub struct TableSample {
    pub name: String,
    pub columns: Arc<Columns>,
    pub rows: Vec<Vec<String>>,
    pub is_validated: bool,
}

impl Trace {
    /// Begins a pass through a pipeline of so many steps.
    pub fn begin(&self, steps: usize) {
        self.0.lock().steps = (0..steps).map(|_| Vec::new()).collect();
    }

    /// Says which step reads the tables that follow.
    pub fn enter(&self, step: usize) {
        self.0.lock().current = step;
    }

    pub fn current(&self) -> usize {
        self.0.lock().current
    }

    pub fn add(&self, step: usize, yielded: Yielded) {
        self.0.lock().steps[step].push(yielded);
    }

    pub fn take(&self) -> Vec<Vec<Yielded>> {
        std::mem::take(&mut self.0.lock().steps)
    }
}

impl TableSample {
    pub(super) fn add(&mut self, row: &Row<'_>) {
        if self.rows.len() < MOST_ROWS {
            self.rows
                .push((0..self.columns.len()).map(|column| row.get(column).to_owned()).collect());
        }
    }
}
