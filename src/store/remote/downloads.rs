//! The copies in `state-dir` of inputs that lie on servers.
//!
//! Some servers delete a file once it is read. So a copy is on disk before the server learns that
//! the download has ended, and it stands in for the file until its run has ended. A copy counts only
//! while the journal has a record of it, since another agent may be the one that ends that run.

use std::{
    collections::HashSet,
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{ledger, store::Remote};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, HIDDEN, Stamp},
    meter::Meter,
    store::{flush::sync_folder, style::OWNER},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// The server had the file when it was last asked.
    Cached,
    /// The server no longer has the file. The copy is the input, even if another file takes its name.
    Only,
    /// As `Only`, after a run that did not deliver it. Another file of its name comes first.
    Undelivered,
    /// The move of the input has begun.
    Leaving,
}

/// The record of one version of a file. It is stored as JSON, so a change here needs a new format version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Download {
    #[serde(with = "fs::text")]
    pub path: PathBuf,
    pub stamp: Stamp,
    pub state: State,
}

/// The copies that some thread is making or removing.
#[derive(Default)]
pub struct Busy {
    names: Mutex<HashSet<String>>,
    freed: Condvar,
}

struct Turn<'a>(&'a Busy, &'a str);

impl Busy {
    fn wait_for<'a>(&'a self, name: &'a str) -> Turn<'a> {
        let mut names = self.names.lock();
        while !names.insert(name.to_owned()) {
            self.freed.wait(&mut names);
        }
        Turn(self, name)
    }

    fn try_for<'a>(&'a self, name: &'a str) -> Option<Turn<'a>> {
        let is_free = self.names.lock().insert(name.to_owned());
        is_free.then(|| Turn(self, name))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.names.lock().remove(self.1);
        self.0.freed.notify_all();
    }
}

/// The name of a version's record, and of the folder that holds its copy.
fn name(path: &Path, stamp: &Stamp) -> String {
    let version = format!("{} {} {} {}", stamp.size, stamp.mtime, stamp.inode, fs::text::of(path));
    format!("{:032x}", xxh3_128(version.as_bytes()))
}

impl Remote {
    fn downloads_home(&self) -> PathBuf {
        self.home().join("downloads")
    }

    /// Where the copy of this version lies, if there is one.
    pub(super) fn copy_path(&self, path: &Path, stamp: &Stamp) -> PathBuf {
        let own = path.file_name().filter(|name| name.len() <= libc::NAME_MAX as usize);
        self.downloads_home().join(name(path, stamp)).join(own.unwrap_or("file".as_ref()))
    }

    pub(super) fn has_copy(&self, path: &Path, stamp: &Stamp) -> Result<bool> {
        let copy = self.copy_path(path, stamp);
        fs::exists(&copy).on("open", &copy)
    }

    pub(super) fn download_state(&self, path: &Path, stamp: &Stamp) -> Result<Option<State>> {
        let record = self.ledger.download(&name(path, stamp))?;
        record.map(|text| ledger::parse::<Download>(&text).map(|found| found.state)).transpose()
    }

    /// Changes the state of a record, if it still is `old`.
    pub(super) fn note_download(
        &self,
        path: &Path,
        stamp: &Stamp,
        old: State,
        new: State,
    ) -> Result<()> {
        let text = |state| ledger::text(&Download { path: path.to_owned(), stamp: *stamp, state });
        self.ledger.swap_download(&name(path, stamp), &text(old)?, &text(new)?)
    }

