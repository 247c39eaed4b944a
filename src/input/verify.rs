//! Whether an input is still the version that was found ready.

use std::path::PathBuf;

use super::ready::Ready;
use crate::{
    fault::Result,
    fs::Stamp,
    parallel,
    store::{Item, changed},
};

/// Fails if the input has changed since it was found ready, or a writer has opened it.
pub fn verify(ready: &Ready) -> Result<()> {
    let input = &ready.candidate;
    verify_files(ready, &input.files)?;
    let Some(known) = &input.contents else { return Ok(()) };
    let is_whole =
        || known.iter().all(|(path, item)| item != Item::Folder || input.source.exists(path));
    match known.has_same_outline(&*input.source, input.path()) {
        Ok(true) => Ok(()),
        // A folder that is gone cannot be listed either, and that is a change.
        Err(fault) if input.source.exists(input.path()) && is_whole() => Err(fault),
        _ => Err(changed(input.path())),
    }
}

/// As [`verify`], but of a folder it looks at one file only. That shows whether the folder has been
/// taken away, and any other change shows later in its run.
pub fn verify_in_place(ready: &Ready) -> Result<()> {
    let input = &ready.candidate;
    verify_files(ready, if input.contents.is_some() { &input.files[..1] } else { &input.files })
}

/// Verifies these files of the input, and its companions.
fn verify_files(ready: &Ready, files: &[(PathBuf, Stamp)]) -> Result<()> {
    let batches: Vec<_> = files.chunks(parallel::FILES_IN_BATCH).collect();
    let source = &ready.candidate.source;
    parallel::map(parallel::for_local_files(), &batches, |batch| source.verify(batch))?;
    ready.companions.chunks(1).try_for_each(|companion| source.verify(companion))
}
