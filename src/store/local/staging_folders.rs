//! The hidden folders in which one attempt at a run keeps its files until they are published.
//!
//! A file gets its group and ACL when it is created, and a rename stays within one mount. So there
//! is one staging folder for each kind of folder that the run publishes into; most runs have one.

use std::{
    fs::{self as std_fs, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use rustix::fs::XattrFlags;

use super::{
    mounts::Mount,
    places::{Places, own, witness},
};
use crate::{
    entry::Spool,
    fault::{Code, Fault, OnPath, Result},
    fs::{self, System},
    meter::Meter,
    setting::Size,
    store::{Flush, Style, flush::HeadStart},
};

const DEFAULT_ACL: &str = "system.posix_acl_default";

pub struct StagingFolders {
    places: Arc<Places>,
    pub(super) style: Arc<Style>,
    pub(super) meter: Arc<Meter>,
    /// In a dry run, the temporary folder that takes everything.
    scratch: Option<PathBuf>,
    areas: Vec<Area>,
    /// Roots that this run swaps. Nothing is staged inside them.
    pub(super) swapped: Vec<PathBuf>,
    serial: u32,
}

struct Area {
    path: PathBuf,
    traits: Traits,
    /// It stands in for a folder of the target itself.
    is_lent: bool,
    /// Where `syncfs` can be trusted: a descriptor from before the first write, and its age.
    handle: Option<(Arc<File>, Instant)>,
    head_start: HeadStart,
}

/// What a folder passes on to the files that are created in it.
#[derive(PartialEq, Eq)]
struct Traits {
    mount: Mount,
    group: Option<u32>,
    acl: Vec<u8>,
    /// On FUSE, the folder itself: a union file system refuses renames between its branches.
    alone: Option<PathBuf>,
}

impl StagingFolders {
    pub fn new(
        places: Arc<Places>,
        style: Arc<Style>,
        meter: Arc<Meter>,
        scratch: Option<PathBuf>,
    ) -> Self {
        let (areas, swapped, serial) = Default::default();
        Self { places, style, meter, scratch, areas, swapped, serial }
    }

    /// A scratch file near `root`, so that it can be published by a rename.
    pub fn spool(&mut self, root: &Path) -> Result<Spool> {
        if self.areas.is_empty() {
            let existing = root.ancestors().find(|folder| folder.is_dir()).unwrap_or(root);
            self.area(existing, true)?;
        }
        self.serial += 1;
        let path = own(&self.areas[0].path, self.serial);
        Spool::create(path, 0o666, self.style.durable, Arc::clone(&self.meter))
    }

    /// A new, empty folder whose files will be as if created in `folder`.
    pub(super) fn folder_like(&mut self, folder: &Path, is_output: bool) -> Result<PathBuf> {
        let area = self.area(folder, is_output)?;
        self.serial += 1;
        let path = own(&self.areas[area].path, self.serial);
        std_fs::create_dir(&path).on("create", &path)?;
        Ok(path)
    }

    /// As [`Self::folder_like`], for files that are published one by one. The first such folder is
    /// the staging folder itself: making and removing a folder is much of a small run's cost.
    pub(super) fn room_like(&mut self, folder: &Path, is_output: bool) -> Result<PathBuf> {
        let area = self.area(folder, is_output)?;
        match std::mem::replace(&mut self.areas[area].is_lent, true) {
            true => self.folder_like(folder, is_output),
            false => Ok(self.areas[area].path.clone()),
        }
    }

    pub(super) fn check_mounted(&self, folder: &Path) -> Result<()> {
        if self.scratch.is_some() { Ok(()) } else { self.places.check_mounted(folder) }
    }

    fn area(&mut self, folder: &Path, is_output: bool) -> Result<usize> {
        let swapped = self.swapped.iter().find(|root| folder.starts_with(root));
        let folder = swapped.map_or(folder, |root| fs::parent(root)).to_owned();
        let folder = self.scratch.clone().unwrap_or(folder);
        let system = System::of(&folder).on("open", &folder)?;
        let traits = Traits::of(&folder, self.places.mount_of(&folder)?, system)?;
        if let Some(index) = self.areas.iter().position(|area| area.traits == traits) {
            return Ok(index);
        }
        let home = self.home(&folder, &traits, is_output)?;
        self.check_space(&home)?;
        let (is_lent, handle, head_start) = Default::default();
        let path = self.places.take(&home, self.style.durable)?;
        self.areas.push(Area { path: path.clone(), traits, is_lent, handle, head_start });
        std_fs::create_dir(&path).on("write to", &home)?;
        let index = self.areas.len() - 1;
        if home != folder {
            self.areas[index].traits.give_to(&path, &self.style)?;
        }
        let witness = File::create_new(witness(&path)).on("write to", &home)?;
        if system == System::Local {
            self.areas[index].handle = Some((Arc::new(witness), Instant::now()));
        }
        Ok(index)
    }

    /// The folder that holds the staging folder for `folder`.
    fn home(&self, folder: &Path, traits: &Traits, is_output: bool) -> Result<PathBuf> {
        let Some(chosen) = self.style.staging_dir.as_ref().filter(|_| self.scratch.is_none())
        else {
            return Ok(folder.to_owned());
        };
        self.places.check_mounted(chosen)?;
        std_fs::create_dir_all(chosen).on("create", chosen)?;
        match Mount::of(chosen)? == traits.mount {
            true => Ok(chosen.clone()),
            false if is_output => Err(Fault::new(
                Code::Unavailable,
                format!("{} is on another mount than {}", chosen.display(), folder.display()),
                "put `staging-dir` on the target's file system",
            )),
            false => Ok(folder.to_owned()),
        }
    }

    fn check_space(&self, folder: &Path) -> Result<()> {
        let free = Size(fs::free_space(folder).on("open", folder)?);
        let least = self.meter.limits.min_free_space;
        if free < least {
            let cause = format!("only {free} are free at {}", folder.display());
            let remedy = format!("free some space there, or lower `min-free-space` from {least}");
            return Err(Fault::new(Code::DiskFull, cause, remedy));
        }
        Ok(())
    }

    /// The folder with the least free space, among those that the run writes to.
    pub fn fullest(&self) -> Option<PathBuf> {
        let homes = self.areas.iter().map(|area| fs::parent(&area.path));
        homes.min_by_key(|home| fs::free_space(home).unwrap_or(u64::MAX)).map(Path::to_owned)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.areas.iter().map(|area| area.path.as_path())
    }

    /// Starts writing what is staged so far to the disk.
    pub(super) fn write_back(&self) {
        if self.style.durable && self.scratch.is_none() {
            let local = self.areas.iter().filter(|area| area.handle.is_some());
            local.for_each(|area| area.head_start.give(&area.path));
        }
    }

    /// Adds the staging folders themselves to a flush.
    pub fn flush_with(&self, flush: &mut Flush) {
        for area in &self.areas {
            flush.file_system(area.traits.mount.device, area.handle.clone());
            flush.file(witness(&area.path));
            flush.folder(area.path.clone());
            flush.folder(fs::parent(&area.path).to_owned());
        }
    }

    /// Leaves the folders on disk: a stored plan needs them, or may.
    pub fn leave(mut self) {
        for area in self.areas.drain(..) {
            self.places.release(&area.path, false);
        }
    }

    /// Removes everything that was staged.
    pub fn discard(&mut self) {
        self.swapped.clear();
        for area in self.areas.drain(..) {
            // NFS cannot remove a folder that holds an open file.
            drop(area.handle);
            self.places.remove(&area.path);
        }
    }
}

impl Drop for StagingFolders {
    fn drop(&mut self) {
        self.discard();
    }
}

impl Traits {
    fn of(folder: &Path, mount: Mount, system: System) -> Result<Self> {
        let found = folder.metadata().on("open", folder)?;
        let mut acl = [0; 4096];
        // Most folders have none, and many file systems know of none.
        let length = rustix::fs::getxattr(folder, DEFAULT_ACL, &mut acl[..]).unwrap_or(0);
        Ok(Self {
            mount,
            group: (found.mode() & 0o2000 != 0).then(|| found.gid()),
            acl: acl[..length].to_vec(),
            alone: (system == System::Fuse).then(|| folder.to_owned()),
        })
    }

    /// Makes a staging folder that lies elsewhere pass on the same, and nothing that it inherited.
    fn give_to(&self, staging: &Path, style: &Style) -> Result<()> {
        if self.group.is_some() {
            let set = chown(staging, None, self.group)
                .and_then(|()| std_fs::set_permissions(staging, Permissions::from_mode(0o2755)));
            style.tolerate(set, "set the group of", staging)?;
        } else if staging.metadata().on("open", staging)?.mode() & 0o2000 != 0 {
            let set = std_fs::set_permissions(staging, Permissions::from_mode(0o755));
            style.tolerate(set, "set the mode of", staging)?;
        }
        if self.acl.is_empty() {
            // As in `of`, there is most often none.
            let _ = rustix::fs::removexattr(staging, DEFAULT_ACL);
        } else {
            let set = rustix::fs::setxattr(staging, DEFAULT_ACL, &self.acl, XattrFlags::empty());
            style.tolerate(set.map_err(Into::into), "set the ACL of", staging)?;
        }
        Ok(())
    }
}
