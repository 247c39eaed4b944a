//! `load`: puts records into a PostgreSQL table, once, as part of the run's commit.
//!
//! A run has one open transaction for each `database`. Every decoded table is matched with the
//! `destination`, and its `rows` are sent by `copy`, which `upsert` follows with a merge. The
//! transaction is committed when the run has been decided.

mod copy;
mod database;
mod destination;
mod rows;
mod upsert;

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::database::Databases;
use self::{
    database::{Database, Refusal},
    destination::{Destination, TableName},
};
use super::{
    Context, Op, Part, Scope, Stage,
    records::{Ending, Opened, Reading},
};
use crate::{
    entry::{Entry, Head, Sink},
    fault::{Blame, Code, Fault, Result},
    postgres::Address,
    setting::{AtKey, List, Mistake},
    store::Transaction,
    table::{counted, excerpt},
};

/// Puts records into a PostgreSQL table, once, as part of the run's commit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// A postgres:// URL, as for `journal`.
    url: String,
    /// "orders" or "sales.orders", spelled as the database stores it.
    table: String,
    /// What becomes of the rows that the table has.
    #[serde(default)]
    mode: Mode,
    /// For "upsert": the columns that tell one row from another.
    #[serde(default)]
    key: List,
    /// Whether a missing table is created from the types of the columns.
    #[serde(default)]
    create: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "LoadMode")]
enum Mode {
    /// They stay.
    #[default]
    Append,
    /// They are deleted in the same transaction.
    Replace,
    /// Those whose `key` comes again get the new values.
    Upsert,
}

/// What `load` has done with a decoded table, for the result table.
pub enum Loaded {
    /// Its rows are added to the table of this name. Another run would add them again.
    Appended(PathBuf),
    /// Its rows have taken the place of others in the table of this name.
    Updated(PathBuf),
    NoRows,
}

struct Load {
    address: Address,
    table: TableName,
    mode: Mode,
    key: Vec<String>,
    creates: bool,
}

struct Loading<'r> {
    load: &'r Load,
    reading: &'r Reading,
    run: &'r dyn Context,
}

/// Stands for the transaction of a run that has nothing to send to the server.
struct NoChange;

/// What has been read of a decoded table.
struct Outcome {
    rows: u64,
    /// The rows that `upsert` has not applied, because another row has their key.
    unapplied: u64,
    notes: Vec<String>,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        match (self.mode == Mode::Upsert, self.key.0.is_empty()) {
            (true, true) => {
                let mistake = Mistake::new("`mode = \"upsert\"` needs `key`");
                return Err(mistake
                    .hint("list the columns of the table's primary key")
                    .key("mode"));
            }
            (false, false) => {
                let mistake = Mistake::new("only `mode = \"upsert\"` uses `key`");
                return Err(mistake.hint("set that mode, or remove the key").key("key"));
            }
            _ => {}
        }
        let address =
            scope.secrets.expand(&self.url).and_then(|url| Address::parse(&url, scope.base));
        Ok(Part::End(Box::new(Load {
            address: address.at("url")?,
            table: TableName::parse(&self.table).at("table")?,
            mode: self.mode,
            key: self.key.0,
            creates: self.create,
        })))
    }
}

impl Ending for Load {
    fn start<'r>(&'r self, reading: &'r Reading, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Loading { load: self, reading, run })
    }

    fn yields_files(&self) -> bool {
        false
    }

    fn needs_order(&self) -> bool {
        self.mode != Mode::Append
    }
}

impl Transaction for NoChange {
    fn publish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Stage for Loading<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, _: &mut dyn Sink) -> Result<()> {
        self.reading.tables(&head, body, self.run, &mut |table| self.table(table))
    }

    fn finish(self: Box<Self>, _: &mut dyn Sink) -> Result<()> {
        let Some(database) = self.run.databases().find(&self.load.address) else { return Ok(()) };
        let mut database = database.lock();
        match database.check_deferred_constraints()? {
            Ok(()) => Ok(()),
            Err(refusal) => Err(refused(&refusal, database.has_remade_input)),
        }
    }
}

