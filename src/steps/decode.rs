//! What the `decode-*` steps have in common: each turns an entry into tables.

use super::{
    Context,
    decode_xlsx::Sheets,
    file_kind::{text_reader, text_source},
};
use crate::{
    entry::{Body, Head},
    fault::Result,
    table::{Columns, Consumer, Row, Summary, csv, fixed, json, xml},
};

pub enum Decoder {
    Csv(Box<csv::Options>),
    Json { records: Option<String> },
    Workbook(Box<Sheets>),
    Fixed(Box<fixed::Options>),
    Xml(xml::Options),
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
            Self::Fixed(options) => options.ends_at.as_ref(),
            Self::Json { .. } | Self::Workbook(_) | Self::Xml(_) => None,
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
                let source = text_source(body, run)?;
                let document = json::Document { source, records: records.as_deref(), entry, meter };
                let columns = document.columns()?;
                let rows = Rows::InOrder(Box::new(|take| {
                    document.each(&columns, take).map(|()| Summary::default())
                }));
                take(Table { head: head.clone(), columns: columns.clone(), rows })
            }
            Self::Workbook(sheets) => {
                sheets.tables(head, &body.into_source(|| run.spool())?, &|| run.spool(), take)
            }
            Self::Fixed(options) => {
                let columns = Columns::new(options.columns.iter().map(|(name, _)| name));
                let body = text_reader(body)?;
                let rows =
                    Rows::InOrder(Box::new(|take| fixed::read(options, body, entry, meter, take)));
                take(Table { head: head.clone(), columns, rows })
            }
            Self::Xml(options) => {
                let document =
                    xml::Document { source: text_source(body, run)?, options, entry, meter };
                let picks = document.picks()?;
                let columns = Columns::new(picks.iter().map(|pick| &pick.name));
                take(Table {
                    head: head.clone(),
                    columns,
                    rows: Rows::InOrder(Box::new(|take| document.each(&picks, take))),
                })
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
