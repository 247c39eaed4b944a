//! The files that lie in a rule's folders, and for how long each has been unchanged.
//!
//! That time is taken on this process's monotonic clock. Senders set old mtimes, and a file
//! server's clock may be anywhere.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
    input::Candidate,
    pattern::RelPath,
    rule::Intake,
    volume::{Set, Volume},
};

pub struct Tracker {
    intake: Arc<Intake>,
    /// Keyed by bytes, which hash several times faster than paths.
    files: HashMap<OsString, Sighting>,
    /// The volumes in each folder, but for those with the usual name of a lead: nearly all of
    /// those are plain archives, and one can be found by its name.
    sets: HashMap<(PathBuf, Set), BTreeSet<(u32, PathBuf)>>,
    /// Each folder that was listed, with its device and inode.
    folders: HashMap<PathBuf, (u64, u64)>,
    changed: BTreeSet<OsString>,
    round: u32,
}

struct Sighting {
    stamp: Stamp,
    since: Instant,
    /// How long an earlier process had seen it unchanged.
    credit: Duration,
    round: u32,
}

/// Called for each folder before it is listed, with whether it is new or has been replaced.
pub type Visit<'a> = &'a mut dyn FnMut(&Path, bool);

impl Tracker {
    pub fn new(intake: Arc<Intake>) -> Self {
        let (files, sets, folders, changed) = Default::default();
        Self { intake, files, sets, folders, changed, round: 0 }
    }

    /// Lists every folder. Gives a fault for each that could not be listed; what was in them counts as gone.
    pub fn scan(&mut self, visit: Visit<'_>) -> Vec<Fault> {
        self.round = self.round.wrapping_add(1);
        let intake = Arc::clone(&self.intake);
        intake.selector().resolve_folders();
        let known = std::mem::take(&mut self.folders);
        let (now, mut faults) = (Instant::now(), Vec::new());
        for folder in intake.selector().folders() {
            self.walk(folder, &known, now, visit, &mut faults);
        }
        let plain = intake.selector().globs.iter().filter(|glob| glob.group_count() == 0);
        for path in plain.map(|glob| glob.folder.join(&glob.pattern)).filter(|path| path.is_dir()) {
            let cause = format!("{} is a folder, and `input` names files", path.display());
            let remedy = format!("for the files in it, write \"{}/*\"", path.display());
            faults.push(Fault::new(Code::Unavailable, cause, remedy));
        }
        let round = self.round;
        let gone = self.files.iter().filter(|(_, seen)| seen.round != round);
        for file in gone.map(|(file, _)| PathBuf::from(file)).collect::<Vec<_>>() {
            self.note(&file, None, now);
        }
        faults
    }

    /// Lists one folder, if it can be listed, and none below it.
    pub fn scan_folder(&mut self, folder: &Path) {
        let _ = self.list(folder, Instant::now(), &mut Vec::new());
    }

    /// Takes what has been seen in `folder` so far for unchanged.
    pub fn pass_over(&mut self, folder: &Path) {
        self.changed.retain(|file| !Path::new(file).starts_with(folder));
    }

    /// Looks at one path. False if it was a folder that is gone or replaced, which needs a scan.
    pub fn look(&mut self, path: &Path, now: Instant, visit: Visit<'_>) -> bool {
        let found = path.symlink_metadata().ok();
        if let Some(known) = self.folders.get(path) {
            return path.metadata().is_ok_and(|found| (found.dev(), found.ino()) == *known);
        }
        if found.as_ref().is_some_and(|found| found.is_dir())
            && self.intake.selector().looks_into(path)
        {
            // A subfolder that cannot be listed is reported by the next scan.
            self.walk(path, &HashMap::new(), now, visit, &mut Vec::new());
        }
        if self.files.contains_key(path.as_os_str()) || self.is_wanted(path) {
            self.note(
                path,
                found.filter(|found| found.is_file()).map(|found| Stamp::of(&found)),
                now,
            );
        }
        true
    }

    /// Looks at a file and at the other volumes of its set, without watching new folders.
    pub fn refresh(&mut self, path: &Path, now: Instant) {
        let mut files: Vec<PathBuf> =
            self.members(path).into_iter().map(|member| member.1).collect();
        if !files.iter().any(|file| file == path) {
            files.push(path.to_owned());
        }
        for file in files {
            if self.files.contains_key(file.as_os_str()) || self.is_wanted(&file) {
                self.note(&file, Stamp::at(&file).ok().flatten(), now);
            }
        }
    }

    /// Whether every folder is still the one that was listed. A mount over one raises no event.
    pub fn folders_are_unchanged(&self) -> bool {
        self.folders.iter().all(|(folder, known)| {
            folder.metadata().is_ok_and(|found| (found.dev(), found.ino()) == *known)
        })
    }

