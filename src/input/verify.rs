//! Whether an input is still the version that was found ready.

use std::path::PathBuf;

use super::ready::Ready;
use crate::{fault::Result, fs::Stamp, meter::Meter, parallel};

/// Fails if the input has changed since it was found ready, or a writer has opened it.
pub fn verify(ready: &Ready) -> Result<()> {
    ready.candidate.check_contents(&Meter::default())?;
    verify_files(ready, &ready.candidate.files)
}

/// As [`verify`], but of a folder it looks at one file only. That shows whether the folder has been
/// taken away, and any other change shows later in its run.
pub fn verify_in_place(ready: &Ready) -> Result<()> {
    let input = &ready.candidate;
    verify_files(ready, if input.contents.is_some() { &input.files[..1] } else { &input.files })
}

/// Verifies these files of the input, and its companions.
fn verify_files(ready: &Ready, files: &[(PathBuf, Stamp)]) -> Result<()> {
    let files: Vec<_> = files.iter().chain(&ready.companions).collect();
    let batches = files.chunks(parallel::FILES_IN_BATCH);
    let verify = |batch: &&[&(PathBuf, Stamp)]| {
        batch.iter().try_for_each(|(path, stamp)| ready.candidate.source.verify(path, stamp))
    };
    parallel::map(parallel::for_local_files(), &Vec::from_iter(batches), verify).map(drop)
}
