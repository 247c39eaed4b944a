//! What each kind of place can do. The configuration refuses the keys that ask for more, and a run
//! asks here instead of asking which kind it has.

use std::path::Path;

use crate::fs::url::{self, Scheme};

#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    /// Completes "… cannot be done on".
    pub name: &'static str,
    /// A file can get another name. Backups and `staging-dir` need that.
    pub renames: bool,
    /// A folder exists by itself, also while it is empty.
    pub folders: bool,
    /// A file can be seen while it is still being written.
    pub shows_partial_files: bool,
    pub modes: bool,
    pub owners: bool,
    pub links: bool,
    /// A folder can be handled as a whole: swapped, or taken as one input.
    pub swaps_folders: bool,
}

impl Abilities {
    pub fn of(path: &Path) -> Self {
        let local = Self {
            name: "this machine",
            renames: true,
            folders: true,
            shows_partial_files: true,
            modes: true,
            owners: true,
            links: true,
            swaps_folders: true,
        };
        let sftp = Self {
            name: "an SFTP server",
            owners: false,
            links: false,
            swaps_folders: false,
            ..local
        };
        match url::scheme(path) {
            None => local,
            Some(Scheme::Sftp) => sftp,
            Some(Scheme::S3) => Self {
                name: "S3",
                renames: false,
                folders: false,
                shows_partial_files: false,
                modes: false,
                ..sftp
            },
        }
    }
}

/// Whether a file can be moved without being sent to or from a server.
pub fn can_rename(from: &Path, to: &Path) -> bool {
    url::server(from) == url::server(to) && Abilities::of(from).renames
}
