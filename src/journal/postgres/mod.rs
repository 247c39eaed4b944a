//! The journal on a PostgreSQL server.
//!
//! The agents write at the same time. They meet only at rows: the turn of an input when they claim
//! it, the names that they reserve, and a rule's own row. Whoever locks several rows of one table
//! takes them in sorted order. The rare changes that touch many runs, such as an eviction or a
//! migration, shut all other writers out instead.
//!
//! Statements whose results are not needed travel with the next one, which saves round trips.
//!
//! Every commit is durable: a server can crash and lose the others while its agents live on.

mod reach;
mod values;

use std::{sync::Arc, time::Duration};

use futures_util::{TryStreamExt, future::try_join_all};
use tokio_postgres::{Row, Statement, types::ToSql};

pub use reach::Reach;
use values::Parameter;

use super::db::{Columns, Db, Mode, Value};
use crate::{
    fault::{Code, Fault, Result},
    postgres::{Address, Connection, Trouble, describe},
};

/// The database's clock, in milliseconds.
pub const CLOCK: &str = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS BIGINT)";
/// Names the lock that [`Mode::WriteAlone`] holds alone, and all other writers together. There is one
/// for each schema. The first number spells "drop".
const WRITERS: &str = "1685221232, hashtext(current_schema())";
/// At most this many statements are under way at once.
const PIPELINE: usize = 1000;
/// An answer may come only after another agent has stored a plan of a million files.
const PATIENCE: Duration = Duration::from_secs(300);

pub struct Postgres {
    address: Address,
    name: String,
    /// The server ends a transaction that stands still this long, as that of a frozen agent does.
    idle_limit: Duration,
    patience: Duration,
    reach: Arc<Reach>,
    connection: Option<Connection>,
    unsent: Vec<(Statement, Vec<Parameter>)>,
    /// When the open transaction began.
    began: Option<i64>,
}

/// The rows that a statement gave, and how many it changed.
type Answer = (Vec<Row>, u64);

impl Postgres {
    /// Connects when it is first used, and again whenever the connection was lost.
    pub fn new(address: &Address, session: &str, idle_limit: Duration, reach: &Arc<Reach>) -> Self {
        Self {
            address: address.clone(),
            name: Self::name_of(session),
            idle_limit,
            patience: PATIENCE,
            reach: Arc::clone(reach),
            connection: None,
            unsent: Vec::new(),
            began: None,
        }
    }

