//! How a CSV file spells its records, and the parser for any such spelling.
//!
//! It is strict where leniency loses data: a quote must close, and a separator must follow it.
//! Otherwise one stray quote would swallow every line up to the next.

use memchr::{memchr, memchr_iter, memchr2, memmem};

use super::quick;
use crate::table::{Field, Kind, Record};

/// Bounds the memory for a record of nothing but separators.
pub const MOST_VALUES: usize = 100_000;

/// No separator may hold another, or the quote.
#[derive(Clone, Debug)]
pub struct Dialect {
    /// Empty in a table of one column.
    pub separator: String,
    /// `None` for any of LF, CRLF and CR.
    pub line_end: Option<String>,
    /// Empty if quotes are text.
    pub quote: String,
    pub trim_start: bool,
    pub trim_end: bool,
}

/// With offsets into the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    OpenQuote { opened: usize },
    TextAfterQuote { opened: usize, closed: usize },
    TooManyValues,
}

/// What ends a value, with the offset behind it.
enum Stop {
    Column(usize),
    Line(usize),
    /// It takes more text to tell.
    Unknown,
}

impl Dialect {
    /// Whether a column separator can be told from the line end and the quote.
    pub fn allows_separator(&self, separator: &str) -> bool {
        let overlaps = |other: &str| {
            !other.is_empty() && (separator.contains(other) || other.contains(separator))
        };
        let ends_lines =
            self.line_end.as_deref().map_or(separator.contains(['\r', '\n']), overlaps);
        !ends_lines && !overlaps(&self.quote)
    }

    /// Reads the record at `start` and gives the offset behind it; `None` if the text holds no whole
    /// record there. `last` says that no text follows.
    #[inline]
    pub fn record(
        &self,
        text: &str,
        start: usize,
        last: bool,
        record: &mut Record,
    ) -> Result<Option<usize>, Flaw> {
        match quick::record(self, text, start, record) {
            Some(end) => Ok(Some(end)),
            None => self.any_record(text, start, last, record),
        }
    }

    /// [`Self::record`] without its shortcut.
    pub fn any_record(
        &self,
        text: &str,
        start: usize,
        last: bool,
        record: &mut Record,
    ) -> Result<Option<usize>, Flaw> {
        record.clear();
        if start >= text.len() {
            return Ok(None);
        }
        let mut at = start;
        while record.fields.len() < MOST_VALUES {
            match self.value(text, at, last, record)? {
                Stop::Column(next) => at = next,
                Stop::Line(next) => return Ok(Some(next)),
                Stop::Unknown => return Ok(None),
            }
        }
        Err(Flaw::TooManyValues)
    }

    fn value(&self, text: &str, at: usize, last: bool, record: &mut Record) -> Result<Stop, Flaw> {
        let bytes = text.as_bytes();
        let start = if self.trim_start { self.skip_blanks(bytes, at) } else { at };
        let (field, stop) = if begins(&bytes[start..], &self.quote) {
            let Some((field, closed)) = self.quoted(text, start, record) else {
                return if last {
                    Err(Flaw::OpenQuote { opened: start })
                } else {
                    Ok(Stop::Unknown)
                };
            };
            let end = self.skip_blanks(bytes, closed);
            let longest = self.separator.len().max(self.line_end.as_ref().map_or(0, String::len));
            match self.stop(bytes, end, last) {
                Some(stop) => (field, stop),
                None if !last && bytes.len() - end < longest => {
                    return Ok(Stop::Unknown);
                }
                None => return Err(Flaw::TextAfterQuote { opened: start, closed }),
            }
        } else {
            let (end, stop) = self.next_stop(bytes, start, last);
            (Field { start, end, kind: Kind::Source }, stop)
        };
        let field = self.trimmed(field, record.value(text, &field));
        record.fields.push(field);
        Ok(stop)
    }

    /// The value whose quote stands at `opened`, and the offset behind its closing quote.
    pub(super) fn quoted(
        &self,
        text: &str,
        opened: usize,
        record: &mut Record,
    ) -> Option<(Field, usize)> {
        let width = self.quote.len();
        let (first, owned_start) = (opened + width, record.owned.len());
        let mut from = first;
        loop {
            let quote = from + find(&text.as_bytes()[from..], &self.quote)?;
            let behind = quote + width;
            if begins(&text.as_bytes()[behind..], &self.quote) {
                record.owned.push_str(&text[from..behind]);
                from = behind + width;
            } else if from == first {
                return Some((Field { start: first, end: quote, kind: Kind::Source }, behind));
            } else {
                let rest = record.own(&text[from..quote], Kind::Owned);
                return Some((Field { start: owned_start, ..rest }, behind));
            }
        }
    }

