//! The folders in which this process keeps staging folders.
//!
//! Each is noted durably before its first staging folder is made, so that whatever a crash leaves
//! there is found again. That costs one flush per folder, not one per run.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    fs as std_fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::mounts::{Memory, Mounts};
use crate::{
    fault::{OnPath, Result},
    fs::{self, HIDDEN},
    store::{
        flush::{Flush, sync_folder},
        traits::Needed,
    },
};

/// Hands out the paths of staging folders, and knows which of them are in use. A *place* is a folder
/// that holds staging folders. It stays in the journal until a sweep has found it clean.
pub struct Places {
    /// Names this process in the names of its staging folders.
    session: String,
    memory: Arc<dyn Memory>,
    pub mounts: Arc<Mounts>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    noted: HashMap<PathBuf, Place>,
    in_use: HashSet<PathBuf>,
    serial: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Place {
    /// Something may lie there that no run is using.
    needs_sweep: bool,
    /// A run that flushes has used it.
    is_durable: bool,
    /// The number of the latest staging folder there.
    serial: u64,
}

impl Places {
    pub fn new(session: String, memory: Arc<dyn Memory>) -> Self {
        let mounts = Mounts::new(Arc::clone(&memory));
        Self { session, memory, mounts, state: Mutex::default() }
    }

    /// Fails if `path`, which need not exist, belongs on a share that is not mounted.
    pub fn check_mounted(&self, path: &Path) -> Result<()> {
        self.mounts.check(path).map(drop)
    }

    /// The path for a new staging folder in `folder`. No path is ever given twice.
    pub(super) fn take(&self, folder: &Path, is_durable: bool) -> Result<PathBuf> {
        let mut state = self.state.lock();
        if !state.noted.contains_key(folder) {
            self.memory.note_place(folder)?;
        }
        state.serial += 1;
        let serial = state.serial;
        let place = state.noted.entry(folder.to_owned()).or_default();
        (place.serial, place.is_durable) = (serial, place.is_durable || is_durable);
        let path = folder.join(format!("{HIDDEN}{}-{}", self.session, serial));
        state.in_use.insert(path.clone());
        Ok(path)
    }

    /// Removes a staging folder, or leaves it for a sweep. One that is missing may lie on a share that is away.
    pub(super) fn remove(&self, staging: &Path) {
        let removed = remove_staging(staging);
        if let Err(fault) = &removed {
            tracing::warn!("{fault}; it is removed later");
        }
        self.release(staging, removed.unwrap_or(false));
    }

    /// Ends the use of a staging folder, which is `gone` or left for a sweep.
    pub(super) fn release(&self, staging: &Path, gone: bool) {
        let mut state = self.state.lock();
        state.in_use.remove(staging);
        if let Some(place) = state.noted.get_mut(fs::parent(staging)) {
            place.needs_sweep |= !gone;
        }
    }

    /// Sweeps this process's own folders where that is needed, and forgets those that are idle.
    /// `needed` gives the staging folders of stored plans.
    pub fn sweep_own(&self, needed: Needed<'_>) -> Result<()> {
        let mut to_sweep = Vec::new();
        for (folder, place) in &mut self.state.lock().noted {
            to_sweep.extend(std::mem::take(&mut place.needs_sweep).then(|| folder.clone()));
        }
        for folder in to_sweep {
            if !self.sweep(&folder, &self.session, needed).unwrap_or(false) {
                self.state.lock().noted.entry(folder).or_default().needs_sweep = true;
            }
        }
        let mut idle = self.state.lock().idle();
        // A power cut must not bring a staging folder back to a place that is forgotten.
        let mut flush = Flush::default();
        let durable = idle.iter().filter(|(_, place)| place.is_durable);
        durable.for_each(|(folder, _)| flush.folder(folder.clone()));
        if flush.run().is_err() {
            return Ok(());
        }
        let mut state = self.state.lock();
        idle.retain(|(folder, place)| state.noted.get(folder) == Some(place));
        let folders: Vec<PathBuf> = idle.into_iter().map(|(folder, _)| folder).collect();
        folders.iter().for_each(|folder| _ = state.noted.remove(folder));
        self.memory.forget_places(&folders)
    }

    /// Removes the staging folders of `session` in `folder` that nothing needs. True if none is left.
    pub fn sweep(&self, folder: &Path, session: &str, needed: Needed<'_>) -> Result<bool> {
        self.check_mounted(folder)?;
        let prefix = format!("{HIDDEN}{session}-");
        let mut found = Vec::new();
        for entry in fs::optional(folder.read_dir()).on("list", folder)?.into_iter().flatten() {
            let entry = entry.on("list", folder)?;
            if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                found.push(entry.path());
            }
        }
        // In this order: a run stores its plan before it lets go of its staging folder.
        found.retain(|staging| !self.state.lock().in_use.contains(staging));
        let needed = needed()?;
        let (kept, leftovers): (Vec<_>, Vec<_>) = found.iter().partition(|s| needed.contains(*s));
        leftovers.into_iter().try_for_each(|staging| remove_staging(staging).map(drop))?;
        sync_folder(folder)?;
        Ok(kept.is_empty())
    }
}

impl State {
    /// The places that hold no staging folder.
    fn idle(&self) -> Vec<(PathBuf, Place)> {
        let busy: HashSet<&Path> = self.in_use.iter().map(|staging| fs::parent(staging)).collect();
        let idle =
            self.noted.iter().filter(|(at, place)| !place.needs_sweep && !busy.contains(&***at));
        idle.map(|(folder, place)| (folder.clone(), *place)).collect()
    }
}

/// The file that stays in a staging folder until its run is finished. While it exists, a staged
/// file that is missing has been published; without it, the share may just be away.
pub fn sentinel(staging: &Path) -> PathBuf {
    // Stored plans rely on this name.
    internal_path(staging, "witness")
}

/// The path of something in a staging folder that is not an output. Outputs lie there under their
/// own names, so this is named after the folder, whose name no sender can foresee.
pub fn internal_path(staging: &Path, what: impl Display) -> PathBuf {
    staging.join(format!("{}-{what}", staging.file_name().unwrap_or_default().display()))
}

/// The sentinel goes first, so that a half-removed folder never passes for a published one.
/// Gives whether the folder was there.
pub fn remove_staging(staging: &Path) -> Result<bool> {
    fs::optional(std_fs::remove_file(sentinel(staging))).on("remove", staging)?;
    let removed = std_fs::remove_dir(staging).or_else(|_| std_fs::remove_dir_all(staging));
    fs::optional(removed).map(|removed| removed.is_some()).on("remove", staging)
}
