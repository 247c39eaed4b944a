//! XML records: the elements of one name, each with its attributes and leaves as values.
//!
//! Records need not have the same leaves, so a file is read twice: for its columns, then for its
//! rows. A path is the names of elements without their prefixes, each behind a `/`, and perhaps an
//! attribute at the end: `/Address/@kind`.

mod walk;

use std::collections::HashMap;

use self::walk::{Item, Walk};
use super::{Columns, Field, Kind, Record, Row, Summary, excerpt, on_line};
use crate::{
    entry::Source,
    fault::{Code, Fault, Result},
    meter::Meter,
};

/// Every row has a place for every column, so names that are data would make the work quadratic.
const MOST_COLUMNS: usize = 16_384;

pub struct Options {
    /// How the path of a record ends.
    pub records: String,
    /// Empty for all attributes and leaves.
    pub picks: Vec<Pick>,
}

/// A column, and where its values are.
#[derive(Clone)]
pub struct Pick {
    pub name: String,
    /// How many elements further out than the record the path begins.
    pub ups: usize,
    /// Empty for the record's own text.
    pub path: String,
}

pub struct Document<'a> {
    pub source: Source,
    pub options: &'a Options,
    /// The name for messages.
    pub entry: &'a str,
    pub meter: &'a Meter,
}

/// Fills a record from the values that the walk comes by.
struct Filler<'a> {
    picks: &'a [Pick],
    /// The columns of each path inside a record.
    inside: HashMap<&'a str, Vec<usize>>,
    /// The values that `..` can reach from the elements that are open.
    around: Vec<Around>,
    record: Record,
    /// For each column, whether any record has had it.
    is_found: Vec<bool>,
}

struct Around {
    column: usize,
    /// The depth of the element at which the column's path begins.
    depth: usize,
    /// `None` if a record has gone on without it.
    value: Option<String>,
}

impl Document<'_> {
    /// The columns. There are none if there is no record.
    pub fn picks(&self) -> Result<Vec<Pick>> {
        let given = &self.options.picks;
        let (mut paths, mut has_text, mut size) = (Columns::default(), Vec::new(), 0);
        let mut has_record = false;
        self.walk(&mut |item| {
            match item {
                Item::Begin { .. } => has_record = true,
                Item::Inside { path, text } => {
                    let column = paths.add(path);
                    size += if column == has_text.len() { path.len() as u64 } else { 0 };
                    has_text.resize(paths.len(), false);
                    has_text[column] |= text.is_some_and(|text| !text.is_empty());
                }
                _ => {}
            }
            if paths.len() > MOST_COLUMNS || size > self.meter.limits.max_record_size.0 {
                let cause = format!(
                    "the records have more than {MOST_COLUMNS} different leaves, or very long names"
                );
                return Err(Fault::new(
                    Code::Limit,
                    cause,
                    "check `records`, or pick some in `columns`",
                ));
            }
            Ok(given.is_empty() || !has_record)
        })?;
        if !given.is_empty() {
            return Ok(if has_record { given.clone() } else { Vec::new() });
        }
        // An element that has others inside it in one record is no leaf for being empty in the next.
        let mut is_leaf = vec![true; paths.len()];
        for path in paths.names() {
            let parents =
                path.match_indices('/').filter_map(|(end, _)| paths.position(&path[..end]));
            parents.for_each(|parent| is_leaf[parent] = has_text[parent]);
        }
        let own_name = self.options.records.rsplit('/').next().unwrap_or_default();
        let leaves = paths
            .names()
            .iter()
            .enumerate()
            .filter(|(index, path)| is_leaf[*index] && (has_text[*index] || !path.is_empty()));
        let pick = |(_, path): (usize, &String)| Pick {
            name: path.get(1..).unwrap_or(own_name).to_owned(),
            ups: 0,
            path: path.clone(),
        };
        Ok(leaves.map(pick).collect())
    }

    pub fn each(
        &self,
        picks: &[Pick],
        take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>,
    ) -> Result<Summary> {
        let (mut filler, mut number) = (Filler::new(picks), 0);
        self.walk(&mut |item| {
            match item {
                Item::Begin { depth } => filler.begin(depth),
                Item::Inside { path, text } => filler.put(path, text)?,
                Item::Outside { path, depth, text } => filler.remember(path, depth, text)?,
                Item::Closed { depth } => filler.around.retain(|around| around.depth < depth),
                Item::End { line } => {
                    number += 1;
                    filler.end();
                    take(&mut Row::new("", &mut filler.record, number, line))
                        .map_err(|fault| on_line(fault, self.entry, line))?;
                }
            }
            let around = filler.around.iter().flat_map(|around| &around.value).map(String::len);
            match (filler.record.owned.len() + around.sum::<usize>()) as u64
                > self.meter.limits.max_record_size.0
            {
                true => Err(Fault::limit("max-record-size", "a record is too long")),
                false => Ok(true),
            }
        })?;
        let unfound = picks.iter().zip(filler.is_found).filter(|(_, is_found)| !is_found);
        let notes =
            unfound.map(|(pick, _)| format!("no record has a value for `{}`", pick.name)).collect();
        Ok(Summary { notes, ..Summary::default() })
    }

    /// Goes on for as long as `take` gives `true`.
    fn walk(&self, take: &mut dyn FnMut(Item<'_>) -> Result<bool>) -> Result<()> {
        let mut walk = Walk::open(&self.source, &self.options.records, self.meter)?;
        walk.run(take).map_err(|fault| on_line(fault, self.entry, walk.line()))
    }
}

