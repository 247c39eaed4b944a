//! The types that a value can have, and the one spelling of each.

use std::fmt::{self, Write};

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
    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }
}

impl Value {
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
