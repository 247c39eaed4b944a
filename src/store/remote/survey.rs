//! What lies at the remote targets now.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{publish::has_same_content, server::text_on_server, store::Remote};
use crate::{
    fault::{Code, Fault, Result},
    fs,
    meter::Meter,
    store::{
        Abilities, Found, Kind, Move, NewFolder, OldRoot, Seen, Style, Survey, TargetNames, names,
    },
};

/// After this many looks into one folder, it is listed instead.
const MOST_LOOKS: usize = 32;

/// The remote implementation of [`Survey`]. It lives for one plan, so all that it knows was
/// seen while the run held its names.
pub struct RemoteSurvey<'a> {
    remote: &'a Remote,
    style: &'a Style,
    seen: &'a Seen,
    meter: &'a Meter,
    checked: HashSet<PathBuf>,
    looks: HashMap<PathBuf, usize>,
    listings: HashMap<PathBuf, Listing>,
}

struct Listing {
    found: HashMap<String, Found>,
    /// Each name by its folded form.
    spellings: HashMap<String, String>,
}

impl<'a> RemoteSurvey<'a> {
    pub fn new(remote: &'a Remote, style: &'a Style, seen: &'a Seen, meter: &'a Meter) -> Self {
        let (checked, looks, listings) = Default::default();
        Self { remote, style, seen, meter, checked, looks, listings }
    }

    /// Fails if a file is in the way of `folder`, or a link below its first `trusted` components.
    pub fn check_folder(&mut self, folder: &Path, trusted: usize) -> Result<()> {
        // A place without renames has no folders either, so nothing can be in the way of one.
        if !Abilities::of(folder).renames {
            return Ok(());
        }
        for count in trusted + 1..=folder.components().count() {
            let below_root = fs::leading(folder, count);
            if !self.checked.insert(below_root.to_owned()) {
                continue;
            }
            match self.find(below_root)?.map(|found| found.kind) {
                None | Some(Kind::Folder) => {}
                Some(Kind::File) => return Err(names::in_the_way(below_root, "file", "folder")),
                Some(Kind::Other) => return Err(names::link_in_the_way(below_root)),
            }
        }
        Ok(())
    }

    fn find(&mut self, path: &Path) -> Result<Option<Found>> {
        self.meter.check()?;
        text_on_server(path)?;
        if let Some(found) = self.seen.get(path) {
            return Ok(*found);
        }
        let folder = fs::parent(path);
        let looks = self.looks.entry(folder.to_owned()).or_default();
        *looks += 1;
        if *looks == MOST_LOOKS {
            // A drop box may refuse to be listed. Then each name is still asked for.
            let _ = self.listing(folder);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let listed = self.listings.get(folder).map(|listing| listing.found.get(&*name).copied());
        match listed {
            // On S3, an object may have the name of a folder.
            Some(found) if found.is_none_or(|found| found.kind != Kind::Folder) => Ok(found),
            _ => self.remote.location(path)?.server.look_up(path),
        }
    }

    fn listing(&mut self, folder: &Path) -> Result<&Listing> {
        if !self.listings.contains_key(folder) {
            let names = self.remote.location(folder)?.server.list(folder)?.unwrap_or_default();
            let spelling =
                |(name, _): &(String, Found)| (names::folded(name.as_ref()), name.clone());
            let spellings = names.iter().map(spelling).collect();
            let listing = Listing { found: names.into_iter().collect(), spellings };
            self.listings.insert(folder.to_owned(), listing);
        }
        Ok(&self.listings[folder])
    }
}

impl Survey for RemoteSurvey<'_> {
    fn look_up(&mut self, path: &Path, trusted: usize) -> Result<Option<Found>> {
        self.check_folder(fs::parent(path), trusted)?;
        self.find(path)
    }

    fn respell(&mut self, path: &Path, trusted: usize) -> Result<PathBuf> {
        if self.style.names == TargetNames::AsIs {
            return Ok(path.to_owned());
        }
        let mut spelled = fs::leading(path, trusted).to_owned();
        for name in path.iter().skip(trusted) {
            let known = self.listing(&spelled)?.spellings.get(&names::folded(name.as_ref()));
            spelled.push(known.map_or(name, |known| known.as_ref()));
        }
        Ok(spelled)
    }

    fn has_same_content(&self, staged: &Path, path: &Path) -> Result<bool> {
        has_same_content(&*self.remote.location(path)?.server, staged, path, self.meter)
    }

    fn modified(&self, path: &Path, found: &Found) -> Result<Timestamp> {
        Ok(self.remote.location(path)?.server.sent_mtime(path)?.unwrap_or(found.stamp.modified()))
    }

    fn make_private(&self, staged: &Path) -> Result<()> {
        self.style.restrict_like(staged, 0)
    }

    /// Sending the files shows that, and it comes before the decision.
    fn check_writable(&mut self, _: &Path) -> Result<()> {
        Ok(())
    }

    /// Files are published one by one. Their folders are made when they are sent.
    fn new_folder(&mut self, folder: &Path, trusted: usize) -> Result<Option<NewFolder>> {
        self.check_folder(folder, trusted).map(|()| None)
    }

    fn new_root_birth(&self, root: &Path) -> Result<Option<i64>> {
        Err(no_swap(root))
    }

    fn old_root(&mut self, root: &Path) -> Result<Option<OldRoot>> {
        Err(no_swap(root))
    }

    fn swap(&mut self, root: &Path) -> Result<Move> {
        Err(no_swap(root))
    }
}

fn no_swap(root: &Path) -> Fault {
    let cause = format!("{} is on a server, where no folder can be swapped", root.display());
    Fault::new(Code::Unavailable, cause, "change `overwrite`")
}
