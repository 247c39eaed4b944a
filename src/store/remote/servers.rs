//! The remote locations of one configuration.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::server::Server;
use crate::{
    fault::{Code, Fault, Result},
    fs::url,
};

/// A folder on a server, and the way to it.
pub struct Location {
    pub root: PathBuf,
    pub server: Box<dyn Server>,
    /// How many requests may be under way at once.
    pub connections: usize,
}

impl Location {
    /// How many threads keep the connections busy. Between its requests, each waits for the journal.
    pub fn threads(&self) -> usize {
        2 * self.connections
    }
}

/// Finds the location that a path belongs to. Making one opens no connection. A reload makes a new
/// one, which ends the pause after a refused login.
#[derive(Default)]
pub struct Servers {
    pub locations: Vec<Arc<Location>>,
    pub state_dir: PathBuf,
    /// False for a rehearsal, since some servers delete a file once it is read.
    pub may_download: bool,
}

impl Servers {
    /// The innermost location that holds `path`, or else any on its server.
    pub fn of(&self, path: &Path) -> Result<Arc<Location>> {
        let on_server =
            self.locations.iter().filter(|at| url::server(&at.root) == url::server(path));
        let closeness =
            |at: &&Arc<Location>| path.starts_with(&at.root).then(|| at.root.as_os_str().len());
        on_server.max_by_key(closeness).cloned().ok_or_else(|| {
            let cause = format!("no location leads to {}", path.display());
            Fault::new(
                Code::Unavailable,
                cause,
                "add its server to `[locations]`, with secrets that this user can read",
            )
        })
    }
}