    /// Gives the copy of this version, and downloads it if need be. `None` if the server does not have it.
    pub(super) fn fetch(
        &self,
        path: &Path,
        stamp: &Stamp,
        meter: &Meter,
    ) -> Result<Option<PathBuf>> {
        let (name, copy) = (name(path, stamp), self.copy_path(path, stamp));
        let _turn = self.busy.wait_for(&name);
        let is_on_record = self.ledger.download(&name)?.is_some();
        if (is_on_record || self.is_dry_run()) && self.has_copy(path, stamp)? {
            return Ok(Some(copy));
        }
        if !self.may_download() {
            let cause = format!("a real run would download {}", path.display());
            return Err(Fault::new(
                Code::Unavailable,
                cause,
                "`--dry-run --run-commands` does that too",
            ));
        }
        let server = &self.location(path)?.server;
        let Some(found) = server.look_up(path)?.filter(|found| found.stamp == *stamp) else {
            return Ok(None);
        };
        meter.stored(stamp.size)?;
        let folder = fs::parent(&copy);
        fs::optional(std::fs::remove_dir_all(folder)).on("remove", folder)?;
        DirBuilder::new().recursive(true).mode(OWNER).create(folder).on("create", folder)?;
        meter.within_free_space(
            fs::free_space(folder).on("open", folder)?.saturating_sub(stamp.size),
            folder,
        )?;
        let record = Download { path: path.to_owned(), stamp: *stamp, state: State::Cached };
        self.ledger.add_download(&name, path, &ledger::text(&record)?)?;

        // Outputs take their mode from this one.
        let mode = if found.is_private { 0o660 } else { 0o666 };
        let partial = folder.join(format!("{HIDDEN}partial"));
        let file = File::options().write(true).create_new(true).mode(mode).open(&partial);
        let file = file.on("create", &partial)?;
        let mut out = NewCopy {
            file,
            length: 0,
            write_behind: fs::WriteBehind::default(),
            partial: &partial,
            whole: &copy,
            stamp,
        };
        let downloaded = server.download(path, stamp, &mut out, meter);
        // A whole copy stays even if the connection broke at the end.
        if !is_on_record && !self.has_copy(path, stamp)? {
            self.remove_download(&name)?;
        }
        Ok(downloaded?.then_some(copy))
    }

    /// Removes the copy of this version, and its record.
    pub(super) fn forget_download(&self, path: &Path, stamp: &Stamp) -> Result<()> {
        let name = name(path, stamp);
        // A download that is under way ends by itself, when it finds that the file has changed.
        self.busy
            .try_for(&name)
            .map_or_else(|| self.ledger.forget_download(&name), |_turn| self.remove_download(&name))
    }

    fn remove_download(&self, name: &str) -> Result<()> {
        self.ledger.forget_download(name)?;
        let folder = self.downloads_home().join(name);
        fs::optional(std::fs::remove_dir_all(&folder)).map(drop).on("remove", &folder)
    }

    /// Removes the copies that have no record.
    pub(super) fn sweep_downloads(&self) -> Result<()> {
        let home = self.downloads_home();
        for entry in fs::optional(home.read_dir()).on("list", &home)?.into_iter().flatten() {
            let name = entry.on("list", &home)?.file_name().to_string_lossy().into_owned();
            if let Some(_turn) = self.busy.try_for(&name)
                && self.ledger.download(&name)?.is_none()
            {
                self.remove_download(&name)?;
            }
        }
        Ok(())
    }
}

/// A copy that is being downloaded. Flushing it makes it durable, and gives it its name.
struct NewCopy<'a> {
    file: File,
    length: u64,
    write_behind: fs::WriteBehind,
    partial: &'a Path,
    whole: &'a Path,
    stamp: &'a Stamp,
}

impl Write for NewCopy<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes).on("write", self.partial)?;
        self.length += count as u64;
        self.write_behind.follow(&self.file, self.length);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Ok(mtime) = self.stamp.modified().try_into() {
            self.file.set_modified(mtime).on("set the time of", self.partial)?;
        }
        self.file.sync_all().on("flush", self.partial)?;
        std::fs::rename(self.partial, self.whole).on("create", self.whole)?;
        // Its own folder, that of all downloads, and `state-dir`.
        Ok(self.whole.ancestors().skip(1).take(3).try_for_each(sync_folder)?)
    }
}
