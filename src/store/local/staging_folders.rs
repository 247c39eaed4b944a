//! The hidden folders in which one attempt at a run keeps its files until they are published.
//!
//! A file gets its group and ACL when it is created, and a rename stays within one mount. So there
//! is one staging folder for each kind of folder that the run publishes into; most runs have one.

use std::{
    fs::{self as std_fs, DirBuilder, File, Permissions},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use rustix::fs::XattrFlags;

use super::{
    mounts::Mount,
    places::{Places, internal_path, sentinel},
    shared_folders::SharedFolders,
};
use crate::{
    entry::Spool,
    fault::{Code, Fault, OnPath, Result},
    fs::{self, System},
    meter::Meter,
    store::{
        Flush, Style,
        flush::{WriteBack, honours_syncfs},
        style::{OWNER, SETGID},
    },
};

const DEFAULT_ACL: &str = "system.posix_acl_default";

/// Makes the hidden folders of one attempt when they are first needed, and removes them when it is
/// dropped. Each holds a sentinel file, the staged files and folders, and the run's spools.
pub struct StagingFolders {
    places: Arc<Places>,
    pub(super) style: Arc<Style>,
    pub(super) meter: Arc<Meter>,
    /// In a dry run, the temporary folder that takes everything.
    scratch: Option<PathBuf>,
    hidden: Vec<HiddenFolder>,
    /// Roots that this run swaps. Nothing is staged inside them.
    pub(super) swapped: Vec<PathBuf>,
    serial: u32,
    shared: SharedFolders,
}

struct HiddenFolder {
    path: PathBuf,
    inherited: Inherited,
    /// The files for one target folder lie directly in it.
    holds_files: bool,
    /// Where `syncfs` can be trusted: a descriptor from before the first write, and when it was opened.
    handle: Option<(Arc<File>, Instant)>,
    write_back: WriteBack,
}

/// What a folder passes on to the files that are created in it.
#[derive(PartialEq, Eq)]
struct Inherited {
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
        let (hidden, swapped, serial, shared) = Default::default();
        Self { places, style, meter, scratch, hidden, swapped, serial, shared }
    }

    /// A scratch file near `root`, so that it can be published by a rename.
    pub fn spool(&mut self, root: &Path) -> Result<Spool> {
        if self.hidden.is_empty() {
            let existing = root.ancestors().find(|folder| folder.is_dir()).unwrap_or(root);
            self.hidden_for(existing, true)?;
        }
        self.serial += 1;
        let path = internal_path(&self.hidden[0].path, self.serial);
        Spool::create(path, 0o666, self.style.durable, Arc::clone(&self.meter))
    }

    /// A new, empty folder whose files will be as if created in `folder`.
    pub(super) fn folder_like(&mut self, folder: &Path, is_output: bool) -> Result<PathBuf> {
        let index = self.hidden_for(folder, is_output)?;
        self.serial += 1;
        let path = internal_path(&self.hidden[index].path, self.serial);
        self.make_folder(&path).on("create", &path)?;
        Ok(path)
    }

    /// Makes a folder that may be published.
    pub(super) fn make_folder(&self, staged: &Path) -> std::io::Result<()> {
        DirBuilder::new().mode(0o777 & !self.style.folder_mask | OWNER).create(staged)
    }

    /// As [`Self::folder_like`], for files that are published one by one. The first such folder is
    /// the staging folder itself: making and removing a folder is much of a small run's cost.
    pub(super) fn folder_for_files(&mut self, folder: &Path, is_output: bool) -> Result<PathBuf> {
        let index = self.hidden_for(folder, is_output)?;
        match std::mem::replace(&mut self.hidden[index].holds_files, true) {
            true => self.folder_like(folder, is_output),
            false => Ok(self.hidden[index].path.clone()),
        }
    }

    pub(super) fn check_mounted(&self, folder: &Path) -> Result<()> {
        if self.scratch.is_some() { Ok(()) } else { self.places.check_mounted(folder) }
    }

    /// Gives the index of the hidden folder for what goes into `folder`, and makes it if need be.
    fn hidden_for(&mut self, folder: &Path, is_output: bool) -> Result<usize> {
        let swapped = self.swapped.iter().find(|root| folder.starts_with(root));
        let folder = swapped.map_or(folder, |root| fs::parent(root)).to_owned();
        self.shared.check(&folder, &self.style)?;
        let folder = self.scratch.clone().unwrap_or(folder);
        let system = System::of(&folder).on("open", &folder)?;
        let inherited = Inherited::of(&folder, self.places.mounts.check(&folder)?, system)?;
        if let Some(index) = self.hidden.iter().position(|hidden| hidden.inherited == inherited) {
            return Ok(index);
        }
        let home = self.home(&folder, &inherited, is_output)?;
        self.meter.within_free_space(fs::free_space(&home).on("open", &home)?, &home)?;
        let (holds_files, handle, write_back) = Default::default();
        let path = self.places.take(&home, self.style.durable)?;
        self.hidden.push(HiddenFolder {
            path: path.clone(),
            inherited,
            holds_files,
            handle,
            write_back,
        });
        // No other user can enter it. It still passes on the group and ACL that it inherits.
        DirBuilder::new().mode(OWNER).create(&path).on("write to", &home)?;
        let index = self.hidden.len() - 1;
        if home != folder {
            self.hidden[index].inherited.give_to(&path, &self.style)?;
        }
        let sentinel = File::create_new(sentinel(&path)).on("write to", &home)?;
        if honours_syncfs(&sentinel) {
            self.hidden[index].handle = Some((Arc::new(sentinel), Instant::now()));
        }
        Ok(index)
    }

    /// The folder that holds the staging folder for `folder`.
    fn home(&mut self, folder: &Path, inherited: &Inherited, is_output: bool) -> Result<PathBuf> {
        let Some(chosen) = self
            .style
            .staging_dir
            .as_ref()
            .filter(|chosen| self.scratch.is_none() && !fs::url::is_remote(chosen))
        else {
            return Ok(folder.to_owned());
        };
        self.places.check_mounted(chosen)?;
        self.shared.check(chosen, &self.style)?;
        std_fs::create_dir_all(chosen).on("create", chosen)?;
        match Mount::of(chosen)? == inherited.mount {
            true => Ok(chosen.clone()),
            false if is_output => Err(Fault::new(
                Code::Unavailable,
                format!("{} is on another mount than {}", chosen.display(), folder.display()),
                "put `staging-dir` on the target's file system",
            )),
            false => Ok(folder.to_owned()),
        }
    }

    /// The folder with the least free space, among those that the run writes to.
    pub fn fullest(&self) -> Option<PathBuf> {
        let homes = self.hidden.iter().map(|hidden| fs::parent(&hidden.path));
        homes.min_by_key(|home| fs::free_space(home).unwrap_or(u64::MAX)).map(Path::to_owned)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.hidden.iter().map(|hidden| hidden.path.as_path())
    }

    /// Starts writing what is staged so far to the disk.
    pub(super) fn write_back(&self) {
        if self.style.durable && self.scratch.is_none() {
            let local = self.hidden.iter().filter(|hidden| hidden.handle.is_some());
            local.for_each(|hidden| hidden.write_back.start(&hidden.path));
        }
    }

    /// Adds the staging folders themselves to a flush.
    pub fn flush_with(&self, flush: &mut Flush) {
        for hidden in &self.hidden {
            flush.file_system(hidden.inherited.mount.device, hidden.handle.clone());
            flush.files([sentinel(&hidden.path)]);
            flush.folder(hidden.path.clone());
            flush.folder(fs::parent(&hidden.path).to_owned());
        }
    }

    /// Leaves the folders on disk, because a stored plan needs them or may need them.
    pub fn leave(mut self) {
        for hidden in self.hidden.drain(..) {
            self.places.release(&hidden.path, false);
        }
    }

    /// Removes everything that was staged.
    pub fn discard(&mut self) {
        (self.swapped, self.shared) = Default::default();
        for hidden in self.hidden.drain(..) {
            // NFS cannot remove a folder that holds an open file.
            drop(hidden.handle);
            self.places.remove(&hidden.path);
        }
    }
}

