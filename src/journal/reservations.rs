//! Keeps two runs from planning for one name at the same time.
//!
//! Names are reserved within this process and, if other agents share the journal, also on its
//! server. They are held as hashes of their folded form, so two that collide merely take turns.

use std::{path::Path, sync::Arc, time::Duration};

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};
use xxhash_rust::xxh3::xxh3_64;

use super::{Journal, RunKey};
use crate::{fault::Result, store::names};

/// A release by another agent wakes nobody here, so a waiting run asks again after this long.
const ASK_AGAIN: Duration = Duration::from_millis(20);

/// The names that one run wants.
#[derive(Default)]
pub struct Names {
    /// No other run may have these.
    pub(super) sole: Vec<u64>,
    /// Other runs of the same group may have these too.
    pub(super) joint: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Granted,
    /// Another run has one of the names.
    Busy,
    /// The run has been taken over.
    Lost,
}

/// The names that are reserved in this process.
#[derive(Default)]
pub(super) struct Table {
    held: Mutex<HashSet<u64>>,
    released: Condvar,
}

/// The names of one group of runs. Dropping it releases them in this process. On a server, each
/// run's names are released when it ends or is postponed.
pub struct Reservation {
    table: Arc<Table>,
    names: HashSet<u64>,
    /// Some run was granted its names, so others may be waiting for them.
    was_used: bool,
}

impl Names {
    pub fn add_sole(&mut self, path: &Path) {
        self.sole.push(hash(path));
    }

    pub fn add_joint(&mut self, path: &Path) {
        self.joint.push(hash(path));
    }

    pub(super) fn all(&self) -> impl Iterator<Item = u64> {
        self.sole.iter().chain(&self.joint).copied()
    }
}

impl Journal {
    /// Gives each run all of its names or none. Those that get theirs form a group. No run overtakes
    /// an earlier one that wants the same name.
    pub fn reserve(&self, runs: &[(&RunKey, &Names)]) -> Result<(Reservation, Vec<Verdict>)> {
        let (mut reservation, mut verdicts) = self.reserved.take(runs.iter().map(|run| run.1));
        self.reserve_on_server(runs, &mut verdicts)?;
        reservation.was_used = verdicts.contains(&Verdict::Granted);
        Ok((reservation, verdicts))
    }

    /// Runs `work` while no run has the name. Gives `None` if one has.
    pub fn while_reserved<T>(
        &self,
        path: &Path,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<Option<T>> {
        let names = Names { sole: vec![hash(path)], joint: Vec::new() };
        let (_held, verdicts) = self.reserved.take([&names].into_iter());
        match verdicts[0] {
            Verdict::Granted => self.while_reserved_on_server(hash(path), work),
            Verdict::Busy | Verdict::Lost => Ok(None),
        }
    }

    /// Returns when names may have become free.
    pub fn wait_for_names(&self) {
        self.reserved.released.wait_for(&mut self.reserved.held.lock(), ASK_AGAIN);
    }
}

impl Table {
    fn take<'a>(
        self: &Arc<Self>,
        runs: impl Iterator<Item = &'a Names>,
    ) -> (Reservation, Vec<Verdict>) {
        let mut held = self.held.lock();
        let (mut sole, mut joint) = (HashSet::default(), HashSet::default());
        let (mut granted, mut verdicts) = (HashSet::default(), Vec::new());
        for names in runs {
            let is_free = names.all().all(|name| !held.contains(&name) && !sole.contains(&name))
                && names.sole.iter().all(|name| !joint.contains(name));
            if is_free {
                granted.extend(names.all());
            }
            verdicts.push(if is_free { Verdict::Granted } else { Verdict::Busy });
            sole.extend(names.sole.iter().copied());
            joint.extend(names.joint.iter().copied());
        }
        held.extend(&granted);
        (Reservation { table: Arc::clone(self), names: granted, was_used: false }, verdicts)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut held = self.table.held.lock();
        self.names.iter().for_each(|name| _ = held.remove(name));
        held.shrink_to(1024);
        if self.was_used {
            self.table.released.notify_all();
        }
    }
}

/// It is the same on every machine.
fn hash(path: &Path) -> u64 {
    xxh3_64(names::folded(path).as_bytes())
}
