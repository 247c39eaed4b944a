//! Whether an input is still the version that was found ready.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use super::ready::Ready;
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp, Writers},
    meter::Meter,
    store::Identity,
};

pub fn changed(path: &Path) -> Fault {
    let cause = format!("{} changed during its run", path.display());
    Fault::new(Code::Changed, cause, "it is tried again when it has settled")
}

/// Opens a file if it is still the version that was found ready. NFS refreshes what it knows on open.
pub(super) fn open(path: &Path, stamp: &Stamp) -> Result<(File, std::fs::Metadata)> {
    let file = match fs::open_plain(path) {
        Err(error)
            if Stamp::at(path).is_ok_and(|now| now != Some(*stamp))
                || error.kind() == std::io::ErrorKind::WouldBlock =>
        {
            return Err(changed(path));
        }
        opened => opened.on("read", path)?,
    };
    let found = file.metadata().on("read", path)?;
    if Stamp::of(&found) == *stamp { Ok((file, found)) } else { Err(changed(path)) }
}

/// Fails if the input has changed since it was found ready, or a writer has opened it.
pub fn verify(ready: &Ready) -> Result<()> {
    ready.candidate.files.iter().try_for_each(|(path, stamp)| {
        match fs::writers(&open(path, stamp)?.0) {
            Writers::Some => Err(changed(path)),
            Writers::None | Writers::Unknown => Ok(()),
        }
    })
}

/// Hashes each file of the input, so that its disposal knows it again.
pub fn identify(ready: &Ready, meter: &Meter) -> Result<Vec<Identity>> {
    let one = |(path, stamp): &(PathBuf, Stamp)| {
        let (file, found) = open(path, stamp)?;
        let hash = fs::content_hash(&file, path, stamp.size, meter)?;
        Ok(Identity { stamp: *stamp, birth: Stamp::birth(&found), hash })
    };
    ready.candidate.files.iter().map(one).collect()
}
