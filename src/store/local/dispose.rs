//! Moves or deletes an input, but only if it is still the file that was read.
//!
//! The file is first renamed to a hidden name beside it, which no sender can open by chance, and is
//! checked there. Each later step can be told from the names that exist, so all can be replayed.

use std::{
    fs::{self as std_fs, File, FileTimes},
    io::{self, Read},
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
};

use rustix::{fs::CWD, io::Errno};

use super::{
    apply::{rename_free, try_rename_free},
    dispose_folder::move_tree,
    folders::open_folder,
    places::Places,
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, HIDDEN, Stamp, Writers},
    meter::Meter,
    store::{Disposal, Flush, FolderMode, Identity, Spot, Style, flush::sync_folder, names},
};

/// A stop ends a copy between two pieces, and lets the last one finish.
const PIECE: u64 = 8 << 20;

impl Identity {
    pub fn of(path: &Path, meter: &Meter) -> Result<Option<Self>> {
        let Some(file) = fs::optional(fs::open_plain(path)).on("read", path)? else {
            return Ok(None);
        };
        let found = file.metadata().on("read", path)?;
        let hash = fs::content_hash(&file, path, found.len(), meter)?;
        Ok(Some(Self { stamp: Stamp::of(&found), birth: Stamp::birth(&found), hash }))
    }
}

/// Brings a moved input back to where it was dropped.
pub fn move_back(from: &Path, to: &Path, places: &Places) -> Result<()> {
    if !fs::exists(from).on("open", from)? {
        let cause = format!("{} is gone", from.display());
        return Err(Fault::new(Code::Unavailable, cause, "drop the file again"));
    }
    places.check_mounted(fs::parent(to))?;
    let mode = Style::default().mode_for_move([fs::parent(from)].into_iter())?;
    let folder = open_folder(fs::parent(to), usize::MAX, mode, &mut Flush::default())?;
    // Nothing would replay this after a crash, so the file must have a visible name throughout.
    match fs::rename_new(from, &folder, to) {
        Err(Errno::XDEV) if from.is_dir() => {
            move_tree(from, to, &|from, to| move_back(from, to, places))
        }
        Err(Errno::XDEV) => {
            let (path, token) = (from.to_owned(), uuid::Uuid::new_v4().simple().to_string());
            let (identity, to_spot, part, ignores_mtime) = Default::default();
            let back = Disposal { path, identity, token, to: to_spot, part, ignores_mtime };
            let copy = back.copy(from, to, &Meter::default())?;
            fs::rename_new(&copy, &folder, to).on("move a file to", to)?;
            sync_folder(fs::parent(to))?;
            std_fs::remove_file(from).on("remove", from)
        }
        result => result.on("move a file to", to),
    }
}

impl Disposal {
    /// Gives where the file is now, if it was moved. A file that has changed stays, as a new input.
    pub(super) fn apply(
        &self,
        is_replay: bool,
        places: &Places,
        meter: &Meter,
        flush: &mut Flush,
    ) -> Result<Option<PathBuf>> {
        flush.folder(fs::parent(&self.path).to_owned());
        if let Some(to) = &self.to {
            flush.folder(fs::parent(&to.path).to_owned());
        }
        let (held, sent) = (self.hidden(&self.path, "held"), self.hidden(&self.path, "sent"));
        let was_left =
            |path: &Path| if is_replay { fs::exists(path).on("open", path) } else { Ok(false) };
        if let Some(to) = &self.to
            && was_left(&sent)?
        {
            return self.finish_copy(to, &self.open(to, places, flush)?).map(Some);
        }
        // The destination is opened first, so that the file keeps its name while that share is away.
        let folder = match &self.to {
            Some(to) if fs::exists(&self.path).on("open", &self.path)? => {
                Some(self.open(to, places, flush)?)
            }
            _ => None,
        };
        let is_ours = match was_left(&held)? {
            true => self.find(&held, meter)?.is_some(),
            false => match self.find(&self.path, meter)? {
                Some(before) => {
                    std_fs::rename(&self.path, &held).on("move", &self.path)?;
                    // A sender may have replaced it in between, also with the same size and mtime.
                    let after = Stamp::at(&held).on("open", &held)?;
                    after.is_some_and(|after| Stamp { ctime: before.ctime, ..after } == before)
                        || self.find(&held, meter)?.is_some()
                }
                None => return self.done_before(places),
            },
        };
        let result =
            if is_ours { self.send(&held, folder, places, meter, flush) } else { Ok(None) };
        if (!is_ours || result.is_err()) && fs::exists(&held).on("open", &held)? {
            let folder =
                open_folder(fs::parent(&self.path), usize::MAX, FolderMode::default(), flush)?;
            if is_ours {
                // Under another name it would pass for a new input. The replay finds it where it is.
                let _ = fs::rename_new(&held, &folder, &self.path);
            } else {
                rename_free(&held, &folder, &self.path, |n| names::numbered(&self.path, n))?;
            }
        }
        result
    }

