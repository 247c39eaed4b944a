//! JSON records: an array of objects, one object, JSON Lines, or an array under a key.
//!
//! Objects need not have the same keys, so a file is read twice: for its columns, then for its
//! rows. `serde_json` checks each value and finds its end; numbers keep their spelling.

use std::io::BufRead;

use serde::de::IgnoredAny;
use serde_json::{Deserializer, error::Category};

use super::{
    Charset, Columns, Field, Kind, Record, Row, excerpt, on_line,
    text::{Text, valid_start},
};
use crate::{
    entry::{Body, Source},
    fault::{Code, Fault, Result},
    meter::Meter,
    setting::Size,
};

const STEP: usize = 64 << 10;
/// Every row has a place for every key, so keys that are data would make the work quadratic.
const MOST_KEYS: usize = 16_384;

pub struct Document<'a> {
    pub source: Source,
    /// The key that holds the array.
    pub records: Option<&'a str>,
    /// The name for messages.
    pub entry: &'a str,
    pub meter: &'a Meter,
}

/// Takes the text of a value, and the line on which it begins.
type Take<'a> = &'a mut dyn FnMut(&str, u64) -> Result<()>;

impl Document<'_> {
    /// Every key of any record, in the order of first appearance.
    pub fn columns(&self) -> Result<Columns> {
        let (mut columns, mut size) = (Columns::default(), 0);
        self.objects(&mut |object, _| {
            members(object, |key, _| {
                if columns.len() == columns.add(key) {
                    size += key.len() as u64;
                }
                Ok(())
            })?;
            if columns.len() > MOST_KEYS {
                let cause = format!("the records have more than {MOST_KEYS} different keys");
                return Err(Fault::new(Code::Limit, cause, "check `records`"));
            }
            match size > self.meter.limits.max_record_size.0 {
                true => Err(Fault::limit("max-record-size", "the keys together are too long")),
                false => Ok(()),
            }
        })?;
        Ok(columns)
    }

    pub fn each(
        &self,
        columns: &Columns,
        take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut record, mut number) = (Record::default(), 0);
        self.objects(&mut |object, line| {
            record.clear();
            record.fields.resize(columns.len(), Field::ABSENT);
            members(object, |key, value| {
                let column = columns.find(key, "records")?;
                if record.fields[column].kind != Kind::Absent {
                    let cause = format!("a record has the key `{}` twice", excerpt(key));
                    return Err(malformed(cause));
                }
                record.fields[column] = field(value, &mut record)?;
                Ok(())
            })?;
            number += 1;
            take(&mut Row::new("", &mut record, number, line))
        })
    }

    fn objects(&self, take: Take<'_>) -> Result<()> {
        let body: Box<dyn BufRead> = Body::Source(self.source.clone()).reader()?;
        let text = Text::open(body, Charset::UTF_8, 0)?;
        let mut cursor = Cursor { text, at: 0, line: 1, meter: self.meter };
        cursor.values(self.records, take).map_err(|fault| on_line(fault, self.entry, cursor.line))
    }
}

/// Walks the brackets around the records, holding one record at a time.
struct Cursor<'a> {
    text: Text<'a>,
    at: usize,
    /// The number of the line that `at` lies in.
    line: u64,
    meter: &'a Meter,
}

