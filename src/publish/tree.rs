//! The files of a run that are published together: the name each will have, and where it is staged.

use std::{
    collections::HashMap,
    fs as std_fs,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Destination, Flush, Overwrite, Staging, TargetNames, names,
    survey::{Survey, in_the_way},
};
use crate::{
    entry::Spool,
    fault::{Code, Fault, OnPath, Result},
    fs,
};

/// Write-back is started each time that a tree has grown by this many files.
const WRITE_BACK: usize = 2048;

#[derive(Default)]
pub struct Tree {
    /// Outputs, as opposed to what is written about them. Only outputs insist on `staging-dir`.
    pub(super) holds_outputs: bool,
    pub(super) files: Vec<Output>,
    pub(super) folders: HashMap<PathBuf, Folder>,
    /// Folders that are wanted even if they stay empty, with the number of trusted components.
    pub(super) wanted_folders: Vec<(PathBuf, usize)>,
    /// For each name that a file has, the last number that a namesake got.
    taken: HashMap<PathBuf, u64>,
    /// Under `target-names = "windows"`, the first spelling of each folded path.
    spellings: HashMap<String, PathBuf>,
    survey: Survey,
}

pub(super) struct Output {
    pub path: PathBuf,
    /// The name that it wanted, if another entry of the run had that.
    pub wanted: Option<PathBuf>,
    pub trusted: usize,
    pub overwrite: Overwrite,
    pub withdrawn: bool,
    /// Of its entry. The staged file has another under `mtime = "now"`.
    pub mtime: Timestamp,
}

pub(super) struct Folder {
    pub staged: PathBuf,
    /// It did not exist, so the staged folder itself can be published.
    pub is_new: bool,
}

impl Tree {
    pub fn of_outputs() -> Self {
        Self { holds_outputs: true, ..Self::default() }
    }

    /// Makes room for a file. Gives its number, and the path at which to write it.
    pub fn add(
        &mut self,
        staging: &mut Staging,
        to: &Destination,
        overwrite: Overwrite,
    ) -> Result<(usize, PathBuf)> {
        staging.meter.within_entries(self.files.len() as u64 + 1)?;
        let mut path = self.spell(staging, to, overwrite)?;
        let mut wanted = None;
        if self.taken.contains_key(&path) {
            if overwrite != Overwrite::Rename {
                return Err(two_for_one(&path));
            }
            let numbered = self.next_numbered(&path);
            wanted = Some(std::mem::replace(&mut path, numbered));
        }
        if self.folders.contains_key(&path) {
            return Err(in_the_way(&path, "folder", "file"));
        }
        let trusted = to.trusted();
        let folder = self.folder(staging, fs::parent(&path), trusted)?;
        let staged = folder.join(path.file_name().unwrap_or_default());
        self.taken.insert(path.clone(), 0);
        let mtime = Timestamp::UNIX_EPOCH;
        self.files.push(Output { path, wanted, trusted, overwrite, withdrawn: false, mtime });
        if self.files.len().is_multiple_of(WRITE_BACK) {
            staging.write_back();
        }
        Ok((self.files.len() - 1, staged))
    }

    pub fn note_mtime(&mut self, index: usize, mtime: Timestamp) {
        self.files[index].mtime = mtime;
    }

