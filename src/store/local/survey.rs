//! What lies at the local targets now.

use std::{
    fs::Metadata,
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use rustix::fs::{Access, AtFlags, CWD};

use super::{
    shared_folders::SharedFolders,
    spellings::{Listing, Spellings},
};
use crate::{
    fault::{OnPath, Result},
    fs::{self, Stamp},
    meter::Meter,
    store::{
        Found, How, Kind, Move, NewFolder, OldRoot, Style, Survey, TargetNames,
        names::{self, in_the_way},
        style::OTHERS_READ,
    },
};

/// For each target folder, the staged folder that stands in for it.
pub type StagedFolders = HashMap<PathBuf, StagedFolder>;

pub struct StagedFolder {
    pub staged: PathBuf,
    /// The target folder did not exist, so the staged folder itself can be published.
    pub is_new: bool,
    /// The style of the first entry that needed the folder.
    pub style: Arc<Style>,
}

/// The local implementation of [`Survey`]. It lives for one plan, so what it remembers is fresh.
pub struct LocalSurvey<'a> {
    staged: &'a StagedFolders,
    style: &'a Style,
    meter: &'a Meter,
    spellings: &'a Spellings,
    at_target: Folders,
    writable: HashSet<PathBuf>,
    shared: SharedFolders,
}

/// Which folders exist. Each is looked at once.
#[derive(Default)]
pub struct Folders {
    present: HashMap<PathBuf, bool>,
    listings: HashMap<PathBuf, Listing>,
}

impl<'a> LocalSurvey<'a> {
    pub fn new(
        staged: &'a StagedFolders,
        style: &'a Style,
        meter: &'a Meter,
        spellings: &'a Spellings,
    ) -> Self {
        let (at_target, writable, shared) = Default::default();
        Self { staged, style, meter, spellings, at_target, writable, shared }
    }

    fn staged_root(&self, root: &Path) -> Result<(&'a Path, Metadata)> {
        let staged =
            &self.staged.get(root).ok_or(std::io::ErrorKind::NotFound).on("stage", root)?.staged;
        Ok((staged, staged.metadata().on("open", staged)?))
    }
}

impl Survey for LocalSurvey<'_> {
    fn look_up(&mut self, path: &Path, trusted: usize) -> Result<Option<Found>> {
        match self.at_target.exists(fs::parent(path), trusted)? {
            true => look_up(path),
            false => Ok(None),
        }
    }

    fn respell(&mut self, path: &Path, trusted: usize) -> Result<PathBuf> {
        match self.style.names {
            TargetNames::AsIs => Ok(path.to_owned()),
            TargetNames::Windows => self.at_target.respell(path, trusted, self.spellings),
        }
    }

    fn has_same_content(&self, staged: &Path, path: &Path) -> Result<bool> {
        let new = staged.symlink_metadata().on("open", staged)?;
        let Some(old) = fs::optional(path.symlink_metadata()).on("open", path)? else {
            return Ok(false);
        };
        if new.is_symlink() && old.is_symlink() {
            return Ok(staged.read_link().on("read", staged)? == path.read_link().on("read", path)?);
        }
        if !new.is_file() || !old.is_file() || new.len() != old.len() {
            return Ok(false);
        }
        let open = |path| fs::open_plain(path).map(|f| BufReader::with_capacity(64 << 10, f));
        let (mut new, mut old) = (open(staged).on("read", staged)?, open(path).on("read", path)?);
        loop {
            self.meter.check()?;
            let (a, b) = (new.fill_buf().on("read", staged)?, old.fill_buf().on("read", path)?);
            let length = a.len().min(b.len());
            if length == 0 || a[..length] != b[..length] {
                return Ok(a.is_empty() && b.is_empty());
            }
            new.consume(length);
            old.consume(length);
        }
    }

    fn make_private(&self, staged: &Path) -> Result<()> {
        self.style.restrict_like(staged, 0)
    }

    fn check_writable(&mut self, folder: &Path) -> Result<()> {
        if self.writable.contains(folder) {
            return Ok(());
        }
        let access = rustix::fs::accessat(CWD, folder, Access::WRITE_OK, AtFlags::EACCESS);
        if fs::optional(access).on("write to", folder)?.is_some() {
            self.writable.insert(folder.to_owned());
        }
        Ok(())
    }

    fn new_folder(&mut self, folder: &Path, trusted: usize) -> Result<Option<NewFolder>> {
        let (mut highest, folders) = (None, self.staged);
        for above in folder.ancestors() {
            let Some(staged) = folders.get(above).filter(|folder| folder.is_new) else { break };
            let spelled = self.respell(above, trusted)?;
            if self.at_target.exists(&spelled, trusted)? {
                break;
            }
            highest = Some((&staged.staged, spelled));
        }
        // A folder that was missing when its files were staged may have been made since.
        self.shared
            .check(folder, folders.get(folder).map_or(self.style, |staged| &staged.style))?;
        Ok(highest.map(|(staged, to)| NewFolder { staged: staged.clone(), to }))
    }

    fn new_root_birth(&self, root: &Path) -> Result<Option<i64>> {
        Ok(Stamp::birth(&self.staged_root(root)?.1))
    }

    fn old_root(&mut self, root: &Path) -> Result<Option<OldRoot>> {
        if !self.at_target.exists(root, root.components().count())? {
            return Ok(None);
        }
        let old = root.symlink_metadata().on("open", root)?;
        if old.is_symlink() || fs::is_mount_point(root).on("open", root)? {
            return Err(names::cannot_swap(
                root,
                "is a link or a mount point, which cannot be swapped",
            ));
        }
        let is_empty = root.read_dir().on("list", root)?.next().is_none();
        Ok(Some(OldRoot { birth: Stamp::birth(&old), is_empty }))
    }

    fn swap(&mut self, root: &Path) -> Result<Move> {
        let (staged, _) = self.staged_root(root)?;
        // What others could not read in the old folder, they cannot read in the new one.
        for entry in walkdir::WalkDir::new(staged) {
            let entry = entry.on("list", staged)?;
            let old = root.join(entry.path().strip_prefix(staged).unwrap_or(entry.path()));
            if let Some(found) = fs::optional(old.symlink_metadata()).on("open", &old)?
                && (found.is_dir(), found.is_file())
                    == (entry.file_type().is_dir(), entry.file_type().is_file())
            {
                self.style.restrict_like(entry.path(), found.mode())?;
            }
        }
        let how = How::Swap { mtime: None };
        self.at_target.disregard(root);
        let trusted = root.components().count();
        Ok(Move { from: staged.to_owned(), to: root.to_owned(), trusted, how })
    }
}

