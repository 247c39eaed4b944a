//! Staging folders that ended runs have left empty, kept for the runs that wait behind them. Making
//! and removing a folder is much of a small run's cost.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Places, staging::Traits, witness};
use crate::fs;

/// Those of one rule. It keeps no more than there are runs to come.
pub struct Spares {
    places: Arc<Places>,
    /// The folders that all runs share. Any other may be taken away whole once its run has ended.
    homes: Vec<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    folders: Vec<Spare>,
    /// Runs that have not been started.
    queued: usize,
    /// Runs that have been started, and not staged yet.
    started: usize,
}

pub(super) struct Spare {
    pub path: PathBuf,
    pub traits: Traits,
    /// The last number given to a scratch file there. A program that `exec` left running may still know it.
    pub serial: u32,
}

impl Spares {
    pub fn new(places: Arc<Places>, homes: Vec<PathBuf>) -> Self {
        Self { places, homes, state: Mutex::default() }
    }

    pub fn expect(&self, queued: usize) {
        self.update(|state| state.queued = queued);
    }

    pub fn one_started(&self) {
        let mut state = self.state.lock();
        (state.queued, state.started) = (state.queued.saturating_sub(1), state.started + 1);
    }

    pub fn one_staged(&self) {
        let mut state = self.state.lock();
        state.started = state.started.saturating_sub(1);
    }

    /// No more runs will come for now.
    pub fn clear(&self) {
        self.update(|state| (state.queued, state.started) = (0, 0));
    }

    /// Removes the folders that are not needed after this change.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        let kept = state.folders.len().min(state.to_come());
        let surplus = state.folders.split_off(kept);
        drop(state);
        surplus.iter().for_each(|spare| self.places.remove(&spare.path));
    }

    pub(super) fn take(&self, home: &Path, traits: &Traits) -> Option<Spare> {
        let folders = &mut self.state.lock().folders;
        let fits = |spare: &Spare| spare.traits == *traits && fs::parent(&spare.path) == home;
        folders.iter().rposition(fits).map(|index| folders.remove(index))
    }

    /// Keeps the folder if it is wanted and holds nothing but its witness, or else removes it.
    pub(super) fn give(&self, spare: Spare) {
        let has_room = |state: &State| state.folders.len() < state.to_come();
        let is_wanted = has_room(&self.state.lock());
        let is_at_home = self.homes.iter().any(|home| home == fs::parent(&spare.path));
        if is_wanted && is_at_home && is_empty(&spare.path) {
            let mut state = self.state.lock();
            if has_room(&state) {
                return state.folders.push(spare);
            }
        }
        self.places.remove(&spare.path);
    }
}

impl State {
    fn to_come(&self) -> usize {
        self.queued + self.started
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.clear();
    }
}

fn is_empty(staging: &Path) -> bool {
    let witness = witness(staging);
    let Ok(mut entries) = staging.read_dir() else { return false };
    entries.all(|entry| entry.is_ok_and(|entry| entry.path() == witness))
}
