//! The journal in a SQLite file.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, params_from_iter,
    types::{Assign, ValueRef},
};
use tempfile::{NamedTempFile, TempDir};

use super::{
    db::{Columns, Db, Mode, Tx, Value, params},
    schema,
    state_dir::{self, JOURNAL},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, System},
};

pub struct Sqlite {
    /// `None` once it is closed.
    connection: Option<Connection>,
    path: PathBuf,
    durable: bool,
    /// The folder of a copy that is removed with this value.
    _scratch: Option<TempDir>,
}

impl Sqlite {
    /// Creates the journal if there is none.
    pub fn open(state_dir: &Path) -> Result<Self> {
        state_dir::make(state_dir)?;
        if System::of(state_dir).on("open", state_dir)? == System::Network {
            let cause = format!("{} is on a network file system", state_dir.display());
            let remedy = "SQLite is not safe there, so set `state-dir` to a local folder";
            return Err(Fault::new(Code::Unavailable, cause, remedy));
        }
        let db = match Self::open_existing(state_dir)? {
            Some(db) => db,
            None => Self::create(state_dir.join(JOURNAL))?,
        };
        db.check(db.connection()?.pragma_update(None, "journal_mode", "wal"))?;
        Ok(db)
    }

    /// The file gets its name only once it has its tables. So an empty one has lost its content.
    fn create(path: PathBuf) -> Result<Self> {
        let mut new = Self::in_memory()?;
        schema::migrate(&mut new)?;
        match snapshot(&mut new, fs::parent(&path))?.persist_noclobber(&path) {
            Err(failed) if failed.error.kind() != std::io::ErrorKind::AlreadyExists => {
                return Err(failed.error).on("create", &path);
            }
            _ => state_dir::flush_folder(fs::parent(&path))?,
        }
        Self::connect(path)
    }

    /// `None` if there has been no journal. One that has lost its content is a fault.
    pub fn open_existing(state_dir: &Path) -> Result<Option<Self>> {
        let (path, log) = (state_dir.join(JOURNAL), state_dir.join(format!("{JOURNAL}-wal")));
        let lost = |what: &str| {
            let cause = format!("the journal {} is {what}", path.display());
            let remedy = format!(
                "restore it from a backup; to start without history, which delivers kept inputs again, remove {}*",
                path.display()
            );
            Err(Fault::new(Code::Unavailable, cause, remedy))
        };
        let has_log = fs::exists(&log).on("open", &log)?;
        // Before it is opened: SQLite would delete the log of an empty file.
        match fs::optional(path.metadata()).on("open", &path)? {
            None if has_log => return lost("missing, though its log is there"),
            None => return Ok(None),
            Some(found) if found.len() == 0 => return lost("empty"),
            Some(_) => {}
        }
        let mut db = Self::connect(path.clone())?;
        if db.version()? == 0 { lost("empty") } else { Ok(Some(db)) }
    }

    pub fn in_memory() -> Result<Self> {
        Self::connect(":memory:".into())
    }

    /// A copy in a temporary folder, which can be changed without consequence.
    pub fn scratch_copy(db: &mut dyn Db) -> Result<Self> {
        let scratch = tempfile::tempdir().on("write to", &std::env::temp_dir())?;
        let path = scratch.path().join(JOURNAL);
        snapshot(db, scratch.path())?.persist(&path).on("create", &path)?;
        Ok(Self { _scratch: Some(scratch), ..Self::connect(path)? })
    }

    fn connect(path: PathBuf) -> Result<Self> {
        let flags =
            OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI - OpenFlags::SQLITE_OPEN_CREATE;
        let connection =
            Connection::open_with_flags(&path, flags).map_err(|error| fault(&path, &error))?;
        connection.set_prepared_statement_cache_capacity(64);
        let db = Self { connection: Some(connection), path, durable: true, _scratch: None };
        db.check(db.connection()?.busy_timeout(Duration::from_secs(30)))?;
        // Every run waits for a checkpoint, so they come only when the log is near its 16 MiB.
        db.check(db.connection()?.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
            PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 4000",
        ))?;
        Ok(db)
    }

    fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().ok_or_else(Fault::stopped)
    }

    fn check<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|error| fault(&self.path, &error))
    }
}

/// Writes all of a SQLite database to one new file in `folder`, which only its owner can read.
/// Other processes may go on writing meanwhile.
pub fn snapshot(db: &mut dyn Db, folder: &Path) -> Result<NamedTempFile> {
    let file =
        NamedTempFile::with_prefix_in(format!("{JOURNAL}-new-"), folder).on("write to", folder)?;
    // A path need not be UTF-8, as a text parameter must be.
    let path = hex::encode(file.path().as_os_str().as_encoded_bytes());
    db.execute("VACUUM INTO CAST(unhex(?1) AS TEXT)", params![path])?;
    file.as_file().sync_all().on("flush", file.path())?;
    Ok(file)
}

pub fn tables(tx: &mut Tx<'_>) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    tx.all(sql, &[], |row| row.get(0))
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
        let (Mode::Write { durable } | Mode::WriteAlone { durable }) = mode else {
            return self.execute("BEGIN", &[]).map(drop);
        };
        if durable != self.durable {
            // In WAL mode, NORMAL can lose the last commits in a power cut, but stays consistent.
            let level = if durable { "FULL" } else { "NORMAL" };
            self.check(self.connection()?.pragma_update(None, "synchronous", level))?;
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
        let mut statement = self.check(self.connection()?.prepare_cached(sql))?;
        self.check(statement.execute(params_from_iter(params))).map(|changed| changed as u64)
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&Columns<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.check(self.connection()?.prepare_cached(sql))?;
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
        self.check(self.connection()?.execute_batch(&statements))
    }

    fn version(&mut self) -> Result<usize> {
        let version = self.connection()?.pragma_query_value(None, "user_version", |row| row.get(0));
        self.check(version).map(|version: u32| version as usize)
    }

    fn set_version(&mut self, version: usize) -> Result<()> {
        self.check(self.connection()?.pragma_update(None, "user_version", version as i64))
    }

    fn close(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        // Closing moves the log into the file only if no other process has the journal open.
        let _ = connection.busy_timeout(Duration::from_millis(300));
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }

    fn now(&mut self) -> Result<i64> {
        Ok(jiff::Timestamp::now().as_millisecond())
    }
}