impl Cursor<'_> {
    fn values(&mut self, records: Option<&str>, take: Take<'_>) -> Result<()> {
        while let Some(first) = self.peek()? {
            match records {
                Some(key) => self.wrapper(key, take)?,
                None if first == b'[' => self.list(*b"[]", |cursor| cursor.value(take))?,
                None => self.value(take)?,
            }
        }
        Ok(())
    }

    fn wrapper(&mut self, wanted: &str, take: Take<'_>) -> Result<()> {
        let wrong = |cause: String| Fault::new(Code::BadData, cause, "correct `records`");
        if self.peek()? != Some(b'{') {
            return Err(wrong(format!("there is no object that could have the key `{wanted}`")));
        }
        let mut is_found = false;
        self.list(*b"{}", |cursor| {
            let mut is_wanted = false;
            cursor.value(&mut |key, _| string(key).map(|key| is_wanted = key == wanted))?;
            cursor.expect(b":")?;
            is_found |= is_wanted;
            match cursor.peek()? {
                _ if !is_wanted => cursor.value(&mut |_, _| Ok(())),
                Some(b'[') => cursor.list(*b"[]", |cursor| cursor.value(take)),
                Some(b'{') => cursor.value(take),
                _ => Err(wrong(format!("the key `{wanted}` holds no array"))),
            }
        })?;
        if is_found { Ok(()) } else { Err(wrong(format!("there is no key `{wanted}`"))) }
    }

    fn list(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(&[open])?;
        if self.peek()? == Some(close) {
            return self.expect(&[close]).map(drop);
        }
        loop {
            item(self)?;
            if self.expect(&[b',', close])? == close {
                return Ok(());
            }
        }
    }

    fn expect(&mut self, any: &[u8]) -> Result<u8> {
        let Some(byte) = self.peek()? else { return Err(malformed("the JSON ends early")) };
        if !any.contains(&byte) {
            let marks: Vec<_> = any.iter().map(|byte| format!("`{}`", char::from(*byte))).collect();
            return Err(malformed(format!("the JSON lacks a {}", marks.join(" or "))));
        }
        self.at += 1;
        Ok(byte)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.text.buffer.get(self.at) {
                Some(b' ' | b'\t' | b'\r' | b'\n') => self.pass(1),
                Some(byte) => return Ok(Some(*byte)),
                None if self.text.ended => return Ok(None),
                None => self.read_more()?,
            }
        }
    }

    /// Hands over the text of the next value.
    fn value(&mut self, take: Take<'_>) -> Result<()> {
        self.peek()?;
        let length = self.length()?;
        match valid_start(&self.text.buffer[self.at..][..length], true) {
            (text, false) => take(text, self.line)?,
            (text, true) => {
                self.pass(text.len());
                let cause = format!("there are bytes that are not {}", self.text.charset.name());
                return Err(Fault::new(Code::BadData, cause, "save the file as UTF-8"));
            }
        }
        self.pass(length);
        Ok(())
    }

    fn length(&mut self) -> Result<usize> {
        let longest = self.meter.limits.max_record_size;
        loop {
            let rest = &self.text.buffer[self.at..];
            let mut values = Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            let error = values.next().and_then(Result::err);
            let length = if error.is_some() { rest.len() } else { values.byte_offset() };
            // A number that the buffer cuts off looks whole, or wrong rather than unfinished.
            let is_cut = match &error {
                Some(error) => error.classify() == Category::Eof || ends_in(rest, error),
                None => length == rest.len(),
            };
            match error {
                Some(error) if !is_cut || self.text.ended => return Err(self.syntax(&error)),
                _ if length as u64 > longest.0 => return Err(too_long(longest)),
                _ if is_cut && !self.text.ended => self.read_more()?,
                _ if length == 0 => return Err(malformed("the JSON ends early")),
                _ => return Ok(length),
            }
        }
    }

    fn syntax(&mut self, error: &serde_json::Error) -> Fault {
        self.line += error.line().saturating_sub(1) as u64;
        match (error.classify(), foreign_word(&self.text.buffer[self.at..], error)) {
            (Category::Eof, _) => malformed("the JSON ends early"),
            (_, Some(word)) => Fault::new(
                Code::BadData,
                format!("this is not JSON: `{word}` is no value there"),
                "have the sender write `null`, a number, or a text in double quotes",
            ),
            (_, None) => not_json(error),
        }
    }

    fn pass(&mut self, length: usize) {
        let passed = &self.text.buffer[self.at..][..length];
        self.line += passed.iter().filter(|byte| **byte == b'\n').count() as u64;
        self.at += length;
    }

    fn read_more(&mut self) -> Result<()> {
        self.meter.check()?;
        self.text.buffer.drain(..self.at);
        self.at = 0;
        self.text.fill(STEP.max(2 * self.text.buffer.len()))
    }
}

