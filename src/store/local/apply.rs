//! Carries out the renames of a plan. A rename whose source is gone has been done before, provided
//! that the staging folder's sentinel exists, which the caller checks.

use std::{
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::{
    fs::{AtFlags, CWD, FileType},
    io::Errno,
};

use super::{folders::open_folder, shared_folders::check_made_since, swap::Swap};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs, parallel,
    store::{Applied, Flush, FolderMode, How, Late, Move, names, traits::IsSuperseded},
};

/// A rename that replaces a file waits for the disk, and any rename on a share for its server. So
/// several threads make them, each a batch at a time.
const THREADS: usize = 4;
const BATCH: usize = 256;

/// Makes one batch of moves, and notes where their outcome differs from the plan.
struct Mover<'a> {
    flush: Flush,
    replay: Option<IsSuperseded<'a>>,
    applied: Applied,
}

/// A `replay` is asked before anything is put in the place of an existing file.
pub fn apply_all(
    moves: &[Move],
    flush: &mut Flush,
    replay: Option<IsSuperseded<'_>>,
) -> Result<Applied> {
    let has_missing = AtomicBool::new(false);
    let apply = |moves: &&[Move]| {
        let mut mover = Mover { flush: Flush::default(), replay, applied: Applied::default() };
        for group in moves.chunk_by(|a, b| a.to.parent() == b.to.parent()) {
            let mut folder = None;
            mover.flush.folder(fs::parent(&group[0].to).to_owned());
            for step in group.iter().take_while(|_| replay.is_some() || !has_missing.load(Relaxed))
            {
                mover.apply(step, &mut folder)?;
                has_missing.fetch_or(mover.applied.has_missing, Relaxed);
            }
        }
        Ok((mover.flush, mover.applied.changes))
    };
    let mut changes = Vec::new();
    for (changed, own) in parallel::map(THREADS, &Vec::from_iter(moves.chunks(BATCH)), apply)? {
        flush.add_folders_of(changed);
        changes.extend(own);
    }
    Ok(Applied { changes, has_missing: has_missing.into_inner() })
}

/// Removes the files that this move will replace, unless the move has been made.
pub fn clear_target(step: &Move) -> Result<()> {
    let Move { from, to, how, .. } = step;
    if !matches!(how, How::Replace | How::Create(Late::Replace)) {
        return Ok(());
    }
    let Some(staged) = fs::optional(from.symlink_metadata()).on("open", from)? else {
        return Ok(());
    };
    if !staged.is_dir() {
        return fs::optional(std::fs::remove_file(to)).map(drop).on("remove", to);
    }
    // The marker's folder was missing when the plan was made, and another run may have made it since.
    from.read_dir().on("list", from)?.try_for_each(|entry| {
        let name = entry.on("list", from)?.file_name();
        clear_target(&Move { from: from.join(&name), to: to.join(&name), ..step.clone() })
    })
}

fn late(step: &Move) -> Late {
    if let How::Create(late) = step.how { late } else { Late::Yield }
}

