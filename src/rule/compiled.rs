//! A compiled rule. A run keeps the one that it began with.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jiff::civil::Time;

use super::{
    deadline::{Deadline, ExpectedFile},
    intake::Intake,
};
use crate::{
    fs::RealPaths,
    journal::{RuleId, RuleKey},
    meter::Limits,
    pattern::{InputGlob, PathTemplate, Template},
    steps::Pipeline,
    store::{Mtime, Overwrite, Style, Target},
    table::Format,
};

/// One `[[rule]]` of the configuration, with its defaults filled in and its templates parsed. It never
/// changes: a reload makes new rules, and a run keeps the one that it began with.
pub struct Rule {
    pub name: String,
    /// Given by the journal, once it is open.
    pub id: RuleId,
    pub intake: Arc<Intake>,
    pub collect: Option<Collect>,
    pub parallel: bool,
    /// Set if some template holds `${counter}`.
    pub counter_start: Option<u64>,
    pub skips_duplicates: bool,
    pub pipeline: Pipeline,
    /// `None` if a `write` step takes every entry.
    pub target: Option<Target>,
    pub overwrite: Overwrite,
    pub publishes_what_worked: bool,
    pub style: Arc<Style>,
    pub done_marker: Option<Template>,
    pub results: Option<(PathTemplate, ResultsFormat)>,
    pub results_sha256: bool,
    pub on_success: Disposition,
    pub on_failure: Disposition,
    pub expect_every: Option<Duration>,
    pub deadlines: Vec<Deadline>,
    pub delete_outputs_after: Option<Duration>,
    pub delete_moved_after: Option<Duration>,
    pub keep_moved: Option<usize>,
    pub removes_empty_folders: bool,
    /// Another rule may put a file into a root that this one swaps with `replace-folder`.
    pub shares_swapped_root: bool,
    pub limits: Limits,
    pub protected: Arc<Protected>,
}

#[derive(Clone, Copy, Debug)]
pub enum Collect {
    /// Counted from the first ready input.
    After(Duration),
    At(Time),
}

#[derive(Clone, Copy, Debug)]
pub enum ResultsFormat {
    Table(Format),
    /// A report in sentences, for the sender.
    Text,
}

#[derive(Clone, Debug)]
pub enum Disposition {
    Keep,
    Delete,
    Move(PathTemplate),
}

/// What no run may publish over.
#[derive(Debug, Default)]
pub struct Protected {
    pub config_files: Vec<PathBuf>,
    /// A new file that one of them matches would be read as rules.
    pub includes: Vec<InputGlob>,
    pub state_dir: Option<PathBuf>,
}

impl Rule {
    /// Whether it publishes each input alone and as it is, with its own mode, owner and time, and
    /// has no use for the input's content after that.
    pub fn only_transfers(&self) -> bool {
        let moves = |disposition: &Disposition| matches!(disposition, Disposition::Move(_));
        let Style { file_mode, owner, group, mtime, .. } = *self.style;
        self.pipeline.steps.is_empty()
            && self.collect.is_none()
            && (file_mode, owner, group, mtime) == (None, None, None, Mtime::Entry)
            && self.intake.selector().companions.is_empty()
            && !moves(&self.on_success)
            && !moves(&self.on_failure)
    }

    /// The rule's own target and those of its `write` steps.
    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.target
            .iter()
            .chain(self.pipeline.steps.iter().filter_map(|placed| placed.step.target()))
    }

    /// Everywhere that it puts files.
    pub fn destinations(&self) -> impl Iterator<Item = &PathTemplate> {
        let moves = [&self.on_success, &self.on_failure].into_iter().filter_map(|how| match how {
            Disposition::Move(template) => Some(template),
            Disposition::Keep | Disposition::Delete => None,
        });
        let results = self.results.as_ref().map(|(template, _)| template);
        let rejects = self.pipeline.steps.iter().flat_map(|placed| placed.step.rejects());
        let targets = self.targets().chain(rejects).map(|target| &target.template);
        targets.chain(results).chain(moves)
    }

    /// The folders that it writes below, as far as they are the same for every input.
    pub fn fixed_folders(&self) -> impl Iterator<Item = &Path> {
        self.destinations().filter_map(PathTemplate::fixed)
    }

    /// Its input folders and its [`Self::fixed_folders`].
    pub fn folders(&self) -> Vec<&Path> {
        let inputs = self.intake.selector().folders().into_iter().map(PathBuf::as_path);
        inputs.chain(self.fixed_folders()).collect()
    }

    /// Whether it can be overdue.
    pub fn expects_runs(&self) -> bool {
        self.expect_every.is_some() || !self.deadlines.is_empty()
    }

    /// The globs of `files` in all its deadlines.
    pub fn expected_files(&self) -> impl Iterator<Item = &ExpectedFile> {
        self.deadlines.iter().flat_map(|deadline| &deadline.files)
    }

    /// The path that the rule has for a file whose links are resolved.
    pub fn as_spelled(&self, real: &RealPaths, path: &Path) -> PathBuf {
        let spell = |own: &Path| Some(own.join(path.strip_prefix(real.folder(own)).ok()?));
        self.folders().into_iter().find_map(spell).unwrap_or_else(|| path.to_owned())
    }

    /// What the journal knows the rule by.
    pub fn key(&self) -> RuleKey<'_> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let globs = self.intake.selector().globs.iter();
        let inputs: Vec<String> =
            globs.map(|glob| text(&glob.folder.join(&glob.pattern))).collect();
        let targets = self.targets().filter_map(|target| target.template.fixed());
        RuleKey {
            name: &self.name,
            input: inputs.join("\n"),
            target: targets.map(text).collect::<Vec<_>>().join("\n"),
            folders: self.folders().into_iter().chain(self.style.staging_dir.as_deref()).collect(),
            takes: Box::new(|path| {
                self.intake.takes(path).is_ok() || self.intake.takes_folder(path).is_ok()
            }),
        }
    }

    /// Whether its inputs are deleted, at once or later, so that its outputs become the last copies.
    pub fn deletes_inputs(&self) -> bool {
        match self.on_success {
            Disposition::Keep => false,
            Disposition::Delete => true,
            Disposition::Move(_) => self.delete_moved_after.is_some() || self.keep_moved.is_some(),
        }
    }

    /// Whether a file whose writers cannot be seen stays for `incomplete-timeout` after its run, so
    /// that the rest of an upload which had only paused is not lost.
    pub fn delays_deletion(&self) -> bool {
        matches!(self.on_success, Disposition::Delete)
            && self.intake.settle.is_none()
            && !self.intake.selector().joins_volumes
    }

    /// Whether each run must see the end of the one before.
    pub fn runs_one_at_a_time(&self) -> bool {
        !self.parallel || self.skips_duplicates || self.collect.is_some()
    }
}
