//! Which files a rule takes, and when.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::selector::{Refusal, Selector};
use crate::{
    entry::Input,
    fs::{self, HIDDEN, Stamp},
    pattern::{InputGlob, RelPath},
    setting::Mistake,
    store::{Share, Source},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Existing {
    #[default]
    Process,
    /// Files that lie there when the rule first sees its folder are noted and left alone.
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Watch {
    /// Polls on network and FUSE file systems, and for a missing folder.
    #[default]
    Auto,
    Events,
    Poll,
}

/// Which files a rule takes, and when.
#[derive(Default)]
pub struct Intake {
    /// Those of all rules, in order. A file belongs to the first that matches it.
    pub selectors: Arc<[Selector]>,
    /// This rule's place among them.
    pub index: usize,
    pub existing: Existing,
    /// `None` leaves it to whether the writers of a file can be seen.
    pub settle: Option<Duration>,
    pub min_age: Duration,
    pub incomplete_timeout: Duration,
    pub require: Vec<PathBuf>,
    pub watch: Watch,
    pub poll_interval: Duration,
}

impl Intake {
    /// Takes every file of one folder at once, and joins volumes.
    pub fn of_folder(folder: &Path) -> Result<Self, Mistake> {
        let globs = vec![InputGlob::new("*", folder, true)?];
        let selector = Selector { globs, joins_volumes: true, ..Selector::default() };
        Ok(Self { selectors: [selector].into(), ..Self::default() })
    }

    pub fn selector(&self) -> &Selector {
        &self.selectors[self.index]
    }

    /// The first path of `require` that does not exist.
    pub fn missing_requirement(&self, source: &dyn Source) -> Option<&PathBuf> {
        self.require.iter().find(|path| !source.exists(path))
    }

    /// Looks where the rule's input folders lead through links. It does so once for earlier rules
    /// too, unless that could block on a share which this rule does not use.
    pub fn resolve_folders(&self, source: &dyn Source) {
        let shares = |selector: &Selector| -> BTreeSet<Share> {
            selector.folders().into_iter().filter_map(|folder| source.share(folder)).collect()
        };
        self.selector().resolve_folders();
        for earlier in self.selectors[..self.index].iter().filter(|earlier| !earlier.is_resolved())
        {
            if shares(earlier).is_subset(&shares(self.selector())) {
                earlier.resolve_folders();
            }
        }
    }

    /// The glob by which this rule takes the file, and its path below the input folder.
    pub fn takes(&self, file: &Path) -> Result<(&InputGlob, RelPath), Refusal> {
        let found = self.selector().matching(file, false)?;
        if let Some(selector) =
            self.selectors.iter().find(|selector| selector.could_accompany(file))
        {
            return Err(Refusal::Companion(selector.rule.clone()));
        }
        self.check_is_first(file, Selector::claims).map(|()| found)
    }

    /// Likewise, for a folder that is one input.
    pub fn takes_folder(&self, folder: &Path) -> Result<(&InputGlob, RelPath), Refusal> {
        let found = self.selector().matching(folder, true)?;
        if self.selector().folder_input(folder) != Some(folder) {
            return Err(Refusal::NoMatch);
        }
        self.check_is_first(folder, |selector, path| selector.folder_input(path).is_some())
            .map(|()| found)
    }

    /// What templates know of the file or folder, if the rule takes it.
    pub fn input(&self, file: &Path, is_folder: bool, stamp: Stamp) -> Option<Arc<Input>> {
        let (glob, path) =
            if is_folder { self.takes_folder(file) } else { self.takes(file) }.ok()?;
        let (file, groups) = (file.to_owned(), glob.groups(&path)?);
        Some(Arc::new(Input {
            file,
            path,
            size: stamp.size,
            mtime: stamp.modified(),
            groups,
            is_folder,
        }))
    }

    /// Whether the rule has a use for the file: as an input, as a part of one, or to go with one.
    pub fn welcomes(&self, file: &Path) -> Result<(), Refusal> {
        let (own, name) = (self.selector(), file.file_name().unwrap_or_default().to_string_lossy());
        match self.takes(file) {
            Err(_) if own.could_accompany(file) && !name.starts_with(HIDDEN) => Ok(()),
            Err(Refusal::NoMatch) if own.claims(file) && !name.starts_with(HIDDEN) => Ok(()),
            taken => taken.map(drop),
        }
    }

    /// Whether no rule has a use for the file, and none leaves it alone on purpose. Of the rules that
    /// look into its folder, only the first says so.
    pub fn is_unmatched(&self, file: &Path) -> bool {
        let mut looking =
            self.selectors.iter().filter(|selector| selector.looks_into(fs::parent(file)));
        looking.next().is_some_and(|first| std::ptr::eq(first, self.selector()))
            && !self.selectors.iter().any(|selector| selector.knows(file))
    }

    /// Fails if an earlier rule `claims` the path, also through a link, or if this rule reaches it
    /// through another of its input folders first.
    fn check_is_first(
        &self,
        path: &Path,
        claims: fn(&Selector, &Path) -> bool,
    ) -> Result<(), Refusal> {
        let own = self.selector();
        let real = own.resolve(path).unwrap_or_else(|| path.to_owned());
        let is_claimed_by = |selector: &&Selector| {
            claims(selector, path)
                || selector
                    .spellings(&real)
                    .iter()
                    .any(|other| other != path && claims(selector, other))
        };
        let is_own_alias = || {
            own.spellings(&real)
                .iter()
                .take_while(|other| *other != path)
                .any(|other| claims(own, other))
        };
        match self.selectors[..self.index]
            .iter()
            .find(is_claimed_by)
            .or_else(|| is_own_alias().then_some(own))
        {
            Some(first) => Err(Refusal::Earlier(first.rule.clone())),
            None => Ok(()),
        }
    }
}
