//! How a CSV file spells its records, and the parser for any such spelling.
//!
//! It is strict where leniency loses data: a quote must close, and a separator must follow it.
//! Otherwise one stray quote would swallow every line up to the next.

use memchr::{memchr, memchr_iter, memchr2, memmem};

use crate::table::{Field, Kind, Record, lines::LineEnd};

/// Bounds the memory for a record of nothing but separators.
pub const MOST_VALUES: usize = 100_000;

/// The marks that a file is written with. No separator may hold another, or the quote.
#[derive(Clone, Debug, Default)]
pub struct Dialect {
    /// Empty in a table of one column.
    pub separator: String,
    pub line_end: LineEnd,
    /// Empty if quotes are text.
    pub quote: String,
    /// Makes the next character text. Empty if there is none.
    pub escape: String,
    /// What a comment line begins with. Empty if there are none.
    pub comment: String,
    /// Whether a quote closes a value only if a separator or line end follows it.
    pub has_loose_quotes: bool,
    pub trim_start: bool,
    pub trim_end: bool,
}

/// Why a record cannot be read, with offsets into the text.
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

/// A value that the text does not hold whole.
const UNFINISHED: (Field, Stop) = (Field::EMPTY, Stop::Unknown);

impl Dialect {
    /// Whether a column separator can be told from the line end and the quote.
    pub fn allows_separator(&self, separator: &str) -> bool {
        let overlaps = |other: &str| {
            !other.is_empty() && (separator.contains(other) || other.contains(separator))
        };
        let ends_lines =
            self.line_end.0.as_deref().map_or(separator.contains(['\r', '\n']), overlaps);
        !ends_lines && !overlaps(&self.quote) && !overlaps(&self.escape)
    }

