//! Whether an input is still the version that was found ready.

use super::ready::Ready;
use crate::{fault::Result, meter::Meter, store::Events};

/// Fails if the input has changed since it was found ready, or a writer has opened a file input.
pub fn verify(ready: &Ready) -> Result<()> {
    let input = &ready.candidate;
    input.check_contents(&Meter::default())?;
    // The listing of a local folder has shown every change. A share may answer from its cache
    // until a file is opened.
    let is_listed_afresh =
        input.contents.is_some() && input.source.features(input.path()).events == Events::All;
    verify_files(ready, if is_listed_afresh { 0 } else { input.files.len() })
}

/// As [`verify`], but of a folder it looks at one file only. That shows whether the folder has been
/// taken away, and any other change shows when its run reads it.
pub fn verify_in_place(ready: &Ready) -> Result<()> {
    let input = &ready.candidate;
    verify_files(ready, if input.contents.is_some() { 1 } else { input.files.len() })
}

/// Verifies the first `count` files of the input, and its companions.
fn verify_files(ready: &Ready, count: usize) -> Result<()> {
    let input = &ready.candidate;
    let mut files = input.files[..count].iter().chain(&ready.companions);
    files.try_for_each(|(path, stamp)| input.source.verify(path, stamp))
}
