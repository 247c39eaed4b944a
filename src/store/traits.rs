//! What the commit needs of a place that holds files.
//!
//! Every method takes the absolute path that it is about, so a store for a server can stand beside
//! the local one and be chosen by the start of the path. Staged files are always local files: such
//! a store sends them to its server before they are flushed.

use std::{
    collections::{HashMap, HashSet},
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    flush::Flush,
    moves::{Applied, Disposal, Identity, Move, StagingFolder},
    style::Style,
    transaction::Transaction,
};
use crate::{
    entry::Spool,
    fault::{Fault, Result},
    fs::Stamp,
    meter::Meter,
};

/// Gives the staging folders that stored plans still need.
pub type Needed<'a> = &'a dyn Fn() -> Result<HashSet<PathBuf>>;

/// Tells whether a later input of the rule has published at this path.
pub type IsSuperseded<'a> = &'a (dyn Fn(&Path) -> Result<bool> + Sync);

/// What was found at some paths. `None` says that nothing lies there.
pub type Seen = HashMap<PathBuf, Option<Found>>;

/// Each file as its staged folder and its name.
pub type StagedFiles<'a, 'f> = &'a mut dyn Iterator<Item = (&'f Path, &'f std::ffi::OsStr)>;

/// A place that runs publish to and move inputs to.
///
/// One store serves all runs of a process. Each attempt at a run gets a [`Staging`] from it. All
/// that happens after the decision takes only the stored plan, so that another process can do it.
/// `suite.rs` tests this contract on local folders and on servers.
pub trait Store: Send + Sync {
    /// Begins the staging of one attempt. Nothing is made until the first file is added.
    fn stage(&self, style: &Arc<Style>, meter: &Arc<Meter>) -> Box<dyn Staging>;

    /// What lies at `path` now. A link is not followed.
    fn look_up(&self, path: &Path) -> Result<Option<Found>>;

