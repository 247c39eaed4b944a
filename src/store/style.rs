//! How a rule wants its files made: modes, owner, times and names.

use std::{
    fs::{self as std_fs, File, FileTimes, Metadata, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use jiff::Timestamp;
use rustix::{
    fs::{Access, AtFlags, CWD},
    io::Errno,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::moves::FolderMode;
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs,
};

/// Permission bits, as in chmod(2).
pub(super) const OTHERS: u32 = 0o007;
pub(super) const OTHERS_READ: u32 = 0o004;
pub(super) const OWNER: u32 = 0o700;
pub(super) const SETGID: u32 = 0o2000;
const GROUP: u32 = 0o070;
const READ: u32 = 0o444;
const EXECUTE: u32 = 0o111;
const GROUP_AND_OTHERS_READ_WRITE: u32 = 0o066;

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

/// Which of `file-mode`, `owner` and `group` are set to `"input"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FromInput {
    pub mode: bool,
    pub owner: bool,
    pub group: bool,
}

/// A rule's settings for the files and folders that it makes. They are applied while a file is
/// staged, so it has its mode, owner and time from the moment that it is visible.
#[derive(Clone, Debug, Default)]
pub struct Style {
    pub file_mode: Option<u32>,
    pub dir_mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    /// These have no value above until [`Self::for_input`] gives them one.
    pub from_input: FromInput,
    /// Permissions that new folders do not get, unless `dir_mode` gives them.
    pub folder_mask: u32,
    pub mtime: Mtime,
    pub names: TargetNames,
    pub staging_dir: Option<PathBuf>,
    pub durable: bool,
    /// The folder that holds the configuration.
    pub base: PathBuf,
    /// A file system that refuses one file refuses them all, and one warning is enough.
    pub warned: Arc<AtomicBool>,
}

impl Style {
    /// The style for what is made of this input.
    pub fn for_input(self: &Arc<Self>, input: &Path) -> Result<Arc<Self>> {
        let FromInput { mode, owner, group } = self.from_input;
        let found = (mode || owner || group).then(|| fs::optional(input.symlink_metadata()));
        // An input that is gone ends its run before anything is published.
        let Some(found) = found.transpose().on("open", input)?.flatten() else {
            return Ok(Arc::clone(self));
        };
        let bits = found.mode() & if found.is_dir() { 0o666 } else { 0o777 };
        Ok(Arc::new(Self {
            file_mode: mode.then_some(bits).or(self.file_mode),
            owner: owner.then(|| found.uid()).or(self.owner),
            group: group.then(|| found.gid()).or(self.group),
            ..Self::clone(self)
        }))
    }

    /// The same, but `file_mode` gives the group or others nothing unless `mode` lets them read.
    pub fn only_for_readers_of(&self, mode: u32) -> Self {
        let denied: u32 =
            [GROUP, OTHERS].into_iter().filter(|class| mode & class & READ == 0).sum();
        Self { file_mode: self.file_mode.map(|own| own & !denied), ..self.clone() }
    }

    /// The mode of the folders that are made for a file which is moved out of `folders`.
    pub fn mode_for_move<'a>(&self, folders: impl Iterator<Item = &'a Path>) -> Result<FolderMode> {
        if let Some(mode) = self.dir_mode {
            return Ok(FolderMode::Exactly(mode));
        }
        let mut mode = 0o777;
        for folder in folders {
            let found = fs::optional(folder.metadata()).on("open", folder)?;
            mode &= found.map_or(mode, |found| found.mode());
        }
        Ok(FolderMode::AtMost(mode))
    }

    /// The mode to create a file with, before the umask. `entry` is the mode of its entry: the
    /// file is executable if that is, and closed to others if they could not read that.
    pub(super) fn creation_mode(&self, entry: Option<u32>) -> u32 {
        if let Some(mode) = self.file_mode {
            return mode & 0o777 | 0o600;
        }
        let Some(entry) = entry else { return 0o666 };
        let mode = if entry & EXECUTE == 0 { 0o666 } else { 0o777 };
        if entry & OTHERS_READ == 0 { mode & !OTHERS } else { mode }
    }

    /// Gives a file that was created as a spool the mode that [`Self::creation_mode`] would have.
    pub(super) fn adjust_mode(&self, file: &File, path: &Path, entry: Option<u32>) -> Result<()> {
        let wanted = self.creation_mode(entry);
        if self.file_mode.is_some() || wanted == 0o666 {
            return Ok(());
        }
        let mode = file.metadata().on("open", path)?.mode();
        let executable_where_readable = mode | (mode & 0o444) >> 2;
        let set = file.set_permissions(Permissions::from_mode(executable_where_readable & wanted));
        self.tolerate(set, "set the mode of", path)
    }

    /// Gives others no more of a staged file or folder than they had of the one that it replaces,
    /// whose mode is `old`. A mode that the rule sets stands.
    pub(super) fn restrict_like(&self, staged: &Path, old: u32) -> Result<()> {
        let new = staged.symlink_metadata().on("open", staged)?;
        let denied = match (new.is_dir(), new.is_file()) {
            (true, _) if self.dir_mode.is_none() => OTHERS & !old,
            (_, true) if self.file_mode.is_none() && old & OTHERS_READ == 0 => OTHERS,
            _ => 0,
        };
        if new.mode() & denied == 0 {
            return Ok(());
        }
        let set = std_fs::set_permissions(staged, Permissions::from_mode(new.mode() & !denied));
        self.tolerate(set, "set the mode of", staged)
    }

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
        self.set_access(&folder, path, self.dir_mode.map(|mode| mode | before.mode() & SETGID))?;
        // Moving a folder takes the right to write to it, so check that while nothing is visible.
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
            // Some file systems report success and change nothing.
            let found = file.metadata().on("open", path)?;
            if found.is_file() && found.mode() & !mode & GROUP_AND_OTHERS_READ_WRITE != 0 {
                return Err(too_open(path, &found, mode));
            }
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

fn too_open(path: &Path, found: &Metadata, wanted: u32) -> Fault {
    let (path, found, wanted) = (path.display(), found.mode() & 0o777, wanted & 0o777);
    Fault::new(
        Code::Unavailable,
        format!(
            "the file system refuses the mode {wanted:04o} for {path}, and leaves it at {found:04o}"
        ),
        "mount it with modes that are no more open than that, or remove `file-mode`",
    )
}
