//! How a rule wants its files made: modes, owner, times and names.

use std::{
    fs::{File, FileTimes, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use jiff::Timestamp;
use rustix::{
    fs::{Access, AtFlags, CWD},
    io::Errno,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::fault::{Code, Fault, OnPath, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mtime {
    #[default]
    Entry,
    Now,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TargetNames {
    #[default]
    AsIs,
    /// What Windows clients cannot open gets `_`, and names that differ only in case are one target.
    Windows,
}

#[derive(Debug, Default)]
pub struct Style {
    pub file_mode: Option<u32>,
    pub dir_mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    pub mtime: Mtime,
    pub names: TargetNames,
    pub staging_dir: Option<PathBuf>,
    pub durable: bool,
    /// A file system that refuses one file refuses them all, and one warning is enough.
    pub warned: AtomicBool,
}

impl Style {
    pub(super) fn finish_file(&self, file: &File, path: &Path, mtime: Timestamp) -> Result<()> {
        if self.mtime == Mtime::Entry
            && let Ok(mtime) = mtime.try_into()
        {
            let set = file.set_times(FileTimes::new().set_modified(mtime));
            self.tolerate(set, "set the time of", path)?;
        }
        self.set_access(file, path, self.file_mode)
    }

    pub(super) fn finish_folder(&self, path: &Path) -> Result<()> {
        if self.dir_mode.or(self.owner).or(self.group).is_none() {
            return Ok(());
        }
        let folder = File::open(path).on("open", path)?;
        let before = folder.metadata().on("open", path)?;
        self.set_access(&folder, path, self.dir_mode.map(|mode| mode | before.mode() & 0o2000))?;
        // Moving a folder takes the right to write to it. Better to learn that while nothing is visible.
        if rustix::fs::accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS) != Err(Errno::ACCESS)
        {
            return Ok(());
        }
        let undone = fchown(&folder, Some(before.uid()), None);
        undone.and_then(|()| folder.set_permissions(before.permissions())).on("remove", path)?;
        Err(Fault::new(
            Code::Unavailable,
            "under `owner` and `dir-mode`, this user may not write to the folders that it makes",
            "let `dir-mode` allow that, or give the agent CAP_DAC_OVERRIDE",
        ))
    }

    /// The owner comes last: whoever gives a file away can no longer change it.
    fn set_access(&self, file: &File, path: &Path, mode: Option<u32>) -> Result<()> {
        if self.group.is_some() {
            self.tolerate(fchown(file, None, self.group), "set the group of", path)?;
        }
        if let Some(mode) = mode {
            let set = file.set_permissions(Permissions::from_mode(mode));
            self.tolerate(set, "set the mode of", path)?;
        }
        if self.owner.is_some() {
            self.tolerate(fchown(file, self.owner, None), "set the owner of", path)?;
        }
        Ok(())
    }

    /// A refusal is a warning; any other error is a fault.
    pub(super) fn tolerate(&self, result: io::Result<()>, action: &str, path: &Path) -> Result<()> {
        const REFUSALS: [Errno; 5] =
            [Errno::PERM, Errno::ACCESS, Errno::NOTSUP, Errno::NOSYS, Errno::INVAL];
        match &result {
            Err(error) if Errno::from_io_error(error).is_some_and(|e| REFUSALS.contains(&e)) => {
                if !self.warned.swap(true, Relaxed) {
                    tracing::warn!("cannot {action} {path:?}: {error}; publishing all the same");
                }
                Ok(())
            }
            _ => result.on(action, path),
        }
    }
}
