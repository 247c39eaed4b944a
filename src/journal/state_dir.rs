//! The folder of a SQLite journal: making it, locking it, and noticing that it is gone.

use std::{
    fs::{self as std_fs, DirBuilder, File, Metadata, Permissions, TryLockError},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs,
};

pub const JOURNAL: &str = "journal.sqlite";
const LOCK: &str = "agent.lock";

/// Held by the one agent of a `state-dir`. It is a file of its own: closing any descriptor of the
/// database would drop SQLite's locks.
pub struct Lock {
    file: File,
    opened: OpenedFile,
}

impl Lock {
    /// `None` if another agent holds it.
    pub fn take(state_dir: &Path) -> Result<Option<Self>> {
        make(state_dir)?;
        let path = state_dir.join(LOCK);
        let file = File::options().append(true).create(true).open(&path).on("open", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file, opened: OpenedFile::at(path)? })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).on("lock", &path),
        }
    }

    /// Fails if the file is gone, so that a second agent could take a lock of its own.
    pub fn check(&self) -> Result<()> {
        self.opened.check()
    }
}

/// The end of the process is not enough: a thread that hangs on a mount keeps its files open.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// A file that this process keeps open. Writes to it succeed even after it has been deleted, so only
/// a look at its path shows that they are lost.
pub struct OpenedFile {
    path: PathBuf,
    found: Metadata,
}

impl OpenedFile {
    pub fn at(path: PathBuf) -> Result<Self> {
        Ok(Self { found: path.metadata().on("open", &path)?, path })
    }

    pub fn is(&self, other: &Metadata) -> bool {
        (other.dev(), other.ino()) == (self.found.dev(), self.found.ino())
    }

    pub fn check(&self) -> Result<()> {
        let what = match fs::optional(self.path.metadata()) {
            Ok(None) => "deleted or moved",
            Ok(Some(now)) if !self.is(&now) => "replaced",
            Ok(Some(now)) if now.len() == 0 && self.found.len() > 0 => "emptied",
            // Any other error shows when the file is used.
            Ok(Some(_)) | Err(_) => return Ok(()),
        };
        let cause = format!("{} was {what} while this agent was using it", self.path.display());
        let remedy = "put `state-dir` back or restore the journal before the next start, or kept inputs are delivered again";
        Err(Fault::new(Code::Unavailable, cause, remedy))
    }
}

/// Makes the folder, closed to other users. It is flushed, or a power cut could lose the journal with it.
pub fn make(state_dir: &Path) -> Result<()> {
    let missing: Vec<&Path> = state_dir.ancestors().take_while(|path| !path.exists()).collect();
    if missing.is_empty() {
        return close_to_others(state_dir).on("open", state_dir);
    }
    std_fs::create_dir_all(fs::parent(state_dir)).on("create", state_dir)?;
    DirBuilder::new().recursive(true).mode(0o700).create(state_dir).on("create", state_dir)?;
    missing.into_iter().map(fs::parent).try_for_each(flush_folder)
}

pub fn flush_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).on("flush", folder)
}

/// Closes a folder that everyone may enter. If it also holds other things, which other users may
/// need, only the journal's files are closed.
fn close_to_others(state_dir: &Path) -> std::io::Result<()> {
    // Only the owner can change a mode, and a user who is not the owner relies on it as it is.
    let close = |path: &Path| {
        let mode = path.metadata().map_or(0, |found| found.mode());
        if mode & 0o007 != 0 {
            let _ = std_fs::set_permissions(path, Permissions::from_mode(mode & !0o077));
        }
    };
    if state_dir.metadata()?.mode() & 0o007 == 0 {
        return Ok(());
    }
    let mut holds_other_things = false;
    for entry in state_dir.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        match name.to_string_lossy().starts_with(JOURNAL) || name == LOCK || name == "token" {
            true => close(&entry.path()),
            false => holds_other_things = true,
        }
    }
    if !holds_other_things {
        close(state_dir);
    }
    Ok(())
}
