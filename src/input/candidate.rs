//! An input that lies in a rule's folder, and may not be whole yet.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crate::{entry::Input, fs::Stamp, pattern::RelPath, store::Source};

/// A file, or the volumes of a set, that the rule takes.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub input: Arc<Input>,
    /// Where its files are read from.
    pub source: Arc<dyn Source>,
    /// In the order of their data.
    pub files: Vec<(PathBuf, Stamp)>,
    pub stamp: Stamp,
    /// The name of a volume that is missing.
    pub gap: Option<String>,
    pub unchanged_for: Duration,
}

impl Candidate {
    /// `lead` is the file that names the input, and `path` its path below the input folder.
    pub fn new(
        source: &Arc<dyn Source>,
        files: Vec<(PathBuf, Stamp)>,
        lead: &Path,
        path: RelPath,
        groups: Vec<String>,
    ) -> Self {
        let stamp = files.iter().map(|file| file.1).reduce(Stamp::and).unwrap_or_default();
        let (file, size, mtime) = (lead.to_owned(), stamp.size, stamp.modified());
        let input = Arc::new(Input { file, path, size, mtime, groups });
        Self {
            input,
            source: Arc::clone(source),
            files,
            stamp,
            gap: None,
            unchanged_for: Duration::ZERO,
        }
    }

    pub fn path(&self) -> &Path {
        &self.input.file
    }

    /// Its files, but for the one that names it.
    pub fn further_files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|file| &*file.0).filter(|file| file.as_os_str() != self.path())
    }
}
