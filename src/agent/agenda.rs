//! When to look at a waiting input again.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    time::Instant,
};

#[derive(Default)]
pub struct Agenda {
    times: BTreeSet<(Instant, PathBuf)>,
    entries: HashMap<PathBuf, (Instant, Option<PathBuf>)>,
    /// For each marker or checksum file, the inputs that wait for it.
    awaited: HashMap<PathBuf, HashSet<PathBuf>>,
}

impl Agenda {
    /// Plans a look at `when`, or sooner if the file `awaits` changes.
    pub fn plan(&mut self, input: &Path, when: Instant, awaits: Option<&Path>) {
        self.forget(input);
        self.times.insert((when, input.to_owned()));
        self.entries.insert(input.to_owned(), (when, awaits.map(Path::to_owned)));
        if let Some(file) = awaits {
            self.awaited.entry(file.to_owned()).or_default().insert(input.to_owned());
        }
    }

    pub fn forget(&mut self, input: &Path) {
        let Some((input, (when, awaits))) = self.entries.remove_entry(input) else { return };
        if let Some(file) = awaits
            && self
                .awaited
                .get_mut(&file)
                .is_some_and(|inputs| inputs.remove(&input) && inputs.is_empty())
        {
            self.awaited.remove(&file);
        }
        self.times.remove(&(when, input));
    }

    pub fn next(&self) -> Option<Instant> {
        self.times.first().map(|(when, _)| *when)
    }

    pub fn due(&self, now: Instant) -> impl Iterator<Item = &PathBuf> {
        self.times.iter().take_while(move |(when, _)| *when <= now).map(|(_, input)| input)
    }

    pub fn awaiting(&self, file: &Path) -> impl Iterator<Item = &PathBuf> {
        self.awaited.get(file).into_iter().flatten()
    }
}
