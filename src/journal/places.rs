//! Where staging folders may lie, and which mounts have been seen.

use std::path::{Path, PathBuf};

use super::{Journal, db::params};
use crate::fault::Result;

impl Journal {
    pub fn note_place(&self, folder: &Path) -> Result<()> {
        let sql = "INSERT INTO places (session, path) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        self.write(true, |tx| tx.execute(sql, params![self.session(), folder]).map(drop))
    }

    pub fn forget_places(&self, session: &str, folders: &[PathBuf]) -> Result<()> {
        if folders.is_empty() {
            return Ok(());
        }
        let sql = "DELETE FROM places WHERE session = ?1 AND path = ?2";
        self.write(false, |tx| {
            folders.iter().try_for_each(|f| tx.execute(sql, params![session, &**f]).map(drop))
        })
    }

    /// The places of processes that have ended, each with its session.
    pub fn deserted_places(&self) -> Result<Vec<(String, PathBuf)>> {
        let sql = "SELECT session, path FROM places WHERE session <> ?1";
        self.read(|tx| tx.all(sql, params![self.session()], |row| Ok((row.get(0)?, row.get(1)?))))
    }

    pub fn mounts(&self) -> Result<Vec<PathBuf>> {
        self.read(|tx| tx.all("SELECT path FROM mounts", &[], |row| row.get(0)))
    }

    pub fn note_mount(&self, point: &Path) -> Result<()> {
        let sql = "INSERT INTO mounts (path) VALUES (?1) ON CONFLICT DO NOTHING";
        self.write(false, |tx| tx.execute(sql, params![point]).map(drop))
    }

    pub fn forget_mount(&self, point: &Path) -> Result<()> {
        let sql = "DELETE FROM mounts WHERE path = ?1";
        self.write(true, |tx| tx.execute(sql, params![point]).map(drop))
    }
}
