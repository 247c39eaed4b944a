//! Spreads a rule's inputs over the agents of a shared journal, so that they do not race for the same ones.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

/// The inputs that this agent runs first. It takes those of the others too, when it has nothing
/// better to do, so no input depends on one agent. The default is all inputs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Portion {
    /// This agent's place among the `agents`.
    pub index: u64,
    pub agents: u64,
    pub workers: usize,
}

impl Portion {
    pub(super) fn leaves_out(&self, path: &Path) -> bool {
        self.agents > 1 && xxh3_64(path.as_os_str().as_encoded_bytes()) % self.agents != self.index
    }

    /// Runs count until they are committed, so there are more of them than busy workers.
    pub(super) fn may_help(&self, running: usize) -> bool {
        running < 2 * self.workers
    }
}
