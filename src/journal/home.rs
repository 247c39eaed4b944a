//! Where a journal is kept.

use std::{
    iter,
    path::{Path, PathBuf},
    time::Duration,
};

use super::postgres::Postgres;
use crate::{fault::Fault, fs, pattern, postgres::Address};

#[derive(Clone, PartialEq, Eq)]
pub enum Home {
    /// In SQLite, for one agent at a time.
    Folder(Folder),
    /// In PostgreSQL, for any number.
    Server(Box<Server>),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Folder {
    pub state_dir: PathBuf,
    /// The configuration that names it. Several may, and each has rules of its own.
    pub config_file: PathBuf,
}

/// Whose rule one in the journal is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    ThisFile,
    OtherFile,
    /// Its file no longer exists, or was never noted.
    Nobody,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    pub address: Address,
    /// What this agent is called in the history.
    pub agent: String,
    /// How long it may be silent before the others take its runs.
    pub lease: Duration,
}

impl Folder {
    /// The configuration file as a path from `state-dir`, which stays the same when both are moved.
    pub(super) fn config_key(&self) -> PathBuf {
        let shared =
            self.state_dir.iter().zip(&self.config_file).take_while(|(a, b)| a == b).count();
        let up = iter::repeat_n("..".as_ref(), self.state_dir.iter().count() - shared);
        up.chain(self.config_file.iter().skip(shared)).collect()
    }

    /// `config_key` is the one that was stored with the rule.
    pub(super) fn owner(&self, config_key: Option<&Path>) -> Owner {
        let Some(key) = config_key else { return Owner::Nobody };
        if key == self.config_key() {
            return Owner::ThisFile;
        }
        match fs::optional(pattern::absolute(&self.state_dir, key).canonicalize()) {
            Ok(None) => Owner::Nobody,
            Ok(file) if file == self.config_file.canonicalize().ok() => Owner::ThisFile,
            Ok(Some(_)) | Err(_) => Owner::OtherFile,
        }
    }
}

impl Server {
    pub const USUAL_LEASE: Duration = Duration::from_secs(15);
}

impl Home {
    /// Why the server is out of reach, if waiting may help.
    pub fn absence(&self) -> Option<Fault> {
        match self {
            Self::Folder(_) => None,
            Self::Server(server) => Postgres::absence(&server.address),
        }
    }
}
