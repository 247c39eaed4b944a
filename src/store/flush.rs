//! Gets files and folders onto the disk, for any number of runs at once.
//!
//! Few are flushed one by one, because `syncfs` also waits for everyone else's data. Many are
//! flushed with one `syncfs`, because that is several times faster.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    thread::{self, JoinHandle},
    time::Instant,
};

use parking_lot::Mutex;
use rustix::io::Errno;

use crate::{
    fault::{OnPath, Result},
    fs,
};

/// Up to this many files and folders are flushed one by one.
const FEW: usize = 24;

/// `syncfs` reports errors only from Linux 5.8.
static SYNCFS_REPORTS: LazyLock<bool> = LazyLock::new(|| {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let mut numbers = release.split(['.', '-']).map(|part| part.parse::<u32>().unwrap_or(0));
    (numbers.next(), numbers.next()) >= (Some(5), Some(8))
});

/// Whether `syncfs` is known to make this file's system durable, and to report a failure. It does
/// not reach a FUSE daemon or a file server, and some versions of ZFS return from it too early.
pub(super) fn honours_syncfs(file: &File) -> bool {
    const KNOWN: [u32; 5] = [
        0xef53,      // ext2, ext3 and ext4
        0x5846_5342, // XFS
        0x9123_683e, // Btrfs
        0xf2f5_2010, // F2FS
        0x0102_1994, // tmpfs, which has no disk to write to
    ];
    *SYNCFS_REPORTS
        && rustix::fs::fstatfs(file).is_ok_and(|found| KNOWN.contains(&(found.f_type as u32)))
}

type Handle = (Arc<File>, Instant);

/// Collects the files and folders that a group of runs has changed, so that the store can flush
/// them together. Once there are so many that `syncfs` will be used, it stops listing the files.
#[derive(Default)]
pub struct Flush {
    files: Vec<PathBuf>,
    folders: BTreeSet<PathBuf>,
    /// The oldest descriptor on each device, as errors reach only those opened before the write.
    handles: BTreeMap<(u32, u32), Handle>,
    /// Some file lies where `syncfs` cannot be trusted.
    needs_fsync: bool,
}

impl Flush {
    /// Their file system must be named with [`Self::file_system`] first.
    pub fn files(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let most = if self.needs_fsync { usize::MAX } else { FEW + 1 };
        self.files.extend(paths.into_iter().take(most.saturating_sub(self.files.len())));
    }

    pub(super) fn folder(&mut self, path: PathBuf) {
        self.folders.insert(path);
    }

    pub(super) fn add_folders_of(&mut self, other: Self) {
        self.folders.extend(other.folders);
    }

    pub(super) fn file_system(&mut self, device: (u32, u32), handle: Option<Handle>) {
        let Some(handle) = handle else {
            self.needs_fsync = true;
            return;
        };
        let oldest = self.handles.entry(device).or_insert_with(|| handle.clone());
        if handle.1 < oldest.1 {
            *oldest = handle;
        }
    }

    /// A failure is final for the files: a second flush would report success over lost data.
    pub(super) fn run(self) -> Result<()> {
        let is_many = self.files.len() + self.folders.len() > FEW;
        if is_many && self.handles.is_empty() && self.files.is_empty() {
            return sync_folders(&self.folders);
        }
        if is_many {
            self.sync_systems()?;
        }
        if is_many && !self.needs_fsync {
            return Ok(());
        }
        let mut has_unreadable = false;
        for file in &self.files {
            match fs::open_plain(file) {
                // A link has no data, and its folder is flushed below.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => {}
                // It has been given to another owner, so only a wider flush can reach it.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    has_unreadable = true
                }
                opened => opened.and_then(|opened| opened.sync_all()).on("flush", file)?,
            }
        }
        if has_unreadable {
            self.sync_systems()?;
            if self.needs_fsync {
                rustix::fs::sync();
            }
        }
        self.folders.iter().try_for_each(|folder| sync_folder(folder))
    }

    fn sync_systems(&self) -> Result<()> {
        let near = self.folders.first().map_or(Path::new("/"), PathBuf::as_path);
        self.handles.values().try_for_each(|(file, _)| rustix::fs::syncfs(file).on("flush", near))
    }
}

/// Gets a large tree on its way to the disk while it is still being written, so that its [`Flush`]
/// finds little left to do. It promises nothing.
#[derive(Default)]
pub(super) struct WriteBack(Mutex<Option<JoinHandle<()>>>);

impl WriteBack {
    /// Does nothing while the previous write-back is still under way.
    pub fn start(&self, folder: &Path) {
        let mut last = self.0.lock();
        if last.as_ref().is_none_or(JoinHandle::is_finished) {
            let folder = folder.to_owned();
            // Each descriptor hears of an error once, so this one hides none from the run's own.
            let sync = move || _ = File::open(folder).map(rustix::fs::syncfs);
            *last = thread::Builder::new().spawn(sync).ok();
        }
    }
}

/// Many folders after renames: one `syncfs` for those on each device that honours it.
fn sync_folders(folders: &BTreeSet<PathBuf>) -> Result<()> {
    let mut synced = BTreeSet::new();
    for path in folders {
        let Some(found) = fs::optional(path.metadata()).on("flush", path)? else { continue };
        if synced.contains(&found.dev()) {
            continue;
        }
        match File::open(path) {
            Ok(folder) if honours_syncfs(&folder) => {
                rustix::fs::syncfs(folder).on("flush", path)?;
                synced.insert(found.dev());
            }
            _ => sync_folder(path)?,
        }
    }
    Ok(())
}

pub(super) fn sync_folder(path: &Path) -> Result<()> {
    match File::open(path).and_then(|folder| folder.sync_all()) {
        Err(error) => match Errno::from_io_error(&error) {
            // A consumer has taken it, or the file system does not flush folders.
            Some(Errno::NOENT | Errno::INVAL | Errno::NOTSUP) => Ok(()),
            // A drop box that may be written and not read can be flushed only with everything else.
            Some(Errno::ACCESS) => {
                rustix::fs::sync();
                Ok(())
            }
            _ => Err(error).on("flush", path),
        },
        Ok(()) => Ok(()),
    }
}
