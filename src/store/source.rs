//! What the agent needs of a place that inputs are dropped in.

use std::{
    fmt,
    fs::{File, Metadata},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use crate::{
    fault::{Code, Fault, Result},
    fs::{Opener, Stamp, Writers},
    meter::Meter,
};

/// A place that inputs are found in and read from. Its [`super::Store`] moves and deletes them.
///
/// One source serves all rules of a process. As with a store, every method takes the absolute path
/// that it is about, so a source for a server can stand beside the local one and be chosen by the
/// start of the path. All methods but [`Self::share`] may block for as long as the place is away.
/// `source_suite.rs` tests this contract on local folders and on servers.
pub trait Source: fmt::Debug + Send + Sync {
    fn features(&self, folder: &Path) -> Features;

    /// The mount or server that `folder` lies on, if it is one that can stop answering. This must
    /// not wait for that share. The folder need not exist.
    fn share(&self, folder: &Path) -> Option<Share>;

    /// Returns once the share has answered. The agent calls it to learn that an idle share hangs.
    fn ping(&self, _share: &Share) {}

    /// Why the share did not answer when it was last asked.
    fn trouble(&self, _share: &Share) -> Option<Fault> {
        None
    }

    /// Fails unless `folder` is a folder, or a link to one.
    fn folder_id(&self, folder: &Path) -> Result<FolderId>;

    /// What lies in `folder`, in any order. A file is left out unless `wants` says yes to its path,
    /// which saves a look at it. A listing is whole, or it fails.
    fn list(
        &self,
        folder: &Path,
        wants: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Item)>>;

    /// What lies at `path` now, exactly as [`Self::list`] would give it. A link is not followed.
    fn look(&self, path: &Path) -> Result<Option<Item>>;

    /// Whether `path` leads to anything, as `require` asks. A link is followed.
    fn exists(&self, path: &Path) -> bool {
        self.look(path).is_ok_and(|found| found.is_some())
    }

    /// Describes a folder, or something that is neither a file nor a folder, in a folder input.
    fn attributes(&self, path: &Path) -> Result<Attributes>;

    /// Whether someone is still writing any of these files, which lie in one folder.
    fn writers(&self, files: &[&Path]) -> Writers;

    /// Fails with [`changed`] unless each file is still this version, and has no writer. All
    /// are local, or all lie on one server.
    fn verify(&self, files: &[(PathBuf, Stamp)]) -> Result<()>;

    /// Opens this version of the file, or fails with [`changed`]. A run may open a file several
    /// times, and reads it at any offset, so a source for a server gives a downloaded copy.
    fn open_with(
        &self,
        opener: &mut Opener,
        file: &Path,
        stamp: &Stamp,
        meter: &Meter,
    ) -> Result<Opened>;

    /// As [`Self::open_with`], for a file that is not one of many.
    fn open(&self, file: &Path, stamp: &Stamp, meter: &Meter) -> Result<Opened> {
        self.open_with(&mut Opener::default(), file, stamp, meter)
    }

    /// Whether [`Self::open`] makes a copy of the file, which stays until [`Self::release`].
    fn keeps_copy_of(&self, _file: &Path) -> bool {
        false
    }

    /// Where the copy of this version lies, if the file itself is gone.
    fn only_copy(&self, _file: &Path, _stamp: &Stamp) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    /// Removes the copy of this version, unless it is the only one and has not been delivered.
    fn release(&self, _file: &Path, _stamp: &Stamp, _is_delivered: bool) -> Result<()> {
        Ok(())
    }

    /// The stamp of the regular file at `path`, if there is one.
    fn stamp(&self, path: &Path) -> Result<Option<Stamp>> {
        Ok(self.look(path)?.and_then(Item::stamp))
    }
}

/// A file of an input that is open for reading.
#[derive(Debug)]
pub struct Opened {
    pub file: File,
    pub metadata: Metadata,
}

/// What a source can do in one folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    pub events: Events,
    /// A file is whole as soon as it is listed, as an S3 object is, so it need not settle.
    pub is_whole_when_listed: bool,
}

/// Which changes in a folder inotify reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Events {
    All,
    /// Only those that this machine makes, as on a mounted share.
    Some,
    None,
}

/// A mount or server that may stop answering.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    /// The mount point, or the URL of the server.
    pub name: PathBuf,
    /// It is mounted when it is used and unmounted when it is idle, so it should be left idle.
    pub is_automounted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    File(Stamp),
    Folder,
    /// A link, or anything else that is neither a file nor a folder.
    Other,
}

/// A source leaves out what it cannot tell.
#[derive(Clone, Debug, Default)]
pub struct Attributes {
    /// The permission bits.
    pub mode: Option<u32>,
    pub mtime: Option<Timestamp>,
    /// Where it leads, if it is a link.
    pub link: Option<PathBuf>,
}

/// Changes when another folder takes a folder's path. A source that cannot tell gives the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FolderId {
    pub device: u64,
    pub inode: u64,
}

impl Item {
    pub fn stamp(self) -> Option<Stamp> {
        if let Self::File(stamp) = self { Some(stamp) } else { None }
    }
}

pub fn changed(path: &Path) -> Fault {
    let cause = format!("{} changed during its run", path.display());
    Fault::new(Code::Changed, cause, "it is tried again when it has settled")
}
