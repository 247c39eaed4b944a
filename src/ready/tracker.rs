//! The files that lie in a rule's folders, and for how long each has been unchanged.
//!
//! That time is taken on this process's monotonic clock. Senders set old mtimes, and a file
//! server's clock may be anywhere.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::folder_input::FolderInput;
use crate::{
    fault::{Code, Fault, Result},
    fs::{self, Stamp, text::printable},
    input::Candidate,
    meter::Meter,
    pattern::RelPath,
    rule::Intake,
    store::{FolderId, Item, Source},
    volume::{Set, Volume},
};

/// The kernel takes no longer path.
const LONGEST_PATH: usize = libc::PATH_MAX as usize - 1;

/// A picture of one rule's input folders. [`Self::scan`] draws it afresh, and [`Self::look`] mends
/// one spot after an event. It tells which paths have changed, and makes a [`Candidate`] of each
/// input. It knows nothing of the journal, nor of whether an input is whole.
pub struct Tracker {
    intake: Arc<Intake>,
    source: Arc<dyn Source>,
    /// Is told of each file, so that a long scan is not taken for one that hangs.
    meter: Arc<Meter>,
    /// Keyed by bytes, which hash several times faster than paths.
    files: HashMap<OsString, Sighting>,
    /// The volumes in each folder, but for those with the usual name of a lead: nearly all of
    /// those are plain archives, and one can be found by its name.
    sets: HashMap<SetKey, BTreeSet<(u32, PathBuf)>>,
    /// The folders that are inputs. Each is among `files` too, with one stamp for all that is in it.
    folder_inputs: HashMap<PathBuf, FolderInput>,
    /// Each other folder that was listed.
    folders: HashMap<PathBuf, FolderId>,
    changed: BTreeSet<OsString>,
    changed_sets: HashSet<SetKey>,
    /// The paths that a warning has named as too long.
    too_long: HashSet<PathBuf>,
    /// Counts the scans. A file that the latest has not seen is gone.
    round: u32,
}

/// A folder, and a volume set in it.
type SetKey = (PathBuf, Set);

struct Sighting {
    stamp: Stamp,
    since: Instant,
    /// How long it had been seen unchanged before `since`.
    credit: Duration,
    round: u32,
}

/// One version of a file, and for how long it has been seen unchanged.
pub type Seen = (PathBuf, Stamp, Duration);

/// Is called for each folder before it is listed.
pub type Visit<'a> = &'a mut dyn FnMut(&Path);

impl Tracker {
    pub fn new(intake: Arc<Intake>, source: Arc<dyn Source>, meter: Arc<Meter>) -> Self {
        let (files, sets, folders, changed, changed_sets, too_long) = Default::default();
        let folder_inputs = HashMap::new();
        Self {
            intake,
            source,
            meter,
            files,
            sets,
            folders,
            folder_inputs,
            changed,
            changed_sets,
            too_long,
            round: 0,
        }
    }

    /// Lists every folder. Gives a fault for each that could not be listed; what was in them counts as gone.
    pub fn scan(&mut self, visit: Visit<'_>) -> Vec<Fault> {
        self.round = self.round.wrapping_add(1);
        let intake = Arc::clone(&self.intake);
        intake.resolve_folders(&*self.source);
        self.folders.clear();
        let (now, mut faults) = (Instant::now(), Vec::new());
        for folder in intake.selector().folders() {
            self.walk(folder, now, visit, &mut faults);
        }
        let plain = intake
            .selector()
            .globs
            .iter()
            .filter(|glob| glob.group_count() == 0 && !glob.takes_folders);
        let plain = plain.map(|glob| glob.folder.join(&glob.pattern));
        // A server gives an id for any path, and here a link may lead to a folder.
        let is_no_file =
            |path: &PathBuf| matches!(self.source.look(path), Ok(Some(Item::Folder | Item::Other)));
        for path in plain.filter(|path| is_no_file(path) && self.source.folder_id(path).is_ok()) {
            let cause = format!("{} is a folder, and `input` names files", path.display());
            let remedy = "for the files in it, end it in `/*`";
            faults.push(Fault::new(Code::Unavailable, cause, remedy));
        }
        let gone = self.files.iter().filter(|(_, seen)| seen.round != self.round);
        for file in gone.map(|(file, _)| PathBuf::from(file)).collect::<Vec<_>>() {
            self.note(&file, None, now);
        }
        faults
    }

    /// Lists one folder, if it can be listed, and none below it.
    pub fn scan_folder(&mut self, folder: &Path) {
        let _ = self.list(folder, Instant::now(), &mut |_| {}, &mut Vec::new(), &mut Vec::new());
    }

