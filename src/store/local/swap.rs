//! `replace-folder`: puts a staged folder in the place of an existing one.
//!
//! An exchange does not use up its source as a rename does: done twice, it brings the old folder
//! back. So the old folder gets an empty hidden file first. A replay that finds this tag in the
//! staging folder knows that the exchange has been made.

use std::{
    fs::{self as std_fs, File},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{CWD, RenameFlags},
    io::Errno,
};

use crate::{
    fault::{OnPath, Result},
    fs::{self, Stamp},
    store::flush::sync_folder,
};

/// The exchange of the folder `staged`, which exists, with the target root.
pub struct Swap<'a> {
    pub staged: &'a Path,
    pub root: &'a Path,
}

impl Swap<'_> {
    /// Whether `staged` is the old folder already. A plan of journal format 1 may have been applied
    /// without a tag, and has the new folder's `mtime` instead.
    pub fn is_done(&self, mtime: Option<i64>) -> Result<bool> {
        let Self { staged, root } = *self;
        if fs::exists(&self.tag_in(staged)).on("open", staged)? {
            return Ok(true);
        }
        let Some(mtime) = mtime else { return Ok(false) };
        let found = staged.metadata().on("open", staged)?;
        if Stamp::of(&found).mtime == mtime {
            return Ok(false);
        }
        let at_root = fs::optional(root.metadata()).on("open", root)?;
        if at_root.is_some_and(|at_root| Stamp::of(&at_root).mtime == mtime) {
            return Ok(true);
        }
        // Someone has changed the new folder. Only the old one can be older than the staging folder.
        let staging = fs::parent(staged).metadata().on("open", staged)?;
        Ok(Stamp::birth(&found) < Stamp::birth(&staging))
    }

    /// Moves the old folder into the staging folder, with which it is removed later. `parent` is the
    /// folder that holds the root. Gives false if the root is free now, and the staged folder has
    /// yet to be renamed to it.
    pub fn exchange(&self, parent: &OwnedFd) -> Result<bool> {
        let Self { staged, root } = *self;
        let tag = self.tag_in(root);
        if !fs::exists(&tag).on("open", root)? {
            fs::optional(File::create_new(&tag)).on("write to", root)?;
        }
        let name = root.file_name().unwrap_or_default();
        let exchanged = sync_folder(root).and_then(|()| {
            match rustix::fs::renameat_with(CWD, staged, parent, name, RenameFlags::EXCHANGE) {
                Err(Errno::NOENT) => Ok(false),
                // Without the flag there is a moment with no folder, but none with a mixed one.
                Err(Errno::INVAL | Errno::NOSYS) => {
                    let moved = std_fs::rename(root, staged.with_extension("old"));
                    fs::optional(moved).on("replace", root).map(|_| false)
                }
                result => result.on("replace", root).map(|()| true),
            }
        });
        if exchanged.is_err() {
            // The old folder stays in use for now. The replay makes the tag again.
            let _ = std_fs::remove_file(&tag);
        }
        exchanged
    }

    /// The tag is named after the staged folder, whose name is hidden and unique.
    fn tag_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.staged.file_name().unwrap_or_default()).with_added_extension("replaced")
    }
}
