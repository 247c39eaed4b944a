//! The folders in `state-dir` that hold the files of runs with remote targets.
//!
//! A spool stays until its run has ended, so that an upload which a cleaner removes can be sent
//! again. Its name is also the owner of the records of its uploads.

use std::{
    collections::HashSet,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::{
    fault::{OnPath, Result},
    fs,
    store::style::OWNER,
};

/// Sentinels get such names too, and have no folder.
const PREFIX: &str = "spool-";

/// Hands out the names of spools and sentinels, and knows which are in use.
pub struct Spools {
    session: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    serial: u64,
    in_use: HashSet<String>,
}

impl Spools {
    pub fn new(session: String) -> Self {
        Self { session, state: Mutex::default() }
    }

    /// A name that is in use from now on. No name is ever given twice.
    pub fn new_owner(&self) -> String {
        let mut state = self.state.lock();
        state.serial += 1;
        let name = format!("{PREFIX}{}-{}", self.session, state.serial);
        state.in_use.insert(name.clone());
        name
    }

    /// Makes a spool in `home`.
    pub fn make(&self, home: &Path) -> Result<PathBuf> {
        let owner = self.new_owner();
        let path = home.join(&owner);
        let made = DirBuilder::new().recursive(true).mode(OWNER).create(&path).on("create", &path);
        made.inspect_err(|_| self.release(&owner)).map(|()| path)
    }

    /// Ends the use of a name. What it owns is gone, or left for a sweep.
    pub fn release(&self, owner: &str) {
        self.state.lock().in_use.remove(owner);
    }

    /// Whether no attempt can be using this owner's uploads. Only a stored plan may still need them.
    pub fn is_idle(&self, owner: &str, has_ended: impl Fn(&str) -> Result<bool>) -> Result<bool> {
        match owner.strip_prefix(PREFIX).and_then(|rest| rest.rsplit_once('-')) {
            Some((session, _)) if session == self.session => {
                Ok(!self.state.lock().in_use.contains(owner))
            }
            Some((session, _)) => has_ended(session),
            None => Ok(true),
        }
    }
}

/// Whether a staging folder of a plan is a spool.
pub fn is_spool(folder: &Path) -> bool {
    owner(folder).starts_with(PREFIX)
}

pub fn owner(spool: &Path) -> String {
    spool.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The owner and the name of the record of a staged file, which lies in a subfolder of its spool.
pub fn record_of(staged: &Path) -> (String, String) {
    let spool = fs::parent(fs::parent(staged));
    (owner(spool), fs::text::of(staged.strip_prefix(spool).unwrap_or(staged)).into_owned())
}
