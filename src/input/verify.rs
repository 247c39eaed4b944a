//! Whether an input is still the version that was found ready.

use std::path::PathBuf;

use super::ready::Ready;
use crate::{
    fault::{OnPath, Result},
    fs::{self, Stamp},
    meter::Meter,
    store::Identity,
};

/// Fails if the input has changed since it was found ready, or a writer has opened it.
pub fn verify(ready: &Ready) -> Result<()> {
    let input = &ready.candidate;
    input.check_contents(&Meter::default())?;
    let mut files = input.files.iter().chain(&ready.companions);
    files.try_for_each(|(path, stamp)| input.source.verify(path, stamp))
}

/// Hashes each file of the input, so that its disposal knows it again.
pub fn identify(ready: &Ready, meter: &Meter) -> Result<Vec<Identity>> {
    ready.candidate.files.iter().map(|file| identity(ready, file, meter)).collect()
}

pub fn identify_companions(ready: &Ready, meter: &Meter) -> Result<Vec<Identity>> {
    ready.companions.iter().map(|file| identity(ready, file, meter)).collect()
}

fn identity(ready: &Ready, (path, stamp): &(PathBuf, Stamp), meter: &Meter) -> Result<Identity> {
    let file = ready.candidate.source.open(path, stamp, meter)?;
    let birth = Stamp::birth(&file.metadata().on("read", path)?);
    Ok(Identity { stamp: *stamp, birth, hash: fs::content_hash(&file, path, stamp.size, meter)? })
}
