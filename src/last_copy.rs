//! dropwright destroys the last copy of a file only where the configuration says so.
//!
//! All code that replaces or deletes a user's file asks here first.

use std::{cell::OnceCell, path::Path};

use crate::{
    fault::Result,
    rule::Rule,
    services::Services,
    store::{Overwrite, Phase},
};

/// Answers, for one rule, whether a file may be replaced or deleted. Make one for each run or each
/// round of retention: it remembers what it has asked the journal.
pub struct LastCopy<'a> {
    services: &'a Services,
    rule: &'a Rule,
    has_any_on_record: OnceCell<bool>,
}

impl<'a> LastCopy<'a> {
    pub fn new(services: &'a Services, rule: &'a Rule) -> Self {
        Self { services, rule, has_any_on_record: OnceCell::new() }
    }

    /// Whether a new file may replace the one at `path`. If not, the old one is set aside first.
    /// `is_same` compares the contents of the two.
    pub fn may_replace(
        &self,
        path: &Path,
        phase: Phase,
        overwrite: Overwrite,
        is_same: impl FnOnce() -> Result<bool>,
    ) -> Result<bool> {
        if overwrite != Overwrite::Unset {
            return Ok(true);
        }
        // An older result table or marker is no copy of anyone's data, but an output may have its name.
        let is_last_copy =
            phase == Phase::Outputs && self.rule.deletes_inputs() || self.is_on_record(path)?;
        Ok(!is_last_copy || is_same()?)
    }

    /// Whether an input may be deleted, now or by retention. That takes a run which has delivered
    /// something of it, and has skipped nothing that the rule selected.
    pub fn may_delete_input(&self, is_delivered: bool, name: &str) -> bool {
        if !is_delivered && self.rule.deletes_inputs() {
            warn_kept(&self.rule.name, name);
        }
        is_delivered
    }

    /// Whether the file was published by a run that deleted its input. That run may have been one
    /// of another rule, or of this rule before it was edited.
    fn is_on_record(&self, path: &Path) -> Result<bool> {
        let journal = &self.services.journal;
        let has_any = match self.has_any_on_record.get() {
            Some(has_any) => *has_any,
            None => {
                let has_any = journal.has_last_copies()?;
                *self.has_any_on_record.get_or_init(|| has_any)
            }
        };
        Ok(has_any && journal.is_last_copy(path)?)
    }
}

pub fn warn_kept(rule: &str, input: &str) {
    tracing::warn!(rule, "{input:?} is kept, not deleted: not all of it was delivered");
}