/// Whether the error lies at the very end of the bytes.
fn ends_in(bytes: &[u8], error: &serde_json::Error) -> bool {
    let last_line = bytes.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    error.line() > memchr::memchr_iter(b'\n', bytes).count() && error.column() >= last_line.len()
}

/// The word at which the error lies, if it is one that Python or JavaScript write for a value.
fn foreign_word(bytes: &[u8], error: &serde_json::Error) -> Option<&'static str> {
    let line = bytes.split(|byte| *byte == b'\n').nth(error.line().checked_sub(1)?)?;
    let (before, _) = line.split_at_checked(error.column().checked_sub(1)?)?;
    let in_word = before.iter().rev().take_while(|b| b.is_ascii_alphabetic() || **b == b'-');
    let word = &line[before.len() - in_word.count()..];
    let words = ["NaN", "nan", "Infinity", "-Infinity", "inf", "-inf", "None", "undefined"];
    words.into_iter().chain(["True", "False"]).find(|known| word.starts_with(known.as_bytes()))
}

/// Hands over each key of an object that is known to be valid, with the text of its value.
fn members(object: &str, mut take: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
    let Some(mut rest) = object.strip_prefix('{').map(str::trim_ascii_start) else {
        let cause = format!("a record must be an object, not `{}`", excerpt(object));
        let remedy = "correct the file, or name the key that holds the objects in `records`";
        return Err(Fault::new(Code::BadData, cause, remedy));
    };
    // Splits off a value, and drops the `:`, `,` or `}` behind it.
    let mut next = || {
        let mut values = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let (value, behind) = rest.split_at_checked(values.byte_offset())?;
        rest = behind.trim_ascii_start().get(1..)?.trim_ascii_start();
        Some(value)
    };
    while let (Some(key), Some(value)) = (next(), next()) {
        take(&string(key)?, value)?;
    }
    Ok(())
}

fn string(value: &str) -> Result<std::borrow::Cow<'_, str>> {
    match value.strip_prefix('"').and_then(|inner| inner.strip_suffix('"')) {
        Some(inner) if !inner.contains('\\') => Ok(inner.into()),
        _ => {
            serde_json::from_str::<String>(value).map(Into::into).map_err(|error| not_json(&error))
        }
    }
}

fn field(value: &str, record: &mut Record) -> Result<Field> {
    Ok(match value.as_bytes().first() {
        Some(b'"') => record.own(&string(value)?, Kind::Owned),
        Some(b'n') => Field::NULL,
        Some(b'[' | b'{') => record.own(&on_one_line(value), Kind::Json),
        _ => record.own(value, Kind::Json),
    })
}

/// Valid JSON without the white space between its parts.
fn on_one_line(json: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let keeps = |char: &char| {
        in_string ^= *char == '"' && !is_escaped;
        is_escaped = *char == '\\' && !is_escaped;
        in_string || !char.is_ascii_whitespace()
    };
    json.chars().filter(keeps).collect()
}

fn not_json(error: &serde_json::Error) -> Fault {
    // Its own line and column count from the start of the value.
    let message = error.to_string();
    malformed(format!("this is not JSON: {}", message.split(" at line ").next().unwrap_or("")))
}

fn malformed(cause: impl Into<String>) -> Fault {
    Fault::new(Code::BadData, cause, "correct the file, or ask the sender for a new copy")
}

fn too_long(longest: Size) -> Fault {
    let remedy =
        "name the key that holds the array in `records`, or raise `max-record-size` in `limits`";
    Fault::new(Code::Limit, format!("a record is longer than {longest}"), remedy)
}
