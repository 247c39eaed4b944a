//! A `decode-*` step, its `map`s and the step that takes the records, as one step from files to files.

use super::{
    Context, Stage, Step,
    encode::Encode,
    fetch::Fetch,
    map::{Map, Mapping},
};
use crate::{
    entry::{Body, Head, Values},
    fault::Result,
    table::{Columns, Consumer, Row, csv, json},
};

pub struct Records {
    pub reading: Reading,
    pub ending: Ending,
}

pub struct Reading {
    pub decoder: Decoder,
    pub maps: Vec<Map>,
}

pub enum Decoder {
    Csv(csv::Options),
    Json { records: Option<String> },
}

pub enum Ending {
    Encode(Encode),
    Fetch(Fetch),
}

/// An entry whose columns are known.
pub struct Opened<'a> {
    /// To be applied to each row. Its head has a note on what was skipped.
    pub mapping: Mapping,
    pub rows: Rows<'a>,
}

pub enum Rows<'a> {
    Csv(csv::Rows<'a>),
    Json(json::Document<'a>, Columns),
}

impl Step for Records {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        match &self.ending {
            Ending::Encode(encode) => encode.start(&self.reading, run),
            Ending::Fetch(fetch) => fetch.start(&self.reading, run),
        }
    }
}

impl Reading {
    /// An entry without a single column is skipped, and gives `None`.
    pub fn open<'a, 'b: 'a>(
        &'a self,
        head: &'a Head,
        body: Body<'b>,
        run: &'a dyn Context,
    ) -> Result<Option<Opened<'a>>> {
        let (entry, meter) = (head.path.as_str(), &**run.meter());
        let (columns, note, rows) = match &self.decoder {
            Decoder::Csv(options) => {
                let table = csv::open(options, body.reader()?, entry, meter)?;
                (table.columns, table.note, Rows::Csv(table.rows))
            }
            Decoder::Json { records } => {
                let source = body.into_source(|| run.spool())?;
                let document = json::Document { source, records: records.as_deref(), entry, meter };
                let columns = document.columns()?;
                (columns.clone(), None, Rows::Json(document, columns))
            }
        };
        if columns.is_empty() {
            run.skip(head, "it holds no records");
            return Ok(None);
        }
        let mut head = head.clone();
        add_note(&mut head, note.as_deref());
        let mapping = Mapping::new(&self.maps, columns, Values::new(run.values(), &head))?;
        Ok(Some(Opened { mapping, rows }))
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

impl Rows<'_> {
    pub fn each(self, take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>) -> Result<()> {
        match self {
            Self::Csv(rows) => rows.each(take),
            Self::Json(document, columns) => document.each(&columns, take),
        }
    }

    pub fn feed(self, consumer: &mut impl Consumer) -> Result<()> {
        match self {
            Self::Csv(rows) => rows.feed(consumer),
            json => json.each(&mut |row| consumer.take(row)),
        }
    }
}
