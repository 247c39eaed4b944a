//! CSV and TSV, quoted as in RFC 4180.

use std::{fmt::Write, sync::Arc};

use jiff::{
    civil::Date,
    fmt::strtime::{self, BrokenDownTime},
};

use super::{Encoder, Formulas, RowWriter, push_short, unwritable};
use crate::{
    fault::Result,
    table::{Charset, Columns, DecimalMark, Kind, Record, Row, Type, Value},
};

#[derive(Clone, Debug)]
pub struct CsvStyle {
    pub separator: String,
    pub line_end: String,
    pub charset: Charset,
    pub header: bool,
    pub bom: bool,
    pub quote_all: bool,
    pub formulas: Formulas,
    pub decimal_mark: DecimalMark,
    /// A strftime format.
    pub date_format: Option<String>,
}

impl CsvStyle {
    pub fn new(separator: &str) -> Self {
        Self {
            separator: separator.to_owned(),
            line_end: "\n".to_owned(),
            decimal_mark: DecimalMark::Point,
            date_format: None,
            charset: Charset::UTF_8,
            header: true,
            bom: false,
            quote_all: false,
            formulas: Formulas::EscapeRunnable,
        }
    }
}

struct Csv {
    style: CsvStyle,
    /// Any byte of a separator calls for quotes: `a|` before `||` would be misread without.
    needs_quotes: [bool; 256],
    /// The separator, if a bare value that lacks it can be copied as it is.
    only_hazard: Option<u8>,
    /// Whether `date-format` says nothing about the time of day.
    is_format_of_day: bool,
}

pub(super) fn encoder(style: &CsvStyle, columns: Arc<Columns>) -> Result<Encoder> {
    let mut needs_quotes = [false; 256];
    for byte in style.separator.bytes().chain(style.line_end.bytes()).chain(*b"\"\r\n") {
        needs_quotes[usize::from(byte)] = true;
    }
    let as_is = !style.quote_all && columns.len() > 1;
    let only_hazard = match style.separator.as_bytes() {
        [byte] if as_is && style.line_end.bytes().all(|byte| byte < b' ') => Some(*byte),
        _ => None,
    };
    let is_format_of_day =
        style.date_format.iter().all(|format| strtime::format(format, Date::ZERO).is_ok());
    let csv = Csv { style: style.clone(), needs_quotes, only_hazard, is_format_of_day };
    let mut opening = Vec::new();
    if style.bom {
        // The setting is checked against the encoding when it is compiled.
        let _ = style.charset.encode("\u{feff}", &mut opening);
    }
    let mut escaped_names = 0;
    if style.header {
        let mut record = Record::default();
        record.fields = columns.names().iter().map(|name| record.own(name, Kind::Owned)).collect();
        escaped_names = csv.write(&columns, &Row::new("", &mut record, 0, 0), &mut opening)?;
    }
    Ok(Encoder { opening, escaped_names, positional: true, ..Encoder::new(columns, csv) })
}

impl RowWriter for Csv {
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64> {
        let start = out.len();
        let escaped = self.line(row, out);
        let charset = self.style.charset;
        if charset == Charset::UTF_8 {
            return Ok(escaped);
        }
        let line = out.split_off(start);
        charset.encode(&String::from_utf8_lossy(&line), out).map_err(|char| {
            let column = (0..columns.len()).find(|column| row.get(*column).contains(char));
            let remedy = "choose an `encoding` that has it, such as \"utf-8\"";
            unwritable(char, &columns.shown(column.unwrap_or(0)), &charset.name(), remedy)
        })?;
        Ok(escaped)
    }
}

impl Csv {
    /// Gives the number of formulas that were escaped.
    fn line(&self, row: &Row<'_>, out: &mut Vec<u8>) -> u64 {
        let fields = &row.record.fields;
        let separator = self.style.separator.as_bytes();
        let bare = self.only_hazard.filter(|byte| *byte == row.record.separator || *byte < b' ');
        let source = row.source.as_bytes();
        let is_harmless =
            |at: usize| !source.get(at).is_some_and(|byte| Formulas::may_begin_with(*byte));
        let (mut escaped, mut respelled) = (0, String::new());
        for field in fields {
            match bare {
                Some(separator) if field.kind == Kind::Bare && is_harmless(field.start) => {
                    push_short(source, field.start, field.end, out);
                    out.push(separator);
                }
                _ => {
                    let value = match field.typed() {
                        Some(of) => self.spell(of, row.value(field), &mut respelled),
                        None => row.value(field),
                    };
                    let is_formula = field.typed().is_none() && self.style.formulas.escapes(value);
                    escaped += u64::from(is_formula);
                    self.value(value, is_formula, fields.len() == 1, out);
                    out.extend_from_slice(separator);
                }
            }
        }
        if !fields.is_empty() {
            out.truncate(out.len() - separator.len());
        }
        match self.style.line_end.as_bytes() {
            [byte] => out.push(*byte),
            bytes => out.extend_from_slice(bytes),
        }
        escaped
    }

    /// A typed value as `decimal-mark` and `date-format` spell it.
    fn spell<'a>(&self, of: Type, text: &'a str, buffer: &'a mut String) -> &'a str {
        buffer.clear();
        match (of, &self.style.date_format) {
            (Type::Decimal | Type::Float, _) if self.style.decimal_mark == DecimalMark::Comma => {
                buffer.extend(text.chars().map(|char| if char == '.' { ',' } else { char }));
            }
            (Type::Date | Type::DateTime, Some(format)) => {
                let Some(Value::DateTime(time, _)) = Value::parse(Type::DateTime, text) else {
                    return text;
                };
                // The format has been tried when the rule was compiled, and a `String` takes anything.
                let _ = BrokenDownTime::from(time).format(format, &mut *buffer);
                if let Some((_, time)) = text.split_once('T').filter(|_| self.is_format_of_day) {
                    let _ = write!(buffer, " {time}");
                }
            }
            _ => return text,
        }
        buffer
    }

    fn value(&self, value: &str, is_formula: bool, alone: bool, out: &mut Vec<u8>) {
        // An empty value that is alone in its row would read as an empty line.
        let quoted = self.style.quote_all
            || alone && value.is_empty()
            || value.bytes().any(|byte| self.needs_quotes[usize::from(byte)]);
        out.extend(quoted.then_some(b'"'));
        out.extend(is_formula.then_some(b'\''));
        let mut rest = value.as_bytes();
        while let Some(at) = memchr::memchr(b'"', rest) {
            out.extend_from_slice(&rest[..=at]);
            out.push(b'"');
            rest = &rest[at + 1..];
        }
        out.extend_from_slice(rest);
        out.extend(quoted.then_some(b'"'));
    }
}
