//! The steps between a decoder and the step that takes its records, and the count of their rows.

use std::sync::Arc;

use super::{
    Context,
    map::{Map, Mapping},
};
use crate::{
    fault::{Code, Fault, Result},
    table::{Columns, EntryValues, Row, Summary, counted, excerpt},
};

/// A compiled step from records to records.
pub enum Transform {
    Map(Map),
}

/// The transforms of a rule, bound to the columns of one table. It never changes, so the threads
/// that work on the table's chunks share it. What they count, they keep in a [`Tally`] each.
pub struct Chain {
    links: Vec<Mapping>,
    /// Those of the rows that come out.
    pub columns: Arc<Columns>,
    pub values: EntryValues,
}

/// What became of the rows of a table, or of one chunk of it.
#[derive(Default)]
pub struct Tally {
    read: u64,
    dropped: u64,
}

impl Chain {
    pub fn new(transforms: &[Transform], columns: Columns, values: EntryValues) -> Result<Self> {
        let mut columns = Arc::new(columns);
        let bind = |Transform::Map(map): &Transform| map.bind(&mut columns, &values);
        Ok(Self { links: transforms.iter().map(bind).collect::<Result<_>>()?, columns, values })
    }

    pub fn uses_row_number(&self) -> bool {
        self.links.iter().any(Mapping::uses_row_number)
    }

    /// Gives `false` for a row that goes no further.
    #[inline]
    pub fn apply(&self, row: &mut Row<'_>, tally: &mut Tally) -> Result<bool> {
        tally.read += 1;
        for mapping in &self.links {
            if !mapping.keeps(row) {
                tally.dropped += 1;
                return Ok(false);
            }
            mapping.change(row, &self.values)?;
        }
        Ok(true)
    }

    /// Ends a table whose rows have all been read.
    pub fn finish(&self, tally: Tally, summary: &Summary, run: &dyn Context) -> Result<()> {
        for (name, stated) in &summary.control_totals {
            if name == "rows" && stated.trim().parse() != Ok(tally.read) {
                let (stated, read) = (excerpt(stated), counted(tally.read, "row"));
                let cause = format!("the trailer counts `{stated}` rows, but the table has {read}");
                let remedy = "ask the sender for a new copy, or correct `ends-at`";
                return Err(Fault::new(Code::BadData, cause, remedy));
            }
        }
        for note in summary.notes.iter().chain([&tally.describe(summary)]) {
            run.note(&self.values.head, note);
        }
        Ok(())
    }
}

impl Tally {
    pub fn add(&mut self, later: Self) {
        self.read += later.read;
        self.dropped += later.dropped;
    }

    fn describe(&self, summary: &Summary) -> String {
        let if_any = |count: u64, what: &str| (count > 0).then(|| format!("{count} {what}"));
        let parts = [
            Some(format!("{} read", counted(self.read, "row"))),
            if_any(self.dropped, "dropped"),
            Some(format!("{} written", self.read - self.dropped)),
            if_any(summary.short, "shorter than the header"),
            (summary.skipped > 0).then(|| counted(summary.skipped, "other line") + " skipped"),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
