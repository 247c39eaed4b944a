//! The remote implementation of [`Source`]: what the servers list, and the copies that stand in for
//! files which a server has deleted.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use super::{
    downloads::{Download, State},
    ledger,
    store::Remote,
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Opener, Stamp, Writers, url},
    meter::Meter,
    store::{
        Abilities, Attributes, Events, Features, FolderId, Found, Item, Kind, Opened, Share,
        Source, changed,
    },
};

/// A server that follows its own links can show folders in folders without end.
const LONGEST_PATH: usize = 4000;
/// So many odd names are remembered, in order to warn of each only once.
const MOST_WARNINGS: usize = 1000;

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Remote")
    }
}

impl Source for Remote {
    fn features(&self, folder: &Path) -> Features {
        Features {
            events: Events::None,
            is_whole_when_listed: !Abilities::of(folder).shows_partial_files,
        }
    }

    fn share(&self, folder: &Path) -> Option<Share> {
        Some(Share { name: url::server(folder)?.to_owned(), is_automounted: false })
    }

    /// A server that is well is left alone between polls.
    fn ping(&self, share: &Share) {
        if let Some(location) =
            self.location(&share.name).ok().filter(|at| at.server.trouble().is_some())
        {
            let _ = location.server.has_folder(&location.root);
        }
    }

    fn trouble(&self, share: &Share) -> Option<Fault> {
        self.location(&share.name).ok()?.server.trouble()
    }

    fn attributes(&self, _: &Path) -> Result<Attributes> {
        Ok(Attributes::default())
    }

    /// The listing that follows shows whether it is a folder.
    fn folder_id(&self, _: &Path) -> Result<FolderId> {
        Ok(FolderId::default())
    }

    fn list(
        &self,
        folder: &Path,
        wants: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Item)>> {
        // The records come first, so that each is older than the listing that it is held against.
        let mut downloads = self.downloads(None)?;
        downloads.retain(|path, _| fs::parent(path) == folder);
        let names = self.location(folder)?.server.list(folder)?.ok_or_else(|| {
            let cause = format!("cannot list {}: there is no such folder", folder.display());
            Fault::new(Code::Unavailable, cause, "check the path, or make the folder")
        })?;
        let mut items = Vec::new();
        for (name, found) in names {
            match flaw(folder, &name) {
                Some(flaw) => self.warn_of(folder, &name, flaw),
                None if found.kind == Kind::Folder => items.push((folder.join(name), Item::Folder)),
                None => {
                    let path = folder.join(name);
                    let versions = downloads.remove(&path).unwrap_or_default();
                    items.extend(self.merge(Some(found), &versions)?.map(|item| (path, item)));
                }
            }
        }
        for (path, versions) in downloads {
            items.extend(self.merge(None, &versions)?.map(|item| (path, item)));
        }
        items.retain(|(path, item)| item.stamp().is_none() || wants(path));
        Ok(items)
    }

    fn look(&self, path: &Path) -> Result<Option<Item>> {
        match self.look_at_file(path)? {
            None if !Abilities::of(path).folders => {
                Ok(self.location(path)?.server.has_folder(path)?.then_some(Item::Folder))
            }
            found => Ok(found),
        }
    }

    fn stamp(&self, path: &Path) -> Result<Option<Stamp>> {
        Ok(self.look_at_file(path)?.and_then(Item::stamp))
    }

    fn writers(&self, files: &[&Path]) -> Writers {
        let may_be_partial = files.iter().any(|file| Abilities::of(file).shows_partial_files);
        if may_be_partial { Writers::Unknown } else { Writers::None }
    }

    fn verify(&self, files: &[(PathBuf, Stamp)]) -> Result<()> {
        files.iter().try_for_each(|(file, stamp)| match self.stamp(file)? == Some(*stamp) {
            true => Ok(()),
            false => Err(changed(file)),
        })
    }

    fn open_with(
        &self,
        _: &mut Opener,
        path: &Path,
        stamp: &Stamp,
        meter: &Meter,
    ) -> Result<Opened> {
        let copy = self.fetch(path, stamp, meter)?.ok_or_else(|| changed(path))?;
        let file =
            fs::optional(fs::open_plain(&copy)).on("read", &copy)?.ok_or_else(|| changed(path))?;
        Ok(Opened { metadata: file.metadata().on("read", &copy)?, file })
    }