    /// The stamp that the file at `path` has now, if it is the one that was read.
    fn find(&self, path: &Path, meter: &Meter) -> Result<Option<Stamp>> {
        let read = &self.identity;
        let stamp = Stamp::at(path).on("open", path)?.filter(|now| now.size == read.stamp.size);
        if stamp.is_none_or(|now| now == read.stamp) {
            return Ok(stamp);
        }
        let is_same = |now: &Identity| {
            let has_mtime = now.stamp.mtime == read.stamp.mtime;
            let is_same_file = match now.birth.zip(read.birth) {
                Some((now, then)) => now == then && (has_mtime || self.ignores_mtime),
                None => has_mtime,
            };
            is_same_file && now.hash == read.hash
        };
        Ok(Identity::of(path, meter)?.filter(is_same).map(|now| now.stamp))
    }

    /// The file is missing. If its share is mounted, an earlier attempt has moved or deleted it.
    fn done_before(&self, places: &Places) -> Result<Option<PathBuf>> {
        places.check_mounted(fs::parent(&self.path))?;
        let Some(to) = &self.to else { return Ok(None) };
        let found = Stamp::at(&to.path).on("open", &to.path)?;
        Ok(found.filter(|found| found.size == self.identity.stamp.size).map(|_| to.path.clone()))
    }

    /// Deletes the file at its hidden name `held`, or moves it. `folder` is its destination, if that is open already.
    fn send(
        &self,
        held: &Path,
        folder: Option<OwnedFd>,
        places: &Places,
        meter: &Meter,
        flush: &mut Flush,
    ) -> Result<Option<PathBuf>> {
        if fs::writers(fs::open_plain(held).on("read", &self.path)?) == Writers::Some {
            let cause = format!("{} is open for writing", self.path.display());
            return Err(Fault::new(Code::Unavailable, cause, "it is dealt with once it is closed"));
        }
        let Some(to) = &self.to else {
            return std_fs::remove_file(held).on("delete", &self.path).map(|()| None);
        };
        let folder = folder.map_or_else(|| self.open(to, places, flush), Ok)?;
        match try_rename_free(held, &folder, &to.path, |n| names::numbered(&to.path, n))? {
            Err(Errno::XDEV) => {
                self.copy(held, &to.path, meter)?;
                // From here on a missing copy has been moved into place, and is not made again.
                std_fs::rename(held, self.hidden(&self.path, "sent")).on("move", &self.path)?;
                sync_folder(fs::parent(&self.path))?;
                self.finish_copy(to, &folder).map(Some)
            }
            result => result.on("move a file to", &to.path).map(Some),
        }
    }

    fn open(&self, to: &Spot, places: &Places, flush: &mut Flush) -> Result<OwnedFd> {
        places.check_mounted(fs::parent(&to.path))?;
        open_folder(fs::parent(&to.path), to.trusted, to.folder_mode, flush)
    }

    /// Copies to a hidden name beside `to`, durably. Gives that name.
    fn copy(&self, from: &Path, to: &Path, meter: &Meter) -> Result<PathBuf> {
        let copy = self.hidden(to, "copy");
        let write = || -> io::Result<()> {
            fs::optional(std_fs::remove_file(&copy))?;
            let source = fs::open_plain(from)?;
            // It is closed to others until it has the permissions of the original.
            let mut out = File::options().write(true).create_new(true).mode(0o600).open(&copy)?;
            while io::copy(&mut (&source).take(PIECE), &mut out)? == PIECE {
                meter.check()?;
            }
            let found = source.metadata()?;
            // The content matters; a file system that keeps no groups, modes or times may refuse them.
            let _ = out.set_times(FileTimes::new().set_modified(found.modified()?));
            let _ = fchown(&out, None, Some(found.gid()));
            // The copy may belong to another user, so it must not be setuid or setgid.
            let _ = out.set_permissions(std_fs::Permissions::from_mode(found.mode() & 0o777));
            out.sync_all()?;
            fs::close(out)
        };
        let written = write().on("copy a file to", to).and_then(|()| sync_folder(fs::parent(to)));
        if written.is_err() {
            let _ = rustix::fs::unlinkat(CWD, &copy, rustix::fs::AtFlags::empty());
        }
        written.map(|()| copy)
    }

    fn finish_copy(&self, to: &Spot, folder: &OwnedFd) -> Result<PathBuf> {
        let copy = self.hidden(&to.path, "copy");
        let path = match fs::exists(&copy).on("open", &copy)? {
            true => rename_free(&copy, folder, &to.path, |n| names::numbered(&to.path, n))?,
            false => to.path.clone(),
        };
        sync_folder(fs::parent(&path))?;
        std_fs::remove_file(self.hidden(&self.path, "sent")).on("delete", &self.path)?;
        Ok(path)
    }

    /// Whether the file no longer lies where it was dropped.
    pub(super) fn has_begun(&self, places: &Places, meter: &Meter) -> Result<bool> {
        places.check_mounted(fs::parent(&self.path))?;
        Ok(self.find(&self.path, meter)?.is_none())
    }

    fn hidden(&self, beside: &Path, step: &str) -> PathBuf {
        beside.with_file_name(format!("{HIDDEN}{step}-{}", self.token))
    }
}
