//! What makes `--once` come to an end.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{fs::Stamp, ready::Wait};

const SETTLE_BUDGET: Duration = Duration::from_secs(10);
/// An input that changes under its run this often is left for the next call.
const FALSE_STARTS: u8 = 3;

/// Lets each version of an input be tried once, and nothing be waited for but a short `settle`.
#[derive(Clone)]
pub struct Once {
    deadline: Instant,
    /// For `retry`: the only inputs to try.
    only: Option<Arc<HashSet<PathBuf>>>,
    tried: HashMap<PathBuf, Tries>,
}

#[derive(Clone, Default)]
struct Tries {
    /// The version that has run.
    ran: Option<Stamp>,
    false_starts: u8,
}

impl Once {
    pub fn new(only: Option<HashSet<PathBuf>>, now: Instant) -> Self {
        Self { deadline: now + SETTLE_BUDGET, only: only.map(Arc::new), tried: HashMap::new() }
    }

    /// Also waits for inputs that take this long to settle.
    pub fn waiting_for(self, settle: Duration) -> Self {
        Self { deadline: self.deadline.checked_add(settle).unwrap_or(self.deadline), ..self }
    }

    pub fn is_of_all_inputs(&self) -> bool {
        self.only.is_none()
    }

    pub(super) fn waits(&self, wait: &Wait, until: Instant) -> bool {
        matches!(wait, Wait::Settle(_)) && until <= self.deadline
    }

    pub(super) fn note_try(&mut self, path: &Path, stamp: Stamp, has_run: bool) {
        let tries = self.tried.entry(path.to_owned()).or_default();
        match has_run {
            true => tries.ran = Some(stamp),
            false => tries.false_starts += 1,
        }
    }

    pub(super) fn has_run(&self, path: &Path) -> bool {
        self.tried.get(path).is_some_and(|tries| tries.ran.is_some())
    }

    pub(super) fn has_tried(&self, path: &Path, stamp: Stamp) -> bool {
        let is_spent =
            |tries: &Tries| tries.ran == Some(stamp) || tries.false_starts >= FALSE_STARTS;
        self.tried.get(path).is_some_and(is_spent)
            || self.only.as_ref().is_some_and(|only| !only.contains(path))
    }
}
