//! Paths with their links resolved: a file can be reached by more than one.

use std::{
    cell::RefCell,
    collections::HashMap,
    path::{Path, PathBuf},
};

/// Looks at each folder once.
#[derive(Default)]
pub struct RealPaths(RefCell<HashMap<PathBuf, PathBuf>>);

impl RealPaths {
    /// Resolved as far as it exists.
    pub fn folder(&self, folder: &Path) -> PathBuf {
        if super::url::is_remote(folder) {
            return folder.to_owned();
        }
        if let Some(known) = self.0.borrow().get(folder) {
            return known.clone();
        }
        let real = match folder.file_name() {
            Some(_) if !folder.is_symlink() => self.file(folder),
            _ => folder.canonicalize().unwrap_or_else(|_| folder.to_owned()),
        };
        self.0.borrow_mut().insert(folder.to_owned(), real.clone());
        real
    }

    /// The file itself may be a link, and is not followed.
    pub fn file(&self, file: &Path) -> PathBuf {
        self.folder(super::parent(file)).join(file.file_name().unwrap_or_default())
    }
}