    fn next_stop(&self, bytes: &[u8], start: usize, last: bool) -> (usize, Stop) {
        let first = |text: &str| text.bytes().next();
        let (a, b) = self.line_end.as_deref().and_then(first).map_or((b'\n', b'\r'), |b| (b, b));
        let marks =
            memchr::memchr3_iter(a, b, first(&self.separator).unwrap_or(a), &bytes[start..]);
        (marks.map(|offset| start + offset))
            .find_map(|at| Some((at, self.stop(bytes, at, last)?)))
            .unwrap_or((bytes.len(), if last { Stop::Line(bytes.len()) } else { Stop::Unknown }))
    }

    fn stop(&self, bytes: &[u8], at: usize, last: bool) -> Option<Stop> {
        let rest = &bytes[at..];
        if begins(rest, &self.separator) {
            return Some(Stop::Column(at + self.separator.len()));
        }
        match (&self.line_end, rest) {
            (_, []) | (None, [b'\r']) if !last => Some(Stop::Unknown),
            (_, []) => Some(Stop::Line(at)),
            (Some(line_end), _) => begins(rest, line_end).then(|| Stop::Line(at + line_end.len())),
            (None, [b'\r', b'\n', ..]) => Some(Stop::Line(at + 2)),
            (None, [b'\r' | b'\n', ..]) => Some(Stop::Line(at + 1)),
            (None, _) => None,
        }
    }

    /// Passes spaces and tabs, unless they separate.
    fn skip_blanks(&self, bytes: &[u8], mut at: usize) -> usize {
        while matches!(bytes.get(at), Some(b' ' | b'\t')) && self.stop(bytes, at, true).is_none() {
            at += 1;
        }
        at
    }

    fn trimmed(&self, mut field: Field, mut value: &str) -> Field {
        if self.trim_start {
            let rest = value.trim_start_matches([' ', '\t']);
            field.start += value.len() - rest.len();
            value = rest;
        }
        if self.trim_end {
            field.end -= value.len() - value.trim_end_matches([' ', '\t']).len();
        }
        field
    }

    /// The number of line ends in some bytes, within quotes or not.
    pub fn count_lines(&self, bytes: &[u8]) -> u64 {
        let is_alone = |at: &usize| bytes.get(at + 1) != Some(&b'\n');
        let count = match &self.line_end {
            Some(line_end) => memmem::find_iter(bytes, line_end).count(),
            None => {
                memchr_iter(b'\n', bytes).count()
                    + memchr_iter(b'\r', bytes).filter(is_alone).count()
            }
        };
        count as u64
    }

    /// The length of the first line, without and with its end. Quotes mean nothing here.
    pub fn first_line(&self, bytes: &[u8], last: bool) -> Option<(usize, usize)> {
        let found = match &self.line_end {
            Some(line_end) => find(bytes, line_end).map(|at| (at, at + line_end.len())),
            None => memchr2(b'\n', b'\r', bytes).and_then(|at| match &bytes[at..] {
                [b'\r'] if !last => None,
                [b'\r', b'\n', ..] => Some((at, at + 2)),
                _ => Some((at, at + 1)),
            }),
        };
        found.or_else(|| (last && !bytes.is_empty()).then_some((bytes.len(), bytes.len())))
    }

    /// Where the last whole record probably ends, if the bytes begin with a record: at a line end
    /// with an even number of quotes before it. A quote within a value misleads this.
    pub fn likely_cut(&self, bytes: &[u8]) -> usize {
        /// With more lines than this in an open quote, the quote is more likely text.
        const LINES: usize = 200;
        let line_end = self.line_end.as_deref().unwrap_or("\n");
        let quotes = |bytes: &[u8]| match self.quote.as_bytes() {
            [quote] => memchr_iter(*quote, bytes).count(),
            _ => 0,
        };
        let ends = || memmem::rfind_iter(bytes, line_end).map(|at| at + line_end.len());
        let (mut count, mut counted) = (quotes(bytes), bytes.len());
        let is_outside = |end: &usize| {
            count -= quotes(&bytes[*end..counted]);
            counted = *end;
            count % 2 == 0
        };
        ends().take(LINES).find(is_outside).or_else(|| ends().next()).unwrap_or(bytes.len())
    }
}

/// Nothing begins with the empty text.
#[inline]
fn begins(bytes: &[u8], with: &str) -> bool {
    match with.as_bytes() {
        [] => false,
        [byte] => bytes.first() == Some(byte),
        longer => bytes.starts_with(longer),
    }
}

#[inline]
fn find(bytes: &[u8], text: &str) -> Option<usize> {
    match text.as_bytes() {
        [byte] => memchr(*byte, bytes),
        longer => memmem::find(bytes, longer),
    }
}
