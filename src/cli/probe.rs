//! Finds the folders that do not answer, so that `check` can pass them by instead of hanging.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::mpsc,
    time::Instant,
};

use crate::{fault::Result, pool, setting::Span};

/// Long enough for a disk to spin up, or for a share to be mounted on demand.
pub const PATIENCE: Span = Span::secs(10);

/// Those of the folders that give no answer within [`PATIENCE`]. An error is an answer.
///
/// A call to a hung mount cannot be cancelled, so each folder is asked on a thread of its own,
/// which is left behind if it does not return.
pub fn silent_folders<'a>(folders: impl Iterator<Item = &'a Path>) -> Result<BTreeSet<PathBuf>> {
    let mut silent: BTreeSet<PathBuf> = folders.map(Path::to_owned).collect();
    let (sender, answers) = mpsc::channel();
    for folder in silent.clone() {
        let sender = sender.clone();
        pool::spawn("probe", move || {
            // A network file system may answer `stat` from its cache, but asks its server for this.
            let _ = folder.ancestors().find(|path| rustix::fs::statfs(*path).is_ok());
            let _ = folder.read_dir().map(|mut entries| entries.next());
            sender.send(folder)
        })?;
    }
    drop(sender);
    let deadline = Instant::now() + PATIENCE.0;
    while let Ok(folder) = answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        silent.remove(&folder);
    }
    Ok(silent)
}
