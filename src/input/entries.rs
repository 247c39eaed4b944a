//! What an input gives to the first step of the pipeline.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::ErrorKind,
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{claimed::Claimed, hashes::SMALL_FILE};
use crate::{
    entry::{Body, Entry, Head, Kind, Source, Stored},
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Opener, Stamp},
    meter::Meter,
    pattern::RelPath,
    rule::{Rule, Selector},
    store::{Contents, Item, Opened, changed},
};

/// The permission bits of the group, and those of all other users.
const CLASSES: [u32; 2] = [0o070, 0o007];
const ENTER: u32 = 0o011;

/// One of the things that an input consists of.
pub enum Member {
    Entry(Entry<'static>),
    /// No entry can hold it, for this reason.
    Skipped(Head, &'static str),
}

type Files = Vec<(PathBuf, Stamp)>;

impl Claimed {
    /// Opens each member in turn: the input and its companions, or all that is in a folder input.
    pub fn for_each_member(
        &self,
        rule: &Rule,
        meter: &Arc<Meter>,
        put: &mut dyn FnMut(Member) -> Result<()>,
    ) -> Result<()> {
        let (input, companions) = (&self.ready.candidate, &self.ready.companions);
        if let Some(contents) = &input.contents {
            return self.for_each_in_folder(contents, rule.intake.selector(), meter, put);
        }
        let head =
            if companions.is_empty() { self.head.clone() } else { self.member(0, input.path()) };
        let opener = &mut Opener::default();
        let mut entry = self.open(opener, head, &input.files, Some(0), meter)?;
        let reachable = self.mode_of_the_way()?;
        entry.head.restrict_mode(reachable);
        if let Body::Source(source) = &entry.body
            && input.source.keeps_copy_of(input.path())
            && rule.only_transfers()
        {
            source.offer_file();
        }
        put(Member::Entry(entry))?;
        (1..).zip(companions).try_for_each(|(index, file)| {
            let head = self.member(index, &file.0);
            let mut entry = self.open(opener, head, std::slice::from_ref(file), None, meter)?;
            entry.head.restrict_mode(reachable);
            put(Member::Entry(entry))
        })
    }

    fn for_each_in_folder(
        &self,
        contents: &Contents,
        selector: &Selector,
        meter: &Arc<Meter>,
        put: &mut dyn FnMut(Member) -> Result<()>,
    ) -> Result<()> {
        let source = &self.ready.candidate.source;
        let (sets, opener) = (volume_sets(contents, selector)?, &mut Opener::default());
        let in_sets: HashSet<&Path> = sets.values().flatten().map(|volume| &*volume.0).collect();
        // For each folder, the permission bits of those who cannot enter it or one above it.
        let mut denied = HashMap::from([(
            fs::parent(self.path()),
            self.mode_of_the_way()?.map_or(0, |mode| !mode),
        )]);
        let all = [(self.path(), Item::Folder)].into_iter().chain(contents.iter());
        let (files, mut files_seen) = (&self.ready.candidate.files, 0);
        for (index, (path, item)) in (0..).zip(all) {
            meter.check()?;
            files_seen += usize::from(item.stamp().is_some());
            let mut head = self.member(index, path);
            let denied_above = denied.get(fs::parent(path)).copied().unwrap_or(0);
            let mut entry = match item {
                Item::File(_) if let Some(volumes) = sets.get(path) => {
                    self.open(opener, head, volumes, None, meter)?
                }
                Item::File(_) if in_sets.contains(path) => continue,
                Item::File(_) => self.open(
                    opener,
                    head,
                    &files[files_seen - 1..files_seen],
                    Some(files_seen - 1),
                    meter,
                )?,
                Item::Folder | Item::Other => {
                    let found = source.attributes(path)?;
                    (head.mode, head.mtime) = (found.mode, found.mtime.unwrap_or(head.mtime));
                    let is_shut_out =
                        |class: &u32| found.mode.is_some_and(|mode| mode & class & ENTER == 0);
                    denied.insert(
                        path,
                        denied_above | CLASSES.into_iter().filter(is_shut_out).sum::<u32>(),
                    );
                    head.kind = match found.link.as_deref().map(Path::to_str) {
                        Some(Some(to)) => Kind::Link(to.to_owned()),
                        None if item == Item::Folder && contents.has_any_in(path) => {
                            continue;
                        }
                        None if item == Item::Folder => Kind::Folder,
                        Some(None) => {
                            put(Member::Skipped(
                                head,
                                "the link leads to a name that is not UTF-8",
                            ))?;
                            continue;
                        }
                        None => {
                            put(Member::Skipped(head, "it is a pipe, a socket or a device"))?;
                            continue;
                        }
                    };
                    Entry { head, body: Body::empty() }
                }
            };
            entry.head.mode_in_archive = entry.head.mode;
            if denied_above != 0 {
                entry.head.restrict_mode(Some(!denied_above));
            }
            put(Member::Entry(entry))?;
        }
        Ok(())
    }

    /// The permission bits that are left by the subfolders between the input folder and the input, if
    /// others cannot enter one of those.
    fn mode_of_the_way(&self) -> Result<Option<u32>> {
        let (source, others) = (&self.ready.candidate.source, CLASSES[1]);
        for folder in self.path().ancestors().take(self.head.path.names().count()).skip(1) {
            match source.attributes(folder) {
                // Under `try --as`, the folder need not exist.
                Err(fault) if fault.code() == Code::Changed => {}
                found => {
                    if found?.mode.is_some_and(|mode| mode & others & ENTER == 0) {
                        return Ok(Some(!others));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The file in a folder input that this entry is, or was unpacked from.
    pub fn member_file(&self, head: &Head) -> Option<&Path> {
        // The folder itself has the index 0.
        let index = head.origin.index_in_input().filter(|_| !head.is_converted)?.checked_sub(1)?;
        self.ready.candidate.contents.as_ref()?.path_at(index as usize)
    }

    /// The head of a file in or beside the input. Its path starts at the input folder, as the input's does.
    fn member(&self, index: u32, file: &Path) -> Head {
        let name = Path::new(file.file_name().unwrap_or_default());
        let below = file.strip_prefix(fs::parent(self.path())).unwrap_or(name);
        let path = self.head.path.parent().join(&RelPath::found(below));
        Head { source_entry: path.to_string(), ..self.head.child(index, path) }
    }

    /// One entry of a file, or of the volumes of a set. `index` is the place of a lone file among
    /// the input's files.
    fn open(
        &self,
        opener: &mut Opener,
        mut head: Head,
        files: &[(PathBuf, Stamp)],
        index: Option<usize>,
        meter: &Arc<Meter>,
    ) -> Result<Entry<'static>> {
        let mut volumes = Vec::new();
        for (path, stamp) in files {
            let Opened { file, metadata } =
                self.ready.candidate.source.open_with(opener, path, stamp, meter)?;
            head.mode = Some(head.mode.unwrap_or(0o777) & metadata.permissions().mode());
            let stored = match index.filter(|_| files.len() == 1 && stamp.size <= SMALL_FILE) {
                Some(index) => {
                    let mut bytes = vec![0; stamp.size as usize];
                    match file.read_exact_at(&mut bytes, 0) {
                        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                            return Err(changed(path));
                        }
                        read => read.on("read", path)?,
                    }
                    self.hashes.add_read(index, *stamp, &metadata, &bytes);
                    Stored::InMemory(bytes)
                }
                None => Stored::InFile(file),
            };
            volumes.push((stored, path.clone(), stamp.size));
        }
        let stamp = files.iter().map(|file| file.1).reduce(Stamp::and).unwrap_or_default();
        (head.size, head.mtime) = (Some(stamp.size), stamp.modified());
        Ok(Entry { head, body: Body::Source(Source::of_input(volumes, Arc::clone(meter))) })
    }
}

/// The volumes of each set in a folder input, by the one that names the set. Fails if one is missing.
fn volume_sets(contents: &Contents, selector: &Selector) -> Result<HashMap<PathBuf, Files>> {
    let mut found = BTreeMap::<_, BTreeMap<u32, _>>::new();
    for (path, stamp) in contents.files() {
        if let Some(volume) = selector.volume(path) {
            let volumes = found.entry((fs::parent(path), volume.set.clone())).or_default();
            volumes.entry(volume.number).or_insert((volume.leads(), (path.to_owned(), stamp)));
        }
    }
    let mut sets = HashMap::new();
    for ((_, set), volumes) in found {
        if let Some(name) = set.gap(&volumes.keys().copied().collect::<Vec<_>>()) {
            return Err(missing(&format!("the volume {name}")));
        }
        let lead = volumes.values().find(|(leads, _)| *leads).map(|(_, (path, _))| path.clone());
        sets.extend(lead.map(|lead| (lead, volumes.into_values().map(|(_, file)| file).collect())));
    }
    Ok(sets)
}

/// The fault of an input that lacks one of its files.
pub fn missing(what: &str) -> Fault {
    Fault::new(Code::Truncated, format!("{what} is missing"), "send it too")
}
