//! The files of a run that are published together: the name that each wants, and where it is staged.

use std::{
    ffi::OsStr,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::HashMap;
use jiff::Timestamp;

use crate::{
    fault::{OnPath, Result},
    fs,
    store::{
        Destination, Overwrite, Phase, Staging, Style, TargetNames, Writer,
        names::{self, in_the_way, two_for_one},
    },
};

/// Write-back is started each time that this many more files have been staged.
const WRITE_BACK: usize = 2048;

/// The files of one [`Phase`] of a run. It finds the clashes among them; those with what lies at
/// the target are found later, by `targets.rs`.
#[derive(Default)]
pub struct Files {
    pub(super) phase: Phase,
    /// For the files about a run: the permission bits that they take, as an output does from its entry.
    pub(super) mode: Option<u32>,
    pub(super) list: Vec<StagedFile>,
    /// Folders that are wanted even if they stay empty, each with its number of trusted components.
    pub(super) wanted_folders: Vec<(PathBuf, usize)>,
    /// The target roots that `replace-folder` replaces.
    pub(super) replaced_roots: Vec<PathBuf>,
    /// Every folder on the way to a file, with the staged folder if files lie directly in it.
    folders: HashMap<PathBuf, Option<Arc<Path>>>,
    /// For each name that a file has, the last number that was given to another file of that name.
    taken: HashMap<PathBuf, u64>,
    /// Under `target-names = "windows"`, the first spelling of each path, by its folded form.
    spellings: HashMap<String, PathBuf>,
}

pub(super) struct StagedFile {
    pub path: PathBuf,
    /// The folder that it lies in until it is published, under the name that `path` ends in.
    staged_in: Arc<Path>,
    /// The name that it wanted, if another file of the run had that name already.
    pub wanted: Option<PathBuf>,
    /// How many leading components of `path` may be links.
    pub trusted: usize,
    pub overwrite: Overwrite,
    pub is_withdrawn: bool,
    /// The time of its entry. The staged file has another under `mtime = "now"`.
    pub mtime: Timestamp,
}

impl StagedFile {
    fn staged(&self) -> (&Path, &OsStr) {
        (&self.staged_in, self.path.file_name().unwrap_or_default())
    }

    fn staged_path(&self) -> PathBuf {
        let (folder, name) = self.staged();
        folder.join(name)
    }
}

impl Files {
    pub(super) fn new(phase: Phase) -> Self {
        Self { phase, ..Self::default() }
    }

    /// Makes room for a file. Gives its number, and the local path at which to write it.
    pub fn add(
        &mut self,
        staging: &mut dyn Staging,
        style: &Style,
        to: &Destination,
        overwrite: Overwrite,
        mtime: Timestamp,
    ) -> Result<(usize, PathBuf)> {
        let mut path = self.spell(staging, style, to, overwrite)?;
        let mut wanted = None;
        if self.has_file(&path) {
            if overwrite != Overwrite::Rename {
                return Err(two_for_one(&path));
            }
            let numbered = self.next_numbered(&path);
            wanted = Some(std::mem::replace(&mut path, numbered));
        }
        if self.has_folder(&path) {
            return Err(in_the_way(&path, "folder", "file"));
        }
        let trusted = to.trusted();
        let staged_in = self.stage_folder(staging, fs::parent(&path), trusted)?;
        self.taken.insert(path.clone(), 0);
        self.list.push(StagedFile {
            path,
            staged_in,
            wanted,
            trusted,
            overwrite,
            is_withdrawn: false,
            mtime,
        });
        if self.list.len().is_multiple_of(WRITE_BACK) {
            staging.write_back();
        }
        let number = self.list.len() - 1;
        Ok((number, self.staged_path(number)))
    }

    /// Adds a small file about the run, and has `fill` write it.
    pub(super) fn write(
        &mut self,
        staging: &mut dyn Staging,
        style: &Arc<Style>,
        to: &Destination,
        overwrite: Overwrite,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<()> {
        staging.use_style(style);
        let (number, path) = self.add(staging, style, to, overwrite, Timestamp::UNIX_EPOCH)?;
        let written = Writer::write_small(style, &path, self.mode, fill);
        self.list[number].is_withdrawn = written.is_err();
        written
    }

    /// Adds a folder that is published even if it stays empty.
    pub fn add_folder(
        &mut self,
        staging: &mut dyn Staging,
        style: &Style,
        to: &Destination,
        overwrite: Overwrite,
    ) -> Result<()> {
        let path = self.spell(staging, style, to, overwrite)?;
        self.stage_folder(staging, &path, to.trusted())?;
        self.wanted_folders.push((path, to.trusted()));
        Ok(())
    }

    /// Takes back a file that has been written.
    pub fn withdraw(&mut self, number: usize) -> Result<()> {
        let staged = self.staged_path(number);
        self.list[number].is_withdrawn = true;
        self.taken.remove(&self.list[number].path);
        std::fs::remove_file(&staged).on("remove", &staged)
    }

    /// Says that no more files are added.
    pub fn seal(&self, staging: &mut dyn Staging) -> Result<()> {
        if self.list.len() >= WRITE_BACK {
            staging.write_back();
        }
        staging.seal(self.phase)
    }

    pub fn is_empty(&self) -> bool {
        self.list.iter().all(|file| file.is_withdrawn) && self.wanted_folders.is_empty()
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Where a file is meant to go.
    pub fn path(&self, number: usize) -> &Path {
        &self.list[number].path
    }

    /// The name that each file wants, before any is numbered.
    pub(super) fn wanted_paths(&self) -> impl Iterator<Item = &Path> {
        let files = self.list.iter().filter(|file| !file.is_withdrawn);
        files.map(|file| file.wanted.as_deref().unwrap_or(&file.path))
    }

    /// Where each file is meant to go, and where it lies until then.
    pub fn written(&self) -> impl Iterator<Item = (&Path, PathBuf)> {
        let files = self.list.iter().filter(|file| !file.is_withdrawn);
        files.map(|file| (&*file.path, file.staged_path()))
    }

    /// The folder and the name under which each file lies until it is published.
    pub(super) fn staged(&self) -> impl Iterator<Item = (&Path, &OsStr)> {
        self.list.iter().filter(|file| !file.is_withdrawn).map(StagedFile::staged)
    }

    pub(super) fn staged_path(&self, number: usize) -> PathBuf {
        self.list[number].staged_path()
    }

    pub(super) fn has_file(&self, path: &Path) -> bool {
        self.taken.contains_key(path)
    }

    pub(super) fn has_folder(&self, path: &Path) -> bool {
        self.folders.contains_key(path)
    }

    /// The path that `to` gets under the rule's `target-names`.
    fn spell(
        &mut self,
        staging: &mut dyn Staging,
        style: &Style,
        to: &Destination,
        overwrite: Overwrite,
    ) -> Result<PathBuf> {
        if overwrite == Overwrite::ReplaceFolder && !self.replaced_roots.contains(&to.root) {
            self.replaced_roots.push(to.root.clone());
            staging.replace_folder(&to.root);
        }
        let path = match style.names {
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
            if !self.has_file(&numbered) && !self.has_folder(&numbered) {
                return numbered;
            }
        }
    }

    fn stage_folder(
        &mut self,
        staging: &mut dyn Staging,
        folder: &Path,
        trusted: usize,
    ) -> Result<Arc<Path>> {
        if let Some(Some(staged)) = self.folders.get(folder) {
            return Ok(Arc::clone(staged));
        }
        let new: Vec<&Path> = folder.ancestors().take_while(|up| !self.has_folder(up)).collect();
        if let Some(file) = new.iter().find(|path| self.has_file(path)) {
            return Err(in_the_way(file, "file", "folder"));
        }
        let staged: Arc<Path> = staging.add_folder(self.phase, folder, trusted)?.into();
        self.folders.extend(new.into_iter().map(|path| (path.to_owned(), None)));
        self.folders.insert(folder.to_owned(), Some(Arc::clone(&staged)));
        Ok(staged)
    }
}