    /// Reads the record at `start` and gives the offset behind it; `None` if the text holds no whole
    /// record there. `last` says that no text follows. A comment is a record without fields.
    pub fn record(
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
        if self.is_comment(text, start) {
            let line = self.line_end.first_line(&text.as_bytes()[start..], last);
            return Ok(line.map(|(_, end)| start + end));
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

    #[inline]
    pub(super) fn is_comment(&self, text: &str, start: usize) -> bool {
        !self.comment.is_empty() && begins(&text.as_bytes()[start..], &self.comment)
    }

    fn value(&self, text: &str, at: usize, last: bool, record: &mut Record) -> Result<Stop, Flaw> {
        let opened = self.skip_blanks(text.as_bytes(), at);
        let start = if self.trim_start { opened } else { at };
        let may_be_quoted = opened == start || !record.fields.is_empty();
        let (field, stop) = if may_be_quoted && begins(&text.as_bytes()[opened..], &self.quote) {
            match self.quoted_value(text, opened, last, record) {
                // A quote behind blanks is text, unless it encloses the whole value.
                Err(_) if opened > start => self.plain_value(text, start, last, record),
                value => value?,
            }
        } else {
            self.plain_value(text, start, last, record)
        };
        let field = self.trimmed(field, record.value(text, &field));
        record.fields.push(field);
        Ok(stop)
    }

    fn quoted_value(
        &self,
        text: &str,
        opened: usize,
        last: bool,
        record: &mut Record,
    ) -> Result<(Field, Stop), Flaw> {
        let bytes = text.as_bytes();
        let Some((field, closed)) = self.quoted(text, opened, record) else {
            return if last { Err(Flaw::OpenQuote { opened }) } else { Ok(UNFINISHED) };
        };
        let end = self.skip_blanks(bytes, closed);
        let longest = self.separator.len().max(self.line_end.0.as_ref().map_or(0, String::len));
        match self.stop(bytes, end, last) {
            Some(stop) => Ok((field, stop)),
            None if !last && bytes.len() - end < longest => Ok(UNFINISHED),
            None => Err(Flaw::TextAfterQuote { opened, closed }),
        }
    }

    /// The value whose quote stands at `opened`, and the offset behind its closing quote.
    #[inline]
    pub(super) fn quoted(
        &self,
        text: &str,
        opened: usize,
        record: &mut Record,
    ) -> Option<(Field, usize)> {
        let (bytes, width) = (text.as_bytes(), self.quote.len());
        let closes = |behind: usize| self.stop(bytes, self.skip_blanks(bytes, behind), true);
        let (first, owned_start) = (opened + width, record.owned.len());
        // The text from `kept` on has not been copied yet. The search goes on at `at`.
        let (mut kept, mut at) = (first, first);
        loop {
            let mark = at + self.find_quote_or_escape(&bytes[at..])?;
            if begins(&bytes[mark..], &self.escape) {
                record.owned.push_str(&text[kept..mark]);
                kept = mark + self.escape.len();
                at = kept + text[kept..].chars().next()?.len_utf8();
                continue;
            }
            at = mark + width;
            let is_doubled = begins(&bytes[at..], &self.quote)
                && !(self.has_loose_quotes && closes(at + width).is_some());
            if is_doubled {
                record.owned.push_str(&text[kept..at]);
                (kept, at) = (at + width, at + width);
            } else if !self.has_loose_quotes || closes(at).is_some() {
                let field = match kept == first {
                    true => Field { start: first, end: mark, kind: Kind::Source },
                    false => finish_copy(record, owned_start, &text[kept..mark]),
                };
                return Some((field, at));
            }
        }
    }

    #[inline]
    fn find_quote_or_escape(&self, bytes: &[u8]) -> Option<usize> {
        match (self.quote.as_bytes(), self.escape.as_bytes()) {
            ([quote], []) => memchr(*quote, bytes),
            ([quote], [escape]) => memchr2(*quote, *escape, bytes),
            _ => (0..bytes.len()).find(|at| {
                begins(&bytes[*at..], &self.quote) || begins(&bytes[*at..], &self.escape)
            }),
        }
    }

    /// The value at `start`, which has no quotes around it.
    fn plain_value(
        &self,
        text: &str,
        start: usize,
        last: bool,
        record: &mut Record,
    ) -> (Field, Stop) {
        let (mut end, mut stop) = self.next_stop(text.as_bytes(), start, last);
        let owned_start = record.owned.len();
        let (mut kept, mut at) = (start, start);
        while !self.escape.is_empty()
            && let Some(offset) = text[at..end].find(&self.escape)
        {
            let behind = at + offset + self.escape.len();
            // At the very end there is nothing to escape, so the mark itself is text.
            let Some(escaped) = text[behind..].chars().next() else { break };
            record.owned.push_str(&text[kept..at + offset]);
            kept = behind;
            at = behind + if text[behind..].starts_with("\r\n") { 2 } else { escaped.len_utf8() };
            if at > end {
                (end, stop) = self.next_stop(text.as_bytes(), at, last);
            }
        }
        match kept == start {
            true => (Field { start, end, kind: Kind::Source }, stop),
            false => (finish_copy(record, owned_start, &text[kept..end]), stop),
        }
    }

    fn next_stop(&self, bytes: &[u8], start: usize, last: bool) -> (usize, Stop) {
        let first = |text: &str| text.bytes().next();
        let (a, b) = self.line_end.0.as_deref().and_then(first).map_or((b'\n', b'\r'), |b| (b, b));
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
        match (&self.line_end.0, rest) {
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

    /// Where the last whole record probably ends, if the bytes begin with a record: at a line end
    /// with an even number of quotes before it. A quote within a value misleads this.
    pub fn likely_cut(&self, bytes: &[u8]) -> usize {
        /// With more lines than this in an open quote, the quote is more likely text.
        const LINES: usize = 200;
        let line_end = self.line_end.0.as_deref().unwrap_or("\n");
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

/// Ends a value that has been copied into the record piece by piece, from `start` on.
fn finish_copy(record: &mut Record, start: usize, rest: &str) -> Field {
    Field { start, ..record.own(rest, Kind::Owned) }
}
