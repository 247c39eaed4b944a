//! Everything that a decided run has still to do.
//!
//! It is stored in the journal as JSON, so a change here needs a new format version.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::append::Appended;
use crate::{
    fs::{self, Stamp},
    journal::{Facts, Status},
    store::{Disposal, Move, Part, Phase, StagingFolder},
};

/// The moves that publish a run's files, the disposals of its inputs, and how the run will have
/// ended. Carrying it out needs neither the rule nor the process that made it.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub rule: String,
    pub status: Status,
    pub error: Option<String>,
    pub files: u64,
    pub bytes: u64,
    pub left_out: u64,
    #[serde(default)]
    pub rejected_rows: u64,
    /// The value of `${counter}`.
    #[serde(default)]
    pub counter: u64,
    pub durable: bool,
    /// It puts files where a rule looks for inputs.
    pub feeds: bool,
    #[serde(default)]
    pub facts: Facts,
    pub stagings: Vec<StagingFolder>,
    /// The run has transactions that may not have been published. Then none of its files has been.
    #[serde(default)]
    pub has_open_transactions: bool,
    pub outputs: Vec<Move>,
    /// The outputs that are archives with `append`.
    #[serde(default)]
    pub appended: Vec<Appended>,
    /// Result tables and error files.
    pub reports: Vec<Move>,
    pub markers: Vec<Move>,
    pub inputs: Vec<PlannedInput>,
    /// While the run is postponed, how many of its outputs are still staged. If there are fewer
    /// later, some have been removed and not published.
    #[serde(default)]
    pub still_staged: usize,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedInput {
    #[serde(with = "fs::text")]
    pub path: PathBuf,
    pub hash: String,
    pub marker: Option<Stamp>,
    /// All that the rule selected of it is published by this run or an earlier one.
    #[serde(default)]
    pub is_delivered: bool,
    /// Empty if it is kept.
    pub volumes: Vec<Disposal>,
    /// Its markers, checksum files and companions, which leave unless another input names them.
    pub companions: Vec<Disposal>,
    /// The files of which its source keeps a copy until the run has ended.
    #[serde(default)]
    pub copies: Vec<(PathBuf, Stamp)>,
}

impl Plan {
    /// Whether it sends anything to a server.
    pub fn uses_server(&self) -> bool {
        let published = self.outputs.iter().chain(&self.reports).chain(&self.markers);
        let files =
            self.inputs.iter().flat_map(|input| input.volumes.iter().chain(&input.companions));
        let moved = files.filter_map(|file| Some(&file.to.as_ref()?.path));
        published.map(|step| &step.to).chain(moved).any(|to| fs::url::is_remote(to))
    }

    pub(super) fn moves(&self, phase: Phase) -> &[Move] {
        match phase {
            Phase::Outputs => &self.outputs,
            Phase::Reports => &self.reports,
            Phase::Markers => &self.markers,
        }
    }
}

impl PlannedInput {
    pub(super) fn is_folder(&self) -> bool {
        self.volumes.first().is_some_and(|first| first.part == Part::WholeFolder)
    }

    /// Once this has left, the input has begun to leave.
    pub(super) fn first_file(&self) -> Option<&Disposal> {
        self.volumes.iter().find(|volume| volume.part == Part::File)
    }

    pub(super) fn keep(&mut self) {
        (self.volumes, self.companions) = Default::default();
    }
}
