//! Opens the folder that a file is renamed into, and makes it if it is missing.

use std::{os::fd::OwnedFd, path::Path};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::shared_folders::check_made_since;
use crate::{
    fault::{OnPath, Result},
    fs,
    store::{
        Flush,
        moves::FolderMode,
        style::{OWNER, SETGID},
    },
};

/// Opens a folder, and makes what is missing with this mode. Below the first `trusted` components
/// no link is followed, also if one has been put there since the plan was made.
pub fn open_folder(
    path: &Path,
    trusted: usize,
    mode: FolderMode,
    flush: &mut Flush,
) -> Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let is_trusted = path.components().count() <= trusted;
    if is_trusted
        && let Some(open) =
            fs::optional(rustix::fs::open(path, flags, Mode::empty())).on("open", path)?
    {
        return Ok(open);
    }
    let above = open_folder(fs::parent(path), trusted, mode, flush)?;
    let name = path.file_name().unwrap_or_default();
    let flags = if is_trusted { flags } else { flags | OFlags::NOFOLLOW };
    let open = || rustix::fs::openat(&above, name, flags, Mode::empty());
    match open() {
        Err(Errno::NOENT) => {}
        result => return result.on("open the folder", path),
    }
    // The owner keeps all rights, since the files have yet to be put into the folder.
    let bits = mode.bits() | OWNER;
    match rustix::fs::mkdirat(&above, name, Mode::from(bits)) {
        Ok(()) if matches!(mode, FolderMode::Exactly(_)) => {
            // If the file system refuses this, the folder only stays more closed.
            let _ = widen(&above, name.as_ref(), bits);
        }
        Ok(()) => {}
        Err(Errno::EXIST) => check_made_since(path, None)?,
        Err(error) => return Err(error).on("create", path),
    }
    flush.folder(fs::parent(path).to_owned());
    open().on("open", path)
}

/// Gives a new folder the permissions that the umask has taken away. It keeps its setgid bit.
fn widen(above: &OwnedFd, name: &Path, mode: u32) -> Result<(), Errno> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(above, name, flags, Mode::empty())?;
    rustix::fs::fchmod(&folder, Mode::from(mode | rustix::fs::fstat(&folder)?.st_mode & SETGID))
}
