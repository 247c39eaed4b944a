//! The values of template variables for one run, entry or record.

use std::fmt::Write;

use jiff::{Timestamp, ZonedDateTime};

use super::{Archive, Head};
use crate::{
    fault::Result,
    pattern::{self, Lookup, Variable},
};

/// What is fixed for a run.
#[derive(Clone, Debug)]
pub struct RunValues {
    pub rule: String,
    pub run_id: String,
    pub uuid: String,
    pub counter: u64,
    pub now: ZonedDateTime,
    pub hostname: String,
}

impl RunValues {
    pub fn new(rule: &str, run_id: &str) -> Self {
        Self {
            rule: rule.to_owned(),
            run_id: run_id.to_owned(),
            uuid: uuid::Uuid::new_v4().to_string(),
            counter: 0,
            now: ZonedDateTime::now(),
            hostname: crate::fs::hostname(),
        }
    }
}

pub trait RecordValues {
    /// The value in the column of this name, whatever its letter case; a fault if there is none.
    fn column(&self, name: &str) -> Result<&str>;
    fn row_number(&self) -> u64;
    fn part(&self) -> u64;
}

/// A template is checked against its [`pattern::Reach`] when it is compiled, so it asks only for
/// what is here.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub run: &'a RunValues,
    pub head: &'a Head,
    pub record: Option<&'a dyn RecordValues>,
}

impl<'a> Values<'a> {
    pub fn new(run: &'a RunValues, head: &'a Head) -> Self {
        Self { run, head, record: None }
    }

    fn time(&self, time: Timestamp, format: &str) -> String {
        time.to_zoned_datetime(self.run.now.time_zone().clone()).strftime(format).to_string()
    }

    /// An entry that no archive lies around counts as coming from its input.
    fn archive_name(&self, step: Option<&str>) -> &str {
        std::iter::successors(self.head.archive.as_deref(), |archive| archive.outer.as_deref())
            .find(|archive: &&Archive| step.is_none() || archive.step.as_deref() == step)
            .map_or(self.head.input.path.name(), |archive| &archive.name)
    }
}

impl Lookup for Values<'_> {
    fn push(&self, variable: &Variable, out: &mut String) -> Result<()> {
        let Self { run, head, record } = self;
        let input = &head.input;
        let group = |groups: &'_ [String], index: usize, out: &mut String| {
            out.push_str(groups.get(index).map_or("", String::as_str));
        };
        let number = |value: Option<u64>, width: usize, out: &mut String| {
            // Writing to a `String` cannot fail.
            let _ = write!(out, "{:0width$}", value.unwrap_or(1));
        };
        match variable {
            Variable::InputName => out.push_str(input.path.name()),
            Variable::InputLogicalName if input.is_folder => out.push_str(input.path.name()),
            Variable::InputExtension if input.is_folder => {}
            Variable::InputLogicalName => out.push_str(pattern::logical(input.path.name()).0),
            Variable::InputExtension => out.push_str(pattern::logical(input.path.name()).1),
            Variable::InputPath => out.push_str(input.path.as_str()),
            Variable::InputSubdir => out.push_str(input.path.dir()),
            Variable::InputDir => out.push_str(&self.input_dir().to_string_lossy()),
            Variable::InputSize => number(Some(input.size), 0, out),
            Variable::InputMediaType => out.push_str(input.path.media_type()),
            Variable::InputMtime(format) => out.push_str(&self.time(input.mtime, format)),
            Variable::InputGroup(index) => group(&input.groups, *index, out),
            Variable::EntryGroup(0) if head.groups.is_empty() => out.push_str(head.path.as_str()),
            Variable::EntryGroup(index) => group(&head.groups, *index, out),
            Variable::EntryPath => out.push_str(head.path.as_str()),
            Variable::EntryDir => out.push_str(head.path.dir()),
            Variable::EntryName => out.push_str(head.path.name()),
            Variable::EntryStem => out.push_str(head.path.stem()),
            Variable::EntryExtension => out.push_str(head.path.extension()),
            Variable::EntryMtime(format) => out.push_str(&self.time(head.mtime, format)),
            Variable::ArchiveName(step) => out.push_str(self.archive_name(step.as_deref())),
            Variable::ArchiveLogicalName(step) => {
                out.push_str(pattern::logical(self.archive_name(step.as_deref())).0);
            }
            Variable::Sheet => out.push_str(head.sheet.as_deref().unwrap_or("")),
            Variable::Column(name) => out.push_str(record.map_or(Ok(""), |r| r.column(name))?),
            Variable::RowNumber(width) => number(record.map(|r| r.row_number()), *width, out),
            Variable::Part(width) => number(record.map(|r| r.part()), *width, out),
            Variable::Rule => out.push_str(&run.rule),
            Variable::RunId => out.push_str(&run.run_id),
            Variable::Counter(width) => number(Some(run.counter), *width, out),
            Variable::Uuid => out.push_str(&run.uuid),
            Variable::Now(format) => out.push_str(&self.time(run.now.timestamp(), format)),
            Variable::Hostname => out.push_str(&run.hostname),
        }
        Ok(())
    }

    fn input_dir(&self) -> &std::path::Path {
        self.head.input.file.parent().unwrap_or(&self.head.input.file)
    }
}
