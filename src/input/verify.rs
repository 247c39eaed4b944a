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
    input.files.iter().try_for_each(|(path, stamp)| input.source.verify(path, stamp))
}

/// Hashes each file of the input, so that its disposal knows it again.
pub fn identify(ready: &Ready, meter: &Meter) -> Result<Vec<Identity>> {
    let one = |(path, stamp): &(PathBuf, Stamp)| {
        let file = ready.candidate.source.open(path, stamp, meter)?;
        let birth = Stamp::birth(&file.metadata().on("read", path)?);
        Ok(Identity {
            stamp: *stamp,
            birth,
            hash: fs::content_hash(&file, path, stamp.size, meter)?,
        })
    };
    ready.candidate.files.iter().map(one).collect()
}
