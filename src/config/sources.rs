//! The files that a configuration was read from, and whether they have changed since.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use crate::pattern::InputGlob;

/// Lets the status page say that a reload is needed before an edit takes effect.
pub struct Sources {
    /// The main file, and the files of secrets.
    files: Vec<PathBuf>,
    includes: Vec<InputGlob>,
    fingerprint: u64,
}

impl Sources {
    pub(super) fn new(files: Vec<PathBuf>, includes: Vec<InputGlob>) -> Self {
        Self { fingerprint: fingerprint(&files, &includes), files, includes }
    }

    pub fn have_changed(&self) -> bool {
        fingerprint(&self.files, &self.includes) != self.fingerprint
    }
}

/// A file that cannot be read differs from every file that can.
fn fingerprint(files: &[PathBuf], includes: &[InputGlob]) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in files.iter().chain(&super::included(includes).unwrap_or_default()) {
        std::fs::read(file).ok().hash(&mut hasher);
    }
    hasher.finish()
}
