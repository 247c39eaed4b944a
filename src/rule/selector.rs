//! Which rule a file belongs to, by its path alone.

use std::{
    collections::BTreeSet,
    fmt,
    path::{Path, PathBuf},
};

use parking_lot::RwLock;

use super::{companion::Companion, names};
use crate::{
    fs::{self, RealPaths},
    pattern::{EntryGlobs, InputGlob, RelPath},
    volume::Volume,
};

/// The paths that one rule takes. The selectors of all rules are shared among them, since a file
/// belongs to the first rule that matches it.
#[derive(Default)]
pub struct Selector {
    pub rule: String,
    pub globs: Vec<InputGlob>,
    pub exclude: EntryGlobs,
    /// Whether the volumes of a set are one input.
    pub joins_volumes: bool,
    pub marker: Option<Companion>,
    pub checksum: Option<Companion>,
    pub companions: Vec<Companion>,
    /// The folders that the rule writes below. A folder that holds one of them is no input.
    pub destinations: Vec<PathBuf>,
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
    System,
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
            Self::System => write!(f, "it belongs to a file server or a desktop"),
            Self::Excluded => write!(f, "it matches the rule's `exclude`"),
            Self::Companion(rule) => {
                write!(f, "it is a marker, checksum file or companion of rule `{rule}`")
            }
            Self::Earlier(rule) => write!(f, "it belongs to the earlier rule `{rule}`"),
        }
    }
}

impl Selector {
    pub fn folders(&self) -> BTreeSet<&PathBuf> {
        self.globs.iter().map(|glob| &glob.folder).collect()
    }

    /// Whether some input folder lies on a server.
    pub fn is_remote(&self) -> bool {
        self.globs.iter().any(|glob| fs::url::is_remote(&glob.folder))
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

    pub(super) fn is_resolved(&self) -> bool {
        !self.real_folders.read().is_empty()
    }

    /// `path`, with the links on the way to its input folder resolved.
    pub(super) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let folders = self.real_folders.read();
        folders.iter().rev().find_map(|(top, own)| Some(top.join(path.strip_prefix(own).ok()?)))
    }

    /// Each path by which the rule's input folders lead to the resolved path `real`.
    pub(super) fn spellings(&self, real: &Path) -> Vec<PathBuf> {
        let folders = self.real_folders.read();
        folders
            .iter()
            .filter_map(|(top, own)| Some(own.join(real.strip_prefix(top).ok()?)))
            .collect()
    }

    /// The folder whose resolved path is `real`, as this rule spells it, if the rule looks into it.
    pub fn spell(&self, real: &Path) -> Option<PathBuf> {
        self.spellings(real).into_iter().find(|own| self.looks_into(own))
    }

    /// Whether an input, or a part of one, can lie in `folder` or below it.
    pub fn looks_into(&self, folder: &Path) -> bool {
        let is_reached = |(glob, path): (&InputGlob, RelPath)| {
            glob.reaches_into(&path)
                && !names::is_of_system(&path, glob)
                && !path.names().any(|name| names::is_temporary_folder(name, glob))
        };
        self.below(folder).any(is_reached) || self.folder_input(folder).is_some()
    }

    /// The highest folder that the rule takes as one input, among `folder` and those above it.
    pub fn folder_input<'a>(&self, folder: &'a Path) -> Option<&'a Path> {
        self.globs.iter().find(|glob| glob.takes_folders)?;
        folder.ancestors().filter(|above| self.matching(above, true).is_ok()).last()
    }

    /// The glob that takes this file or folder, and its path below that glob's folder.
    pub(super) fn matching(
        &self,
        file: &Path,
        is_folder: bool,
    ) -> Result<(&InputGlob, RelPath), Refusal> {
        let mut refusal = Refusal::Elsewhere;
        let is_destination = is_folder && self.destinations.iter().any(|own| own.starts_with(file));
        for (glob, path) in self.below(file).filter(|(_, path)| !path.is_empty()) {
            let is_match = glob.is_match(&path) || self.joins_volumes && glob.matches_set_of(&path);
            refusal = if !is_match || glob.takes_folders != is_folder || is_destination {
                if refusal == Refusal::Elsewhere { Refusal::NoMatch } else { refusal }
            } else if let Some(refusal) = self.passes_over(glob, &path) {
                refusal
            } else {
                return Ok((glob, path));
            };
        }
        Err(refusal)
    }

    /// Why the rule leaves a path alone on purpose, whether or not the glob matches it.
    fn passes_over(&self, glob: &InputGlob, path: &RelPath) -> Option<Refusal> {
        let is_excluded = self.exclude.is_match(path.as_str())
            || glob.takes_folders && self.exclude.is_match(&format!("{path}/"));
        if names::is_temporary(path, glob) {
            Some(Refusal::Temporary)
        } else if names::is_of_system(path, glob) {
            Some(Refusal::System)
        } else {
            is_excluded.then_some(Refusal::Excluded)
        }
    }

    /// Also true for a further volume of a set whose first would match, and for a file in a folder input.
    pub fn claims(&self, file: &Path) -> bool {
        let lead =
            |volume: Volume| self.matching(&file.with_file_name(volume.set.lead_name()), false);
        self.matching(file, false).is_ok()
            || self.volume(file).is_some_and(|volume| lead(volume).is_ok())
            || self.folder_input(fs::parent(file)).is_some()
    }

    /// The file or folder that names the input which `file` belongs to.
    pub fn lead_of(&self, file: &Path) -> PathBuf {
        if let Some(folder) = self.folder_input(fs::parent(file)) {
            return folder.to_owned();
        }
        let lead = self.volume(file).map(|volume| file.with_file_name(volume.set.lead_name()));
        lead.unwrap_or_else(|| file.to_owned())
    }

    /// Whether the rule takes the file, needs it, or leaves it alone on purpose.
    pub(super) fn knows(&self, file: &Path) -> bool {
        self.claims(file)
            || self.folder_input(file).is_some()
            || self.could_accompany(file)
            || self.below(file).any(|(glob, path)| self.passes_over(glob, &path).is_some())
    }

    pub fn volume(&self, file: &Path) -> Option<Volume> {
        let name = self.joins_volumes.then(|| file.file_name())??;
        Volume::parse(&fs::text::of(name.as_ref()))
    }

    /// Whether a marker or checksum file tells that an input is whole.
    pub fn is_vouched_for(&self) -> bool {
        self.marker.is_some() || self.checksum.is_some()
    }

    /// Its marker, its checksum file and its companions.
    pub fn all_companions(&self) -> impl Iterator<Item = &Companion> {
        self.marker.iter().chain(&self.checksum).chain(&self.companions)
    }

    /// Whether the file could be a marker, checksum file or companion of one of the rule's inputs.
    pub fn could_accompany(&self, file: &Path) -> bool {
        let could_be = |one: &Companion| {
            one.could_be(file) && (one.is_absolute || self.looks_into(fs::parent(file)))
        };
        self.all_companions().any(could_be)
    }

    fn below(&self, path: &Path) -> impl Iterator<Item = (&InputGlob, RelPath)> {
        self.globs.iter().filter_map(move |glob| {
            Some((glob, RelPath::found(path.strip_prefix(&glob.folder).ok()?)))
        })
    }
}
