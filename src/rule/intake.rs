//! Which files a rule takes, and when.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    companion::Companion,
    selector::{Refusal, Selector},
};
use crate::{
    entry::Input,
    fault::Result,
    fs::{self, HIDDEN},
    pattern::{EntryGlobs, InputGlob, RelPath},
    setting::Mistake,
    store::Source,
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
    pub incomplete_timeout: Duration,
    pub require: Vec<PathBuf>,
    pub watch: Watch,
    pub poll_interval: Duration,
}

impl Intake {
    /// Takes every file of one folder at once, and joins volumes.
    pub fn of_folder(folder: &Path) -> Result<Self, Mistake> {
        let selector = Selector {
            rule: String::new(),
            globs: vec![InputGlob::new("*", folder, true)?],
            exclude: EntryGlobs::default(),
            joins_volumes: true,
            marker: None,
            checksum: None,
            real_folders: Default::default(),
        };
        Ok(Self { selectors: [selector].into(), ..Self::default() })
    }

    pub fn selector(&self) -> &Selector {
        &self.selectors[self.index]
    }

    /// The first path of `require` that does not exist.
    pub fn missing_requirement(&self, source: &dyn Source) -> Option<&PathBuf> {
        self.require.iter().find(|path| !source.exists(path))
    }

    /// The glob by which this rule takes the file, and its path below the input folder.
    pub fn takes(&self, file: &Path) -> Result<(&InputGlob, RelPath), Refusal> {
        let found = self.selector().matching(file)?;
        let is_companion = |selector: &&Selector| {
            selector.could_vouch(found.1.name())
                && selector.looks_into(fs::parent(file))
        };
        if let Some(selector) = self.selectors.iter().find(is_companion) {
            return Err(Refusal::Companion(selector.rule.clone()));
        }
        match self.selectors[..self.index].iter().find(|earlier| earlier.claims(file)) {
            Some(earlier) => Err(Refusal::Earlier(earlier.rule.clone())),
            None => Ok(found),
        }
    }

    /// Whether the rule has a use for the file: as an input, a further volume, a marker or a checksum file.
    pub fn welcomes(&self, file: &Path) -> Result<(), Refusal> {
        let (own, name) = (self.selector(), file.file_name().unwrap_or_default().to_string_lossy());
        let is_companion = own.could_vouch(&name)
            && own.looks_into(fs::parent(file))
            && !name.starts_with(HIDDEN);
        match self.takes(file) {
            Err(_) if is_companion => Ok(()),
            Err(Refusal::NoMatch) if own.claims(file) => Ok(()),
            taken => taken.map(drop),
        }
    }

    /// The markers and checksum files, of those that inputs can share, that the inputs in `folder` name.
    pub fn named_in(&self, source: &dyn Source, folder: &Path) -> Result<HashSet<PathBuf>> {
        let mut named = HashSet::new();
        let shared: Vec<&Companion> =
            self.selector().companions().filter(|c| c.is_shared()).collect();
        if shared.is_empty() || !source.exists(folder) {
            return Ok(named);
        }
        for (file, item) in source.list(folder, &mut |file| self.takes(file).is_ok())? {
            let (Ok((glob, path)), Some(stamp)) = (self.takes(&file), item.stamp()) else {
                continue;
            };
            let groups = glob.groups(&path).unwrap_or_default();
            let input =
                Arc::new(Input { file, path, size: stamp.size, mtime: stamp.modified(), groups });
            named.extend(shared.iter().flat_map(|shared| shared.path(&input)));
        }
        Ok(named)
    }
}
