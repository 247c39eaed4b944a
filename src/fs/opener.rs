//! Opens many files of one folder, without having the kernel follow the folder's path for each.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

/// Keeps the folder of the last file open. That folder may be renamed in the meantime, so use an
/// opener for one pass over a list of files.
#[derive(Default)]
pub struct Opener {
    folder: PathBuf,
    /// Opened for the second file of a folder, since it would not pay for one alone.
    handle: Option<OwnedFd>,
}

impl Opener {
    /// As [`super::open_plain`].
    pub fn open(&mut self, path: &Path) -> io::Result<File> {
        let folder = super::parent(path);
        let Some(name) = path.file_name().filter(|_| folder.as_os_str() == self.folder) else {
            *self = Self { folder: folder.to_owned(), handle: None };
            return super::open_plain(path);
        };
        let open_folder =
            || rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let handle = self.handle.take().map_or_else(open_folder, Ok)?;
        Ok(rustix::fs::openat(self.handle.insert(handle), name, super::PLAIN, Mode::empty())?
            .into())
    }
}
