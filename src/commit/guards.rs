//! What no run may publish over: the journal, the configuration, inputs, and later runs' outputs.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeSet,
    ops::Bound::{Included, Unbounded},
    path::{Path, PathBuf},
};

use super::{attempt::Attempt, swap_guard};
use crate::{
    fault::{Code, Fault, Result},
    fs::{self, RealPaths},
    journal::State,
    pattern::RelPath,
    services::Services,
    store::Kind,
};

const JOURNAL: &str = "the journal";
const CONFIGURATION: &str = "a configuration file";

/// Answers the planner's questions about the targets of one run that the store cannot answer.
pub struct Guards<'a> {
    services: &'a Services,
    attempt: &'a Attempt,
    has_later_run: RefCell<Option<bool>>,
    real: &'a RealPaths,
    /// The real paths of the run's own inputs.
    own: OnceCell<BTreeSet<PathBuf>>,
}

impl<'a> Guards<'a> {
    pub fn new(services: &'a Services, attempt: &'a Attempt) -> Self {
        let (has_later_run, own) = Default::default();
        Self { services, attempt, has_later_run, real: &attempt.real_paths, own }
    }

    /// Fails if an output would become part of the configuration or of the journal.
    pub fn check_new_files(&self) -> Result<()> {
        let Attempt { rule, staged, .. } = self.attempt;
        let includes = rule.protected.includes.iter().map(|glob| (&glob.folder, Some(glob)));
        for (folder, glob) in includes.chain(rule.protected.state_dir.iter().map(|dir| (dir, None)))
        {
            let folder = self.real.folder(folder);
            let is_near = |root: PathBuf| root.starts_with(&folder) || folder.starts_with(root);
            if !staged.roots.keys().any(|root| is_near(self.real.folder(root))) {
                continue;
            }
            for path in staged.outputs.wanted_paths() {
                let real = self.real.file(path);
                let Ok(below) = real.strip_prefix(&folder).map(RelPath::found) else { continue };
                match glob {
                    Some(glob) if glob.is_match(&below) => {
                        return Err(refusal(path, CONFIGURATION));
                    }
                    None if is_journal_file(below.as_str()) => return Err(refusal(path, JOURNAL)),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Whether the file is one that the rule takes and has not finished with.
    fn is_input(&self, real: &Path) -> Result<bool> {
        let rule = &self.attempt.rule;
        let own = self.own.get_or_init(|| {
            let files = self.attempt.inputs.iter().flat_map(|input| &input.ready.candidate.files);
            files.map(|(file, _)| self.real.file(file)).collect()
        });
        if own
            .range::<Path, _>((Included(real), Unbounded))
            .next()
            .is_some_and(|file| file.starts_with(real))
        {
            return Ok(true);
        }
        for folder in rule.intake.selector().folders() {
            let Ok(below) = real.strip_prefix(self.real.folder(folder)) else { continue };
            let path = folder.join(below);
            let stamp =
                self.services.store.look_up(&path)?.filter(|found| found.kind == Kind::File);
            let stamp = stamp.map(|found| found.stamp);
            let Some(stamp) = stamp.filter(|_| rule.intake.takes(&path).is_ok()) else { continue };
            let (known, handover) = self.services.journal.known(rule.id, &[&path])?.remove(0);
            let is_own = handover.is_some_and(|over| over.rule == rule.id && over.is_of(&stamp));
            let is_done =
                known.is_some_and(|k| k.state == State::Done && k.stamp.looks_like(&stamp));
            return Ok(!is_own && !is_done);
        }
        Ok(false)
    }

    /// Fails if the file or folder at `path`, which exists, must never be replaced.
    pub fn check_replaced(&self, path: &Path) -> Result<()> {
        let real = self.real.file(path);
        let rule = &self.attempt.rule;
        let state_dir = rule.protected.state_dir.as_ref().map(|folder| self.real.folder(folder));
        let is_journal = |folder: PathBuf| {
            let name = real.file_name().unwrap_or_default().to_string_lossy();
            folder.starts_with(&real) || fs::parent(&real) == folder && is_journal_file(&name)
        };
        let is_config = |file: &PathBuf| {
            self.real.file(file).starts_with(&real) || self.real.folder(file) == real
        };
        let holds_folder = |folder: &&PathBuf| self.real.folder(folder).starts_with(&real);
        let what = if state_dir.is_some_and(is_journal) {
            JOURNAL
        } else if rule.protected.config_files.iter().any(is_config) {
            CONFIGURATION
        } else if rule.intake.selector().folders().iter().any(holds_folder)
            || self.is_input(&real)?
        {
            "an input of this rule"
        } else {
            return Ok(());
        };
        Err(refusal(path, what))
    }

    /// Fails if the swap of `root` would erase a file of another rule.
    pub fn check_other_rules(&self, root: &Path) -> Result<()> {
        swap_guard::check(self.services, self.attempt, root)
    }

    /// Whether a later input of the rule has published at `path`.
    pub fn is_superseded(&self, path: &Path) -> Result<bool> {
        let (journal, key) = (&self.services.journal, &self.attempt.key);
        let mut has_later_run = self.has_later_run.borrow_mut();
        if has_later_run.is_none() {
            *has_later_run = Some(journal.has_later_run(key.rule, key.rank)?);
        }
        Ok(*has_later_run == Some(true) && journal.is_superseded(key.rule, key.rank, path)?)
    }

    /// Whether the rule made the folder `root`, which was born at `birth`.
    pub fn has_made(&self, root: &Path, birth: Option<i64>) -> Result<bool> {
        self.services.journal.made_root(self.attempt.rule.id, root, birth)
    }
}

fn is_journal_file(name: &str) -> bool {
    name.starts_with("journal.") || name == "agent.lock"
}

fn refusal(path: &Path, what: &str) -> Fault {
    let cause = format!("publishing {} would write to {what}", path.display());
    Fault::new(Code::Clash, cause, "choose a target outside that folder")
}