impl Folders {
    /// Whether `folder` exists. A file in its way is a fault, and so is a link below the first
    /// `trusted` components.
    pub fn exists(&mut self, folder: &Path, trusted: usize) -> Result<bool> {
        if let Some(present) = self.present.get(folder) {
            return Ok(*present);
        }
        let is_below_root = folder.components().count() > trusted;
        let present = match is_below_root {
            true => self.exists(fs::parent(folder), trusted)? && look(folder, false)?,
            false => look(folder, true)?,
        };
        self.present.insert(folder.to_owned(), present);
        Ok(present)
    }

    /// Takes a folder for absent, whatever is there.
    pub fn disregard(&mut self, folder: &Path) {
        self.present.retain(|known, _| !known.starts_with(folder));
        self.present.insert(folder.to_owned(), false);
    }

    /// `path`, with each name below the root in the letter case that it has on disk.
    fn respell(&mut self, path: &Path, trusted: usize, spellings: &Spellings) -> Result<PathBuf> {
        let mut spelled: PathBuf = path.components().take(trusted).collect();
        for name in path.iter().skip(trusted) {
            if !self.listings.contains_key(&spelled) {
                let listing = match self.exists(&spelled, trusted)? {
                    true => spellings.list(&spelled)?,
                    false => Listing::default(),
                };
                self.listings.insert(spelled.clone(), listing);
            }
            let twin = self.listings[&spelled].twin_of(name);
            spelled.push(twin.as_deref().unwrap_or(name));
        }
        Ok(spelled)
    }
}

fn look(folder: &Path, follow: bool) -> Result<bool> {
    let Some(found) = fs::optional(folder.symlink_metadata()).on("open", folder)? else {
        return Ok(false);
    };
    match found.is_symlink() {
        // A link that leads nowhere is how an unmounted share often looks, so the run waits.
        true if follow && folder.metadata().on("follow", folder)?.is_dir() => Ok(true),
        true if !follow => Err(crate::store::names::link_in_the_way(folder)),
        _ if found.is_dir() => Ok(true),
        _ => Err(in_the_way(folder, "file", "folder")),
    }
}

pub fn look_up(path: &Path) -> Result<Option<Found>> {
    let describe = |found: Metadata| {
        let kind = match (found.is_file(), found.is_dir()) {
            (true, _) => Kind::File,
            (_, true) => Kind::Folder,
            _ => Kind::Other,
        };
        Found { kind, stamp: Stamp::of(&found), is_private: found.mode() & OTHERS_READ == 0 }
    };
    Ok(fs::optional(path.symlink_metadata()).on("open", path)?.map(describe))
}
