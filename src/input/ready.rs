//! An input that has been found whole, and waits for its run.

use std::path::{Path, PathBuf};

use super::candidate::Candidate;
use crate::{
    fs::Stamp,
    journal::{Approval, Claim, Known},
};

/// One version of an input, with the marker and checksum file that vouch for it. A run reads this
/// version or nothing: if a file changes after this, the input waits again.
#[derive(Clone, Debug)]
pub struct Ready {
    pub candidate: Candidate,
    pub marker: Option<(PathBuf, Stamp)>,
    pub checksum: Option<(PathBuf, Stamp)>,
    /// What the journal knows of this same version.
    pub known: Option<Known>,
    /// Its place in the rule's order; 0 until it has been given one.
    pub rank: i64,
    /// How many runs led to it.
    pub depth: u64,
    /// It will not grow any more, so being incomplete is a failure.
    pub is_final: bool,
    /// Its source cannot tell whether it is open for writing, and no marker or checksum vouches for it.
    pub is_unchecked: bool,
}

impl Ready {
    pub fn new(candidate: Candidate) -> Self {
        let (marker, checksum, known, rank, depth, is_final, is_unchecked) = Default::default();
        Self { candidate, marker, checksum, known, rank, depth, is_final, is_unchecked }
    }

    pub fn path(&self) -> &Path {
        self.candidate.path()
    }

    /// It was running when a process ended, and may be why.
    pub fn is_suspect(&self) -> bool {
        self.known.as_ref().is_some_and(|known| known.crashes > 0)
    }

    pub fn approval(&self) -> Option<(&Path, Approval)> {
        let marker = self.marker.as_ref()?.1;
        Some((self.path(), Approval { input: self.candidate.stamp, marker }))
    }

    pub fn was_asked_for(&self) -> bool {
        self.known.as_ref().is_some_and(|known| known.asked)
    }

    /// What the journal needs to give this input to a run.
    pub fn claim(&self) -> Claim<'_> {
        let (stamp, rank, depth) = (self.candidate.stamp, self.rank, self.depth);
        let volumes = self.candidate.further_files().collect();
        Claim { path: self.path(), volumes, stamp, rank, depth, insist: self.known.is_some() }
    }
}