    /// Looks at the targets of a whole group at once, where that saves round trips. It may leave any out.
    fn look_ahead(&self, _paths: &mut dyn Iterator<Item = &Path>) -> Seen {
        Seen::new()
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Read>>;

    /// Reads the file at `path`, if there is one, so that a [`Disposal`] knows it again.
    fn identify(&self, path: &Path, meter: &Meter) -> Result<Option<Identity>>;

    /// Fails if `path`, which need not exist, belongs on a share that is away.
    fn check_available(&self, path: &Path) -> Result<()>;

    /// Fails if a file is in the way of `folder`, or a link below its first `trusted` components,
    /// or if another user has laid the way to it.
    fn check_folder(&self, folder: &Path, trusted: usize, style: &Style) -> Result<()>;

    /// Fails if the folder that an input lies in belongs on a share that is away.
    fn check_input_folder(&self, folder: &Path) -> Result<()>;

    /// From now on, remembers the shares at these folders, so that each is missed when it goes away.
    fn watch_shares(&self, _folders: &[&Path]) -> Result<()> {
        Ok(())
    }

    /// Makes these files and renames survive a power cut.
    fn flush(&self, flush: Flush) -> Result<()>;

    /// Publishes work that is no file.
    fn commit(&self, transaction: Box<dyn Transaction>) -> Result<()> {
        transaction.publish()
    }

    /// Removes the files that the move of a marker will replace, unless the move has been made.
    fn clear_target(&self, step: &Move) -> Result<()>;

    /// Makes the moves, in any order, and adds them to `flush`. A first attempt stops at a staged file
    /// that is missing. A `replay` passes over it, and asks before it replaces anything.
    fn publish(
        &self,
        moves: &[Move],
        replay: Option<IsSuperseded<'_>>,
        flush: &mut Flush,
    ) -> Result<Applied>;

    /// Tells what it means that a staged file of this folder is missing.
    fn sentinel(&self, staging: &StagingFolder) -> Result<Sentinel>;

    /// Counts the files of these moves that are still staged, if publishing uses them up.
    fn count_staged(&self, moves: &[Move]) -> Result<usize>;

    /// Removes a staging folder that an ended run has left.
    fn remove_staging(&self, staging: &StagingFolder) -> Result<()>;

    /// Removes the staging folders that the ended process `session` has left in `folder`, except
    /// those that are `needed`. Gives whether none is left.
    fn sweep(&self, folder: &Path, session: &str, needed: Needed<'_>) -> Result<bool>;

    /// Removes the staging folders that faults of this process have left, except those that are `needed`.
    fn sweep_own(&self, needed: Needed<'_>) -> Result<()>;

    /// Moves or deletes an input, if it is still the file that was read. Gives where it was moved to.
    fn dispose(
        &self,
        disposal: &Disposal,
        is_replay: bool,
        meter: &Meter,
        flush: &mut Flush,
    ) -> Result<Option<PathBuf>>;

    /// Whether the file no longer lies where it was dropped, because its disposal has begun.
    fn has_left(&self, disposal: &Disposal, meter: &Meter) -> Result<bool>;

    /// Brings a moved input back to where it was dropped.
    fn move_back(&self, from: &Path, to: &Path) -> Result<()>;

    /// Deletes a file, unless it is gone already.
    fn delete(&self, path: &Path) -> Result<()>;

    /// Removes a folder if it is empty. Gives whether it is gone.
    fn remove_empty_folder(&self, folder: &Path) -> Result<bool>;
}

/// The files of one attempt at a run, until they are published. Dropping it removes them.
///
/// Wherever a method takes `trusted`, that many leading components of the path come from the
/// configuration and may be links. No link below them is followed.
pub trait Staging: Send {
    /// Sets the style of the folders that are added from now on. It may follow their input.
    fn use_style(&mut self, _style: &Arc<Style>) {}

    /// A scratch file near `root`, which can become a staged file without being copied.
    fn spool(&mut self, root: &Path) -> Result<Spool>;

    /// Says that the run replaces the folder `root` whole, so what is in it now does not count.
    fn replace_folder(&mut self, root: &Path);

    /// Gives the local folder in which the files for `folder` are to be written.
    fn add_folder(&mut self, phase: Phase, folder: &Path, trusted: usize) -> Result<PathBuf>;

    /// Starts writing what is staged so far to the disk, so that the flush finds little left to do.
    fn write_back(&self);

    /// Says that nothing more is written for this phase.
    fn seal(&mut self, phase: Phase) -> Result<()>;

    /// Hands it what [`Store::look_ahead`] has found since the run's names were reserved.
    fn use_seen(&mut self, _seen: &Arc<Seen>) {}

    /// A look at the targets of this phase.
    fn survey(&self, phase: Phase) -> Box<dyn Survey + '_>;

    /// Sends the files of these moves to their servers, where nobody sees them yet.
    fn send(&self, _moves: &[&Move]) -> Result<()> {
        Ok(())
    }

    /// Adds the staging folders to a flush. The caller adds the staged files after them.
    fn add_to(&self, flush: &mut Flush);

    /// Fails if someone has removed one of these staged files, or a staging folder.
    fn check_complete(&self, files: StagedFiles<'_, '_>) -> Result<()>;

    /// The staging folders, as a plan names them.
    fn folders(&self) -> Result<Vec<StagingFolder>>;

    /// The folder with the least free space, among those that the run writes to.
    fn fullest(&self) -> Option<PathBuf>;

    /// Removes everything that was staged. The staging can then be used afresh.
    fn discard(&mut self);

    /// Leaves the staged files where they are, because a stored plan needs them or may need them.
    fn keep(self: Box<Self>);
}

/// What lies at the targets of a staging, as the planner asks for it. Each folder is looked at once.
pub trait Survey {
    /// What lies at `path`. A file in the way of its folder is a fault.
    fn look_up(&mut self, path: &Path, trusted: usize) -> Result<Option<Found>>;

    /// `path`, with each name below the root in the letter case that it has at the target.
    fn respell(&mut self, path: &Path, trusted: usize) -> Result<PathBuf>;

    /// Whether a staged file or link has the same content as what lies at `path`.
    fn has_same_content(&self, staged: &Path, path: &Path) -> Result<bool>;

    /// The time of the content of the file that was `found` at `path`.
    fn modified(&self, _path: &Path, found: &Found) -> Result<Timestamp> {
        Ok(found.stamp.modified())
    }

    /// Closes a staged file to other users, because they could not read the one that it replaces.
    fn make_private(&self, _staged: &Path) -> Result<()> {
        Ok(())
    }

    /// Fails if nothing can be published into `folder`.
    fn check_writable(&mut self, folder: &Path) -> Result<()>;

    /// The highest folder on the way to `folder` that is missing, if one move can bring it whole.
    fn new_folder(&mut self, folder: &Path, trusted: usize) -> Result<Option<NewFolder>>;

    /// When the staged folder that replaces `root` was made, where the store can tell.
    fn new_root_birth(&self, root: &Path) -> Result<Option<i64>>;

    /// The folder that lies at a root which the run replaces. Fails if it cannot be swapped.
    fn old_root(&mut self, root: &Path) -> Result<Option<OldRoot>>;

    /// The move that swaps `root` for its staged folder. From here on the root counts as empty.
    fn swap(&mut self, root: &Path) -> Result<Move>;
}

/// The files of a run appear in this order, and each phase is on disk before the next begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Outputs,
    /// Result tables and error files.
    Reports,
    Markers,
}

#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub kind: Kind,
    pub stamp: Stamp,
    /// Users who are neither its owner nor in its group cannot read it.
    pub is_private: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// A link, or anything else that is neither a file nor a folder.
    Other,
}

pub struct NewFolder {
    pub staged: PathBuf,
    pub to: PathBuf,
}

pub struct OldRoot {
    pub birth: Option<i64>,
    pub is_empty: bool,
}

/// The state of the file that stays in a staging folder until its run has ended.
pub enum Sentinel {
    /// The staging folder is intact, so a staged file that is missing has been published.
    Present,
    /// Someone has removed the staging folder.
    Removed,
    /// The place that holds the staging folder is away, so nothing can be told.
    Away(Fault),
}
