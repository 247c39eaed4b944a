//! One record, as places in the text that it was read from, so that most values are never copied.

use std::fmt::Write;

use super::{Type, Value};

/// The values of one row. A decoder fills the same record again for each row, so reading
/// allocates nothing. A value is text unless its [`Kind`] says more.
#[derive(Debug, Default)]
pub struct Record {
    pub fields: Vec<Field>,
    /// The values that do not stand in the source text as they are.
    pub owned: String,
    /// A byte that no [`Kind::Bare`] value holds.
    pub separator: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub start: usize,
    pub end: usize,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Source text with no `"`, `\` or byte below 0x20, which spares writers a look at it.
    Bare,
    Source,
    Owned,
    /// A JSON number, truth value, array or object, in `owned`.
    Json,
    /// A typed value in its one spelling, in `owned`.
    Typed(Type),
    /// The same in the source text, which happened to spell it so.
    TypedSource(Type),
    Null,
    /// A key that other objects of a JSON file have and this one lacks.
    Absent,
}

impl Kind {
    /// Whether the value lies in the record's own text, and not in the source.
    #[inline]
    pub fn is_owned(self) -> bool {
        matches!(self, Self::Owned | Self::Json | Self::Typed(_))
    }
}

impl Field {
    pub const EMPTY: Self = Self { start: 0, end: 0, kind: Kind::Source };
    pub const NULL: Self = Self { start: 0, end: 0, kind: Kind::Null };
    pub const ABSENT: Self = Self { start: 0, end: 0, kind: Kind::Absent };

    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    pub fn typed(&self) -> Option<Type> {
        match self.kind {
            Kind::Typed(of) | Kind::TypedSource(of) => Some(of),
            _ => None,
        }
    }
}

impl Record {
    pub fn clear(&mut self) {
        self.fields.clear();
        self.owned.clear();
    }

    /// Keeps a value, and gives the field that stands for it.
    pub fn own(&mut self, value: &str, kind: Kind) -> Field {
        let start = self.owned.len();
        self.owned.push_str(value);
        Field { start, end: self.owned.len(), kind }
    }

    /// Keeps a typed value, and gives the field that stands for it.
    pub fn own_typed(&mut self, value: Value) -> Field {
        let start = self.owned.len();
        // Writing to a `String` cannot fail.
        let _ = write!(self.owned, "{value}");
        Field { start, end: self.owned.len(), kind: Kind::Typed(value.of_type()) }
    }

    /// Empty where there is no value.
    #[inline]
    pub fn value<'a>(&'a self, source: &'a str, field: &Field) -> &'a str {
        let text = if field.kind.is_owned() { &self.owned } else { source };
        text.get(field.start..field.end).unwrap_or("")
    }
}

/// A record with its text.
pub struct Row<'a> {
    pub source: &'a str,
    pub record: &'a mut Record,
    /// Among the records of its entry, from 1.
    pub number: u64,
    /// The line on which it begins, from 1. In a workbook it is the number of the row.
    pub line: u64,
    /// Of the file that it goes into, from 1.
    pub part: u64,
}

impl<'a> Row<'a> {
    pub fn new(source: &'a str, record: &'a mut Record, number: u64, line: u64) -> Self {
        Self { source, record, number, line, part: 1 }
    }

    #[inline]
    pub fn value(&self, field: &Field) -> &str {
        self.record.value(self.source, field)
    }

    #[inline]
    pub fn get(&self, column: usize) -> &str {
        self.record.fields.get(column).map_or("", |field| self.value(field))
    }

    /// Keeps these columns, in this order. One that the row lacks is null.
    pub fn pick(&mut self, columns: &[usize]) {
        let fields = &mut self.record.fields;
        let width = fields.len();
        for &column in columns {
            fields.push(if column < width { fields[column] } else { Field::NULL });
        }
        fields.drain(..width);
    }
}
