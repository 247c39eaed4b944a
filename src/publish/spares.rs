//! Staging folders that ended runs have left empty, kept for the runs that wait behind them. Making
//! and removing a folder is much of a small run's cost.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Places, staging::Traits, witness};
use crate::fs;

/// Those of one rule. It keeps none until it is told to [`Self::expect`] runs.
pub struct Spares {
    places: Arc<Places>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    folders: Vec<Spare>,
    most: usize,
}

pub(super) struct Spare {
    pub path: PathBuf,
    pub traits: Traits,
    /// The last number given to a scratch file there. A program that `exec` left running may still know it.
    pub serial: u32,
}

/// Runs that each publish somewhere else would only pile folders up.
const MOST: usize = 512;

impl Spares {
    pub fn new(places: Arc<Places>) -> Self {
        Self { places, state: Mutex::default() }
    }

    /// Removes the folders that this many more runs will not need.
    pub fn expect(&self, runs: usize) {
        let mut state = self.state.lock();
        state.most = runs.min(MOST);
        let kept = state.folders.len().min(state.most);
        let surplus = state.folders.split_off(kept);
        drop(state);
        surplus.iter().for_each(|spare| self.places.remove(&spare.path));
    }

    /// One of the expected runs has been staged.
    pub fn one_has_come(&self) {
        let mut state = self.state.lock();
        state.most = state.most.saturating_sub(1);
    }

    pub(super) fn take(&self, home: &Path, traits: &Traits) -> Option<Spare> {
        let folders = &mut self.state.lock().folders;
        let fits = |spare: &Spare| spare.traits == *traits && fs::parent(&spare.path) == home;
        folders.iter().rposition(fits).map(|index| folders.remove(index))
    }

    /// Keeps the folder if it is wanted and holds nothing but its witness, or else removes it.
    pub(super) fn give(&self, spare: Spare) {
        let has_room = |state: &State| state.folders.len() < state.most;
        let is_wanted = has_room(&self.state.lock());
        if is_wanted && is_empty(&spare.path) {
            let mut state = self.state.lock();
            if has_room(&state) {
                return state.folders.push(spare);
            }
        }
        self.places.remove(&spare.path);
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.expect(0);
    }
}

fn is_empty(staging: &Path) -> bool {
    let witness = witness(staging);
    let Ok(mut entries) = staging.read_dir() else { return false };
    entries.all(|entry| entry.is_ok_and(|entry| entry.path() == witness))
}
