//! Sends the rows of one decoded table in one `COPY`, and remembers the line of each.

use std::{io::Write, mem, pin::Pin, sync::Arc};

use bytes::Bytes;
use futures_util::SinkExt;
use tokio_postgres::CopyInSink;

use super::{
    database::{Database, Refusal},
    destination::{Destination, TableName, listed},
    rows::Rows,
};
use crate::{
    entry::{Source, Spool},
    fault::Result,
    steps::{Context, records::Opened},
    table::{Batch, Consumer, Row},
};

const SEND_SIZE: usize = 256 << 10;
/// The lines of so many rows are held in memory, and those before them in a spool.
const LINES_HELD: usize = 1 << 19;

/// The result of a `COPY` that has been sent to its end.
pub struct Copied {
    pub lines: Lines,
    pub notes: Vec<String>,
    pub refusal: Option<Refusal>,
}

/// The line on which each row began. The server names a row that it refuses only by its number.
#[derive(Default)]
pub struct Lines {
    spool: Option<Spool>,
    spooled: u64,
    held: Vec<[u8; 8]>,
}

struct Sender<'a> {
    database: &'a Database,
    destination: &'a Arc<Destination>,
    run: &'a dyn Context,
    sink: Pin<Box<CopyInSink<Bytes>>>,
    /// The rows that came one by one and have not been sent.
    waiting: Rows,
    lines: Lines,
}

/// `into` has the columns of the destination. After a fault the `COPY` is broken off.
pub fn copy(
    database: &Database,
    into: &TableName,
    destination: &Arc<Destination>,
    table: Opened<'_>,
    run: &dyn Context,
) -> Result<Copied> {
    let sql = format!("COPY {} ({}) FROM STDIN", into.sql(), listed(&destination.columns));
    let sink = Box::pin(database.wait(database.client().copy_in(&sql))?);
    let mut sender = Sender {
        database,
        destination,
        run,
        sink,
        waiting: Rows::new(destination),
        lines: Lines::default(),
    };
    let notes = table.read(&mut sender)?;
    sender.send_waiting()?;
    let refusal = database.offer(sender.sink.as_mut().finish())?.err();
    Ok(Copied {
        lines: sender.lines,
        notes,
        refusal: refusal.map(|refusal| with_place(refusal, into)),
    })
}

/// Reads the row and the column from a context such as `COPY orders, line 3, column id: "x"`.
fn with_place(mut refusal: Refusal, table: &TableName) -> Refusal {
    let Some((_, place)) = refusal.context.split_once(&format!("COPY {}, ", table.name)) else {
        return refusal;
    };
    // The word for `line` is in the server's language.
    let number = place.trim_start_matches(|char: char| !char.is_ascii_digit());
    let rest = number.trim_start_matches(|char: char| char.is_ascii_digit());
    refusal.row = number[..number.len() - rest.len()].parse().ok();
    if let Some((column, _)) = rest.strip_prefix(", column ").and_then(|rest| rest.split_once(": "))
    {
        refusal.words = format!("column `{column}`: {}", refusal.words);
    }
    refusal
}

impl Sender<'_> {
    /// The lines of `rows` count from `first_line`.
    fn send(&mut self, rows: Rows, first_line: u64) -> Result<()> {
        self.lines.extend(rows.lines.iter().map(|line| first_line + line), self.run)?;
        self.database.wait(self.sink.send(Bytes::from(rows.bytes)))
    }

    fn send_waiting(&mut self) -> Result<()> {
        if self.waiting.lines.is_empty() {
            return Ok(());
        }
        let rows = mem::replace(&mut self.waiting, Rows::new(self.destination));
        self.send(rows, 0)
    }
}

impl Consumer for Sender<'_> {
    type Batch = Rows;

    fn take(&mut self, row: &mut Row<'_>) -> Result<()> {
        self.waiting.take(row)?;
        if self.waiting.bytes.len() >= SEND_SIZE { self.send_waiting() } else { Ok(()) }
    }

    fn batch(&mut self) -> Option<Rows> {
        Some(Rows::new(self.destination))
    }

    fn adopt(&mut self, batch: Rows, line: u64) -> Result<bool> {
        self.send_waiting()?;
        self.send(batch, line).map(|()| true)
    }
}

impl Lines {
    pub fn len(&self) -> u64 {
        self.spooled + self.held.len() as u64
    }

    fn extend(&mut self, lines: impl Iterator<Item = u64>, run: &dyn Context) -> Result<()> {
        self.held.extend(lines.map(u64::to_le_bytes));
        if self.held.len() >= LINES_HELD {
            let spool = match &mut self.spool {
                Some(spool) => spool,
                none => none.insert(run.spool()?.scratch()),
            };
            spool.write_all(self.held.as_flattened())?;
            self.spooled += self.held.len() as u64;
            self.held.clear();
        }
        Ok(())
    }

    /// `row` counts from 1.
    pub fn into_line_of(self, row: u64) -> Result<Option<u64>> {
        let index = row.saturating_sub(1);
        let Some(spool) = self.spool.filter(|_| index < self.spooled) else {
            return Ok(self
                .held
                .get((index - self.spooled) as usize)
                .copied()
                .map(u64::from_le_bytes));
        };
        let mut line = [0; 8];
        Source::of_spool(spool)?.read_exact_at(&mut line, index * 8)?;
        Ok(Some(u64::from_le_bytes(line)))
    }
}
