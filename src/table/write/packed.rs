//! Rows as they wait for a format that cannot grow by appending: Parquet and xlsx.
//!
//! A run may fill any number of files at once, but only one at a time is made into its format.
//! Until then a row is its length in 8 bytes, and for each value a byte for its type, its length
//! and its text. A length of 255 or more is that byte, followed by 8 others.

use std::{io::Read, ops::Range};

use super::push_short;
use crate::{
    entry::Source,
    fault::{Code, Fault, Result},
    table::{Kind, Row, Type, Value},
};

const NULL: u8 = 0;
const TEXT: u8 = 1;
/// Each has the tag of its place, counted from 2.
const TYPES: [Type; 7] = [
    Type::Integer,
    Type::Decimal,
    Type::Float,
    Type::Boolean,
    Type::Date,
    Type::Time,
    Type::DateTime,
];
const LONG: u8 = u8::MAX;
const LENGTH: usize = size_of::<u64>();

/// The rows of one file or sheet.
pub struct Packed {
    /// The first part, unless the rows were few.
    pub spooled: Option<Source>,
    pub tail: Vec<u8>,
}

/// Reads packed rows, some at a time.
pub struct Blocks<'a> {
    reader: Box<dyn Read + 'a>,
    /// The bytes that are still to be read.
    left: u64,
    /// The start of a row that the last block did not finish.
    rest: Vec<u8>,
}

/// Some whole rows.
pub struct Block {
    pub bytes: Vec<u8>,
    /// Where the first cell of each row begins.
    pub rows: Vec<usize>,
}

pub struct Cell {
    tag: u8,
    /// Where its text lies in the block.
    pub text: Range<usize>,
}

/// Appends a row.
#[inline]
pub fn push(row: &Row<'_>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; LENGTH]);
    for field in &row.record.fields {
        let tag = match field.kind {
            Kind::Null | Kind::Absent => NULL,
            Kind::Typed(of) | Kind::TypedSource(of) => TEXT + 1 + of as u8,
            _ => TEXT,
        };
        let length = field.end - field.start;
        out.extend_from_slice(&[tag, length.min(LONG.into()) as u8]);
        if length >= LONG.into() {
            out.extend_from_slice(&(length as u64).to_le_bytes());
        }
        let text = if field.kind.is_owned() { &row.record.owned } else { row.source };
        push_short(text.as_bytes(), field.start, field.end, out);
    }
    let length = (out.len() - start - LENGTH) as u64;
    out[start..start + LENGTH].copy_from_slice(&length.to_le_bytes());
}

impl Packed {
    pub fn len(&self) -> u64 {
        self.spooled.as_ref().map_or(0, Source::len) + self.tail.len() as u64
    }

    pub fn blocks(&self) -> Blocks<'_> {
        let reader: Box<dyn Read> = match &self.spooled {
            Some(source) => Box::new(source.reader().chain(&self.tail[..])),
            None => Box::new(&self.tail[..]),
        };
        Blocks { reader, left: self.len(), rest: Vec::new() }
    }
}

impl Blocks<'_> {
    /// The next rows, of about `size` bytes together.
    pub fn next(&mut self, size: usize) -> Result<Option<Block>> {
        let (mut rows, mut end) = (Vec::new(), 0);
        let mut bytes = std::mem::take(&mut self.rest);
        while rows.is_empty() && self.left > 0 {
            let more = self.left.min(size.max(bytes.len()) as u64);
            let mut grown = vec![0; bytes.len() + more as usize];
            grown[..bytes.len()].copy_from_slice(&bytes);
            self.reader.read_exact(&mut grown[bytes.len()..])?;
            (bytes, self.left) = (grown, self.left - more);
            while let Some(length) =
                length_at(&bytes, end).filter(|length| *length <= bytes.len() - end - LENGTH)
            {
                rows.push(end + LENGTH);
                end += LENGTH + length;
            }
        }
        self.rest = bytes.split_off(end);
        match rows.is_empty() {
            true if self.rest.is_empty() => Ok(None),
            true => Err(changed()),
            false => Ok(Some(Block { bytes, rows })),
        }
    }
}

#[inline]
fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

impl Cell {
    /// Reads the cell at `at`, and moves that on to the next.
    #[inline]
    pub fn read(bytes: &[u8], at: &mut usize) -> Self {
        let (tag, length) = (bytes[*at], bytes[*at + 1]);
        let (start, length) = match length {
            LONG => (*at + 2 + LENGTH, length_at(bytes, *at + 2).unwrap_or(0)),
            _ => (*at + 2, length.into()),
        };
        *at = start + length;
        Self { tag, text: start..*at }
    }

    pub fn is_null(&self) -> bool {
        self.tag == NULL
    }

    pub fn text<'a>(&self, bytes: &'a [u8]) -> Result<&'a str> {
        str::from_utf8(&bytes[self.text.clone()]).map_err(|_| changed())
    }

    /// `None` for text and for a null.
    #[inline]
    pub fn value(&self, bytes: &[u8]) -> Result<Option<Value>> {
        let Some(of) =
            self.tag.checked_sub(TEXT + 1).and_then(|index| TYPES.get(usize::from(index)))
        else {
            return Ok(None);
        };
        Value::parse(*of, self.text(bytes)?).map(Some).ok_or_else(changed)
    }
}

fn changed() -> Fault {
    Fault::new(
        Code::Unavailable,
        "rows have changed in the staging folder",
        "check that its disk or share works",
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_type_has_its_own_tag() {
        assert!(super::TYPES.iter().map(|of| *of as usize).eq(0..super::TYPES.len()));
    }
}