    /// Takes what has been seen in `folder` so far for unchanged.
    pub fn pass_over(&mut self, folder: &Path) {
        self.changed.retain(|file| !Path::new(file).starts_with(folder));
        self.changed_sets.retain(|(parent, _)| !parent.starts_with(folder));
    }

    /// Looks at one path. False if it was a folder that is gone or replaced, which needs a scan.
    pub fn look(&mut self, path: &Path, now: Instant, visit: Visit<'_>) -> bool {
        if let Some(known) = self.folders.get(path) {
            return self.source.folder_id(path).is_ok_and(|id| id == *known);
        }
        if let Some(top) = self.intake.selector().folder_input(path) {
            match self.folder_inputs.get_mut(top) {
                Some(known) => known.is_stale = true,
                // What cannot be read is reported by the next scan.
                None => _ = self.read_folder_input(top, now, visit),
            }
            if self.folder_inputs.contains_key(top) || top != path {
                return true;
            }
        }
        let may_be_folder = self.intake.selector().looks_into(path);
        let is_wanted = self.is_wanted(path);
        if (may_be_folder || is_wanted) && self.is_reachable(path) {
            let found = self.source.look(path).ok().flatten();
            if found == Some(Item::Folder) && self.is_walked(path) {
                // A subfolder that cannot be listed is reported by the next scan.
                self.walk(path, now, visit, &mut Vec::new());
            }
            self.note(path, found.and_then(Item::stamp).filter(|_| is_wanted), now);
        }
        true
    }

    /// Looks again at these inputs, at the other volumes of their sets, and at the folder inputs
    /// that events have made stale. False if the source has failed to tell about one.
    pub fn refresh(&mut self, paths: &[PathBuf], now: Instant, visit: Visit<'_>) -> bool {
        let sets: HashSet<SetKey> = paths.iter().filter_map(|path| self.set_of(path)).collect();
        let volumes = sets.iter().flat_map(|set| self.volumes(set)).map(|volume| volume.1);
        let stale = self.folder_inputs.iter().filter(|(_, known)| known.is_stale);
        let files: HashSet<PathBuf> =
            volumes.chain(stale.map(|(top, _)| top).chain(paths).cloned()).collect();
        let mut has_answered = true;
        for file in files {
            match self.folder_inputs.get(&file) {
                Some(known) if now < known.next_read && self.source.exists(&file) => {}
                Some(_) => _ = self.read_folder_input(&file, now, visit),
                None if self.is_wanted(&file) => {
                    let stamp = self.source.stamp(&file);
                    has_answered &= stamp.is_ok();
                    self.note(&file, stamp.ok().flatten(), now);
                }
                None => {}
            }
        }
        has_answered
    }

    /// Whether every folder is still the one that was listed. A mount over one raises no event.
    pub fn folders_are_unchanged(&self) -> bool {
        let mut folders = self.folders.iter();
        folders.all(|(folder, known)| self.source.folder_id(folder).is_ok_and(|id| id == *known))
    }

    pub fn has_folder(&self, folder: &Path) -> bool {
        let is_in_input = |top: &Path| {
            self.folder_inputs
                .get(top)
                .is_some_and(|known| top == folder || known.has_subfolder(folder))
        };
        self.folders.contains_key(folder) || folder.ancestors().any(is_in_input)
    }

    /// When the next folder input that is stale may be read again.
    pub fn next_read(&self) -> Option<Instant> {
        self.folder_inputs
            .values()
            .filter(|known| known.is_stale)
            .map(|known| known.next_read)
            .min()
    }

    pub fn stamp(&self, path: &Path) -> Option<Stamp> {
        self.files.get(path.as_os_str()).map(|seen| seen.stamp)
    }

    /// For how long this version of a file has been seen unchanged.
    pub fn age(&self, path: &Path, stamp: &Stamp, now: Instant) -> Duration {
        let seen = self.files.get(path.as_os_str()).filter(|seen| seen.stamp == *stamp);
        seen.map_or(Duration::ZERO, |seen| now.saturating_duration_since(seen.since) + seen.credit)
    }

    /// The files that came, changed or went since the last call, and the other volumes of their sets.
    pub fn take_changed(&mut self) -> impl Iterator<Item = PathBuf> + use<> {
        for set in std::mem::take(&mut self.changed_sets) {
            self.changed.extend(self.volumes(&set).into_iter().map(|volume| volume.1.into()));
        }
        std::mem::take(&mut self.changed).into_iter().map(PathBuf::from)
    }

    pub fn files(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.files.keys().map(Path::new)
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.files.contains_key(path.as_os_str())
    }

