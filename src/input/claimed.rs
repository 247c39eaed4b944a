//! An input that a run holds.

use std::{path::Path, sync::Arc};

use super::{hashes::Hashes, ready::Ready};
use crate::{
    entry::{Head, RunValues},
    store::Identity,
};

/// An input that this many runs have led to is taken for part of a loop.
pub const LONGEST_CHAIN: u64 = 16;

/// A ready input that the journal has given to a run, with what the run has learned about it.
pub struct Claimed {
    pub ready: Ready,
    /// The input as the first step of the pipeline sees it.
    pub head: Head,
    pub hashes: Hashes,
    /// Only for `duplicates = "skip"`.
    pub companion_identities: Vec<Identity>,
    /// It is a duplicate of an input of which some entry was skipped.
    pub is_partly_delivered: bool,
}

impl Claimed {
    /// `index` is its place among the inputs of its run.
    pub fn new(index: usize, ready: Ready) -> Self {
        let head = Head::of_input(index as u32, Arc::clone(&ready.candidate.input));
        let (hashes, companion_identities) = (Hashes::new(&ready), Vec::new());
        Self { ready, head, hashes, companion_identities, is_partly_delivered: false }
    }

    pub fn path(&self) -> &Path {
        self.ready.path()
    }

    pub fn index(&self) -> usize {
        self.head.origin.input_index()
    }

    pub fn hash(&self) -> String {
        self.ready.candidate.hash(self.hashes.identities())
    }

    /// The subfolder and the hash, which `duplicates = "skip"` compares.
    pub fn content(&self) -> (String, String) {
        let companions = self.companion_identities.iter().map(|identity| identity.hash.as_str());
        (self.head.path.dir().to_owned(), self.hash() + &companions.collect::<String>())
    }

    /// The run that was decided for it and has to be made again.
    pub fn remake_of(&self) -> Option<&str> {
        self.ready.known.as_ref()?.remake_of.as_deref()
    }

    /// Names this version of the input, and the first run that was decided for it.
    pub fn delivery_key(&self, run: &RunValues) -> String {
        let (label, stamp) = (self.remake_of().unwrap_or(&run.run_id), self.ready.candidate.stamp);
        format!("{label} {} {} {}", stamp.size, stamp.mtime, self.head.path)
    }

    /// Whether it has failed as a loop before, so that moving it would only keep the loop going.
    pub fn is_looping(&self) -> bool {
        self.ready.depth > LONGEST_CHAIN
    }
}
