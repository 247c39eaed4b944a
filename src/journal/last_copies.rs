//! The files that were published by runs which delete their inputs.

use std::path::{Path, PathBuf};

use super::{Journal, Tx, db::params};
use crate::fault::Result;

impl Journal {
    pub fn has_last_copies(&self) -> Result<bool> {
        self.read(|tx| tx.any("SELECT 1 FROM last_copies LIMIT 1", &[]))
    }

    pub fn is_last_copy(&self, path: &Path) -> Result<bool> {
        self.read(|tx| tx.any("SELECT 1 FROM last_copies WHERE path = ?1", params![path]))
    }
}

/// Forgets the `former` last copies, which are set aside, and then notes the `new` ones.
pub(super) fn store(tx: &mut Tx<'_>, former: &[PathBuf], new: &[PathBuf], now: i64) -> Result<()> {
    for path in former {
        tx.send("DELETE FROM last_copies WHERE path = ?1", params![&**path])?;
    }
    let sql = "INSERT INTO last_copies (path, seen) VALUES (?1, ?2)
        ON CONFLICT (path) DO UPDATE SET seen = ?2";
    new.iter().try_for_each(|path| tx.send(sql, params![&**path, now]))
}
