//! The little that the journal needs of a database. Parameters are written `?1`, `?2`, ….

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    fault::{Code, Fault, Result},
    fs,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    /// On a server, other agents may write at the same time.
    Write {
        durable: bool,
    },
    /// No one else writes meanwhile.
    WriteAlone {
        durable: bool,
    },
}

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(Cow<'a, str>),
}

pub trait Db: Send {
    fn begin(&mut self, mode: Mode) -> Result<()>;
    fn commit(&mut self) -> Result<()>;
    fn rollback(&mut self);
    /// Gives the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64>;
    /// As `execute`, but it may be put off until the next result is needed, and fail only then.
    fn send(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.execute(sql, params).map(drop)
    }
    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&Columns<'_>) -> Result<()>,
    ) -> Result<()>;
    /// Runs one query for each set of parameters. Rows come with the index of their set.
    fn query_each(
        &mut self,
        sql: &str,
        sets: &[Vec<Value<'_>>],
        each: &mut dyn FnMut(usize, &Columns<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut sets = sets.iter().enumerate();
        sets.try_for_each(|(index, params)| self.query(sql, params, &mut |row| each(index, row)))
    }
    /// Runs several statements, in which `{serial}` and `{clustered}` stand for this database's words.
    fn define(&mut self, statements: &str) -> Result<()>;
    /// The format version; 0 for an empty database.
    fn version(&mut self) -> Result<usize>;
    fn set_version(&mut self, version: usize) -> Result<()>;
    /// Milliseconds since 1970.
    fn now(&mut self) -> Result<i64>;
    /// Leaves all that was stored in one file, if the database is a file. Any later use fails.
    fn close(&mut self) {}
    /// Whether agents on other machines may use it too.
    fn is_shared(&self) -> bool {
        false
    }
}

/// Builds the parameters of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::journal::db::Value::from($value)),*] };
}
pub(super) use params;

pub struct Tx<'a>(pub &'a mut dyn Db);

impl<'a> Tx<'a> {
    pub fn run<T>(
        db: &'a mut dyn Db,
        mode: Mode,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        db.begin(mode)?;
        let result = work(&mut Tx(db)).and_then(|value| db.commit().map(|()| value));
        if result.is_err() {
            db.rollback();
        }
        result
    }

    pub fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.0.execute(sql, params)
    }

    /// For a statement whose count of rows is of no interest. It saves a server a round trip.
    pub fn send(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        self.0.send(sql, params)
    }

    pub fn all<T>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        read: impl Fn(&Columns<'_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.0.query(sql, params, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub fn one<T>(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        read: impl Fn(&Columns<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(sql, params, read)?.pop())
    }

    /// [`Self::one`] for each set of parameters.
    pub fn one_each<T>(
        &mut self,
        sql: &str,
        sets: &[Vec<Value<'_>>],
        read: impl Fn(&Columns<'_>) -> Result<T>,
    ) -> Result<Vec<Option<T>>> {
        let mut rows: Vec<Option<T>> = sets.iter().map(|_| None).collect();
        self.0.query_each(sql, sets, &mut |index, row| {
            read(row).map(|row| rows[index] = Some(row))
        })?;
        Ok(rows)
    }

    pub fn any(&mut self, sql: &str, params: &[Value<'_>]) -> Result<bool> {
        Ok(self.one(sql, params, |_| Ok(()))?.is_some())
    }

    /// Runs an `INSERT … RETURNING id`.
    pub fn insert(&mut self, sql: &str, params: &[Value<'_>]) -> Result<i64> {
        self.one(sql, params, |row| row.get(0))?.ok_or_else(|| unreadable("no id was returned"))
    }

    pub fn now(&mut self) -> Result<i64> {
        self.0.now()
    }

    /// [`Self::now`] as a time.
    pub fn timestamp(&mut self) -> Result<Timestamp> {
        Timestamp::from_millisecond(self.now()?).map_err(|error| unreadable(&error.to_string()))
    }

    pub fn is_shared(&self) -> bool {
        self.0.is_shared()
    }
}

pub struct Columns<'a>(pub &'a [Value<'a>]);

impl Columns<'_> {
    pub fn get<T: FromValue>(&self, index: usize) -> Result<T> {
        let value = self.0.get(index).and_then(T::from_value);
        value.ok_or_else(|| unreadable(&format!("column {index} holds an unexpected value")))
    }

    pub fn json<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        let text = self.get::<Option<String>>(index)?;
        serde_json::from_str(text.as_deref().unwrap_or("null"))
            .map_err(|e| unreadable(&e.to_string()))
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| unreadable(&error.to_string()))
}

fn unreadable(why: &str) -> Fault {
    let remedy = "restore it from a backup, or move it away to start without history";
    Fault::new(Code::Unavailable, format!("the journal is damaged: {why}"), remedy)
}

pub trait FromValue: Sized {
    fn from_value(value: &Value<'_>) -> Option<Self>;
}

impl FromValue for i64 {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        if let Value::Int(number) = value { Some(*number) } else { None }
    }
}

/// Stored as the signed number with the same bits.
impl FromValue for u64 {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        i64::from_value(value).map(i64::cast_unsigned)
    }
}

impl FromValue for bool {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        i64::from_value(value).map(|number| number != 0)
    }
}

impl FromValue for Timestamp {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        Self::from_millisecond(i64::from_value(value)?).ok()
    }
}

impl FromValue for String {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.to_string()) } else { None }
    }
}

impl FromValue for PathBuf {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        if let Value::Text(text) = value { Some(fs::text::to_path(text)) } else { None }
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::from_value(value).map(Some) }
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<u64> for Value<'_> {
    fn from(number: u64) -> Self {
        Self::Int(number.cast_signed())
    }
}

impl From<bool> for Value<'_> {
    fn from(flag: bool) -> Self {
        Self::Int(flag.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a Path> for Value<'a> {
    fn from(path: &'a Path) -> Self {
        Self::Text(fs::text::of(path))
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
