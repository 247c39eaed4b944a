//! Where staging folders may lie, and which mounts have been seen.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::{Journal, Tx, db::params};
use crate::fault::{Code, Fault, Result};

impl Journal {
    pub fn note_place(&self, folder: &Path) -> Result<()> {
        let sql = "INSERT INTO places (session, path) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        self.member.get().map(|member| member.places.lock().insert(folder.to_owned()));
        self.write(true, |tx| tx.execute(sql, params![self.session(), folder]).map(drop))
    }

    pub fn forget_places(&self, session: &str, folders: &[PathBuf]) -> Result<()> {
        if folders.is_empty() {
            return Ok(());
        }
        if let Some(member) = self.member.get().filter(|_| session == self.session()) {
            folders.iter().for_each(|folder| _ = member.places.lock().remove(folder));
        }
        let sql = "DELETE FROM places WHERE session = ?1 AND path = ?2";
        self.write(false, |tx| {
            if !self.may_sweep(tx, session)? {
                return Ok(());
            }
            folders.iter().try_for_each(|f| tx.send(sql, params![session, &**f]))
        })
    }

    /// The places of processes that have ended, each with its session.
    pub fn deserted_places(&self) -> Result<Vec<(String, PathBuf)>> {
        let sql = "SELECT session, path FROM places
            WHERE session <> ?1 AND session NOT IN (SELECT session FROM agents)";
        self.look_up(|tx| {
            tx.all(sql, params![self.session()], |row| Ok((row.get(0)?, row.get(1)?)))
        })
    }

    /// The stored plans. What `session` has staged so far, and none of them names, will never be needed.
    pub fn plans_before_sweep<P: DeserializeOwned>(&self, session: &str) -> Result<Vec<P>> {
        // As the only writer, to wait for a commit whose answer was lost with its connection.
        let plans = |tx: &mut Tx<'_>| {
            if !self.may_sweep(tx, session)? {
                return Err(Fault::new(Code::Stopped, "their agent is back", "it removes them"));
            }
            tx.all("SELECT plan FROM plans", &[], |row| row.json(0))
        };
        if self.is_shared() { self.write_alone(false, plans) } else { self.read(plans) }
    }

    /// False for another agent that was evicted, has come back, and may be using its places again.
    fn may_sweep(&self, tx: &mut Tx<'_>, session: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM agents WHERE session = ?1";
        Ok(session == self.session() || !tx.any(sql, params![session])?)
    }

    pub fn mounts(&self) -> Result<Vec<PathBuf>> {
        self.look_up(|tx| tx.all("SELECT path FROM mounts", &[], |row| row.get(0)))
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
