//! Which rule a file belongs to, by its path alone.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use parking_lot::RwLock;

use super::companion::Companion;
use crate::{
    fs::{self, HIDDEN, RealPaths},
    pattern::{EntryGlobs, InputGlob, RelPath},
    volume::Volume,
};

const TEMPORARY_ENDINGS: [&str; 5] = ["part", "partial", "filepart", "tmp", "crdownload"];

pub struct Selector {
    pub rule: String,
    pub globs: Vec<InputGlob>,
    pub exclude: EntryGlobs,
    /// Whether the volumes of a set are one input.
    pub joins_volumes: bool,
    pub marker: Option<Companion>,
    pub checksum: Option<Companion>,
    /// Each input folder with its links resolved, and as the rule spells it. Only the rule's own
    /// work fills this in, since the folder may lie on a mount that hangs.
    pub real_folders: RwLock<Vec<(PathBuf, PathBuf)>>,
}

/// Why a rule does not take a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Elsewhere,
    NoMatch,
    Temporary,
    Excluded,
    Companion(String),
    Earlier(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elsewhere => write!(f, "it is not in the rule's input folder"),
            Self::NoMatch => write!(f, "it does not match the rule's `input`"),
            Self::Temporary => {
                write!(f, "it has a hidden or temporary name, as an upload under way has")
            }
            Self::Excluded => write!(f, "it matches the rule's `exclude`"),
            Self::Companion(rule) => write!(f, "it is a marker or checksum file of rule `{rule}`"),
            Self::Earlier(rule) => write!(f, "it belongs to the earlier rule `{rule}`"),
        }
    }
}

impl Selector {
    pub fn folders(&self) -> BTreeSet<&PathBuf> {
        self.globs.iter().map(|glob| &glob.folder).collect()
    }

    /// Looks where the links on the way to the input folders lead now.
    pub fn resolve_folders(&self) {
        let real = RealPaths::default();
        let folders = self.folders().into_iter().map(|own| (real.folder(own), own.clone()));
        let folders = folders.collect();
        *self.real_folders.write() = folders;
    }

    /// As [`Self::resolve_folders`], unless that has been done.
    pub fn resolve_folders_once(&self) {
        if self.real_folders.read().is_empty() {
            self.resolve_folders();
        }
    }

    /// Whether an input can lie in the folder whose resolved path is `real`, or below it.
    pub fn looks_near(&self, real: &Path) -> bool {
        let is_inside = self.real_folders.read().iter().any(|(top, _)| top.starts_with(real));
        is_inside || self.spell(real).is_some()
    }

    /// The folder whose resolved path is `real`, as this rule spells it, if the rule looks into it.
    pub fn spell(&self, real: &Path) -> Option<PathBuf> {
        let folders = self.real_folders.read();
        let spell = |(top, own): &(PathBuf, PathBuf)| Some(own.join(real.strip_prefix(top).ok()?));
        folders.iter().filter_map(spell).find(|own| self.looks_into(own))
    }

    /// Whether an input can lie in `folder` or below it.
    pub fn looks_into(&self, folder: &Path) -> bool {
        self.below(folder).any(|(glob, path)| {
            glob.reaches_into(&path) && !path.names().any(|name| is_hidden_folder(name, glob))
        })
    }

    /// The glob that takes this file, and its path below that glob's folder.
    pub(super) fn matching(&self, file: &Path) -> Result<(&InputGlob, RelPath), Refusal> {
        let mut refusal = Refusal::Elsewhere;
        for (glob, path) in self.below(file) {
            refusal = if !glob.is_match(&path) {
                if refusal == Refusal::Elsewhere { Refusal::NoMatch } else { refusal }
            } else if is_temporary(&path, glob) {
                Refusal::Temporary
            } else if self.exclude.is_match(path.as_str()) {
                Refusal::Excluded
            } else {
                return Ok((glob, path));
            };
        }
        Err(refusal)
    }

    /// Also true for a further volume of a set whose first would match.
    pub fn claims(&self, file: &Path) -> bool {
        let lead = |volume: Volume| self.matching(&file.with_file_name(volume.set.lead_name()));
        self.matching(file).is_ok() || self.volume(file).is_some_and(|volume| lead(volume).is_ok())
    }

    /// The file that names the input which `file` belongs to.
    pub fn lead_of(&self, file: &Path) -> PathBuf {
        let lead = self.volume(file).map(|volume| file.with_file_name(volume.set.lead_name()));
        lead.unwrap_or_else(|| file.to_owned())
    }

    /// Whether a file of this name could be a marker or checksum file of the rule.
    pub fn could_vouch(&self, name: &str) -> bool {
        self.companions().any(|companion| companion.could_be(name))
    }

    pub fn volume(&self, file: &Path) -> Option<Volume> {
        let name = self.joins_volumes.then(|| file.file_name())??;
        Volume::parse(&fs::text::of(name.as_ref()))
    }

    /// Whether a marker or checksum file tells that an input is whole.
    pub fn is_vouched_for(&self) -> bool {
        self.marker.is_some() || self.checksum.is_some()
    }

    pub fn companions(&self) -> impl Iterator<Item = &Companion> {
        self.marker.iter().chain(&self.checksum)
    }

    fn below(&self, path: &Path) -> impl Iterator<Item = (&InputGlob, RelPath)> {
        self.globs.iter().filter_map(move |glob| {
            Some((glob, RelPath::found(path.strip_prefix(&glob.folder).ok()?)))
        })
    }
}

fn is_hidden_folder(name: &str, glob: &InputGlob) -> bool {
    let spelled_out = || glob.pattern.rsplit('/').skip(1).any(|folder| folder.starts_with('.'));
    name.starts_with(HIDDEN) || name.starts_with('.') && !spelled_out()
}

/// A name that senders give a file while they write it, unless the glob spells that name out.
fn is_temporary(path: &RelPath, glob: &InputGlob) -> bool {
    let typed = glob.pattern.rsplit('/').next().unwrap_or_default();
    let name = path.name();
    let spells = |ending: &str| {
        let mut words = typed.split(['.', ',', '{', '}']).skip(1);
        words.any(|word| word.eq_ignore_ascii_case(ending))
    };
    let has_ending =
        |ending: &&str| path.extension().eq_ignore_ascii_case(ending) && !spells(ending);
    name.starts_with(HIDDEN)
        || [".", "~$"].iter().any(|start| name.starts_with(start) && !typed.starts_with(start))
        || TEMPORARY_ENDINGS.iter().any(has_ending)
        || path.names().rev().skip(1).any(|folder| is_hidden_folder(folder, glob))
}
