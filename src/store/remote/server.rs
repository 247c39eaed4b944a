//! The requests that the remote store makes of a server.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    fault::{Code, Fault, Result},
    fs::{self, Stamp, url},
    meter::Meter,
    store::{Found, Kind, Seen},
};

/// One location's way to its server. Any number of threads may call it; they share its connections.
///
/// Paths are whole URLs. A fault leaves open whether the request was carried out.
pub trait Server: Send + Sync {
    /// The names in a folder, exactly as the server gives them. `None` if there is no such folder.
    fn list(&self, folder: &Path) -> Result<Option<Vec<(String, Found)>>>;

    /// What lies at `path`. A link is not followed.
    fn look_up(&self, path: &Path) -> Result<Option<Found>>;

    /// As [`Self::look_up`], for paths in one folder and with few round trips. It may leave some out.
    fn look_up_many(&self, paths: &[&Path]) -> Result<Seen>;

    /// The time that a file was sent with, where the server keeps that apart from the one it lists.
    fn sent_mtime(&self, _path: &Path) -> Result<Option<Timestamp>> {
        Ok(None)
    }

    /// Whether a folder exists. Where folders are only a part of names, that is whether a file lies below it.
    fn has_folder(&self, folder: &Path) -> Result<bool> {
        Ok(self.look_up(folder)?.is_some_and(|found| found.kind == Kind::Folder))
    }

    /// Why the server could not be reached, unless it has answered since.
    fn trouble(&self) -> Option<Fault>;

    /// Makes a folder and those above it, where they are missing.
    fn make_folder(&self, folder: &Path, mode: Option<u32>) -> Result<()>;

    /// Writes the file to `out`, and flushes that before the server learns that the download has
    /// ended. Gives false, and does not flush, if the file is gone or no longer has this stamp.
    fn download(
        &self,
        path: &Path,
        stamp: &Stamp,
        out: &mut dyn Write,
        meter: &Meter,
    ) -> Result<bool>;

    /// Begins an upload for `target`. Where it needs a temporary name, that is one in `staging`.
    /// `mtime` is that of the content.
    fn begin(&self, target: &Path, staging: &Path, mtime: Timestamp) -> Result<Upload>;

    /// Sends all of the content, and has the server store it durably if it can.
    fn send(&self, upload: &mut Upload, content: &Content<'_>, meter: &Meter) -> Result<()>;

    /// Whether the upload is on the server, and neither completed nor removed.
    fn is_pending(&self, upload: &Upload) -> Result<bool>;

    /// Gives the upload its target's name, in one step.
    fn complete(&self, upload: &Upload, replaces: bool) -> Result<Completion>;

    /// Removes whatever is left of an upload. It never touches the target.
    fn abort(&self, upload: &Upload) -> Result<()>;

    /// Renames a file to a name that was found free. Only for a server with [`crate::store::Abilities::renames`].
    /// The inner fault is a refusal, after which the file has certainly not been renamed.
    fn rename(&self, from: &Path, to: &Path) -> Result<Result<()>>;

    /// Deletes a file, unless it is gone. With `stamp`, a server that can check it spares another version.
    fn delete(&self, path: &Path, stamp: Option<&Stamp>) -> Result<()>;
}

/// A file on its way to a server, which nobody can see there yet. It is stored in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    #[serde(with = "fs::text")]
    pub target: PathBuf,
    /// The URL of the temporary file, or the id of the multipart upload.
    pub handle: String,
    /// The ETags of a multipart upload's parts.
    pub parts: Vec<String>,
}

pub struct Content<'a> {
    pub file: &'a File,
    /// For messages.
    pub path: &'a Path,
    /// The file must get its own mode, whatever the server's umask is.
    pub has_exact_mode: bool,
}

/// The server's answer to [`Server::complete`].
pub enum Completion {
    Done,
    /// Something else has the name.
    Taken,
    /// The server has lost a part of the content. MinIO does when a completion is cut off.
    Damaged,
    /// This request has certainly not completed the upload.
    Refused(Fault),
}

/// The path below the server as text. Both protocols carry only UTF-8.
pub fn text_on_server(path: &Path) -> Result<String> {
    url::on_server(path).into_os_string().into_string().map_err(|_| {
        let cause = format!("{} is not UTF-8, which a name on a server must be", path.display());
        Fault::new(Code::BadPath, cause, "rename it")
    })
}
