//! The journal in a SQLite file, and the lock that keeps a second agent away from it.

use std::{
    fs::{self as std_fs, File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, params_from_iter,
    types::{Assign, ValueRef},
};

use super::db::{Columns, Db, Mode, Value};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, System},
};

pub const FILE: &str = "journal.sqlite";

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
    durable: bool,
}

/// Held by the one agent of a `state-dir`. It is a file of its own: closing any descriptor of the
/// database would drop SQLite's locks.
pub struct Lock {
    file: File,
}

impl Lock {
    /// `None` if another agent holds it.
    pub fn take(state_dir: &Path) -> Result<Option<Self>> {
        make_folder(state_dir)?;
        let path = state_dir.join("agent.lock");
        let file = File::options().append(true).create(true).open(&path).on("open", &path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).on("lock", &path),
        }
    }
}

/// The end of the process is not enough: a thread that hangs on a mount keeps its files open.
impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

/// Makes the folder so that it survives a power cut, or the journal in it would not.
fn make_folder(state_dir: &Path) -> Result<()> {
    let missing: Vec<&Path> = state_dir.ancestors().take_while(|path| !path.exists()).collect();
    std_fs::create_dir_all(state_dir).on("create", state_dir)?;
    missing.into_iter().map(fs::parent).try_for_each(|above| {
        File::open(above).and_then(|folder| folder.sync_all()).on("flush", above)
    })
}

impl Sqlite {
    pub fn open(state_dir: &Path) -> Result<Self> {
        make_folder(state_dir)?;
        if System::of(state_dir).on("open", state_dir)? == System::Network {
            let cause = format!("{} is on a network file system", state_dir.display());
            let remedy = "SQLite is not safe there, so set `state-dir` to a local folder";
            return Err(Fault::new(Code::Unavailable, cause, remedy));
        }
        let db = Self::connect(state_dir.join(FILE), OpenFlags::default())?;
        db.check(db.connection.pragma_update(None, "journal_mode", "wal"))?;
        Ok(db)
    }

    pub fn open_existing(state_dir: &Path) -> Result<Option<Self>> {
        let path = state_dir.join(FILE);
        match fs::exists(&path).on("open", &path)? {
            true => {
                Self::connect(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE).map(Some)
            }
            false => Ok(None),
        }
    }

    pub fn in_memory() -> Result<Self> {
        Self::connect(":memory:".into(), OpenFlags::default())
    }

    fn connect(path: PathBuf, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(&path, flags - OpenFlags::SQLITE_OPEN_URI);
        let connection = connection.map_err(|error| fault(&path, &error))?;
        connection.set_prepared_statement_cache_capacity(64);
        let db = Self { connection, path, durable: true };
        db.check(db.connection.busy_timeout(Duration::from_secs(30)))?;
        // Every run waits for a checkpoint, so they come only when the log is near its 16 MiB.
        db.check(db.connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
            PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 4000",
        ))?;
        Ok(db)
    }

    fn check<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| fault(&self.path, &error))
    }
}

fn fault(path: &Path, error: &rusqlite::Error) -> Fault {
    let (code, remedy) = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => (Code::DiskFull, "free some space there"),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => (
            Code::Unavailable,
            "check its disk; if this lasts, restore it from a backup, or move it away to start without history",
        ),
        _ => (
            Code::Unavailable,
            "check that this user may write to `state-dir` and that its disk works",
        ),
    };
    Fault::new(code, format!("cannot use the journal {}: {error}", path.display()), remedy)
}

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => parameter.assign_null(),
            Self::Int(number) => parameter.assign_int(*number),
            Self::Text(text) => parameter.assign_transient_text(&**text),
        }
    }
}

impl Db for Sqlite {
    fn begin(&mut self, mode: Mode) -> Result<()> {
        let Mode::Write { durable } = mode else {
            return self.execute("BEGIN", &[]).map(drop);
        };
        if durable != self.durable {
            // In WAL mode, NORMAL can lose the last commits in a power cut, but stays consistent.
            let level = if durable { "FULL" } else { "NORMAL" };
            self.check(self.connection.pragma_update(None, "synchronous", level))?;
            self.durable = durable;
        }
        self.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT", &[]).map(drop)
    }

    fn rollback(&mut self) {
        // After some errors SQLite has rolled back by itself, and says so.
        let _ = self.execute("ROLLBACK", &[]);
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        let mut statement = self.check(self.connection.prepare_cached(sql))?;
        self.check(statement.execute(params_from_iter(params))).map(|changed| changed as u64)
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&Columns<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.check(self.connection.prepare_cached(sql))?;
        let width = statement.column_count();
        let mut rows = self.check(statement.query(params_from_iter(params)))?;
        while let Some(row) = self.check(rows.next())? {
            let values = (0..width).map(|index| match row.get_ref(index) {
                Ok(ValueRef::Integer(number)) => Value::Int(number),
                Ok(ValueRef::Text(text)) => Value::Text(String::from_utf8_lossy(text)),
                _ => Value::Null,
            });
            each(&Columns(&values.collect::<Vec<_>>()))?;
        }
        Ok(())
    }

    fn define(&mut self, statements: &str) -> Result<()> {
        let statements = statements
            .replace("{serial}", "INTEGER PRIMARY KEY AUTOINCREMENT")
            .replace("{clustered}", "WITHOUT ROWID");
        self.check(self.connection.execute_batch(&statements))
    }

    fn version(&mut self) -> Result<usize> {
        let version = self.connection.pragma_query_value(None, "user_version", |row| row.get(0));
        self.check(version).map(|version: u32| version as usize)
    }

    fn set_version(&mut self, version: usize) -> Result<()> {
        self.check(self.connection.pragma_update(None, "user_version", version as i64))
    }

    fn now(&mut self) -> Result<i64> {
        Ok(jiff::Timestamp::now().as_millisecond())
    }
}
