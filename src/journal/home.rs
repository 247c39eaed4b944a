//! Where a journal is kept.

use std::{path::PathBuf, time::Duration};

use super::postgres::Postgres;
use crate::{fault::Fault, postgres::Address};

#[derive(Clone, PartialEq, Eq)]
pub enum Home {
    /// In SQLite, in this `state-dir`, for one agent.
    Folder(PathBuf),
    /// In PostgreSQL, for any number.
    Server(Box<Server>),
}

#[derive(Clone, PartialEq, Eq)]
pub struct Server {
    pub address: Address,
    /// What this agent is called in the history.
    pub agent: String,
    /// How long it may be silent before the others take its runs.
    pub lease: Duration,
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
