//! What the `decode-*` steps have in common: each turns an entry into tables.

use super::{Context, file_kind::text_reader};
use crate::{
    entry::{Body, Head},
    fault::Result,
    table::{Columns, Consumer, Row, Summary, csv, json},
};

pub enum Decoder {
    Csv(Box<csv::Options>),
    Json { records: Option<String> },
}

/// A table whose columns are known and whose rows have yet to be read.
pub struct Table<'a> {
    /// The head of its entry, with a note on what was skipped above the table.
    pub head: Head,
    /// The table is skipped if there are none.
    pub columns: Columns,
    pub rows: Rows<'a>,
}

pub type Take<'a> = &'a mut dyn FnMut(&mut Row<'_>) -> Result<()>;

pub enum Rows<'a> {
    /// Read in chunks, on all cores.
    Csv(Box<csv::Rows<'a>>),
    /// A function that hands over one row after the other.
    InOrder(Box<dyn FnOnce(Take<'_>) -> Result<Summary> + 'a>),
}

impl Decoder {
    /// The names of the control totals that its [`Summary`] will have.
    pub fn control_totals(&self) -> Vec<String> {
        let ends_at = match self {
            Self::Csv(options) => options.ends_at.as_ref(),
            Self::Json { .. } => None,
        };
        let names = ends_at.into_iter().flat_map(|pattern| pattern.capture_names().flatten());
        names.map(str::to_owned).collect()
    }

    /// Hands over each table of an entry in turn.
    pub fn tables(
        &self,
        head: &Head,
        body: Body<'_>,
        run: &dyn Context,
        take: &mut dyn FnMut(Table<'_>) -> Result<()>,
    ) -> Result<()> {
        let (entry, meter) = (head.path.as_str(), &**run.meter());
        match self {
            Self::Csv(options) => {
                let table = csv::open(options, text_reader(body)?, entry, meter)?;
                let mut head = head.clone();
                table.notes.iter().for_each(|note| add_note(&mut head, Some(note)));
                take(Table { head, columns: table.columns, rows: Rows::Csv(Box::new(table.rows)) })
            }
            Self::Json { records } => {
                let source = body.into_source(|| run.spool())?;
                let document = json::Document { source, records: records.as_deref(), entry, meter };
                let columns = document.columns()?;
                let rows = Rows::InOrder(Box::new(|take| {
                    document.each(&columns, take).map(|()| Summary::default())
                }));
                take(Table { head: head.clone(), columns: columns.clone(), rows })
            }
        }
    }
}

impl Rows<'_> {
    pub fn feed(self, consumer: &mut impl Consumer) -> Result<Summary> {
        match self {
            Self::Csv(rows) => rows.feed(consumer),
            Self::InOrder(each) => each(&mut |row| consumer.take(row)),
        }
    }
}

/// Adds to the `detail` of an entry, as long as that stays readable.
pub fn add_note(head: &mut Head, note: Option<&str>) {
    const LONGEST: usize = 500;
    match (&mut head.note, note) {
        (None, note) => head.note = note.map(str::to_owned),
        (Some(notes), Some(note)) if notes.len() < LONGEST && !notes.contains(note) => {
            notes.extend(["; ", note]);
        }
        _ => {}
    }
}
