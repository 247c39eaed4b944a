//! Keeps two agents that have journals of their own from both delivering one input.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Claim;
use crate::{
    fault::{Code, Fault, Result},
    fs::{self, NameLock},
};

/// Each lock takes a descriptor, so a `collect` run locks only the inputs with the lowest hashes.
/// Two batches that have much in common have some of those in common too.
const MOST_LOCKS: usize = 16;

/// Locks the inputs of a run. Fails if a run in another journal has one of them.
pub(super) fn take(claims: &[Claim]) -> Result<Arc<[NameLock]>> {
    // With the mtime, so that the next file of a name need not wait for the run of the last.
    let hash = |claim: &Claim| {
        let name = claim.path.file_name().unwrap_or_default().as_encoded_bytes();
        xxh3_64_with_seed(name, claim.stamp.mtime.cast_unsigned())
    };
    let mut inputs: Vec<_> = claims.iter().map(|claim| (hash(claim), &*claim.path)).collect();
    inputs.sort_unstable();
    let mut locks = Vec::new();
    for (hash, path) in inputs.into_iter().take(MOST_LOCKS) {
        match NameLock::take(fs::parent(path), hash) {
            Ok(Ok(lock)) => locks.push(lock),
            Ok(Err(process)) => {
                let other = match process == std::process::id() {
                    true => "another rule".to_owned(),
                    false => {
                        format!("another agent (process {process}), with a journal of its own,")
                    }
                };
                let cause = format!("{other} is taking {} too", path.display());
                let remedy =
                    "let only one watch this folder, or give both agents the same `journal`";
                return Err(Fault::new(Code::Unavailable, cause, remedy));
            }
            // Some file systems have no locks. A folder that is out of reach is for the run to report.
            Err(error) => tracing::debug!("cannot lock {path:?}: {error}"),
        }
    }
    Ok(locks.into())
}