impl<'a> Filler<'a> {
    fn new(picks: &'a [Pick]) -> Self {
        let mut inside: HashMap<_, Vec<_>> = HashMap::new();
        for (column, pick) in picks.iter().enumerate().filter(|(_, pick)| pick.ups == 0) {
            inside.entry(pick.path.as_str()).or_default().push(column);
        }
        Self {
            picks,
            inside,
            around: Vec::new(),
            record: Record::default(),
            is_found: vec![false; picks.len()],
        }
    }

    fn begin(&mut self, record_depth: usize) {
        self.record.clear();
        self.record.fields.resize(self.picks.len(), Field::ABSENT);
        for (column, pick) in self.picks.iter().enumerate().filter(|(_, pick)| pick.ups > 0) {
            let depth = record_depth.saturating_sub(pick.ups);
            match self.around.iter().find(|around| (around.column, around.depth) == (column, depth))
            {
                Some(Around { value: Some(value), .. }) => {
                    self.record.fields[column] = field(&mut self.record, Some(value))
                }
                Some(_) => {}
                None => self.around.push(Around { column, depth, value: None }),
            }
        }
    }

    fn put(&mut self, path: &str, text: Option<&str>) -> Result<()> {
        for column in self.inside.get(path).into_iter().flatten() {
            if self.record.fields[*column].kind != Kind::Absent {
                let cause = format!("a record has `{}` twice", excerpt(&path[1..]));
                let remedy = "point `records` at the element that repeats, and reach those around it with `..` in `columns`";
                return Err(Fault::new(Code::BadData, cause, remedy));
            }
            self.record.fields[*column] = field(&mut self.record, text);
        }
        Ok(())
    }

    /// Keeps a value outside the records if a column asks for it. A later one replaces it.
    fn remember(&mut self, path: &str, own_depth: usize, text: Option<&str>) -> Result<()> {
        for (column, pick) in self
            .picks
            .iter()
            .enumerate()
            .filter(|(_, pick)| pick.ups > 0 && path.ends_with(&pick.path))
        {
            let elements =
                pick.path.split('/').skip(1).filter(|name| !name.starts_with('@')).count();
            let (depth, value) = (own_depth - elements, Some(text.unwrap_or("").to_owned()));
            match self
                .around
                .iter_mut()
                .find(|around| (around.column, around.depth) == (column, depth))
            {
                Some(Around { value: None, .. }) => {
                    let cause = format!(
                        "`{}` comes after a record that needs it for `{}`",
                        &pick.path[1..],
                        pick.name
                    );
                    return Err(Fault::new(
                        Code::BadData,
                        cause,
                        "`..` reaches only what comes earlier, so correct `columns`",
                    ));
                }
                Some(around) => around.value = value,
                None => self.around.push(Around { column, depth, value }),
            }
        }
        Ok(())
    }

    fn end(&mut self) {
        for (field, is_found) in self.record.fields.iter_mut().zip(&mut self.is_found) {
            match field.kind {
                Kind::Absent => *field = Field::NULL,
                _ => *is_found = true,
            }
        }
    }
}

fn field(record: &mut Record, text: Option<&str>) -> Field {
    match text {
        None => Field::NULL,
        Some("") => Field::EMPTY,
        Some(text) => record.own(text, Kind::Owned),
    }
}
