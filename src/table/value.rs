//! The types that a value can have, and the one spelling of each.

use std::{
    cmp::Ordering,
    fmt::{self, Write},
};

use jiff::{
    civil::{Date, DateTime, Time},
    tz::Offset,
};

use super::Decimal;

/// The type of a value that is more than text.
///
/// A typed value is kept as text too, in the one spelling that [`Value`] displays. So templates
/// and text formats need no conversion, and equal values of one column have equal text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// `-12`, within 64 bits.
    Integer,
    /// `1234.50`: up to 38 digits, and no exponent.
    Decimal,
    /// `0.5`, `1e21`.
    Float,
    /// `true` or `false`.
    Boolean,
    /// `2025-03-01`.
    Date,
    /// `09:15:00`, with a fraction of a second if there is one.
    Time,
    /// `2025-03-01T09:15:00`, followed by `Z` or `+01:00` unless it is a local time.
    DateTime,
}

/// What `validate` has declared for all values of a column. Where it has declared no type, the
/// values are text, or each has a type of its own, as the cells of a workbook do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ColumnType {
    pub of: Option<Type>,
    /// The digits after the point of every decimal.
    pub scale: Option<u8>,
    /// Whether every `datetime` has an offset. Otherwise some or all still may.
    pub is_zoned: bool,
}

/// A typed value in the form that can be compared and calculated with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Decimal(Decimal),
    /// Finite.
    Float(f64),
    Boolean(bool),
    Date(Date),
    Time(Time),
    /// Without an offset it is a local time.
    DateTime(DateTime, Option<Offset>),
}

impl Type {
    /// As a rule names it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "integer",
            Self::Decimal => "decimal",
            Self::Float => "float",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Time => "time",
            Self::DateTime => "datetime",
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }
}

impl Value {
    /// `None` for values of different types. Times compare as instants if both have an offset.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        Some(match (*self, *other) {
            (Self::Integer(ours), Self::Integer(theirs)) => ours.cmp(&theirs),
            (Self::Decimal(ours), Self::Decimal(theirs)) => ours.compare(theirs),
            (Self::Float(ours), Self::Float(theirs)) => ours.partial_cmp(&theirs)?,
            (Self::Boolean(ours), Self::Boolean(theirs)) => ours.cmp(&theirs),
            (Self::Date(ours), Self::Date(theirs)) => ours.cmp(&theirs),
            (Self::Time(ours), Self::Time(theirs)) => ours.cmp(&theirs),
            (
                Self::DateTime(ours, Some(our_offset)),
                Self::DateTime(theirs, Some(their_offset)),
            ) => ours.duration_since(theirs).cmp(&our_offset.duration_since(their_offset)),
            (Self::DateTime(ours, _), Self::DateTime(theirs, _)) => ours.cmp(&theirs),
            _ => return None,
        })
    }

    pub fn of_type(&self) -> Type {
        match self {
            Self::Integer(_) => Type::Integer,
            Self::Decimal(_) => Type::Decimal,
            Self::Float(_) => Type::Float,
            Self::Boolean(_) => Type::Boolean,
            Self::Date(_) => Type::Date,
            Self::Time(_) => Type::Time,
            Self::DateTime(..) => Type::DateTime,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Decimal(number) => number.fmt(f),
            // Unlike `Display`, this gives very large and very small numbers an exponent.
            Self::Float(number) => write!(f, "{number:?}"),
            Self::Boolean(truth) => truth.fmt(f),
            Self::Date(date) => date.fmt(f),
            Self::Time(time) => time.fmt(f),
            Self::DateTime(time, offset) => {
                time.fmt(f)?;
                let Some(offset) = offset.map(Offset::seconds) else { return Ok(()) };
                let (sign, all) = (if offset < 0 { '-' } else { '+' }, offset.abs());
                match (all / 3600, all / 60 % 60, all % 60) {
                    (0, 0, 0) => f.write_char('Z'),
                    (hours, minutes, 0) => write!(f, "{sign}{hours:02}:{minutes:02}"),
                    (hours, minutes, rest) => write!(f, "{sign}{hours:02}:{minutes:02}:{rest:02}"),
                }
            }
        }
    }
}
