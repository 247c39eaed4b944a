//! An input that has been found whole, and waits for its run.

use std::path::{Path, PathBuf};

use super::candidate::Candidate;
use crate::{
    fs::Stamp,
    journal::{Approval, Claim, Known},
};

/// One version of an input, with the files that go with it. A run reads this version or nothing:
/// if a file changes after this, the input waits again.
#[derive(Clone, Debug)]
pub struct Ready {
    pub candidate: Candidate,
    pub markers: Vec<(PathBuf, Stamp)>,
    pub checksums: Vec<(PathBuf, Stamp)>,
    /// They enter the pipeline after it.
    pub companions: Vec<(PathBuf, Stamp)>,
    /// A companion that has not come within `incomplete-timeout`.
    pub missing_companion: Option<PathBuf>,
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
        let (markers, checksums, companions, missing_companion) = Default::default();
        let (known, rank, depth, is_final, is_unchecked) = Default::default();
        Self {
            candidate,
            markers,
            checksums,
            companions,
            missing_companion,
            known,
            rank,
            depth,
            is_final,
            is_unchecked,
        }
    }

    /// One stamp for all its markers.
    pub fn marker(&self) -> Option<Stamp> {
        self.markers.iter().map(|file| file.1).reduce(Stamp::and)
    }

    /// One stamp for all its checksum files.
    pub fn checksum(&self) -> Option<Stamp> {
        self.checksums.iter().map(|file| file.1).reduce(Stamp::and)
    }

    /// Its markers, checksum files and companions.
    pub fn files_beside(&self) -> impl Iterator<Item = &(PathBuf, Stamp)> {
        self.markers.iter().chain(&self.checksums).chain(&self.companions)
    }

    pub fn path(&self) -> &Path {
        self.candidate.path()
    }

    /// It was running when a process ended, and may be why.
    pub fn is_suspect(&self) -> bool {
        self.known.as_ref().is_some_and(|known| known.crashes > 0)
    }

    pub fn approval(&self) -> Option<(&Path, Approval)> {
        let marker = self.marker()?;
        Some((self.path(), Approval { input: self.candidate.stamp, marker }))
    }

    pub fn was_asked_for(&self) -> bool {
        self.known.as_ref().is_some_and(|known| known.asked)
    }

    /// What the journal needs to give this input to a run.
    pub fn claim(&self) -> Claim {
        let (stamp, rank, depth) = (self.candidate.stamp, self.rank, self.depth);
        let volumes = self.candidate.further_files().map(Path::to_owned).collect();
        Claim {
            path: self.path().to_owned(),
            volumes,
            stamp,
            rank,
            depth,
            insist: self.known.is_some(),
        }
    }
}
