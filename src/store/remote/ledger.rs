//! What the remote store keeps in the journal.

use std::path::Path;

use serde::{Serialize, de::DeserializeOwned};

use crate::fault::{Code, Fault, Result};

/// The journal, as the remote store sees it. Records are JSON, which only the store reads.
///
/// The record of an upload belongs to an *owner*, which is a spool, a sentinel or the move of an
/// input. It has a name among that owner's records.
pub trait Ledger: Send + Sync {
    fn upload(&self, owner: &str, name: &str) -> Result<Option<String>>;

    fn uploads(&self, owner: &str) -> Result<Vec<String>>;

    fn upload_owners(&self) -> Result<Vec<String>>;

    /// Stores a record, if the stored one is still `old`. Gives whether it was.
    fn swap_upload(
        &self,
        key: (&str, &str),
        old: Option<&str>,
        new: &str,
        durable: bool,
    ) -> Result<bool>;

    fn forget_uploads(&self, owner: &str) -> Result<()>;

    fn download(&self, name: &str) -> Result<Option<String>>;

    /// The records of all versions of the file at `path`, or of all files.
    fn downloads(&self, path: Option<&Path>) -> Result<Vec<String>>;

    /// Stores a record durably, unless there is one of that name.
    fn add_download(&self, name: &str, path: &Path, record: &str) -> Result<()>;

    /// Stores a record durably, if the stored one is still `old`.
    fn swap_download(&self, name: &str, old: &str, new: &str) -> Result<()>;

    fn forget_download(&self, name: &str) -> Result<()>;

    /// Whether the process with this session is another one, and has ended.
    fn has_ended(&self, session: &str) -> Result<bool>;

    /// Whether retention, or a rule that looks there, will need to know the file at `path` again.
    fn keeps_stamp_of(&self, path: &Path) -> Result<bool>;

    /// Sets the mtime by which that file is known. `None` stands for any.
    fn set_mtime_of(&self, path: &Path, mtime: Option<i64>) -> Result<()>;
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(invalid)
}

pub fn text(record: &impl Serialize) -> Result<String> {
    serde_json::to_string(record).map_err(invalid)
}

fn invalid(error: serde_json::Error) -> Fault {
    let cause = format!("the journal's record of a transfer is not valid: {error}");
    Fault::new(Code::Unavailable, cause, "report it as a bug in dropwright")
}
