//! An input that lies in a rule's folder, and may not be whole yet.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use xxhash_rust::xxh3::xxh3_128;

use crate::{
    entry::Input,
    fault::Result,
    fs::Stamp,
    meter::Meter,
    pattern::RelPath,
    store::{Contents, Identity, Source},
};

/// A file, the volumes of a set, or a folder, that the rule takes.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub input: Arc<Input>,
    /// Where its files are read from.
    pub source: Arc<dyn Source>,
    /// In the order of their data. There is at least one.
    pub files: Vec<(PathBuf, Stamp)>,
    /// Set for a folder.
    pub contents: Option<Arc<Contents>>,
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
        let input = Arc::new(Input { file, path, size, mtime, groups, is_folder: false });
        let (source, (contents, gap, unchanged_for)) = (Arc::clone(source), Default::default());
        Self { input, source, files, contents, stamp, gap, unchanged_for }
    }

    /// `None` if no file lies in the folder yet.
    pub fn of_folder(
        source: &Arc<dyn Source>,
        input: Arc<Input>,
        contents: &Arc<Contents>,
        stamp: Stamp,
    ) -> Option<Self> {
        let files: Vec<_> =
            contents.files().map(|(path, stamp)| (path.to_owned(), stamp)).collect();
        let (source, contents) = (Arc::clone(source), Some(Arc::clone(contents)));
        let (gap, unchanged_for) = Default::default();
        (!files.is_empty()).then_some(Self {
            input,
            source,
            files,
            contents,
            stamp,
            gap,
            unchanged_for,
        })
    }

    pub fn path(&self) -> &Path {
        &self.input.file
    }

    /// The volumes of its set, but for the one that names it.
    pub fn further_files(&self) -> impl Iterator<Item = &Path> {
        let volumes = if self.input.is_folder { &[][..] } else { &self.files };
        volumes.iter().map(|file| &*file.0).filter(|file| file.as_os_str() != self.path())
    }

    /// Stands for its content, given the identity of each of its files. In a folder, the names count too.
    pub fn hash<'a>(&self, identities: impl Iterator<Item = &'a Identity>) -> String {
        let hashes: String = identities.map(|identity| identity.hash.as_str()).collect();
        match &self.contents {
            Some(contents) => format!(
                "{:032x}",
                xxh3_128(hashes.as_bytes()) ^ contents.hash_of_names(self.path())
            ),
            None => hashes,
        }
    }

    /// Whether its source still has this version.
    pub fn is_unchanged(&self, meter: &Meter) -> Result<bool> {
        if let Some(known) = &self.contents {
            let now = Contents::read(&*self.source, self.path(), meter, &mut |_| {});
            return Ok(now.is_ok_and(|now| now == **known));
        }
        let is_same = |(file, stamp): &(PathBuf, Stamp)| {
            self.source.stamp(file).map(|now| now == Some(*stamp))
        };
        self.files.iter().try_fold(true, |all, file| Ok(all && is_same(file)?))
    }
}
