//! Reads values as people write them. Where a text can mean two things it is refused, and the
//! reason names the key that would settle it.

mod date;
mod number;

use jiff::{
    civil::{DateTime, Time},
    tz::{AmbiguousOffset, Offset, TimeZone},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::{date::Moment, number::Number};
use super::{Decimal, Type, Value};

/// Why a text is no value. It completes a sentence that begins with the text.
pub type Reason = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// What a rule says about how the values of a column are written. The default says nothing, and
/// reads the one spelling of each type and all others that can mean only one thing.
#[derive(Clone, Debug, Default)]
pub struct Spelling {
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// Of a `datetime` without an offset.
    pub zone: Option<TimeZone>,
    /// strftime formats. If there are any, no other spelling of a date or time is read.
    pub formats: Vec<String>,
    /// The digits that every decimal gets after its point.
    pub scale: Option<u8>,
    /// Texts to take off either end.
    pub strip: Vec<String>,
}

/// A value that has been read.
pub struct Read {
    pub value: Value,
    /// Whether the text is known to be the value's one spelling, so that it need not be written anew.
    pub is_canonical: bool,
}

impl Spelling {
    /// The spelling of values that had a type already, in a workbook or in JSON.
    pub fn for_typed(&self) -> Self {
        let (zone, scale) = (self.zone.clone(), self.scale);
        Self { decimal_mark: Some(DecimalMark::Point), zone, scale, ..Self::default() }
    }

    /// The text without what `strip` names, and without the blanks beside that.
    #[inline]
    pub fn stripped<'a>(&self, mut text: &'a str) -> &'a str {
        for mark in &self.strip {
            text = text.strip_prefix(mark.as_str()).map_or(text, str::trim_start);
            text = text.strip_suffix(mark.as_str()).map_or(text, str::trim_end);
        }
        text
    }

    /// `text` has no blanks around it.
    #[inline]
    pub fn read(&self, of: Type, text: &str) -> Result<Read, Reason> {
        let value = match of {
            Type::Integer | Type::Decimal => return self.exact_number(of, text),
            Type::Float => Value::Float(Number::split(text, self)?.float()?),
            Type::Boolean => Value::Boolean(truth(text)?),
            Type::Date => match date::iso(text.as_bytes()).filter(|_| self.formats.is_empty()) {
                Some(date) => return Ok(Read { value: Value::Date(date), is_canonical: true }),
                None => self.date(text)?,
            },
            Type::Time => Value::Time(date::time_of_day(text, &self.formats)?),
            Type::DateTime => {
                let Moment { time, offset } = date::moment(text, self)?;
                Value::DateTime(
                    time,
                    offset.map_or_else(|| self.offset_at(time), |own| Ok(Some(own)))?,
                )
            }
        };
        Ok(Read { value, is_canonical: false })
    }

    /// The number as it is written, whatever `scale` says.
    #[inline]
    pub fn decimal(&self, text: &str) -> Result<(Decimal, bool), Reason> {
        let has_point = self.decimal_mark != Some(DecimalMark::Comma);
        match Decimal::parse(text.as_bytes()).filter(|number| has_point || number.scale == 0) {
            Some(number) => Ok((number, true)),
            None => Ok((Number::split(text, self)?.decimal()?, false)),
        }
    }

    #[inline]
    fn exact_number(&self, of: Type, text: &str) -> Result<Read, Reason> {
        let (written, is_canonical) = self.decimal(text)?;
        let scale = if of == Type::Integer { 0 } else { self.scale.unwrap_or(written.scale) };
        let number =
            if scale == written.scale { written } else { self.rescale(of, written, scale)? };
        let value = match of {
            Type::Integer => Value::Integer(
                number
                    .units
                    .try_into()
                    .map_err(|_| "is too large for an `integer` (use `decimal`)")?,
            ),
            _ => Value::Decimal(number),
        };
        Ok(Read { value, is_canonical: is_canonical && scale == written.scale })
    }

    fn rescale(&self, of: Type, number: Decimal, scale: u8) -> Result<Decimal, Reason> {
        // In a column that has no three digits after its point, `1.000` is likely to be a thousand.
        let may_be_grouped = number.scale == 3 && (1_000..1_000_000).contains(&number.units.abs());
        if scale < number.scale && may_be_grouped && self.decimal_mark.is_none() {
            return Err(match of {
                Type::Integer => {
                    "is not a whole number (if `.` groups thousands, set `decimal-mark = \",\"`)"
                }
                _ => {
                    "has more digits after the point than `scale` allows (if `.` groups thousands, set `decimal-mark = \",\"`)"
                }
            });
        }
        number.with_scale(scale).ok_or(match of {
            Type::Integer => "is not a whole number",
            _ if scale < number.scale => "has more digits after the point than `scale` allows",
            _ => number::TOO_LONG,
        })
    }

    fn date(&self, text: &str) -> Result<Value, Reason> {
        let Moment { time, .. } = date::moment(text, self)?;
        // Who names a format with a time for a date wants the time to go.
        match time.time() == Time::midnight() || !self.formats.is_empty() {
            true => Ok(Value::Date(time.date())),
            false => Err("has a time of day (use the type `datetime`)"),
        }
    }

    fn offset_at(&self, time: DateTime) -> Result<Option<Offset>, Reason> {
        match self.zone.as_ref().map(|zone| zone.to_ambiguous_timestamp(time).offset()) {
            None => Ok(None),
            Some(AmbiguousOffset::Unambiguous { offset }) => Ok(Some(offset)),
            Some(AmbiguousOffset::Gap { .. }) => {
                Err("does not exist in `timezone`, as the clocks were put forward")
            }
            Some(AmbiguousOffset::Fold { .. }) => {
                Err("happens twice in `timezone`, as the clocks were put back (add its offset)")
            }
        }
    }
}

fn truth(text: &str) -> Result<bool, Reason> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (is_any(["true", "yes", "y", "1"]), is_any(["false", "no", "n", "0"])) {
        (false, false) => Err("is not a truth value (true, yes, y, 1, false, no, n or 0)"),
        (truth, _) => Ok(truth),
    }
}

impl Value {
    /// Reads a value back from its one spelling.
    pub fn parse(of: Type, text: &str) -> Option<Self> {
        Spelling::default().read(of, text).ok().map(|read| read.value)
    }
}