    /// Gives the connection up if an answer takes longer than `patience`.
    pub fn impatient(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// What the server lists the connections of a session as.
    pub fn name_of(session: &str) -> String {
        format!("dropwright {session}")
    }

    /// Why the server is out of reach, if it is. A server that refuses is within reach.
    pub fn absence(address: &Address) -> Option<Fault> {
        let trouble = Connection::open(address, "dropwright").err()?;
        matches!(trouble, Trouble::Away(_)).then(|| fault(&trouble, address))
    }

    fn connect(&mut self) -> Result<(), Trouble> {
        let connection = Connection::open(&self.address, &self.name)?;
        // Every query has its index, and a plan that was made for an empty table would outlive it.
        let settings = format!(
            "SET idle_in_transaction_session_timeout = {}; SET lock_timeout = 0;
            SET default_transaction_isolation = 'read committed';
            SET enable_seqscan = off; SET jit = off",
            self.idle_limit.as_millis()
        );
        connection.wait(self.patience, connection.client.batch_execute(&settings))?;
        self.connection = Some(connection);
        Ok(())
    }

    /// Runs something that may be repeated. A connection that has lain idle may have been lost.
    fn afresh<T>(&mut self, work: impl Fn(&mut Self) -> Result<T, Trouble>) -> Result<T> {
        if self.connection.is_some() {
            match work(self) {
                Err(Trouble::Away(_)) => self.hang_up(),
                result => return self.checked(result),
            }
        }
        self.reach.check()?;
        if let Err(trouble) = self.connect() {
            let fault = fault(&trouble, &self.address);
            self.reach.lost(&fault);
            return Err(fault);
        }
        let result = work(self);
        self.checked(result)
    }

    fn checked<T>(&mut self, result: Result<T, Trouble>) -> Result<T> {
        result.map_err(|trouble| {
            let fault = fault(&trouble, &self.address);
            if let Trouble::Away(_) = trouble {
                self.hang_up();
                self.reach.lost(&fault);
            }
            fault
        })
    }

    fn hang_up(&mut self) {
        self.unsent.clear();
        self.connection = None;
    }

    fn connection(&mut self) -> Result<&mut Connection, Trouble> {
        self.connection.as_mut().ok_or_else(|| Trouble::Away("the connection was lost".into()))
    }

    fn queue(&mut self, sql: &str, params: &[Value<'_>]) -> Result<(), Trouble> {
        let (patience, types) = (self.patience, params.iter().map(values::type_of).collect());
        let statement = self.connection()?.prepare(patience, sql, types)?;
        let typed = params.iter().zip(statement.params());
        let params = typed.map(|(value, wanted)| values::parameter(value, wanted)).collect();
        self.unsent.push((statement, params));
        Ok(())
    }

    /// Sends what is queued, in one round trip.
    fn flush(&mut self) -> Result<Vec<Answer>, Trouble> {
        let (patience, unsent) = (self.patience, std::mem::take(&mut self.unsent));
        let connection = &*self.connection()?;
        // The futures are polled in turn, and each sends its request when it is first polled.
        let answers = unsent.iter().map(|(statement, params)| async move {
            let params = params.iter().map(|param| &**param as &(dyn ToSql + Sync));
            let mut stream = Box::pin(connection.client.query_raw(statement, params).await?);
            let mut rows = Vec::new();
            while let Some(row) = stream.try_next().await? {
                rows.push(row);
            }
            Ok((rows, stream.rows_affected().unwrap_or(0)))
        });
        connection.wait(patience, try_join_all(answers))
    }

    fn ask(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Answer, Trouble> {
        self.queue(sql, params)?;
        Ok(self.flush()?.pop().unwrap_or_default())
    }

    /// Outside a transaction a statement stands alone, and must be one that may be repeated.
    fn answer(&mut self, sql: &str, params: &[Value<'_>]) -> Result<Answer> {
        if self.began.is_none() {
            return self.afresh(|db| db.ask(sql, params));
        }
        let answer = self.ask(sql, params);
        self.checked(answer)
    }

    fn number(&mut self, sql: &str) -> Result<i64> {
        let (rows, _) = self.answer(sql, &[])?;
        rows.first().map_or(Ok(0), |row| Columns(&self.columns(row)?).get(0))
    }

    fn columns<'r>(&self, row: &'r Row) -> Result<Vec<Value<'r>>> {
        values::columns(row).map_err(|error| {
            let remedy = "report this as a bug in dropwright";
            fault(&Trouble::Refused(describe(&error), remedy), &self.address)
        })
    }
}

fn fault(trouble: &Trouble, address: &Address) -> Fault {
    trouble.fault(format_args!("the journal at {address}"))
}

impl Db for Postgres {
    fn begin(&mut self, mode: Mode) -> Result<()> {
        let lock = |function: &str| format!("SELECT 1 FROM {function}({WRITERS})");
        let opening: &[&str] = match mode {
            Mode::Read => &["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"],
            Mode::Write { .. } => &["BEGIN", &lock("pg_advisory_xact_lock_shared")],
            Mode::WriteAlone { .. } => &["BEGIN", &lock("pg_advisory_xact_lock")],
        };
        let begun = self.afresh(|db| {
            opening.iter().try_for_each(|sql| db.queue(sql, &[]))?;
            db.ask(&format!("SELECT {CLOCK}"), &[])
        });
        let (rows, _) = begun.inspect_err(|_| self.hang_up())?;
        self.began = rows.first().map(|row| row.get(0));
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.answer("COMMIT", &[])?;
        self.began = None;
        Ok(())
    }

    fn rollback(&mut self) {
        self.unsent.clear();
        self.began = None;
        if self.ask("ROLLBACK", &[]).is_err() {
            self.hang_up();
        }
    }

    fn execute(&mut self, sql: &str, params: &[Value<'_>]) -> Result<u64> {
        self.answer(sql, params).map(|(_, changed)| changed)
    }

    fn send(&mut self, sql: &str, params: &[Value<'_>]) -> Result<()> {
        let sent = match self.unsent.len() {
            ..PIPELINE => self.queue(sql, params),
            _ => self.ask(sql, params).map(drop),
        };
        self.checked(sent)
    }

    fn query(
        &mut self,
        sql: &str,
        params: &[Value<'_>],
        each: &mut dyn FnMut(&Columns<'_>) -> Result<()>,
    ) -> Result<()> {
        let (rows, _) = self.answer(sql, params)?;
        rows.iter().try_for_each(|row| each(&Columns(&self.columns(row)?)))
    }

    fn query_each(
        &mut self,
        sql: &str,
        sets: &[Vec<Value<'_>>],
        each: &mut dyn FnMut(usize, &Columns<'_>) -> Result<()>,
    ) -> Result<()> {
        for (first, sets) in (0..).step_by(PIPELINE).zip(sets.chunks(PIPELINE)) {
            let earlier = self.unsent.len();
            let queued = sets.iter().try_for_each(|params| self.queue(sql, params));
            let answers = queued.and_then(|()| self.flush());
            for (index, (rows, _)) in (first..).zip(&self.checked(answers)?[earlier..]) {
                rows.iter().try_for_each(|row| each(index, &Columns(&self.columns(row)?)))?;
            }
        }
        Ok(())
    }

    fn define(&mut self, statements: &str) -> Result<()> {
        let fit = "SELECT current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')";
        if self.number(fit)? == 0 {
            let cause = format!("the database {} cannot hold every file name", self.address);
            return Err(Fault::new(Code::Unavailable, cause, "create it with `--encoding UTF8`"));
        }
        let statements = statements
            .replace("{serial}", "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
            .replace("{clustered}", "")
            .replace(" TEXT", " TEXT COLLATE \"C\"");
        let patience = self.patience;
        let defined = self.connection().and_then(|connection| {
            connection.wait(patience, connection.client.batch_execute(&statements))
        });
        self.checked(defined)
    }

    fn version(&mut self) -> Result<usize> {
        let exists = "SELECT count(*) FROM pg_tables
            WHERE schemaname = current_schema() AND tablename = 'dropwright_format'";
        match self.number(exists)? {
            0 => Ok(0),
            _ => self.number("SELECT version FROM dropwright_format").map(|v| v as usize),
        }
    }

    fn set_version(&mut self, version: usize) -> Result<()> {
        self.define(&format!(
            "CREATE TABLE IF NOT EXISTS dropwright_format (version BIGINT PRIMARY KEY);
            DELETE FROM dropwright_format; INSERT INTO dropwright_format VALUES ({version})"
        ))
    }

    fn now(&mut self) -> Result<i64> {
        self.began.map_or_else(|| self.number(&format!("SELECT {CLOCK}")), Ok)
    }

    fn is_shared(&self) -> bool {
        true
    }
}