    fn keeps_copy_of(&self, _: &Path) -> bool {
        true
    }

    fn only_copy(&self, file: &Path, stamp: &Stamp) -> Result<Option<PathBuf>> {
        self.stamp(file)?;
        let is_only =
            matches!(self.download_state(file, stamp)?, Some(State::Only | State::Undelivered));
        Ok(is_only.then(|| self.copy_path(file, stamp)))
    }

    fn release(&self, file: &Path, stamp: &Stamp, is_delivered: bool) -> Result<()> {
        let Some(state) = self.download_state(file, stamp)? else { return Ok(()) };
        let is_on_server =
            || Ok::<_, Fault>(self.look_up(file)?.is_some_and(|at| at.stamp == *stamp));
        match is_delivered || is_on_server()? {
            true => self.forget_download(file, stamp),
            false => self.note_download(file, stamp, state, State::Undelivered),
        }
    }
}

impl Remote {
    fn look_at_file(&self, path: &Path) -> Result<Option<Item>> {
        let versions = self.downloads(Some(path))?.into_values().next().unwrap_or_default();
        self.merge(self.look_up(path)?, &versions)
    }

    /// The downloaded versions of one file or of all, the oldest first.
    fn downloads(&self, path: Option<&Path>) -> Result<BTreeMap<PathBuf, Vec<Download>>> {
        let records = self.ledger.downloads(path)?;
        let mut all: Vec<Download> =
            records.iter().map(|text| ledger::parse(text)).collect::<Result<_>>()?;
        all.sort_by_key(|download| download.stamp.mtime);
        let mut by_path: BTreeMap<_, Vec<_>> = BTreeMap::new();
        all.into_iter().for_each(|one| by_path.entry(one.path.clone()).or_default().push(one));
        Ok(by_path)
    }

    /// What lies at a path, given what the server has there and the versions that were downloaded.
    /// It also brings their records up to date.
    fn merge(&self, found: Option<Found>, versions: &[Download]) -> Result<Option<Item>> {
        let (mut waiting, mut undelivered) = (None, None);
        for Download { path, stamp, state } in versions {
            if found.is_some_and(|found| found.stamp == *stamp) || !self.has_copy(path, stamp)? {
                continue;
            }
            match state {
                State::Cached if found.is_some() => self.forget_download(path, stamp)?,
                State::Cached => {
                    self.note_download(path, stamp, State::Cached, State::Only)?;
                    waiting.get_or_insert(*stamp);
                }
                State::Only => _ = waiting.get_or_insert(*stamp),
                State::Undelivered => undelivered = Some(*stamp),
                State::Leaving => {}
            }
        }
        let on_server = found.map(|found| match found.kind {
            Kind::File => Item::File(found.stamp),
            Kind::Folder => Item::Folder,
            Kind::Other => Item::Other,
        });
        Ok(waiting.map(Item::File).or(on_server).or(undelivered.map(Item::File)))
    }

    fn warn_of(&self, folder: &Path, name: &str, flaw: &str) {
        let shown: String = name.chars().take(200).collect();
        let warning = format!("{shown:?} in {} is passed over: {flaw}", folder.display());
        let mut warned = self.warned.lock();
        if warned.len() < MOST_WARNINGS && warned.insert(warning.clone()) {
            tracing::warn!("{}", fs::text::printable(&warning));
        }
    }
}

/// Why a name in a listing cannot be taken for that of a file in `folder`.
fn flaw(folder: &Path, name: &str) -> Option<&'static str> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
        Some("that is no name of a file or folder")
    } else if name.contains(char::REPLACEMENT_CHARACTER) {
        Some("its name is not UTF-8, so rename it")
    } else if folder.as_os_str().len() + name.len() > LONGEST_PATH {
        Some("its path is too long")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_listed_name_leads_out_of_its_folder() {
        let folder = Path::new("sftp://a@b/in");
        for name in ["", ".", "..", "../x", "/etc/passwd", "a/b", "a\0b", "M\u{fffd}ller"] {
            assert!(flaw(folder, name).is_some(), "{name:?}");
        }
        for name in ["a..b", "...", "..\\x", "ä b%2F.csv"] {
            assert_eq!(flaw(folder, name), None, "{name:?}");
        }
    }
}