impl Loading<'_> {
    fn table(&self, table: Opened<'_>) -> Result<()> {
        let (load, run, chain) = (self.load, self.run, Arc::clone(&table.chain));
        let head = &chain.values.head;
        let target = PathBuf::from(format!("postgres://{}/{}", load.address, load.table));
        let is_superseded = load.needs_order() && run.is_superseded(&target)?;
        let superseded = "superseded: a later input has loaded this table";
        if is_superseded && load.mode == Mode::Replace {
            run.enlist(Box::new(NoChange));
            run.skip(head, superseded);
            return Ok(());
        }
        let Outcome { rows, unapplied, mut notes } = if run.is_dry_run() {
            run.enlist(Box::new(NoChange));
            read_only(table)?
        } else {
            let database = run.databases().open(&load.address, run)?;
            let mut database = database.lock();
            self.within_savepoint(&mut database, table, is_superseded)?
        };
        if unapplied > 0 && is_superseded {
            run.skip(
                head,
                &format!(
                    "{superseded}, so {} with a known key stayed out",
                    counted(unapplied, "row")
                ),
            );
        } else if unapplied > 0 {
            notes.push(format!(
                "{} gave way to a later one with the same key",
                counted(unapplied, "row")
            ));
        }
        let loaded = match load.mode {
            _ if rows == unapplied => Loaded::NoRows,
            Mode::Append => Loaded::Appended(target),
            Mode::Replace | Mode::Upsert => Loaded::Updated(target),
        };
        run.list_loaded(head, loaded, &notes.join("; "));
        Ok(())
    }

    /// A table without rows leaves no trace. Nor does a bad one, since the run may go on to find others.
    fn within_savepoint(
        &self,
        database: &mut Database,
        table: Opened<'_>,
        is_superseded: bool,
    ) -> Result<Outcome> {
        let (load, run) = (self.load, self.run);
        let head = table.chain.values.head.clone();
        database.has_remade_input |= run.is_remade(&head);
        database.savepoint()?;
        let outcome = match database.claim(&load.table, &head, run)? {
            true => self.send(database, table, is_superseded),
            // The rows are there. They are read all the same, for the counts and the rejects file.
            false => read_only(table),
        };
        match &outcome {
            Ok(Outcome { rows: 1.., .. }) => database.release()?,
            Err(fault) if fault.blame() == Blame::Surroundings || fault.code() == Code::Stopped => {
            }
            _ => database.roll_back()?,
        }
        outcome
    }

    fn send(
        &self,
        database: &mut Database,
        table: Opened<'_>,
        is_superseded: bool,
    ) -> Result<Outcome> {
        let (load, run, chain) = (self.load, self.run, Arc::clone(&table.chain));
        let destination = Arc::new(Destination::find(database, load, &chain.columns)?);
        let into = match load.mode {
            Mode::Append => load.table.clone(),
            Mode::Replace => database.empty_once(&load.table).map(|()| load.table.clone())?,
            Mode::Upsert => upsert::prepare(database, &destination)?,
        };
        let copied = copy::copy(database, &into, &destination, table, run)?;
        let applied = match copied.refusal {
            Some(refusal) => Err(refusal),
            None if load.mode == Mode::Upsert => {
                upsert::merge(database, &destination, copied.lines.len(), is_superseded)?
            }
            None => Ok(None),
        };
        let (rows, head) = (copied.lines.len(), &chain.values.head);
        match applied {
            Ok(applied) => Ok(Outcome {
                rows,
                unapplied: rows.saturating_sub(applied.unwrap_or(rows)),
                notes: copied.notes,
            }),
            Err(refusal) => {
                let line =
                    refusal.row.map(|row| copied.lines.into_line_of(row)).transpose()?.flatten();
                Err(refused(&refusal, run.is_remade(head)).about(place(head, line)))
            }
        }
    }
}

fn read_only(table: Opened<'_>) -> Result<Outcome> {
    let mut rows = 0;
    let notes = table.read_each(&mut |_| {
        rows += 1;
        Ok(())
    })?;
    Ok(Outcome { rows, unapplied: 0, notes })
}

/// The database had accepted the rows of a run that is made again, so the fault is not the input's.
fn refused(refusal: &Refusal, is_remade: bool) -> Fault {
    let cause = format!("the database refuses a row: {}", refusal.words);
    match is_remade {
        true => Fault::new(
            Code::Unavailable,
            cause,
            "it accepted these rows before a crash or fault, so make the table take them again",
        ),
        false => Fault::new(
            Code::Rejected,
            cause,
            "correct the file, or set such rows aside with `rejects` in a `validate` step",
        ),
    }
}

fn place(head: &Head, line: Option<u64>) -> String {
    let sheet = head.sheet.as_ref().map(|sheet| format!(", sheet `{}`", excerpt(sheet)));
    let line = line.map(|line| format!(", line {line}"));
    format!("{}{}{}", head.path, sheet.unwrap_or_default(), line.unwrap_or_default())
}
