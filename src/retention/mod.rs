//! Housekeeping: `delete-outputs-after`, `delete-moved-after`, `keep-moved` and `remove-empty-folders`.

mod folders;

pub use folders::remove_emptied;

use std::{collections::BTreeSet, path::PathBuf};

use crate::{
    fault::{Fault, Result},
    fs::{self, RealPaths, Writers},
    journal::Expiring,
    last_copy::LastCopy,
    rule::Rule,
    services::Services,
    store::Kind,
};

const PAGE: u64 = 500;

/// One round of deletions for one rule. It goes on past a fault, and keeps the last.
struct Round<'a> {
    services: &'a Services,
    rule: &'a Rule,
    real: &'a RealPaths,
    last_copy: LastCopy<'a>,
    /// The moved folder inputs of which a file has been deleted.
    folders: BTreeSet<PathBuf>,
    fault: Option<Fault>,
}

/// Deletes the rule's files that are due.
pub fn expire(services: &Services, rule: &Rule) -> Result<()> {
    in_round(services, rule, |round| round.delete_old().and_then(|()| round.delete_surplus()))
}

/// Applies only `keep-moved`, as each run that has moved an input does.
pub fn trim_moved(services: &Services, rule: &Rule) -> Result<()> {
    in_round(services, rule, |round| round.delete_surplus())
}

fn in_round(
    services: &Services,
    rule: &Rule,
    work: impl FnOnce(&mut Round<'_>) -> Result<()>,
) -> Result<()> {
    // A dry run could not forget the files, and would be given the same ones for ever.
    if services.journal.is_read_only() {
        return Ok(());
    }
    let real = &RealPaths::default();
    let last_copy = LastCopy::new(services, rule, real);
    let mut round =
        Round { services, rule, real, last_copy, folders: BTreeSet::new(), fault: None };
    work(&mut round)?;
    round.folders.iter().try_for_each(|top| folders::remove_remains(services, rule, real, top))?;
    round.fault.map_or(Ok(()), Err)
}

impl Round<'_> {
    fn delete_old(&mut self) -> Result<()> {
        let Rule { id, delete_outputs_after, delete_moved_after, .. } = *self.rule;
        let keys = [
            ("delete-outputs-after", false, delete_outputs_after),
            ("delete-moved-after", true, delete_moved_after),
            (
                "on-success",
                true,
                self.rule.delays_deletion().then_some(self.rule.intake.incomplete_timeout),
            ),
        ];
        for (key, is_moved, age) in keys {
            let Some(age) = age else { continue };
            let mut waiting = 0;
            loop {
                let due = self.services.journal.expired(id, is_moved, age, waiting, PAGE)?;
                waiting += due.iter().filter(|file| !self.delete(file, key)).count() as u64;
                if (due.len() as u64) < PAGE || self.services.is_stopping() {
                    break;
                }
            }
        }
        Ok(())
    }

    fn delete_surplus(&mut self) -> Result<()> {
        let Some(mut places) = self.rule.keep_moved else { return Ok(()) };
        let files = self.services.journal.moved_inputs(self.rule.id)?;
        let inputs: Vec<_> = files.chunk_by(|a, b| a.input == b.input).collect();
        if inputs.len() <= places {
            return Ok(());
        }
        for input in inputs {
            // An input that someone has taken away is not one of those that are kept.
            let lead = input[0].input.as_ref().unwrap_or(&input[0].path);
            if places > 0 && self.services.store.look_up(lead)?.is_some() {
                places -= 1;
            } else if places == 0 {
                input.iter().for_each(|file| _ = self.delete(file, "keep-moved"));
            }
        }
        Ok(())
    }

    /// Gives false if the file must wait for a later round. `key` is the one that asks for this.
    fn delete(&mut self, file: &Expiring, key: &str) -> bool {
        // No run may replace it between the look and the deletion.
        let name = self.rule.as_spelled(self.real, &file.path);
        let services = self.services;
        match services.journal.while_reserved(&name, || self.delete_reserved(file, key)) {
            Ok(is_dealt_with) => is_dealt_with == Some(true),
            Err(fault) => {
                self.fault = Some(fault);
                false
            }
        }
    }

    fn delete_reserved(&mut self, file: &Expiring, key: &str) -> Result<bool> {
        let (Services { journal, store, .. }, path) = (self.services, &file.path);
        if !journal.is_still_expiring(file)? {
            return Ok(true);
        }
        match store.look_up(path)? {
            None => store.check_available(fs::parent(path))?,
            Some(found) if found.kind != Kind::Folder && file.is_of(&found.stamp) => {
                if fs::open_plain(path).is_ok_and(|file| fs::writers(file) == Writers::Some)
                    || self.last_copy.awaited_by(path)?.is_some()
                {
                    return Ok(false);
                }
                store.delete(path)?;
                tracing::info!(rule = self.rule.name, "deleted {path:?}, as `{key}` says");
                match file.input.as_ref().filter(|top| fs::parent(path).starts_with(top)) {
                    Some(top) => _ = self.folders.insert(top.clone()),
                    None => remove_emptied(self.services, self.rule, self.real, fs::parent(path)),
                }
            }
            Some(_) => {}
        }
        journal.forget_expiry(path).map(|()| true)
    }
}
