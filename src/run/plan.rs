//! Everything that a decided run has still to do. It needs neither the rule nor the process that made it.
//!
//! Stored in the journal as JSON: a change here needs a new format version.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    fs::{self, Stamp},
    journal::Status,
    publish::{Disposal, Move},
};

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub rule: String,
    pub status: Status,
    pub error: Option<String>,
    pub files: u64,
    pub bytes: u64,
    pub left_out: u64,
    pub durable: bool,
    pub feeds: bool,
    pub stagings: Vec<StagingFolder>,
    pub outputs: Vec<Move>,
    /// Result tables and error files.
    pub reports: Vec<Move>,
    pub markers: Vec<Move>,
    pub inputs: Vec<PlannedInput>,
}

#[derive(Serialize, Deserialize)]
pub struct StagingFolder {
    #[serde(with = "fs::text")]
    pub path: PathBuf,
    /// Of the folder that holds it. It tells a staging folder that was removed from a share that is away.
    pub home_birth: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedInput {
    #[serde(with = "fs::text")]
    pub path: PathBuf,
    pub hash: String,
    pub marker: Option<Stamp>,
    /// Empty if it is kept.
    pub volumes: Vec<Disposal>,
    /// Its marker and checksum file, which leave unless another input names them.
    pub companions: Vec<Disposal>,
}
