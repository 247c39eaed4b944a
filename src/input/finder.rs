//! Finds the files that go with an input: its markers, checksum files and companions.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::checksum;
use crate::{
    entry::Input,
    fault::Result,
    fs::{self, Stamp},
    meter::Meter,
    pattern::RelPath,
    rule::{Companion, Intake, is_download_of, is_unfinished},
    store::{Item, Source, names},
};

/// For each file that goes with inputs, the inputs that name it.
pub type Named = HashMap<PathBuf, HashSet<PathBuf>>;

/// The files of a folder, each after its name in lower case.
type Listing = BTreeSet<(String, PathBuf)>;

/// Looks files up whatever their letter case, and by wildcards. It lists each folder at most once,
/// so make a new one for each round of checks.
pub struct Finder<'a> {
    source: &'a dyn Source,
    intake: &'a Intake,
    meter: &'a Meter,
    listings: HashMap<PathBuf, Listing>,
    /// The files that each path with wildcards matches.
    matches: HashMap<PathBuf, Vec<PathBuf>>,
    /// The names that each checksum file has sums for, in lower case.
    summed: HashMap<PathBuf, HashSet<String>>,
}

impl<'a> Finder<'a> {
    pub fn new(source: &'a dyn Source, intake: &'a Intake, meter: &'a Meter) -> Self {
        let (listings, matches, summed) = Default::default();
        Self { source, intake, meter, listings, matches, summed }
    }

    /// The files that `companion` names for this input. Only wildcards give more than one.
    pub fn find(
        &mut self,
        companion: &Companion,
        input: &Arc<Input>,
    ) -> Result<Vec<(PathBuf, Stamp)>> {
        let exact = companion.path(input)?;
        if !companion.has_wildcards
            && let Some(stamp) = self.source.stamp(&exact)?
        {
            return Ok(vec![(exact, stamp)]);
        }
        let mut found = Vec::new();
        for path in self.paths(companion, input)? {
            found.extend(self.source.stamp(&path)?.map(|stamp| (path, stamp)));
        }
        Ok(found)
    }

    /// The file that a browser is downloading into, if it has made the empty `file` to hold the name.
    pub fn download_of(&mut self, file: &Path) -> Result<Option<PathBuf>> {
        let name = key(file);
        let stem = name.split('.').next().unwrap_or_default();
        let start = format!("{stem}.");
        let listing = self.listing(fs::parent(file))?.range((start.clone(), PathBuf::new())..);
        let mut alike = listing.take_while(|(other, _)| other.starts_with(&start));
        Ok(alike.find(|(other, _)| is_download_of(other, &name)).map(|(_, path)| path.clone()))
    }

    /// Which of the files that inputs can share are named by the inputs in `folder`. A file with an
    /// absolute path can be named from anywhere, so then all inputs of the rule are asked.
    pub fn named_in(&mut self, folder: &Path) -> Result<Named> {
        let (intake, mut named) = (self.intake, Named::new());
        let selector = intake.selector();
        let shared: Vec<&Companion> = selector.all_companions().filter(|c| c.is_shared()).collect();
        let is_everywhere = shared.iter().any(|companion| companion.is_absolute);
        let mut queue: Vec<PathBuf> = match is_everywhere {
            true => selector.folders().into_iter().cloned().collect(),
            false => vec![folder.to_owned()],
        };
        while let Some(folder) = queue.pop().filter(|_| !shared.is_empty()) {
            if !self.source.exists(&folder) {
                continue;
            }
            for (path, item) in self.source.list(&folder, &mut |file| intake.takes(file).is_ok())? {
                let is_folder = item == Item::Folder;
                let Some(input) = intake.input(&path, is_folder, item.stamp().unwrap_or_default())
                else {
                    queue.extend(
                        (is_everywhere && is_folder && selector.looks_into(&path)).then_some(path),
                    );
                    continue;
                };
                let counts = |c: &&&Companion| item != Item::Other && (c.is_absolute || !is_folder);
                for companion in shared.iter().filter(counts) {
                    for file in self.paths(companion, &input)? {
                        named.entry(file).or_default().insert(path.clone());
                    }
                }
            }
        }
        Ok(named)
    }

    fn paths(&mut self, companion: &Companion, input: &Arc<Input>) -> Result<Vec<PathBuf>> {
        let wanted = companion.path(input)?;
        if !companion.has_wildcards {
            return Ok(self
                .spelling(&wanted, companion.is_case_sensitive, &input.file)?
                .into_iter()
                .collect());
        }
        if !self.matches.contains_key(&wanted) {
            let glob = companion.glob(input)?;
            let files = self.listing(fs::parent(&wanted))?.iter().map(|(_, file)| file);
            let is_match = |file: &&PathBuf| {
                let name = name(file);
                glob.is_match(name.as_str())
                    && !name.as_str().starts_with('.')
                    && !is_unfinished(name.as_str(), false)
            };
            let files = files.filter(is_match).cloned().collect();
            self.matches.insert(wanted.clone(), files);
        }
        let mut files = self.matches[&wanted].clone();
        files.retain(|file| *file != input.file);
        // Beside a file there may be the checksum files of other inputs.
        let checksum = self.intake.selector().checksum.as_ref();
        if !input.is_folder && checksum.is_some_and(|checksum| std::ptr::eq(checksum, companion)) {
            let own = key(&input.file);
            files.retain(|list| self.summed(list).contains(&own));
        }
        Ok(files)
    }

    /// The file whose name is that of `wanted`, or differs only in letter case.
    fn spelling(
        &mut self,
        wanted: &Path,
        is_case_sensitive: bool,
        input: &Path,
    ) -> Result<Option<PathBuf>> {
        let listing = self.listing(fs::parent(wanted))?;
        let alike = |file: &Path| {
            let key = key(file);
            let from = listing.range((key.clone(), PathBuf::new())..);
            from.take_while(move |(other, _)| *other == key).map(|(_, file)| file)
        };
        // Of `a.csv` and `A.csv`, each needs a marker of its own.
        let must_be_exact = is_case_sensitive || alike(input).count() > 1;
        let exact = alike(wanted).find(|file| name(file) == name(wanted));
        Ok(exact.or_else(|| alike(wanted).find(|_| !must_be_exact)).cloned())
    }

    /// A list that cannot be read has no names. It is read again in the next round.
    fn summed(&mut self, list: &Path) -> &HashSet<String> {
        let read = || {
            let stamp = self.source.stamp(list).ok()??;
            let sums = checksum::read(self.source, list, &stamp, self.meter).ok()?;
            Some(sums.iter().map(|sum| key(sum.name.as_ref())).collect())
        };
        self.summed.entry(list.to_owned()).or_insert_with(|| read().unwrap_or_default())
    }

    fn listing(&mut self, folder: &Path) -> Result<&Listing> {
        if !self.listings.contains_key(folder) {
            let mut files = Vec::new();
            if self.source.exists(folder) {
                self.source.list(folder, &mut |file| {
                    self.meter.beat();
                    files.push((key(file), file.to_owned()));
                    false
                })?;
            }
            self.listings.insert(folder.to_owned(), files.into_iter().collect());
        }
        Ok(&self.listings[folder])
    }
}

/// As templates see it, so bytes that are not UTF-8 are spelled out.
fn name(file: &Path) -> RelPath {
    RelPath::found(file.file_name().unwrap_or_default().as_ref())
}

fn key(file: &Path) -> String {
    names::folded(name(file).as_ref())
}
