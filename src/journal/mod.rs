//! What happened and what is promised. Paths are stored as [`crate::fs::text`], times as
//! milliseconds of the database's clock.

mod action;
mod active;
mod alerts;
mod approvals;
mod batch;
mod claims;
mod cluster;
mod copy;
mod db;
mod expiry;
mod filter;
mod handovers;
mod history;
mod home;
mod identity;
mod input_locks;
mod inputs;
mod last_copies;
mod notices;
mod overview;
mod places;
mod postgres;
mod relocation;
mod reservations;
mod rules;
mod runs;
mod schema;
mod search;
mod sqlite;
mod state_dir;
mod status;
mod successes;
mod transfers;
mod windows;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;

pub use action::Action;
pub use alerts::{Alert, Alerts, Stuck};
pub use approvals::Approval;
pub use claims::Claim;
pub use cluster::Hold;
use cluster::Member;
use db::{Db, Mode, Tx};
pub use expiry::{Expiring, Expiry, Version};
pub use filter::Filter;
pub use handovers::Handover;
pub use history::{Moved, Row, Run, RunInput};
pub use home::{Folder, Home, Server};
pub use identity::RuleKey;
pub use inputs::{Known, State};
pub use notices::{Facts, Notice, Queued, Variables};
use postgres::{Postgres, Reach};
pub use reservations::{Names, Reservation, Verdict};
pub use rules::RuleId;
pub use runs::{Decision, Delivery, Ending, Fate, Open, Records, RunKey, taken_over};
pub use search::{Listed, Needle};
use sqlite::Sqlite;
pub use state_dir::Lock;
use state_dir::OpenedFile;
pub use status::Status;
pub use successes::Successes;

use crate::fault::Result;

/// The database that remembers inputs, runs and plans. It is a SQLite file for one agent, or a
/// PostgreSQL database for several, and the same queries serve both.
///
/// Each method is one transaction, unless it says otherwise. All threads share one connection, and
/// on a server a second one for claims. The methods lie in the files of this folder, one for each subject.
pub struct Journal {
    db: Mutex<Box<dyn Db>>,
    /// On a server, so that a free worker does not wait for the commits of other runs.
    db_for_claims: Option<Mutex<Box<dyn Db>>>,
    claims: claims::Queue,
    /// Names this process in the journal and in the names of its staging folders.
    session: String,
    /// A dry run reads the journal and leaves it as it is.
    read_only: bool,
    last_rank: AtomicI64,
    active: Arc<active::Active>,
    reserved: Arc<reservations::Table>,
    /// Where a SQLite journal lies, and its file. `None` for one on a server or in memory.
    folder: Option<Folder>,
    file: Option<OpenedFile>,
    /// `None` for SQLite.
    server: Option<(Server, Arc<Reach>)>,
    /// Set once this process has joined the agents of a server.
    member: OnceLock<Member>,
}

impl Journal {
    /// Opens the journal, and creates or migrates it.
    pub fn open(home: &Home) -> Result<Self> {
        match home {
            Home::Folder(folder) => Self::in_folder(Sqlite::open(&folder.state_dir)?, folder)?,
            Home::Server(server) => Self::at(server),
        }
        .migrated()
    }

    /// Opens the journal for reading. One that does not exist yet reads as empty, and is not created.
    /// A SQLite file of an earlier format keeps that format, since the release that wrote it may
    /// still be running.
    pub fn read_only(home: &Home) -> Result<Self> {
        let journal = match home {
            Home::Folder(folder) => {
                let db = Sqlite::open_existing(&folder.state_dir)?;
                let open = |mut db: Sqlite| match db.version()? < schema::FORMAT {
                    true => Self::in_folder(Sqlite::scratch_copy(&mut db)?, folder),
                    false => Self::in_folder(db, folder),
                };
                db.map(open).transpose()?
            }
            Home::Server(server) => {
                let journal = Self::at(server);
                (journal.read(|tx| tx.0.version())? > 0).then_some(journal)
            }
        };
        Ok(Self { read_only: true, ..journal.map_or_else(Self::in_memory, Self::migrated)? })
    }

    /// A journal that ends with the process.
    pub fn in_memory() -> Result<Self> {
        Self::on(Sqlite::in_memory()?).migrated()
    }

    fn on(db: Sqlite) -> Self {
        Self::new(Box::new(db), new_session(), None)
    }

    fn in_folder(db: Sqlite, folder: &Folder) -> Result<Self> {
        let file = OpenedFile::at(folder.state_dir.join(state_dir::JOURNAL))?;
        Ok(Self { folder: Some(folder.clone()), file: Some(file), ..Self::on(db) })
    }

    fn at(server: &Server) -> Self {
        let (session, reach) = (new_session(), Arc::default());
        let connection =
            || Box::new(Postgres::new(&server.address, &session, server.lease, &reach)) as _;
        let (db, db_for_claims) = (connection(), Some(Mutex::new(connection())));
        Self { db_for_claims, ..Self::new(db, session, Some((server.clone(), reach))) }
    }

    fn new(db: Box<dyn Db>, session: String, server: Option<(Server, Arc<Reach>)>) -> Self {
        let (last_rank, active, reserved, member, claims) = Default::default();
        Self {
            db: Mutex::new(db),
            db_for_claims: None,
            claims,
            session,
            read_only: false,
            last_rank,
            active,
            reserved,
            folder: None,
            file: None,
            server,
            member,
        }
    }

    fn migrated(self) -> Result<Self> {
        schema::migrate(&mut **self.db.lock())?;
        let sql =
            "SELECT max(rank) FROM (SELECT rank FROM runs ORDER BY id DESC LIMIT 1000) AS latest";
        let last = self.look_up(|tx| tx.one(sql, &[], |row| row.get::<Option<i64>>(0)))?;
        self.last_rank.store(last.flatten().unwrap_or(0), Relaxed);
        Ok(self)
    }

    /// Fails if the journal's file has been deleted, replaced or emptied since it was opened.
    pub fn check_file(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), OpenedFile::check)
    }

    /// For the end of the process, when threads that have not ended may still hold the journal. It
    /// leaves a SQLite journal as one file, which can be copied.
    pub fn close(&self) {
        if let Some(mut db) = self.db.try_lock_for(Duration::from_millis(300)) {
            db.close();
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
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

    /// As [`Self::read`], for a single statement. That needs no transaction.
    fn look_up<T>(&self, work: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        work(&mut Tx(&mut **self.db.lock()))
    }

    /// Once this returns, the change survives a killed process and, if `durable`, a power cut.
    ///
    /// Other agents may write meanwhile, so `work` must not act on what it has read unless it has
    /// locked that, or it belongs to this agent's own runs.
    fn write<T: Default>(
        &self,
        durable: bool,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        self.write_on(&self.db, Mode::Write { durable }, work)
    }

    /// As [`Self::write`], while all other agents wait.
    fn write_alone<T: Default>(
        &self,
        durable: bool,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        self.write_on(&self.db, Mode::WriteAlone { durable }, work)
    }

    fn write_on<T: Default>(
        &self,
        db: &Mutex<Box<dyn Db>>,
        mode: Mode,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.read_only {
            return Ok(T::default());
        }
        let mut db = db.lock();
        self.check_file()?;
        Tx::run(&mut **db, mode, work)
    }
}

/// The order in which rows that are keyed by a path are locked.
fn lock_order(path: &std::path::Path) -> &std::ffi::OsStr {
    path.as_os_str()
}

fn new_session() -> String {
    uuid::Uuid::new_v4().simple().to_string()[20..].to_owned()
}