    /// How long these inputs, and all companions, have been unchanged, for [`Self::credit`].
    pub fn sightings(&self, inputs: Vec<PathBuf>, now: Instant) -> Vec<Seen> {
        let sets: HashSet<SetKey> = inputs.iter().filter_map(|path| self.set_of(path)).collect();
        let volumes = sets.iter().flat_map(|set| self.volumes(set)).map(|volume| volume.1);
        let companions = &self.intake.selector().companions;
        let is_companion = |file: &&Path| companions.iter().any(|one| one.could_be(file));
        let companions = self.files().filter(is_companion).map(Path::to_owned);
        let files: HashSet<PathBuf> = volumes.chain(companions).chain(inputs).collect();
        let seen = |file: PathBuf| {
            let stamp = self.stamp(&file)?;
            let age = self.age(&file, &stamp, now);
            Some((file, stamp, age))
        };
        files.into_iter().filter_map(seen).collect()
    }

    /// Counts the time for which an earlier tracker saw these versions of files.
    pub fn credit(&mut self, sightings: Vec<Seen>) {
        for (path, stamp, time) in sightings {
            if let Some(seen) = self.files.get_mut(path.as_os_str()).filter(|s| s.stamp == stamp) {
                seen.credit = time;
            }
        }
    }

    /// For each path, the input that it names. A set is named by its lead, and by no other volume.
    pub fn candidates(
        &self,
        paths: Vec<PathBuf>,
        now: Instant,
    ) -> Vec<(PathBuf, Option<Candidate>)> {
        // Putting a set together for each of its volumes would take quadratic time.
        let mut further_volumes = HashSet::new();
        let named = |path: PathBuf| {
            let found = (!further_volumes.contains(&path)).then(|| self.candidate(&path, now));
            let found = found.flatten().inspect(|found| {
                further_volumes.extend(found.further_files().map(Path::to_owned));
            });
            let found = found.filter(|found| found.path() == path);
            (path, found)
        };
        paths.into_iter().map(named).collect()
    }

    /// The input that this file is, or is a volume of.
    pub fn candidate(&self, path: &Path, now: Instant) -> Option<Candidate> {
        let stamp = self.stamp(path)?;
        if let Some(known) = self.folder_inputs.get(path) {
            let input = self.intake.input(path, true, stamp)?;
            let unchanged_for =
                if known.is_stale { Duration::ZERO } else { self.age(path, &stamp, now) };
            let candidate = Candidate::of_folder(&self.source, input, &known.contents, stamp)?;
            return Some(Candidate { unchanged_for, ..candidate });
        }
        let mut members = self.set_of(path).map(|set| self.volumes(&set)).unwrap_or_default();
        let volume = |file: &Path| self.intake.selector().volume(file);
        let leads = |file: &Path| volume(file).is_some_and(|volume| volume.leads());
        members.dedup_by_key(|member| member.0);
        let is_set = members.iter().any(|m| !leads(&m.1)) && members.iter().any(|m| m.1 == path);
        let numbers: Vec<u32> = members.iter().map(|member| member.0).collect();
        let files: Vec<&Path> =
            if is_set { members.iter().map(|member| &*member.1).collect() } else { vec![path] };

        let lead = *files.iter().find(|file| leads(file)).or(files.first())?;
        let mut in_turn = std::iter::once(&lead).chain(&files);
        let (glob, matched) = in_turn.find_map(|file| self.intake.takes(file).ok())?;
        let below = RelPath::found(lead.strip_prefix(&glob.folder).ok()?);
        let seen: Vec<&Sighting> =
            files.iter().map(|file| self.files.get(file.as_os_str())).collect::<Option<_>>()?;
        let stamps = files.iter().zip(&seen).map(|(file, seen)| (file.to_path_buf(), seen.stamp));
        Some(Candidate {
            gap: is_set.then(|| volume(path)?.set.gap(&numbers)).flatten(),
            unchanged_for: files
                .iter()
                .zip(&seen)
                .map(|(file, seen)| self.age(file, &seen.stamp, now))
                .min()?,
            ..Candidate::new(&self.source, stamps.collect(), lead, below, glob.groups(&matched)?)
        })
    }

    /// `None` if it is a plain file or archive.
    fn set_of(&self, path: &Path) -> Option<SetKey> {
        let volume = (!self.sets.is_empty()).then(|| self.intake.selector().volume(path))??;
        Some((fs::parent(path).to_owned(), volume.set)).filter(|set| self.sets.contains_key(set))
    }

    /// The known volumes of a set with their numbers, in order.
    fn volumes(&self, set: &SetKey) -> Vec<(u32, PathBuf)> {
        let mut volumes = self.sets.get(set).cloned().unwrap_or_default();
        let lead = set.0.join(fs::text::to_path(&set.1.lead_name()));
        if let Some(volume) = self.intake.selector().volume(&lead).filter(|_| self.has_file(&lead))
        {
            volumes.insert((volume.number, lead));
        }
        volumes.into_iter().collect()
    }

