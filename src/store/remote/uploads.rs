//! The journal's record of each upload: where it lies, and how far it has come.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    ledger::{self, Ledger},
    server::{Content, Server, Upload},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
    meter::Meter,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// The server may have a part of the content.
    Sending,
    /// The server has had all of it. If the upload is missing, someone has removed it.
    Sent,
    /// It was seen, and the request that completes it may have been made.
    Completing,
    Published,
}

/// How the files of one upload are made. A replay needs it to send one again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manner {
    pub has_exact_mode: bool,
    pub folder_mode: Option<u32>,
    /// The rule's `staging-dir`, if that is on the target's server.
    pub staging_dir: Option<PathBuf>,
    /// The owner of the sentinel that vouches for the upload. A sentinel itself has none.
    pub sentinel: Option<String>,
}

/// It is stored as JSON, so a change here needs a new format version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub upload: Upload,
    pub state: State,
    pub manner: Manner,
    /// Makes each version of a record differ from every other.
    version: String,
}

/// A [`Record`] and its place in the journal. Each change succeeds only if nobody else has made one
/// since, so an agent whose run was taken over while it stood still cannot send a file again.
pub struct Tracked<'a> {
    ledger: &'a dyn Ledger,
    owner: &'a str,
    name: &'a str,
    stored: Option<String>,
    pub record: Record,
}

impl<'a> Tracked<'a> {
    pub fn load(ledger: &'a dyn Ledger, owner: &'a str, name: &'a str) -> Result<Option<Self>> {
        let Some(stored) = ledger.upload(owner, name)? else { return Ok(None) };
        let record = ledger::parse(&stored)?;
        Ok(Some(Self { ledger, owner, name, stored: Some(stored), record }))
    }

    /// Sends the local file at `path` as a new upload for `target`.
    pub fn send(
        ledger: &'a dyn Ledger,
        (owner, name): (&'a str, &'a str),
        server: &dyn Server,
        (path, target): (&Path, &Path),
        manner: Manner,
        meter: &Meter,
    ) -> Result<Self> {
        let upload = manner.begin(server, path, target)?;
        let record = Record { upload, state: State::Sending, manner, version: String::new() };
        let mut tracked = Self { ledger, owner, name, stored: None, record };
        tracked.send_content(server, path, meter).map(|()| tracked)
    }

    /// Removes the upload, and sends another in its place.
    pub fn send_again(
        &mut self,
        server: &dyn Server,
        (path, target): (&Path, &Path),
        meter: &Meter,
    ) -> Result<()> {
        self.note(State::Sending)?;
        let Record { upload, manner, .. } = &mut self.record;
        server.abort(upload)?;
        manner.make_folders(server, fs::parent(target))?;
        *upload = manner.begin(server, path, target)?;
        self.send_content(server, path, meter)
    }

    /// An upload that has begun comes on record here, before the first byte.
    fn send_content(&mut self, server: &dyn Server, path: &Path, meter: &Meter) -> Result<()> {
        self.note(State::Sending)?;
        let file = &fs::open_plain(path).on("read", path)?;
        let content = Content { file, path, has_exact_mode: self.record.manner.has_exact_mode };
        server.send(&mut self.record.upload, &content, meter)?;
        self.note(State::Sent)
    }

    pub fn note(&mut self, state: State) -> Result<()> {
        // An upload that has been sent is only relied on after a later, durable write.
        let is_durable = matches!(state, State::Sending | State::Completing)
            || self.record.state == State::Completing && state == State::Sent;
        (self.record.state, self.record.version) =
            (state, uuid::Uuid::new_v4().simple().to_string());
        let new = ledger::text(&self.record)?;
        let key = (self.owner, self.name);
        if !self.ledger.swap_upload(key, self.stored.as_deref(), &new, is_durable)? {
            return Err(taken_over());
        }
        self.stored = Some(new);
        Ok(())
    }
}

impl Manner {
    /// The folder in which the upload for `target` lies.
    pub fn staging_for<'a>(&'a self, target: &'a Path) -> &'a Path {
        self.staging_dir.as_deref().unwrap_or(fs::parent(target))
    }

    fn begin(&self, server: &dyn Server, local: &Path, target: &Path) -> Result<Upload> {
        let mtime = Stamp::of(&local.metadata().on("read", local)?).modified();
        server.begin(target, self.staging_for(target), mtime)
    }

    /// Makes the folders that uploads into `folder` need.
    pub fn make_folders(&self, server: &dyn Server, folder: &Path) -> Result<()> {
        let mut folders = self.staging_dir.as_deref().into_iter().chain([folder]);
        folders.try_for_each(|folder| server.make_folder(folder, self.folder_mode))
    }
}

pub fn taken_over() -> Fault {
    Fault::new(Code::Stopped, "another agent has taken over this run", "that one finishes it")
}
