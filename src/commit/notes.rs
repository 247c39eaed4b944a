//! Gathers what the journal must remember of the files that a run puts somewhere.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    attempt::Attempt,
    files::Files,
    targets::{Backup, Fate, Targets},
};
use crate::{
    fault::{OnPath, Result},
    fs::{self, RealPaths, Stamp},
    journal::{Action, Expiry, Handover, Records, Version},
    rule::Rule,
    store::{Disposal, Phase},
};

/// Builds the [`Records`] of one run: which of its files lie where a rule looks for inputs, which
/// retention will delete, and which are last copies.
pub struct Notes {
    pub records: Records,
    rule: Arc<Rule>,
    /// How many runs lie between this run's files and the file that someone dropped.
    depth: u64,
    /// For each folder that was asked about, how the rule that looks into it spells it.
    watched: HashMap<OsString, Option<PathBuf>>,
}

impl Notes {
    /// `depths` are those of the run's inputs.
    pub fn new(rule: &Arc<Rule>, depths: impl Iterator<Item = u64>) -> Self {
        let (rule, depth) = (Arc::clone(rule), depths.max().unwrap_or(0) + 1);
        Self { records: Records::default(), rule, depth, watched: HashMap::new() }
    }

    /// Notes the files of one phase, and the backups that they cause.
    pub fn add_targets(
        &mut self,
        attempt: &Attempt,
        files: &Files,
        targets: &Targets,
    ) -> Result<()> {
        let real = &attempt.real_paths;
        for Backup { from, to, stamp, is_last_copy } in &targets.backups {
            self.add_handover(real, to, || Ok(*stamp))?;
            if *is_last_copy {
                self.records.former_last_copies.push(from.clone());
                self.records.last_copies.push(to.clone());
                self.add_output_expiry(to, || Ok(Version::Written(*stamp)))?;
            }
        }
        for (number, fate) in targets.fates.iter().enumerate() {
            let Some(Fate { action, path, why: None }) = fate else { continue };
            let stamp = || {
                let staged = files.staged_path(number);
                Ok(Stamp::of(&staged.symlink_metadata().on("open", &staged)?))
            };
            if action.writes() {
                self.add_handover(real, path, stamp)?;
            }
            if files.phase != Phase::Outputs {
                continue;
            }
            if self.rule.deletes_inputs() {
                self.records.last_copies.push(path.clone());
            }
            self.add_output_expiry(path, || match action {
                Action::Unchanged => Ok(Version::Unchanged),
                _ => stamp().map(Version::Written),
            })?;
        }
        Ok(())
    }

    /// Notes a file of an input, if it is moved. Retention deletes it later only if `may_delete`.
    pub fn add_disposal(
        &mut self,
        real: &RealPaths,
        file: &Disposal,
        may_delete: bool,
    ) -> Result<()> {
        let Some(to) = &file.to else { return Ok(()) };
        let stamp = file.identity.stamp;
        if self.rule.delete_moved_after.is_some() {
            let version = if may_delete { Version::Written(stamp) } else { Version::Spared };
            self.records.expiries.push(Expiry { path: to.path.clone(), is_moved: true, version });
        }
        self.add_handover(real, &to.path, || Ok(stamp))
    }

    fn add_output_expiry(
        &mut self,
        path: &Path,
        version: impl FnOnce() -> Result<Version>,
    ) -> Result<()> {
        if self.rule.delete_outputs_after.is_some() {
            let (path, version) = (path.to_owned(), version()?);
            self.records.expiries.push(Expiry { path, is_moved: false, version });
        }
        Ok(())
    }

    /// Notes a file that will lie at `path`, if some rule looks there.
    fn add_handover(
        &mut self,
        real: &RealPaths,
        path: &Path,
        stamp: impl FnOnce() -> Result<Stamp>,
    ) -> Result<()> {
        let (folder, rule) = (fs::parent(path), &self.rule);
        let watched =
            self.watched.entry(folder.into()).or_insert_with(|| as_watched(rule, real, folder));
        if let Some((folder, name)) = watched.as_ref().zip(path.file_name()) {
            let (path, Stamp { size, mtime, .. }) = (folder.join(name), stamp()?);
            let handover = Handover { path, rule: rule.id, size, mtime, depth: self.depth };
            self.records.handovers.push(handover);
        }
        Ok(())
    }
}

/// The folder as a rule that looks into it spells it. A link may give it another name there.
fn as_watched(rule: &Rule, real: &RealPaths, folder: &Path) -> Option<PathBuf> {
    let selectors = &rule.intake.selectors;
    if selectors.iter().any(|selector| selector.looks_into(folder)) {
        return Some(folder.to_owned());
    }
    let real = real.folder(folder);
    selectors.iter().find_map(|selector| selector.spell(&real))
}
