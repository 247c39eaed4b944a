//! Hashes the files of an input, so that its disposal knows them again.

use std::{
    fs::Metadata,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use super::ready::Ready;
use crate::{
    fault::{Code, Result},
    fs::{self, Stamp},
    meter::Meter,
    store::{Identity, Opened, Source},
};

/// A file of up to this size is read into memory, once for both its hash and the pipeline. A larger
/// one is hashed on another thread while the pipeline runs.
pub(super) const SMALL_FILE: u64 = 1 << 20;

/// The identities that a run has found so far, one place for each file of its input.
pub struct Hashes(Arc<[OnceLock<Identity>]>);

impl Hashes {
    pub fn new(ready: &Ready) -> Self {
        Self(ready.candidate.files.iter().map(|_| OnceLock::new()).collect())
    }

    /// Hashes the file with this index, which has been read whole.
    pub(super) fn add_read(&self, index: usize, stamp: Stamp, metadata: &Metadata, bytes: &[u8]) {
        let birth = Stamp::birth(metadata);
        self.0[index].get_or_init(|| Identity { stamp, birth, hash: fs::hash_of_bytes(bytes) });
    }

    /// The work of hashing the large files, if there are any. A fault is left for [`Self::finish`] to find.
    pub fn of_large_files(&self, ready: &Ready) -> Option<impl FnOnce(&Meter) + Send + use<>> {
        let files = ready.candidate.files.iter().enumerate();
        let is_due = |(index, file): &(usize, &(PathBuf, Stamp))| {
            file.1.size > SMALL_FILE && self.0[*index].get().is_none()
        };
        let large: Vec<_> =
            files.filter(is_due).map(|(index, file)| (index, file.clone())).collect();
        let (source, places) = (Arc::clone(&ready.candidate.source), Arc::clone(&self.0));
        (!large.is_empty()).then_some(move |meter: &Meter| {
            for (index, file) in large {
                let Ok(identity) = identity(&*source, &file, meter) else { return };
                _ = places[index].set(identity);
            }
        })
    }

    /// Hashes the files that are left.
    pub fn finish(&self, ready: &Ready, meter: &Meter) -> Result<()> {
        for (place, file) in self.0.iter().zip(&ready.candidate.files) {
            if place.get().is_none() {
                _ = place.set(identity(&*ready.candidate.source, file, meter)?);
            }
        }
        Ok(())
    }

    /// As [`Self::finish`], for a run that has failed. A file that is too large to download gets no hash.
    pub fn finish_within_limits(&self, ready: &Ready, meter: &Meter) -> Result<()> {
        match self.finish(ready, meter) {
            Err(fault) if fault.code() == Code::Limit => {
                for (place, (_, stamp)) in self.0.iter().zip(&ready.candidate.files) {
                    place.get_or_init(|| Identity { stamp: *stamp, ..Identity::default() });
                }
                Ok(())
            }
            finished => finished,
        }
    }

    /// In the order of the files, once [`Self::finish`] has been called.
    pub fn identities(&self) -> impl Iterator<Item = &Identity> {
        self.0.iter().map_while(OnceLock::get)
    }
}

pub fn identify(
    source: &dyn Source,
    files: &[(PathBuf, Stamp)],
    meter: &Meter,
) -> Result<Vec<Identity>> {
    files.iter().map(|file| identity(source, file, meter)).collect()
}

fn identity(
    source: &dyn Source,
    (path, stamp): &(PathBuf, Stamp),
    meter: &Meter,
) -> Result<Identity> {
    let Opened { file, metadata } = source.open(path, stamp, meter)?;
    let hash = fs::content_hash(&file, path, stamp.size, meter)?;
    Ok(Identity { stamp: *stamp, birth: Stamp::birth(&metadata), hash })
}