    pub fn has_folder(&self, folder: &Path) -> bool {
        self.folders.contains_key(folder)
    }

    /// The files that came, changed or went since the last call, and the other volumes of their sets.
    pub fn take_changed(&mut self) -> impl Iterator<Item = PathBuf> + use<> {
        std::mem::take(&mut self.changed).into_iter().map(PathBuf::from)
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(Path::new)
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.files.contains_key(path.as_os_str())
    }

    /// Counts the time for which an earlier process saw the file with this stamp.
    pub fn credit(&mut self, path: &Path, stamp: Stamp, time: Duration) {
        if let Some(seen) = self.files.get_mut(path.as_os_str()).filter(|seen| seen.stamp == stamp)
        {
            seen.credit = time;
        }
    }

    /// The input that this file is, or is a volume of.
    pub fn candidate(&self, path: &Path, now: Instant) -> Option<Candidate> {
        self.files.get(path.as_os_str())?;
        let mut members = self.members(path);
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
        let age = |seen: &&Sighting| now.saturating_duration_since(seen.since) + seen.credit;
        Some(Candidate {
            gap: is_set.then(|| volume(path)?.set.gap(&numbers)).flatten(),
            unchanged_for: seen.iter().map(age).min()?,
            ..Candidate::new(stamps.collect(), lead, below, glob.groups(&matched)?)
        })
    }

    /// The known volumes of this file's set, in order. Empty if it is a plain file or archive.
    fn members(&self, path: &Path) -> Vec<(u32, PathBuf)> {
        let volume = (!self.sets.is_empty()).then(|| self.intake.selector().volume(path)).flatten();
        let Some(Volume { set, .. }) = volume else { return Vec::new() };
        let lead = path.with_file_name(fs::text::to_path(&set.lead_name()));
        let Some(mut members) = self.sets.get(&(fs::parent(path).to_owned(), set)).cloned() else {
            return Vec::new();
        };
        if let Some(volume) = self.intake.selector().volume(&lead).filter(|_| self.has_file(&lead))
        {
            members.insert((volume.number, lead));
        }
        members.into_iter().collect()
    }

    fn is_wanted(&self, file: &Path) -> bool {
        self.intake.takes(file).is_ok() || self.intake.selector().volume(file).is_some()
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
            (Some(_), None) => _ = self.files.remove(file.as_os_str()),
        }
        if let Some(Volume { set, number }) = self.intake.selector().volume(file)
            && !file.ends_with(fs::text::to_path(&set.lead_name()))
        {
            let (key, member) = ((fs::parent(file).to_owned(), set), (number, file.to_owned()));
            let members = self.sets.entry(key.clone()).or_default();
            if stamp.is_some() {
                members.insert(member);
            } else if members.remove(&member) && members.is_empty() {
                self.sets.remove(&key);
                let lead = file.with_file_name(fs::text::to_path(&key.1.lead_name()));
                self.changed.insert(lead.into());
            }
        }
        self.changed.extend(self.members(file).into_iter().map(|member| member.1.into()));
        self.changed.insert(file.into());
    }

    fn walk(
        &mut self,
        top: &Path,
        known: &HashMap<PathBuf, (u64, u64)>,
        now: Instant,
        visit: Visit<'_>,
        faults: &mut Vec<Fault>,
    ) {
        let mut queue = vec![top.to_owned()];
        while let Some(folder) = queue.pop() {
            if self.folders.contains_key(&folder) {
                continue;
            }
            let listed = folder.metadata().on("list", &folder).and_then(|found| {
                let identity = (found.dev(), found.ino());
                visit(&folder, known.get(&folder) != Some(&identity));
                self.list(&folder, now, &mut queue).map(|()| identity)
            });
            match listed {
                Ok(identity) => _ = self.folders.insert(folder, identity),
                Err(fault) if folder == top || folder.exists() => faults.push(fault),
                Err(_) => {}
            }
        }
    }

    fn list(&mut self, folder: &Path, now: Instant, queue: &mut Vec<PathBuf>) -> Result<()> {
        for entry in folder.read_dir().on("list", folder)? {
            let entry = entry.on("list", folder)?;
            let path = entry.path();
            let Some(kind) = fs::optional(entry.file_type()).on("list", folder)? else { continue };
            if kind.is_dir() && self.intake.selector().looks_into(&path) {
                queue.push(path);
            } else if kind.is_file() && (self.has_file(&path) || self.is_wanted(&path)) {
                let found = fs::optional(entry.metadata()).on("list", folder)?;
                self.note(&path, found.map(|found| Stamp::of(&found)), now);
            }
        }
        Ok(())
    }
}
