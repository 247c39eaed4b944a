//! For `target-names = "windows"`: how the names in a target folder are spelled.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use crate::{
    fault::{OnPath, Result},
    fs,
    store::names,
};

/// A listing is used for this many times as long as it took to make.
const REUSE: u32 = 20;

/// The names in one folder, by their folded form.
#[derive(Clone, Default)]
pub struct Listing(Arc<Mutex<HashMap<String, OsString>>>);

/// Recent listings of target folders, to which this process adds what it publishes. If each run
/// listed its folder, the time for many runs into one folder would grow with their square.
#[derive(Default)]
pub struct Spellings(Mutex<HashMap<PathBuf, (Listing, Instant)>>);

impl Listing {
    /// The name in the folder that Windows takes for `name`.
    pub fn twin_of(&self, name: &OsStr) -> Option<OsString> {
        self.0.lock().get(&names::folded(name.as_ref())).cloned()
    }

    fn add(&self, name: OsString) {
        self.0.lock().insert(names::folded(name.as_ref()), name);
    }
}

impl Spellings {
    pub fn list(&self, folder: &Path) -> Result<Listing> {
        let (listing, start) = (Listing::default(), Instant::now());
        let mut recent = self.0.lock();
        recent.retain(|_, (_, until)| *until > start);
        if let Some((known, _)) = recent.get(folder) {
            return Ok(known.clone());
        }
        drop(recent);
        for entry in folder.read_dir().on("list", folder)? {
            listing.add(entry.on("list", folder)?.file_name());
        }
        let until = Instant::now() + start.elapsed() * REUSE;
        self.0.lock().insert(folder.to_owned(), (listing.clone(), until));
        Ok(listing)
    }

    /// Notes a file or folder that has been published.
    pub fn add(&self, path: &Path) {
        let mut recent = self.0.lock();
        // A folder may have been swapped, or merged into.
        recent.retain(|folder, _| !folder.starts_with(path));
        if let Some(((listing, _), name)) = recent.get(fs::parent(path)).zip(path.file_name()) {
            listing.add(name.to_owned());
        }
    }
}