impl Drop for StagingFolders {
    fn drop(&mut self) {
        self.discard();
    }
}

impl Inherited {
    fn of(folder: &Path, mount: Mount, system: System) -> Result<Self> {
        let found = folder.metadata().on("open", folder)?;
        let mut acl = [0; 4096];
        // Most folders have none, and many file systems know of none.
        let length = rustix::fs::getxattr(folder, DEFAULT_ACL, &mut acl[..]).unwrap_or(0);
        Ok(Self {
            mount,
            group: (found.mode() & SETGID != 0).then(|| found.gid()),
            acl: acl[..length].to_vec(),
            alone: (system == System::Fuse).then(|| folder.to_owned()),
        })
    }

    /// Makes a staging folder in `staging-dir` pass on the same group and ACL, instead of its own.
    fn give_to(&self, staging: &Path, style: &Style) -> Result<()> {
        if self.group.is_some() {
            let set = chown(staging, None, self.group).and_then(|()| {
                std_fs::set_permissions(staging, Permissions::from_mode(SETGID | OWNER))
            });
            style.tolerate(set, "set the group of", staging)?;
        } else if staging.metadata().on("open", staging)?.mode() & SETGID != 0 {
            let set = std_fs::set_permissions(staging, Permissions::from_mode(OWNER));
            style.tolerate(set, "set the mode of", staging)?;
        }
        if self.acl.is_empty() {
            // Most folders have no ACL to remove.
            let _ = rustix::fs::removexattr(staging, DEFAULT_ACL);
        } else {
            let set = rustix::fs::setxattr(staging, DEFAULT_ACL, &self.acl, XattrFlags::empty());
            style.tolerate(set.map_err(Into::into), "set the ACL of", staging)?;
        }
        Ok(())
    }
}