impl Mover<'_> {
    fn is_superseded(&self, path: &Path) -> Result<bool> {
        self.replay.map_or(Ok(false), |is_superseded| is_superseded(path))
    }

    /// `folder` is the target's folder, once it has been opened.
    fn apply(&mut self, step: &Move, folder: &mut Option<OwnedFd>) -> Result<()> {
        let inode = |path: &Path| {
            let found = fs::optional(path.symlink_metadata()).on("open", path)?;
            Result::<_>::Ok(found.map(|found| found.ino()))
        };
        let is_done = || inode(&step.from).map(|inode| inode.is_none());
        let (mut tries, mut staged) = (0, None);
        loop {
            // Nothing is made, or backed up, for a move that has been done.
            if folder.is_none() || !matches!(step.how, How::Create(_)) {
                let Some(found) = inode(&step.from)? else {
                    // NFS may report failure for a rename that happened. Then the file has its name.
                    let is_ours = |at_target| staged.is_none_or(|staged| staged == at_target);
                    self.applied.has_missing |=
                        tries == 0 || !inode(&step.to)?.is_some_and(is_ours);
                    return Ok(());
                };
                staged = Some(found);
            }
            let open = match folder.take() {
                Some(open) => open,
                None => open_folder(
                    fs::parent(&step.to),
                    step.trusted,
                    FolderMode::default(),
                    &mut self.flush,
                )?,
            };
            tries += 1;
            match self.rename(step, &open) {
                // A consumer may have removed the folder, or the staged file may be gone.
                Err(_) if tries < 3 && (is_done()? || !fs::parent(&step.to).exists()) => {}
                result => {
                    *folder = Some(open);
                    return result;
                }
            }
        }
    }

    fn rename(&mut self, step: &Move, folder: &OwnedFd) -> Result<()> {
        let Move { from, to, how, .. } = step;
        let swap = Swap { staged: from, root: to };
        if let How::Swap { mtime } = how
            && swap.is_done(*mtime)?
        {
            return Ok(());
        }
        if !matches!(how, How::Create(_)) && self.is_superseded(to)? {
            self.applied.changes.push((to.clone(), None));
            return Ok(());
        }
        match how {
            How::Create(_) => self.create(step, folder),
            How::Replace => match rustix::fs::renameat(CWD, from, folder, name(to)) {
                Err(Errno::ISDIR) => self.create(step, folder),
                Err(error @ (Errno::ACCESS | Errno::BUSY)) => Err(maybe_in_use(to, error)),
                result => result.on("publish", to),
            },
            How::Backup { to: backup } => {
                if fs::exists(to).on("open", to)? {
                    rename_free(to, folder, backup, |number| names::backup(to, number))?;
                }
                self.create(step, folder)
            }
            How::Swap { .. } if swap.exchange(folder)? => Ok(()),
            How::Swap { .. } => self.create(step, folder),
        }
    }

    fn create(&mut self, step: &Move, folder: &OwnedFd) -> Result<()> {
        let Move { from, to, trusted, .. } = step;
        match fs::rename_new(from, folder, name(to)) {
            Err(Errno::EXIST | Errno::NOTEMPTY) => {}
            result => return result.on("publish", to),
        }
        let follow = to.components().count() <= *trusted;
        let flags = if follow { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        let found = fs::optional(rustix::fs::statat(folder, name(to), flags)).on("open", to)?;
        let is_folder = found.is_some_and(|found| FileType::from_raw_mode(found.st_mode).is_dir());
        let staged = from.symlink_metadata().on("open", from)?;
        let is_tree = staged.is_dir();
        if is_tree && is_folder {
            check_made_since(to, Some(staged.uid()))?;
            return self.merge(step);
        }
        let used = match late(step) {
            Late::Replace if !is_folder && !is_tree => {
                return rustix::fs::renameat(CWD, from, folder, name(to)).on("publish", to);
            }
            Late::Yield if self.is_superseded(to)? => None,
            _ => Some(rename_free(from, folder, to, |number| names::numbered(to, number))?),
        };
        self.applied.changes.push((to.clone(), used));
        Ok(())
    }

    fn merge(&mut self, step: &Move) -> Result<()> {
        let Move { from, to, trusted, .. } = step;
        let names = from.read_dir().on("list", from)?.map(|entry| entry.map(|e| e.file_name()));
        let mut folder = None;
        self.flush.folder(to.clone());
        for name in names.collect::<Result<Vec<_>, _>>().on("list", from)? {
            let (from, to) = (from.join(&name), to.join(&name));
            let how = How::Create(late(step));
            self.apply(&Move { from, to, trusted: *trusted, how }, &mut folder)?;
        }
        Ok(())
    }
}

/// The plan has found the folder writable. A Windows share refuses to replace a file that is open.
fn maybe_in_use(path: &Path, error: Errno) -> Fault {
    Fault::new(
        Code::Unavailable,
        format!(
            "cannot replace {}, which may be in use: {}",
            path.display(),
            std::io::Error::from(error)
        ),
        "close it in the program that has it open, or give the user that runs dropwright access to it",
    )
}

fn name(path: &Path) -> &Path {
    path.file_name().map_or(path, Path::new)
}

/// Renames to `to` in `folder` or, if that is taken, to the first free `other` name. Gives the path used.
pub(super) fn rename_free(
    from: &Path,
    folder: &OwnedFd,
    to: &Path,
    other: impl Fn(u64) -> PathBuf,
) -> Result<PathBuf> {
    try_rename_free(from, folder, to, other)?.on("move a file to", to)
}

/// As [`rename_free`], with the rename's own error left for the caller to look at.
pub(super) fn try_rename_free(
    from: &Path,
    folder: &OwnedFd,
    to: &Path,
    other: impl Fn(u64) -> PathBuf,
) -> Result<Result<PathBuf, Errno>> {
    let mut path = to.to_owned();
    for _ in 0..100 {
        match fs::rename_new(from, folder, name(&path)) {
            Err(Errno::EXIST | Errno::NOTEMPTY) => {
                path = names::first_free(&other, |path| fs::exists(path).on("open", path))?;
            }
            result => return Ok(result.map(|()| path)),
        }
    }
    Ok(Err(Errno::EXIST))
}
