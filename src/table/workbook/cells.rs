//! A cell as a value: what the spreadsheet shows, whatever its format makes of that.

use std::io::Write;

use calamine::{DataRef, ExcelDateTime};
use jiff::{
    SignedDuration,
    civil::{self, DateTime, Time},
};

use crate::table::{Decimal, Field, Kind, Record, Type, Value};

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// The field for a cell. `trim` is applied to text.
pub fn field(
    cell: &DataRef<'_>,
    is_1904: bool,
    trim: impl Fn(&str) -> &str,
    record: &mut Record,
) -> Field {
    let mut text = |text: &str| match trim(text) {
        "" => Field::NULL,
        text => record.own(text, Kind::Owned),
    };
    let value = match cell {
        DataRef::Empty => return Field::NULL,
        DataRef::String(own) => return text(own),
        DataRef::SharedString(shared) => return text(shared),
        DataRef::Error(error) => return text(&error.to_string()),
        DataRef::Int(number) => Ok(Value::Integer(*number)),
        DataRef::Float(float) => number(*float),
        DataRef::Bool(truth) => Ok(Value::Boolean(*truth)),
        DataRef::DateTime(serial) => of_serial(serial, is_1904),
        DataRef::DateTimeIso(iso) => match Value::parse(Type::DateTime, iso) {
            Some(Value::DateTime(time, None)) => Ok(date_or_time(time)),
            other => other.or_else(|| Value::parse(Type::Time, iso)).ok_or_else(|| iso.clone()),
        },
        DataRef::DurationIso(iso) => iso.parse().map_or_else(|_| Err(iso.clone()), duration),
    };
    match value {
        Ok(value) => record.own_typed(value),
        Err(spelled) => text(&spelled),
    }
}

/// A number with the 15 digits that Excel shows. Here and below, an error is the text for a cell
/// that no type holds.
fn number(float: f64) -> Result<Value, String> {
    if float.fract() == 0.0 && float.abs() < 1e15 {
        return Ok(Value::Integer(float as i64));
    }
    let mut buffer = std::io::Cursor::new([0; 32]);
    // The longest such text has 22 bytes.
    let _ = write!(buffer, "{float:.14e}");
    let text = str::from_utf8(&buffer.get_ref()[..buffer.position() as usize]).unwrap_or("");
    let Some((digits, exponent)) = text.split_once('e') else { return Err("#NUM!".to_owned()) };
    let (digits, exponent) = (digits.trim_end_matches('0'), exponent.parse::<isize>().unwrap_or(0));
    let scale = digits.bytes().filter(u8::is_ascii_digit).count() as isize - 1 - exponent;
    let zeros = std::iter::repeat_n(b'0', scale.min(0).unsigned_abs());
    Ok(match Decimal::of_digits(float < 0.0, digits.bytes().chain(zeros), scale.max(0) as usize) {
        Some(number) => match i64::try_from(number.units) {
            Ok(whole) if number.scale == 0 => Value::Integer(whole),
            _ => Value::Decimal(number),
        },
        None => Value::Float(
            text.parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(float),
        ),
    })
}

/// A date or time is a number of days. Excel shows it to the millisecond.
fn of_serial(serial: &ExcelDateTime, is_1904: bool) -> Result<Value, String> {
    let days = serial.as_f64();
    let span = SignedDuration::from_millis((days * 86_400_000.0).round() as i64);
    if serial.is_duration() || (0.0..1.0).contains(&days) && span < DAY {
        return duration(span);
    }
    let epoch = match span.as_secs() / DAY.as_secs() {
        _ if days < 0.0 && !is_1904 => return number(days),
        _ if is_1904 => civil::date(1904, 1, 1),
        // Excel counts a day that never was.
        60 => return Err("1900-02-29".to_owned()),
        ..60 => civil::date(1899, 12, 31),
        _ => civil::date(1899, 12, 30),
    };
    match DateTime::from(epoch).checked_add(span) {
        Ok(time) if time.year() > 0 => Ok(date_or_time(time)),
        _ => number(days),
    }
}

fn date_or_time(time: DateTime) -> Value {
    match time.time() == Time::midnight() {
        true => Value::Date(time.date()),
        false => Value::DateTime(time, None),
    }
}

/// A time of day, or else hours, minutes and seconds as `[h]:mm:ss` shows them.
fn duration(span: SignedDuration) -> Result<Value, String> {
    Time::midnight().checked_add(span).map(Value::Time).map_err(|_| {
        let (sign, seconds) =
            (if span.is_negative() { "-" } else { "" }, span.as_secs().unsigned_abs());
        let fraction = match span.subsec_millis().abs() {
            0 => String::new(),
            millis => format!(".{millis:03}"),
        };
        format!(
            "{sign}{:02}:{:02}:{:02}{fraction}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        )
    })
}
