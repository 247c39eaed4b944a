//! What happened and what is promised. Paths are stored as [`crate::fs::text`], times as
//! milliseconds of the database's clock.

mod db;
mod expiry;
mod history;
mod inputs;
mod notices;
mod overview;
mod places;
mod rules;
mod runs;
mod schema;
mod sqlite;
mod status;

use std::{
    path::Path,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use db::{Db, Mode, Tx};
pub use expiry::Expiry;
pub use history::{Filter, Moved, Row, Run, RunInput};
pub use inputs::{Handover, Known, State};
pub use notices::Notice;
pub use overview::Listed;
pub use rules::RuleId;
pub use runs::{Claim, Decision, Ending, Fate, Open, RunKey};
pub use sqlite::Lock;
pub use status::Status;

use crate::fault::Result;

pub struct Journal {
    db: Mutex<Box<dyn Db>>,
    /// Names this process in the journal and in the names of its staging folders.
    session: String,
    /// A dry run reads the journal and leaves it as it is.
    read_only: bool,
    last_rank: AtomicI64,
}

impl Journal {
    /// Opens the journal in `state_dir`, and creates or migrates it.
    pub fn open(state_dir: &Path) -> Result<Self> {
        Self::new(Box::new(sqlite::Sqlite::open(state_dir)?), false)
    }

    /// Opens the journal for reading. One that does not exist yet reads as empty, and is not created.
    pub fn read_only(state_dir: &Path) -> Result<Self> {
        match sqlite::Sqlite::open_existing(state_dir)? {
            Some(db) => Self::new(Box::new(db), true),
            None => Self::new(Box::new(sqlite::Sqlite::in_memory()?), true),
        }
    }

    /// A journal that ends with the process.
    pub fn in_memory() -> Result<Self> {
        Self::new(Box::new(sqlite::Sqlite::in_memory()?), false)
    }

    fn new(mut db: Box<dyn Db>, read_only: bool) -> Result<Self> {
        schema::migrate(&mut *db)?;
        let session = uuid::Uuid::new_v4().simple().to_string()[20..].to_owned();
        let journal = Self { db: Mutex::new(db), session, read_only, last_rank: AtomicI64::new(0) };
        let sql =
            "SELECT max(rank) FROM (SELECT rank FROM runs ORDER BY id DESC LIMIT 1000) AS latest";
        let last = journal.read(|tx| tx.one(sql, &[], |row| row.get::<Option<i64>>(0)))?;
        journal.last_rank.store(last.flatten().unwrap_or(0), Relaxed);
        Ok(journal)
    }

    pub fn session(&self) -> &str {
        &self.session
    }

    /// The first of `count` ranks for inputs that were just found ready. Ranks order inputs, and
    /// rise even if the clock is set back.
    pub fn ranks(&self, count: usize) -> Result<i64> {
        let now = self.db.lock().now()? * 1000;
        let next = |last: i64| now.max(last + 1);
        let last = self.last_rank.update(Relaxed, Relaxed, |last| next(last) + count as i64);
        Ok(next(last))
    }

    fn read<T>(&self, work: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        Tx::run(&mut **self.db.lock(), Mode::Read, work)
    }

    /// Once this returns, the change survives a killed process and, if `durable`, a power cut.
    fn write<T: Default>(
        &self,
        durable: bool,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        match self.read_only {
            true => Ok(T::default()),
            false => Tx::run(&mut **self.db.lock(), Mode::Write { durable }, work),
        }
    }
}
