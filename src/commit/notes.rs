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
    plan::PlannedInput,
    targets::{Backup, Fate, Targets},
};
use crate::{
    fault::{OnPath, Result},
    fs::{self, RealPaths, Stamp},
    journal::{Action, Expiry, Handover, Records, Version},
    rule::Rule,
    services::Services,
    store::{Part, Phase},
};

/// Builds the [`Records`] of one run: which of its files lie where a rule looks for inputs, which
/// retention will delete, and which are last copies.
pub struct Notes {
    pub records: Records,
    rule: Arc<Rule>,
    /// How many runs lie between this run's files and the file that someone dropped.
    depth: u64,
    /// The journal lists files that retention will delete.
    has_expiries: bool,
    /// For each folder that was asked about, how the rule that looks into it spells it.
    watched: HashMap<OsString, Option<PathBuf>>,
}

impl Notes {
    /// `depths` are those of the run's inputs.
    pub fn new(
        services: &Services,
        rule: &Arc<Rule>,
        depths: impl Iterator<Item = u64>,
    ) -> Result<Self> {
        let (rule, depth) = (Arc::clone(rule), depths.max().unwrap_or(0) + 1);
        let has_expiries = services.journal.has_expiries()?;
        Ok(Self { records: Records::default(), rule, depth, has_expiries, watched: HashMap::new() })
    }

    /// Notes the files of one phase, and the backups that they cause.
    pub fn add_targets(
        &mut self,
        services: &Services,
        attempt: &Attempt,
        files: &Files,
        targets: &Targets,
    ) -> Result<()> {
        let real = &attempt.real_paths;
        for Backup { from, to, stamp, is_last_copy } in &targets.backups {
            self.add_handover(real, to, || Ok(*stamp))?;
            if *is_last_copy {
                self.records.former_last_copies.push(real.file(from));
                self.records.last_copies.push(real.file(to));
                // What another rule has delivered for good does not expire because this one set it aside.
                let expires = self.rule.delete_outputs_after.is_some()
                    && !services.journal.is_kept_for_good(self.rule.id, &real.file(from))?;
                self.add_expiry(real, to, None, expires.then_some(Version::Written(*stamp)));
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
                self.records.last_copies.push(real.file(path));
            }
            self.add_output_expiry(real, path, || match action {
                Action::Unchanged => Ok(Version::Unchanged),
                _ => stamp().map(Version::Written),
            })?;
        }
        Ok(())
    }

    /// Notes the files of an input that are moved. Retention deletes them later only if `may_delete`.
    pub fn add_moves(
        &mut self,
        real: &RealPaths,
        input: &PlannedInput,
        may_delete: bool,
    ) -> Result<()> {
        let files = input.volumes.iter().chain(&input.companions);
        let moved = files.filter_map(|file| Some((file, &file.to.as_ref()?.path)));
        let lead = moved.clone().find(|(file, _)| file.path == input.path).map(|(_, to)| to);
        for (file, to) in moved.filter(|(file, _)| file.part == Part::File) {
            let stamp = file.identity.stamp;
            let version =
                (may_delete && self.rule.deletes_inputs()).then_some(Version::Written(stamp));
            self.add_expiry(real, to, Some(lead.unwrap_or(to)), version);
            self.add_handover(real, to, || Ok(stamp))?;
        }
        Ok(())
    }

    /// Leaves the deletion of an input to retention. Gives false if it is not to be deleted.
    pub fn delay_deletion(&mut self, real: &RealPaths, input: &PlannedInput) -> bool {
        let is_deleted = input.first_file().is_some_and(|file| file.to.is_none());
        for file in input.volumes.iter().chain(&input.companions).filter(|_| is_deleted) {
            let version = Version::Written(file.identity.stamp);
            self.add_expiry(real, &file.path, Some(&input.path), Some(version));
        }
        is_deleted
    }

    fn add_output_expiry(
        &mut self,
        real: &RealPaths,
        path: &Path,
        version: impl FnOnce() -> Result<Version>,
    ) -> Result<()> {
        let version = self.rule.delete_outputs_after.map(|_| version()).transpose()?;
        self.add_expiry(real, path, None, version);
        Ok(())
    }

    /// Without a `version` the file stays for good, also if some rule was going to delete it.
    fn add_expiry(
        &mut self,
        real: &RealPaths,
        path: &Path,
        input: Option<&PathBuf>,
        version: Option<Version>,
    ) {
        if let Some(version) = version.or(self.has_expiries.then_some(Version::Spared)) {
            let (path, input) = (real.file(path), input.map(|lead| real.file(lead)));
            self.records.expiries.push(Expiry { path, input, version });
        }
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
