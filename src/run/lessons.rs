//! What one pass through the pipeline learns for the next.

use std::collections::{BTreeMap, HashSet};

use crate::{commit::ResultRow, entry::Origin, fault::Fault};

/// No step can undo its work. When a pass learns something too late, its staging is discarded, and
/// the pipeline runs again with what is noted here.
#[derive(Default)]
pub struct Lessons {
    /// The entries for which a step has asked to start afresh.
    pub hinted: HashSet<Origin>,
    /// Under `what-worked`, the entries to leave out.
    pub failed_entries: BTreeMap<Origin, (ResultRow, Fault)>,
    /// Under `collect`, the inputs that leave the batch, by their index.
    pub failed_inputs: BTreeMap<usize, Fault>,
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
