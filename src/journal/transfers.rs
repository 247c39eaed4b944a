//! The records of uploads to servers and of downloaded inputs. Only the remote store reads them.

use std::path::Path;

use super::{Journal, db::params, handovers::ANY_MTIME};
use crate::{fault::Result, store::remote::Ledger};

impl Ledger for Journal {
    fn upload(&self, owner: &str, name: &str) -> Result<Option<String>> {
        let sql = "SELECT record FROM uploads WHERE owner = ?1 AND name = ?2";
        self.look_up(|tx| tx.one(sql, params![owner, name], |row| row.get(0)))
    }

    fn uploads(&self, owner: &str) -> Result<Vec<String>> {
        let sql = "SELECT record FROM uploads WHERE owner = ?1";
        self.look_up(|tx| tx.all(sql, params![owner], |row| row.get(0)))
    }

    fn upload_owners(&self) -> Result<Vec<String>> {
        self.look_up(|tx| tx.all("SELECT DISTINCT owner FROM uploads", &[], |row| row.get(0)))
    }

    fn swap_upload(
        &self,
        (owner, name): (&str, &str),
        old: Option<&str>,
        new: &str,
        durable: bool,
    ) -> Result<bool> {
        let insert =
            "INSERT INTO uploads (owner, name, record) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
        let update =
            "UPDATE uploads SET record = ?3 WHERE owner = ?1 AND name = ?2 AND record = ?4";
        self.write(durable, |tx| match old {
            None => Ok(tx.execute(insert, params![owner, name, new])? == 1),
            Some(old) => Ok(tx.execute(update, params![owner, name, new, old])? == 1),
        })
    }

    fn forget_uploads(&self, owner: &str) -> Result<()> {
        self.write(false, |tx| tx.send("DELETE FROM uploads WHERE owner = ?1", params![owner]))
    }

    fn download(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT record FROM downloads WHERE name = ?1";
        self.look_up(|tx| tx.one(sql, params![name], |row| row.get(0)))
    }

    fn downloads(&self, path: Option<&Path>) -> Result<Vec<String>> {
        self.read(|tx| match path {
            None => tx.all("SELECT record FROM downloads", &[], |row| row.get(0)),
            Some(path) => {
                tx.all("SELECT record FROM downloads WHERE path = ?1", params![path], |row| {
                    row.get(0)
                })
            }
        })
    }

    fn add_download(&self, name: &str, path: &Path, record: &str) -> Result<()> {
        let sql =
            "INSERT INTO downloads (name, path, record) VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
        self.write(true, |tx| tx.send(sql, params![name, path, record]))
    }

    fn swap_download(&self, name: &str, old: &str, new: &str) -> Result<()> {
        let sql = "UPDATE downloads SET record = ?3 WHERE name = ?1 AND record = ?2";
        self.write(true, |tx| tx.send(sql, params![name, old, new]))
    }

    fn forget_download(&self, name: &str) -> Result<()> {
        self.write(false, |tx| tx.send("DELETE FROM downloads WHERE name = ?1", params![name]))
    }

    fn has_ended(&self, session: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM agents WHERE session = ?1";
        Ok(session != self.session() && !self.look_up(|tx| tx.any(sql, params![session]))?)
    }

    fn keeps_stamp_of(&self, path: &Path) -> Result<bool> {
        let sql =
            "SELECT 1 FROM expiries WHERE path = ?1 UNION SELECT 1 FROM handovers WHERE path = ?1";
        self.look_up(|tx| tx.any(sql, params![path]))
    }

    fn set_mtime_of(&self, path: &Path, mtime: Option<i64>) -> Result<()> {
        self.write(false, |tx| {
            ["expiries", "handovers"].iter().try_for_each(|table| {
                let sql = format!("UPDATE {table} SET mtime = ?2 WHERE path = ?1");
                tx.send(&sql, params![path, mtime.unwrap_or(ANY_MTIME)])
            })
        })
    }
}
