//! The values that the `unique` columns of a table have had so far.

use std::borrow::Cow;

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};

use crate::{
    entry::Spool,
    fault::{Code, Fault, Result},
    table::{Type, Value},
};

/// Nothing is ever committed, and SQLite writes to the file only what its cache of 16 MiB cannot hold.
const SETUP: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384; BEGIN;
    CREATE TABLE seen (place INTEGER, value TEXT, line INTEGER, PRIMARY KEY (place, value)) WITHOUT ROWID";

/// A set in bounded memory: an SQLite database in a spool, which goes with it.
pub struct Seen {
    database: Connection,
    spool: Spool,
}

impl Seen {
    pub fn new(mut spool: Spool) -> Result<Self> {
        spool.close()?;
        // Nobody else opens the file, and a share may have no locks.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Connection::open_with_flags_and_vfs(spool.path(), flags, "unix-none")
            .and_then(|database| database.execute_batch(SETUP).map(|()| database))
            .map_err(|error| fault(&spool, &error))?;
        Ok(Self { database, spool })
    }

    /// The line that has this value in the column, if one has.
    pub fn line_of(&self, column: usize, value: &str) -> Result<Option<i64>> {
        (self.database.prepare_cached("SELECT line FROM seen WHERE place = ?1 AND value = ?2"))
            .and_then(|mut select| {
                select.query_row(params![column as i64, value], |row| row.get(0)).optional()
            })
            .map_err(|error| fault(&self.spool, &error))
    }

    pub fn add(&self, column: usize, value: &str, line: u64) -> Result<()> {
        (self.database.prepare_cached("INSERT INTO seen VALUES (?1, ?2, ?3)"))
            .and_then(|mut insert| insert.execute(params![column as i64, value, line as i64]))
            .map_err(|error| fault(&self.spool, &error))?;
        self.spool.meter().stored(value.len() as u64)
    }
}

/// The same text for all spellings of one value: 1.5 and 1.50, 0 and -0, or an instant in two time zones.
pub fn key(text: &str, of: Option<Type>) -> Cow<'_, str> {
    match of {
        Some(Type::Decimal) if text.contains('.') => {
            text.trim_end_matches('0').trim_end_matches('.').into()
        }
        Some(Type::Float) if text.parse() == Ok(0.0) => "0".into(),
        Some(Type::DateTime)
            if let Some(Value::DateTime(time, Some(offset))) =
                Value::parse(Type::DateTime, text) =>
        {
            offset.to_timestamp(time).map_or(text.into(), |instant| instant.to_string().into())
        }
        _ => text.into(),
    }
}

fn fault(spool: &Spool, error: &rusqlite::Error) -> Fault {
    let cause =
        format!("cannot keep the values of `unique` in {}: {error}", spool.path().display());
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Fault::new(Code::DiskFull, cause, "free some space there"),
        _ => Fault::new(Code::Unavailable, cause, "check that its disk or share works"),
    }
}