    fn is_wanted(&self, file: &Path) -> bool {
        self.meter.beat();
        self.has_file(file)
            || self.intake.takes(file).is_ok()
            || self.intake.selector().volume(file).is_some()
            || self.intake.selector().companions.iter().any(|companion| companion.could_be(file))
            || self.intake.is_unmatched(file)
    }

    /// Whether inputs may lie in this folder, as opposed to being it or a part of one.
    fn is_walked(&self, folder: &Path) -> bool {
        let selector = self.intake.selector();
        selector.looks_into(folder) && selector.folder_input(folder).is_none()
    }

    /// Does nothing unless the rule takes the folder `top`. One that cannot be read counts as gone.
    fn read_folder_input(&mut self, top: &Path, now: Instant, visit: Visit<'_>) -> Result<()> {
        if self.intake.takes_folder(top).is_err() {
            return Ok(());
        }
        let is_folder = || self.source.look(top).is_ok_and(|found| found == Some(Item::Folder));
        let read = is_folder().then(|| FolderInput::read(&*self.source, top, &self.meter, visit));
        match read {
            Some(Ok(read)) => {
                self.note(top, Some(read.contents.stamp(top)), now);
                let was_stale =
                    self.folder_inputs.insert(top.to_owned(), read).is_some_and(|old| old.is_stale);
                // It has counted as just changed, and closing a file may be all that it waits for.
                self.changed.extend(was_stale.then(|| top.into()));
                Ok(())
            }
            Some(Err(fault)) if is_folder() => {
                self.note(top, None, now);
                Err(fault)
            }
            _ => {
                if self.folder_inputs.contains_key(top) {
                    self.note(top, None, now);
                }
                Ok(())
            }
        }
    }

    fn is_reachable(&mut self, path: &Path) -> bool {
        let fits = path.as_os_str().len() <= LONGEST_PATH;
        if !fits && self.too_long.insert(path.to_owned()) {
            tracing::warn!(
                rule = self.intake.selector().rule,
                "cannot take {}: its path is longer than {LONGEST_PATH} bytes; shorten it",
                printable(&path.to_string_lossy())
            );
        }
        fits
    }

    fn note(&mut self, file: &Path, stamp: Option<Stamp>, now: Instant) {
        let round = self.round;
        match (self.files.get_mut(file.as_os_str()), stamp) {
            (None, None) => return,
            (Some(seen), Some(stamp)) if seen.stamp == stamp => return seen.round = round,
            (_, Some(stamp)) => {
                let seen = Sighting { stamp, since: now, credit: Duration::ZERO, round };
                self.files.insert(file.into(), seen);
            }
            (Some(_), None) => {
                self.files.remove(file.as_os_str());
                self.folder_inputs.remove(file);
            }
        }
        self.changed.insert(file.into());
        let Some(Volume { set, number }) = self.intake.selector().volume(file) else { return };
        if file.ends_with(fs::text::to_path(&set.lead_name())) {
            return self.changed_sets.extend(self.set_of(file));
        }
        let (key, volume) = ((fs::parent(file).to_owned(), set), (number, file.to_owned()));
        let volumes = self.sets.entry(key.clone()).or_default();
        if stamp.is_some() {
            volumes.insert(volume);
        } else if volumes.remove(&volume) && volumes.is_empty() {
            self.sets.remove(&key);
        }
        self.changed_sets.insert(key);
    }

    fn walk(&mut self, top: &Path, now: Instant, visit: Visit<'_>, faults: &mut Vec<Fault>) {
        let mut queue = vec![top.to_owned()];
        while let Some(folder) = queue.pop() {
            if self.folders.contains_key(&folder) {
                continue;
            }
            self.meter.beat();
            let listed = self.source.folder_id(&folder).and_then(|id| {
                visit(&folder);
                self.list(&folder, now, visit, &mut queue, faults).map(|()| id)
            });
            match listed {
                Ok(id) => _ = self.folders.insert(folder, id),
                Err(fault) if folder == top || self.source.exists(&folder) => faults.push(fault),
                Err(_) => {}
            }
        }
    }

    fn list(
        &mut self,
        folder: &Path,
        now: Instant,
        visit: Visit<'_>,
        queue: &mut Vec<PathBuf>,
        faults: &mut Vec<Fault>,
    ) -> Result<()> {
        for (path, item) in self.source.list(folder, &mut |file| self.is_wanted(file))? {
            match item {
                Item::File(stamp) if self.is_reachable(&path) => {
                    self.folder_inputs.remove(&path);
                    self.note(&path, Some(stamp), now);
                }
                Item::Folder if self.is_walked(&path) && self.is_reachable(&path) => {
                    queue.push(path)
                }
                Item::Folder => faults.extend(self.read_folder_input(&path, now, visit).err()),
                _ => {}
            }
        }
        Ok(())
    }
}
