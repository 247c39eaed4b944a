//! Keeps two runs from planning for one name at the same time.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::names;

/// Names are held as hashes of their folded form. Two that collide only take turns.
#[derive(Default)]
pub struct Reservations(Arc<Mutex<HashSet<u64>>>);

/// Held from before a run looks at its targets until its files have moved.
pub struct Reservation {
    held: Arc<Mutex<HashSet<u64>>>,
    keys: Vec<u64>,
}

impl Reservations {
    /// The same on every machine.
    pub fn key(path: &Path) -> u64 {
        xxh3_64(names::folded(path).as_bytes())
    }

    /// All of the names, or none if another run holds one.
    pub fn take(&self, paths: Vec<PathBuf>) -> Option<Reservation> {
        self.take_each([paths]).pop()?
    }

    /// [`Self::take`] for several runs at one instant, so that a later one cannot pass an earlier.
    pub fn take_each(
        &self,
        runs: impl IntoIterator<Item = Vec<PathBuf>>,
    ) -> Vec<Option<Reservation>> {
        let keys = |paths: Vec<PathBuf>| paths.into_iter().map(|path| Self::key(&path)).collect();
        let runs: Vec<Vec<u64>> = runs.into_iter().map(keys).collect();
        let mut held = self.0.lock();
        let take = |keys: Vec<u64>| {
            if keys.iter().any(|key| held.contains(key)) {
                return None;
            }
            held.extend(&keys);
            Some(Reservation { held: Arc::clone(&self.0), keys })
        };
        runs.into_iter().map(take).collect()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut held = self.held.lock();
        for key in &self.keys {
            held.remove(key);
        }
        held.shrink_to(1024);
    }
}
