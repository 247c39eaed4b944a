//! The staged folder that stands in for each target folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    staging_folders::StagingFolders,
    survey::{Folders, StagedFolder, StagedFolders},
};
use crate::{
    fault::{OnPath, Result},
    fs,
    store::writer::explain,
};

/// The folders of one phase of a run. Folders that are missing at the target are staged as one
/// tree, from the highest down, so that one rename can publish them with all that is in them.
#[derive(Default)]
pub struct Tree {
    pub folders: StagedFolders,
    at_target: Folders,
}

impl Tree {
    /// Takes the folder at `root` for absent, whatever is there.
    pub fn disregard(&mut self, root: &Path) {
        self.at_target.disregard(root);
    }

    /// Gives the staged folder for `path`, and makes it if need be.
    pub fn add(
        &mut self,
        hidden: &mut StagingFolders,
        path: &Path,
        trusted: usize,
        is_output: bool,
    ) -> Result<PathBuf> {
        if let Some(folder) = self.folders.get(path) {
            return Ok(folder.staged.clone());
        }
        let parent = fs::parent(path);
        let is_new = !self.at_target.exists(path, trusted)?;
        if is_new && path.components().count() <= trusted {
            hidden.check_mounted(path)?;
        }
        let staged = if !is_new {
            hidden.folder_for_files(path, is_output)?
        } else if self.at_target.exists(parent, trusted)? {
            hidden.folder_like(parent, is_output)?
        } else {
            let above = self.add(hidden, parent, trusted, is_output)?;
            let staged = above.join(path.file_name().unwrap_or_default());
            let made = hidden.make_folder(&staged).on("create", path);
            made.map_err(|fault| explain(fault, &staged))?;
            staged
        };
        let style = Arc::clone(&hidden.style);
        self.folders
            .insert(path.to_owned(), StagedFolder { staged: staged.clone(), is_new, style });
        Ok(staged)
    }

    /// Gives the new folders their mode and owner, now that nothing more is written into them.
    pub fn seal(&self) -> Result<()> {
        let mut new: Vec<&StagedFolder> = self.folders.values().filter(|f| f.is_new).collect();
        // The deepest come first, while this user may still enter the folders above them.
        new.sort_by_key(|folder| std::cmp::Reverse(folder.staged.as_os_str().len()));
        new.into_iter().try_for_each(|folder| folder.style.finish_folder(&folder.staged))
    }
}
