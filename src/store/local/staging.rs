//! The local implementation of [`Staging`].

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};

use super::{
    places::sentinel, spellings::Spellings, staging_folders::StagingFolders, survey::LocalSurvey,
    tree::Tree,
};
use crate::{
    entry::Spool,
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
    store::{Flush, Phase, Staging, StagingFolder, Style, Survey, traits::StagedFiles},
};

/// The hidden folders of one attempt, and for each [`Phase`] the tree of folders that is staged in them.
pub struct LocalStaging {
    hidden: StagingFolders,
    trees: [Tree; 3],
    spellings: Arc<Spellings>,
}

impl LocalStaging {
    pub fn new(hidden: StagingFolders, spellings: Arc<Spellings>) -> Self {
        Self { hidden, trees: Default::default(), spellings }
    }
}

impl Staging for LocalStaging {
    fn use_style(&mut self, style: &Arc<Style>) {
        self.hidden.style = Arc::clone(style);
    }

    fn spool(&mut self, root: &Path) -> Result<Spool> {
        self.hidden.spool(root)
    }

    fn replace_folder(&mut self, root: &Path) {
        self.hidden.swapped.push(root.to_owned());
        self.trees[Phase::Outputs as usize].disregard(root);
    }

    fn add_folder(&mut self, phase: Phase, folder: &Path, trusted: usize) -> Result<PathBuf> {
        self.trees[phase as usize].add(&mut self.hidden, folder, trusted, phase == Phase::Outputs)
    }

    fn write_back(&self) {
        self.hidden.write_back();
    }

    fn seal(&mut self, phase: Phase) -> Result<()> {
        self.trees[phase as usize].seal()
    }

    fn survey(&self, phase: Phase) -> Box<dyn Survey + '_> {
        let tree = &self.trees[phase as usize];
        let StagingFolders { style, meter, .. } = &self.hidden;
        Box::new(LocalSurvey::new(&tree.folders, style, meter, &self.spellings))
    }

    fn add_to(&self, flush: &mut Flush) {
        self.hidden.flush_with(flush);
        let folders = self.trees.iter().flat_map(|tree| tree.folders.values());
        folders.for_each(|folder| flush.folder(folder.staged.clone()));
    }

    fn check_complete(&self, files: StagedFiles<'_, '_>) -> Result<()> {
        let check = |file: &Path| match fs::exists(file).on("open", file)? {
            true => Ok(()),
            false => Err(removed(file)),
        };
        self.hidden.folders().try_for_each(|folder| check(&sentinel(folder)))?;
        // Listing a folder once is several times faster than looking up each of its files.
        let mut listings = HashMap::<&OsStr, HashSet<OsString>>::default();
        for (folder, name) in files {
            let listing = listings.entry(folder.as_os_str()).or_insert_with(|| {
                let entries = folder.read_dir().into_iter().flatten().map_while(|entry| entry.ok());
                entries.map(|entry| entry.file_name()).collect()
            });
            // A share may list a name in another spelling, and a folder may not be readable.
            if !listing.contains(name) {
                check(&folder.join(name))?;
            }
        }
        Ok(())
    }

    fn folders(&self) -> Result<Vec<StagingFolder>> {
        let describe = |path: &Path| {
            let home = fs::parent(path).metadata().on("open", fs::parent(path))?;
            Ok(StagingFolder { path: path.to_owned(), home_birth: Stamp::birth(&home) })
        };
        self.hidden.folders().map(describe).collect()
    }

    fn fullest(&self) -> Option<PathBuf> {
        self.hidden.fullest()
    }

    fn discard(&mut self) {
        self.hidden.discard();
        self.trees = Default::default();
    }

    fn keep(self: Box<Self>) {
        self.hidden.leave();
    }
}

fn removed(file: &Path) -> Fault {
    Fault::new(
        Code::Unavailable,
        format!("another program has removed the staged file {}", file.display()),
        "see whether a virus scanner or a cleaner took it, and keep that out of `.dropwright-*` folders",
    )
}
