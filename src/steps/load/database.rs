//! The open transaction that a run has in one database.

use std::{cell::RefCell, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio_postgres::{
    Client, Error,
    error::{DbError, SqlState},
};

use super::destination::TableName;
use crate::{
    entry::Head,
    fault::{Fault, Result},
    fs::text::printable,
    meter::Meter,
    postgres::{Address, Connection, Trouble},
    steps::Context,
    store::Transaction,
};

/// How often a wait for the server looks whether the agent is stopping.
const GLANCE: Duration = Duration::from_millis(200);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(60);
/// The server's words are cut to this many characters, since they may quote a whole row.
const LONGEST_WORDS: usize = 400;

/// The transaction rests while the run reads or waits for its decision, which the server must
/// allow. The server must also notice a client that has vanished, or its locks would stay for hours.
const SESSION: &str = "SET lock_timeout = '60s'; SET idle_in_transaction_session_timeout = 0;
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3";
/// It is looked for first, because even `IF NOT EXISTS` needs the right to create tables.
const HAS_LOADS: &str = "SELECT to_regclass('dropwright_loads') IS NOT NULL";
const CREATE_LOADS: &str = "SELECT pg_advisory_xact_lock(hashtext('dropwright_loads'));
    CREATE TABLE IF NOT EXISTS dropwright_loads (
        id text PRIMARY KEY, table_name text NOT NULL, input text NOT NULL, rule text NOT NULL,
        run_id text NOT NULL, loaded_at timestamptz NOT NULL DEFAULT now())";
/// While another transaction holds the same id, this waits to see whether that one commits.
const CLAIM: &str = "INSERT INTO dropwright_loads (id, table_name, input, rule, run_id)
    VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
/// At a stricter level, the commit itself could be refused.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// The databases that a run is loading. All its `load` steps with one `url` share a transaction,
/// so that one table may refer to the new rows of another.
#[derive(Default)]
pub struct Databases(RefCell<Vec<(Address, Arc<Mutex<Database>>)>>);

/// A connection in a transaction. Dropping it takes back all that was sent.
pub struct Database {
    connection: Connection,
    /// As messages name it.
    name: String,
    meter: Arc<Meter>,
    /// What the transaction has done that it must do only once.
    done: Vec<Done>,
    /// How much of that lies before the savepoint.
    done_before_savepoint: usize,
    /// Whether it has rows of a run that was decided before and is made again.
    pub has_remade_input: bool,
}

#[derive(PartialEq)]
enum Done {
    Claimed(String),
    Emptied(TableName),
}

/// The server's no to the data that it was sent.
pub struct Refusal {
    pub words: String,
    /// Among the rows of the `COPY`, from 1, if the server says which it was.
    pub row: Option<u64>,
    /// Where the server was, in its own words.
    pub context: String,
}

impl Databases {
    pub(super) fn find(&self, address: &Address) -> Option<Arc<Mutex<Database>>> {
        self.0.borrow().iter().find(|(own, _)| own == address).map(|(_, open)| Arc::clone(open))
    }

    /// Begins the transaction, and adds it to the run's commit, unless that has been done.
    pub(super) fn open(
        &self,
        address: &Address,
        run: &dyn Context,
    ) -> Result<Arc<Mutex<Database>>> {
        if let Some(open) = self.find(address) {
            return Ok(open);
        }
        let open = Arc::new(Mutex::new(Database::begin(address, run.meter())?));
        run.enlist(Box::new(Arc::clone(&open)));
        self.0.borrow_mut().push((address.clone(), Arc::clone(&open)));
        Ok(open)
    }
}

impl Transaction for Arc<Mutex<Database>> {
    fn publish(self: Box<Self>) -> Result<()> {
        let Database { connection, name, .. } = &*self.lock();
        // In a transaction that has failed, `COMMIT` alone would roll back and report no error.
        let commit = connection.client.batch_execute("SELECT 1; COMMIT");
        connection.wait(COMMIT_TIMEOUT, commit).map_err(|trouble| trouble.fault(name))
    }
}

impl Database {
    fn begin(address: &Address, meter: &Arc<Meter>) -> Result<Self> {
        let name = format!("the database at {address}");
        let connection =
            Connection::open(address, "dropwright load").map_err(|trouble| trouble.fault(&name))?;
        let (done, done_before_savepoint, has_remade_input) = Default::default();
        let database = Self {
            connection,
            name,
            meter: Arc::clone(meter),
            done,
            done_before_savepoint,
            has_remade_input,
        };
        database.execute(SESSION)?;
        if !database.wait(database.client().query_one(HAS_LOADS, &[]))?.get::<_, bool>(0) {
            database.execute(CREATE_LOADS)?;
        }
        database.execute(BEGIN).map(|()| database)
    }

    pub fn client(&self) -> &Client {
        &self.connection.client
    }

    pub fn execute(&self, sql: &str) -> Result<()> {
        self.wait(self.client().batch_execute(sql))
    }

    /// Runs work that no row of the input can make fail.
    pub fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T> {
        self.run(work)?.map_err(|error| self.fault(&error))
    }

    /// Runs work that the server may refuse because of the input's rows.
    pub fn offer<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<Result<T, Refusal>> {
        match self.run(work)? {
            Ok(done) => Ok(Ok(done)),
            Err(error) => {
                error.as_db_error().and_then(Refusal::of).map(Err).ok_or_else(|| self.fault(&error))
            }
        }
    }

    /// A statement takes as long as it needs, but does not keep the agent from stopping.
    fn run<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut work = pin!(work);
        loop {
            self.meter.check()?;
            if let Ok(done) = self.connection.wait(GLANCE, async { Ok(work.as_mut().await) }) {
                return Ok(done);
            }
        }
    }

    fn fault(&self, error: &Error) -> Fault {
        let remedy = match error.code() {
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => "grant that right to the user in `url`",
            Some(&SqlState::LOCK_NOT_AVAILABLE) => "end the transaction that holds the table",
            Some(&SqlState::INVALID_SCHEMA_NAME) => "create the schema, or correct `table`",
            Some(&SqlState::INVALID_COLUMN_REFERENCE) => {
                "give the table a primary key or unique index on exactly the columns of `key`"
            }
            Some(&SqlState::FOREIGN_KEY_VIOLATION) => {
                "use `mode = \"upsert\"` for a table that others refer to"
            }
            _ => return Trouble::of(error).fault(&self.name),
        };
        Trouble::Refused(crate::postgres::describe(error), remedy).fault(&self.name)
    }

    pub fn savepoint(&mut self) -> Result<()> {
        self.done_before_savepoint = self.done.len();
        self.execute("SAVEPOINT entry")
    }

    pub fn release(&self) -> Result<()> {
        self.execute("RELEASE entry")
    }

    pub fn roll_back(&mut self) -> Result<()> {
        self.done.truncate(self.done_before_savepoint);
        self.execute("ROLLBACK TO entry; RELEASE entry")
    }

    /// Notes in `dropwright_loads` that this transaction loads the entry's input into the table.
    /// Gives `false` if an earlier transaction has done so.
    pub fn claim(&mut self, table: &TableName, head: &Head, run: &dyn Context) -> Result<bool> {
        let (table, values) = (table.to_string(), run.values());
        // A path may be too long for an index.
        let id = hex::encode(Sha256::digest(format!("{table}\0{}", run.delivery_key(head))));
        if self.done.iter().rev().any(|done| matches!(done, Done::Claimed(own) if *own == id)) {
            return Ok(true);
        }
        let input = head.input.file.to_string_lossy().into_owned();
        let is_new = self.wait(
            self.client().execute(CLAIM, &[&id, &table, &input, &values.rule, &values.run_id]),
        )? == 1;
        self.done.extend(is_new.then_some(Done::Claimed(id)));
        Ok(is_new)
    }

    /// Deletes the rows that the table had before this transaction. Readers see those until the commit.
    pub fn empty_once(&mut self, table: &TableName) -> Result<()> {
        let emptied = Done::Emptied(table.clone());
        if !self.done.contains(&emptied) {
            let table = table.sql();
            self.execute(&format!(
                "LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE; DELETE FROM {table}"
            ))?;
            self.done.push(emptied);
        }
        Ok(())
    }

    /// Otherwise they would be checked by the commit, which must not fail.
    pub fn check_deferred_constraints(&mut self) -> Result<Result<(), Refusal>> {
        self.offer(self.client().batch_execute("SET CONSTRAINTS ALL IMMEDIATE"))
    }
}

impl Refusal {
    fn of(error: &DbError) -> Option<Self> {
        // A value that does not fit its type, a constraint, a view's check, a size, or a trigger's `RAISE`.
        let is_about_data = ["22", "23", "44", "54", "P0"]
            .iter()
            .any(|class| error.code().code().starts_with(class));
        let words = match error.detail() {
            Some(detail) => format!("{} ({})", error.message(), detail.trim_end_matches('.')),
            None => error.message().to_owned(),
        };
        let words = printable(&words).chars().take(LONGEST_WORDS).collect();
        is_about_data.then(|| Self {
            words,
            row: None,
            context: error.where_().unwrap_or_default().to_owned(),
        })
    }
}