    /// Adds a small file about the run, and has `write` fill it.
    pub fn write(
        &mut self,
        staging: &mut Staging,
        to: &Destination,
        overwrite: Overwrite,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<()> {
        let (index, path) = self.add(staging, to, overwrite)?;
        // With a meter of its own: the run's limits are on what its input yields.
        let written =
            Spool::create(path.clone(), 0o666, false, Arc::default()).and_then(|mut spool| {
                write(&mut spool)?;
                let file = spool.keep()?;
                staging.style.finish_file(&file, &path, Timestamp::now())?;
                fs::close(file).on("write", &path)
            });
        self.files[index].withdrawn = written.is_err();
        written
    }

    pub fn add_folder(
        &mut self,
        staging: &mut Staging,
        to: &Destination,
        overwrite: Overwrite,
    ) -> Result<()> {
        let path = self.spell(staging, to, overwrite)?;
        self.folder(staging, &path, to.trusted())?;
        self.wanted_folders.push((path, to.trusted()));
        Ok(())
    }

    /// Takes back a file that has been written.
    pub fn withdraw(&mut self, index: usize) -> Result<()> {
        let staged = self.staged(&self.files[index].path);
        self.files[index].withdrawn = true;
        self.taken.remove(&self.files[index].path);
        std_fs::remove_file(&staged).on("remove", &staged)
    }

    pub fn is_empty(&self) -> bool {
        self.live().next().is_none() && self.wanted_folders.is_empty()
    }

    pub fn len(&self) -> usize {
        self.files.len()
    }

    /// Every name that the run wants, to be reserved against other runs.
    pub fn wants(&self) -> impl Iterator<Item = &Path> {
        self.live().map(|file| file.wanted.as_deref().unwrap_or(&file.path))
    }

    /// Gives new folders their mode and owner, now that nothing more is written into them.
    pub fn finish(&self, staging: &Staging) -> Result<()> {
        if self.files.len() >= WRITE_BACK {
            staging.write_back();
        }
        let mut new: Vec<&Folder> = self.folders.values().filter(|folder| folder.is_new).collect();
        // The deepest first, while the way to them is still open.
        new.sort_by_key(|folder| std::cmp::Reverse(folder.staged.as_os_str().len()));
        new.into_iter().try_for_each(|folder| staging.style.finish_folder(&folder.staged))
    }

    pub fn flush_with(&self, flush: &mut Flush) {
        self.live().for_each(|file| flush.file(self.staged(&file.path)));
        self.folders.values().for_each(|folder| flush.folder(folder.staged.clone()));
    }

    /// Where the file with this number lies until it is published.
    pub fn staged_file(&self, index: usize) -> PathBuf {
        self.staged(&self.files[index].path)
    }

    pub fn has_file(&self, path: &Path) -> bool {
        self.taken.contains_key(path)
    }

    fn live(&self) -> impl Iterator<Item = &Output> {
        self.files.iter().filter(|file| !file.withdrawn)
    }

    fn staged(&self, path: &Path) -> PathBuf {
        self.folders[fs::parent(path)].staged.join(path.file_name().unwrap_or_default())
    }

    fn spell(
        &mut self,
        staging: &mut Staging,
        to: &Destination,
        overwrite: Overwrite,
    ) -> Result<PathBuf> {
        if overwrite == Overwrite::ReplaceFolder && !staging.swapped.contains(&to.root) {
            staging.swapped.push(to.root.clone());
            self.survey.disregard(&to.root);
        }
        let path = match staging.style.names {
            TargetNames::AsIs => to.path(),
            TargetNames::Windows => {
                names::for_windows(&to.below)?.names().fold(to.root.clone(), |above, name| {
                    let path = above.join(name);
                    self.spellings.entry(names::folded(&path)).or_insert(path).clone()
                })
            }
        };
        names::check_length(&path)?;
        Ok(path)
    }

    fn next_numbered(&mut self, path: &Path) -> PathBuf {
        loop {
            let last = self.taken.entry(path.to_owned()).or_default();
            *last += 1;
            let numbered = names::numbered(path, *last);
            if !self.taken.contains_key(&numbered) && !self.folders.contains_key(&numbered) {
                return numbered;
            }
        }
    }

    /// The staged stand-in of a folder. Missing folders are staged as one tree, from the highest down.
    fn folder(&mut self, staging: &mut Staging, path: &Path, trusted: usize) -> Result<PathBuf> {
        if let Some(folder) = self.folders.get(path) {
            return Ok(folder.staged.clone());
        }
        if self.taken.contains_key(path) {
            return Err(in_the_way(path, "file", "folder"));
        }
        let parent = fs::parent(path);
        let is_new = !self.survey.has_folder(path, trusted)?;
        if is_new && path.components().count() <= trusted {
            staging.check_mounted(path)?;
        }
        let staged = if !is_new {
            staging.room_like(path, self.holds_outputs)?
        } else if self.survey.has_folder(parent, trusted)? {
            staging.folder_like(parent, self.holds_outputs)?
        } else {
            let above = self.folder(staging, parent, trusted)?;
            let staged = above.join(path.file_name().unwrap_or_default());
            std_fs::create_dir(&staged).on("create", path)?;
            staged
        };
        self.folders.insert(path.to_owned(), Folder { staged: staged.clone(), is_new });
        Ok(staged)
    }
}

pub(super) fn two_for_one(path: &Path) -> Fault {
    Fault::new(
        Code::Clash,
        format!("two entries have the same target, {}", path.display()),
        "end `target` in a `/` or put `${entry_path}` in it, or set `overwrite = \"rename\"`",
    )
}
