//! Notices a share that is no longer mounted. Its mount point looks like any empty folder, and
//! files published into that would vanish under the next mount.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, StatxFlags};

use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs,
};

/// What publishing needs to outlive the process.
pub trait Memory: Send + Sync {
    fn note_place(&self, folder: &Path) -> Result<()>;
    fn forget_places(&self, folders: &[PathBuf]) -> Result<()>;
    fn mounts(&self) -> Result<Vec<PathBuf>>;
    fn note_mount(&self, point: &Path) -> Result<()>;
}

/// The mount that a folder lies on. A rename works only within one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mount {
    pub device: (u32, u32),
    id: u64,
}

impl Mount {
    pub fn of(path: &Path) -> Result<Self> {
        let found = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID);
        let found = found.on("open", path)?;
        Ok(Self { device: (found.stx_dev_major, found.stx_dev_minor), id: found.stx_mnt_id })
    }
}

#[derive(Default)]
pub struct Mounts {
    /// Folders that passed, and the mount they were on.
    passed: Mutex<HashMap<PathBuf, Mount>>,
}

impl Mounts {
    /// Fails if `folder`, which exists, lies below a remembered mount point that has nothing mounted
    /// on it. Remembers the mount point that it lies on now.
    pub fn check(&self, folder: &Path, memory: &dyn Memory) -> Result<Mount> {
        self.note(folder, memory)?.map_err(|point| unmounted(&point))
    }

    /// As [`Self::check`], but gives the mount point that is bare instead of failing.
    pub fn note(&self, folder: &Path, memory: &dyn Memory) -> Result<Result<Mount, PathBuf>> {
        let mount = Mount::of(folder)?;
        if self.passed.lock().get(folder) == Some(&mount) {
            return Ok(Ok(mount));
        }
        let real = folder.canonicalize().on("open", folder)?;
        let known: BTreeSet<PathBuf> = memory.mounts()?.into_iter().collect();
        for point in real.ancestors().filter(|point| point.parent().is_some()) {
            match (fs::is_mount_point(point).on("open", point)?, known.contains(point)) {
                (true, true) => break,
                (true, false) => {
                    memory.note_mount(point)?;
                    break;
                }
                (false, true) => return Ok(Err(point.to_owned())),
                (false, false) => {}
            }
        }
        let mut passed = self.passed.lock();
        if passed.len() >= 1024 {
            passed.clear();
        }
        passed.insert(folder.to_owned(), mount);
        Ok(Ok(mount))
    }

    /// Fails if the folders `missing` below `folder` hold a mount point. Automounters remove those.
    pub fn check_missing(folder: &Path, missing: &Path, memory: &dyn Memory) -> Result<()> {
        let known = memory.mounts()?;
        if known.is_empty() {
            return Ok(());
        }
        let real = folder.canonicalize().on("open", folder)?;
        let wanted = real.join(missing);
        let is_missing = |point: &&PathBuf| wanted.starts_with(point) && !real.starts_with(point);
        known.iter().find(is_missing).map_or(Ok(()), |point| Err(unmounted(point)))
    }
}

fn unmounted(point: &Path) -> Fault {
    Fault::new(
        Code::Unavailable,
        format!("{} was a mount of its own and is not mounted now", point.display()),
        "mount it again or, if it is gone for good, say so with `dropwright retry --force` on this run",
    )
}
