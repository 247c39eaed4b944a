//! The names of a table's columns, and rows as the values of templates.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use super::{ColumnType, Row};
use crate::{
    entry::{Head, RecordValues, RunValues, Values},
    fault::{Code, Fault, Result},
    pattern::{Template, Variable},
};

/// Distinct names, in order, each with the type that has been declared for it.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    names: Vec<String>,
    types: Vec<ColumnType>,
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl Columns {
    /// An empty name becomes `column` and its index, and the second `a` becomes `a_2`.
    pub fn new<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Self {
        let named = |(index, name): (usize, S)| match name.as_ref() {
            "" => format!("column{index}"),
            name => name.to_owned(),
        };
        let mut columns = Self::default();
        for name in distinct(names.into_iter().enumerate().map(named).collect()) {
            columns.add(&name);
        }
        columns
    }

    /// The same, with the type of each.
    pub fn typed<S: AsRef<str>>(columns: impl IntoIterator<Item = (S, ColumnType)>) -> Self {
        let (names, types): (Vec<S>, _) = columns.into_iter().unzip();
        Self { types, ..Self::new(names) }
    }

    /// The index of the column of exactly this name, which is appended if it is new.
    pub fn add(&mut self, name: &str) -> usize {
        if let Some(index) = self.exact.get(name) {
            return *index;
        }
        let index = self.names.len();
        self.names.push(name.to_owned());
        self.types.push(ColumnType::default());
        self.exact.insert(name.to_owned(), index);
        self.folded.entry(fold(name)).or_insert(index);
        index
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn types(&self) -> &[ColumnType] {
        &self.types
    }

    /// Makes it a column of text.
    pub fn forget_type(&mut self, index: usize) {
        self.types[index] = ColumnType::default();
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The column of this name; failing that, the first that differs only in letter case.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.folded.get(&fold(name))).copied()
    }

    /// `key` is the key of the rule that asks for the column.
    pub fn find(&self, name: &str, key: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| {
            let cause = format!("there is no column `{name}`, only {}", self.listed());
            let remedy = format!("correct `{key}`, or the file's header");
            Fault::new(Code::BadData, cause, remedy)
        })
    }

    /// The columns that the template in `key` reads.
    pub fn used_by(&self, template: &Template, key: &str) -> Result<Vec<usize>> {
        let column = |variable: &Variable| match variable {
            Variable::Column(name) => Some(self.find(name, key)),
            _ => None,
        };
        template.variables().filter_map(column).collect()
    }

    /// The name of a column, for a message.
    pub fn shown(&self, index: usize) -> String {
        format!("`{}`", excerpt(self.names.get(index).map_or("", String::as_str)))
    }

    /// The first names, for a message.
    pub fn listed(&self) -> String {
        const SHOWN: usize = 12;
        let names: Vec<_> = (0..self.len().min(SHOWN)).map(|index| self.shown(index)).collect();
        match self.len().saturating_sub(SHOWN) {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        }
    }
}

/// Numbers the names that have come before. No name that stands alone is taken from its owner.
pub(super) fn distinct(names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut counts: HashMap<String, usize> = HashMap::new();
    let number = |name: String| {
        let count = counts.entry(name.clone()).or_insert(0);
        loop {
            *count += 1;
            if *count == 1 {
                return name;
            }
            let numbered = format!("{name}_{count}");
            if taken.insert(numbered.clone()) {
                return numbered;
            }
        }
    };
    names.into_iter().map(number).collect()
}

/// The start of a text from a file, fit for a message.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 60;
    let printable = |char: char| if char.is_control() { ' ' } else { char };
    let more = text.chars().nth(SHOWN).map(|_| '…');
    text.chars().take(SHOWN).map(printable).chain(more).collect()
}

/// `1 row` or `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// By way of upper case, so that `STRASSE` finds `Straße`.
fn fold(name: &str) -> String {
    name.trim().to_uppercase().to_lowercase().nfc().collect()
}

/// The values of the variables that are the same for all rows of a table.
#[derive(Clone)]
pub struct EntryValues {
    pub run: RunValues,
    pub head: Head,
}

impl EntryValues {
    pub fn with<'a>(&'a self, record: Option<&'a Named<'a>>) -> Values<'a> {
        Values { record: record.map(|record| record as _), ..Values::new(&self.run, &self.head) }
    }
}

/// A row whose columns have names.
pub struct Named<'a>(pub &'a Columns, pub &'a Row<'a>);

impl RecordValues for Named<'_> {
    fn column(&self, name: &str) -> Result<&str> {
        Ok(self.1.get(self.0.find(name, "${column:…}")?))
    }

    fn row_number(&self) -> u64 {
        self.1.number
    }

    fn part(&self) -> u64 {
        self.1.part
    }
}
