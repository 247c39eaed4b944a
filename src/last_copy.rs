//! dropwright destroys the last copy of a file only where the configuration says so.
//!
//! All code that replaces or deletes a user's file asks here first.

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    path::{Path, PathBuf},
};

use crate::{
    fault::Result,
    fs::{self, RealPaths},
    meter::Meter,
    rule::{Rule, Selector},
    services::Services,
    store::{Contents, Item, Kind, Overwrite, Phase},
};

/// Answers, for one rule, whether a file may be replaced or deleted. Make one for each run or each
/// round of retention: it remembers what it has asked the journal.
pub struct LastCopy<'a> {
    services: &'a Services,
    rule: &'a Rule,
    real: &'a RealPaths,
    has_any_on_record: OnceCell<bool>,
    /// For each input folder or folder input that was listed, whether an input waits there.
    has_waiting_input: RefCell<HashMap<PathBuf, bool>>,
}

impl<'a> LastCopy<'a> {
    pub fn new(services: &'a Services, rule: &'a Rule, real: &'a RealPaths) -> Self {
        let (has_any_on_record, has_waiting_input) = Default::default();
        Self { services, rule, real, has_any_on_record, has_waiting_input }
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

    /// The rule that has yet to take the file at `path`, or that needs it as the marker or checksum
    /// file of such an input. Until then, nothing may delete it.
    pub fn awaited_by(&self, path: &Path) -> Result<Option<&'a str>> {
        let (folder, name) =
            (self.real.folder(fs::parent(path)), path.file_name().unwrap_or_default());
        for selector in self.selectors() {
            let Some(folder) = selector.spell(&folder) else { continue };
            let is_awaited = match selector.could_accompany(&folder.join(name))
                && selector.folder_input(&folder).is_none()
            {
                true => self.has_waiting_input(selector, &folder)?,
                false => self.is_waiting_input(selector, &folder.join(name))?,
            };
            if is_awaited {
                return Ok(Some(&selector.rule));
            }
        }
        Ok(None)
    }

    /// Whether some rule may find inputs in `folder` or below it.
    pub fn is_watched_near(&self, folder: &Path) -> bool {
        let folder = self.real.folder(folder);
        self.selectors().any(|selector| selector.looks_near(&folder))
    }

    /// A rule that is not running, because of `--rule`, has not looked where its folders lead.
    fn selectors(&self) -> impl Iterator<Item = &'a Selector> {
        self.rule.intake.selectors.iter().inspect(|selector| selector.resolve_folders_once())
    }

    fn is_waiting_input(&self, selector: &Selector, path: &Path) -> Result<bool> {
        let Services { journal, store, .. } = self.services;
        if let Some(top) = selector.folder_input(fs::parent(path)) {
            return self.remember(top, || {
                let contents =
                    Contents::read(&*self.services.source, top, &Meter::default(), &mut |_| {})?;
                journal.is_dealt_with(top, &contents.stamp(top)).map(|is| !is)
            });
        }
        let found = if selector.claims(path) { store.look_up(path)? } else { None };
        match found.filter(|found| found.kind == Kind::File) {
            Some(found) => {
                journal.is_dealt_with(&selector.lead_of(path), &found.stamp).map(|is| !is)
            }
            None => Ok(false),
        }
    }

    fn has_waiting_input(&self, selector: &Selector, folder: &Path) -> Result<bool> {
        self.remember(folder, || {
            let listed =
                self.services.source.list(folder, &mut |file| !selector.could_accompany(file))?;
            let mut files = listed.iter().filter(|(_, item)| matches!(item, Item::File(_)));
            files
                .try_fold(false, |has, (file, _)| Ok(has || self.is_waiting_input(selector, file)?))
        })
    }

    fn remember(&self, folder: &Path, is_waiting: impl FnOnce() -> Result<bool>) -> Result<bool> {
        if let Some(known) = self.has_waiting_input.borrow().get(folder) {
            return Ok(*known);
        }
        let answer = is_waiting()?;
        self.has_waiting_input.borrow_mut().insert(folder.to_owned(), answer);
        Ok(answer)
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
        Ok(has_any && journal.is_last_copy(&self.real.file(path))?)
    }
}

pub fn warn_kept(rule: &str, input: &str) {
    tracing::warn!(rule, "{input:?} is kept, not deleted: not all of it was delivered");
}
