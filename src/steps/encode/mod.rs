//! `encode`: records to files. Records that yield the same name go into the same file.
//!
//! So a file is certain to be whole only when the run ends. Where names are likely to come once,
//! files go on as soon as their entry or their one row is done. Should a name come again after
//! all, the pipeline starts afresh and holds every file until the end.

mod files;
mod plan;
mod settings;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;

pub use settings::Settings;

use self::{files::Files, plan::Plan, writer::Writer};
use super::{
    Context, Stage,
    records::{Ending, Reading},
};
use crate::{
    entry::{Entry, Head, Sink},
    fault::Result,
    pattern::{Template, Variable},
    table::{
        counted,
        write::{Style, text::TextStyle},
    },
};

pub struct Encode {
    content: Content,
    name: Template,
    /// The name of a record's sheet in a workbook.
    sheet: Option<Template>,
    rows_per_file: Option<u64>,
    /// Whether a run has several inputs.
    collects: bool,
}

enum Content {
    Table(Style),
    Text(TextStyle),
}

struct Encoding<'r> {
    encode: &'r Encode,
    reading: &'r Reading,
    run: &'r dyn Context,
    files: Option<Files<'r>>,
}

impl Ending for Encode {
    fn start<'r>(&'r self, reading: &'r Reading, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Encoding { encode: self, reading, run, files: None })
    }
}

impl Encode {
    /// Whether later entries than this first one are likely to add to its files.
    fn merges(&self, first: &Head) -> bool {
        use Variable::{EntryName, EntryPath, EntryStem, RowNumber};
        let is_own =
            |name: &Variable| matches!(name, EntryPath | EntryName | EntryStem | RowNumber(_));
        let is_alone = first.origin.is_input() && !self.collects;
        !is_alone && !self.name.variables().any(is_own)
    }
}

impl Stage for Encoding<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, next: &mut dyn Sink) -> Result<()> {
        let Self { encode, reading, run, files } = self;
        let files =
            files.get_or_insert_with(|| Files::new(*run, encode.merges(&head), &encode.content));
        let first = files.begin_entry();
        let written = reading.tables(&head, body, *run, &mut |table| {
            let plan = Arc::new(Plan::new(encode, Arc::clone(&table.chain))?);
            let mut writer = Writer::new(Arc::clone(&plan), files, next);
            table.feed(&mut writer)?;
            let escaped = writer.finish()?;
            if escaped > 0 {
                let note = format!("{} escaped", counted(escaped, "formula"));
                run.note(&plan.chain.values.head, &note);
            }
            Ok(())
        });
        let written = written.and_then(|()| match files.holds_all {
            true => Ok(()),
            false => files.pass_on_from(first, next),
        });
        if written.is_err() {
            // Under `what-worked`, later entries are not to be judged by this one's header.
            files.discard_from(first);
        }
        written
    }

    fn finish(self: Box<Self>, next: &mut dyn Sink) -> Result<()> {
        self.files.map_or(Ok(()), |mut files| files.pass_on_from(0, next))
    }
}
