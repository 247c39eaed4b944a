//! A text line by line, as an editor counts lines. Quotes mean nothing here.

use memchr::{memchr_iter, memchr2, memmem};
use regex::bytes::Regex;

use super::{
    on_line,
    text::{Text, ends_in_nul},
};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
};

const STEP: usize = 64 << 10;

/// What ends a line: a given text, or by default any of LF, CRLF and CR.
#[derive(Clone, Debug, Default)]
pub struct LineEnd(pub Option<String>);

impl LineEnd {
    /// The number of line ends in some bytes.
    pub fn count(&self, bytes: &[u8]) -> u64 {
        let is_alone = |at: &usize| bytes.get(at + 1) != Some(&b'\n');
        let count = match &self.0 {
            Some(line_end) => memmem::find_iter(bytes, line_end).count(),
            None => {
                memchr_iter(b'\n', bytes).count()
                    + memchr_iter(b'\r', bytes).filter(is_alone).count()
            }
        };
        count as u64
    }

    /// The length of the first line, without and with its end. `last` says that no bytes follow.
    pub fn first_line(&self, bytes: &[u8], last: bool) -> Option<(usize, usize)> {
        let found = match &self.0 {
            Some(line_end) => {
                memmem::find(bytes, line_end.as_bytes()).map(|at| (at, at + line_end.len()))
            }
            None => memchr2(b'\n', b'\r', bytes).and_then(|at| match &bytes[at..] {
                [b'\r'] if !last => None,
                [b'\r', b'\n', ..] => Some((at, at + 2)),
                _ => Some((at, at + 1)),
            }),
        };
        found.or_else(|| (last && !bytes.is_empty()).then_some((bytes.len(), bytes.len())))
    }

    /// Whether the bytes end with a line end.
    pub fn ends(&self, bytes: &[u8]) -> bool {
        match &self.0 {
            Some(line_end) => bytes.ends_with(line_end.as_bytes()),
            None => matches!(bytes.last(), Some(b'\n' | b'\r')),
        }
    }
}

/// Reads the lines of an entry one at a time. [`Self::peek`] shows the next line and
/// [`Self::pass`] moves past it, so a reader can stop in front of a line and go on in its own way.
pub struct Lines<'a> {
    text: Text<'a>,
    line_end: LineEnd,
    /// Where the next line begins in the buffer.
    at: usize,
    /// The length of the line that was last shown, with its end.
    shown: usize,
    /// The number of the next line.
    pub number: u64,
    entry: &'a str,
    meter: &'a Meter,
}

/// A line without its end.
pub struct Peeked<'a> {
    pub bytes: &'a [u8],
    /// Only the last line of a text can lack one.
    pub has_end: bool,
}

impl<'a> Lines<'a> {
    /// `entry` is the name for messages.
    pub fn new(text: Text<'a>, line_end: LineEnd, entry: &'a str, meter: &'a Meter) -> Self {
        Self { text, line_end, at: 0, shown: 0, number: 1, entry, meter }
    }

    pub fn peek(&mut self) -> Result<Option<Peeked<'_>>> {
        loop {
            let rest = &self.text.buffer[self.at..];
            let found = self.line_end.first_line(rest, self.text.ended);
            let length = found.map_or(rest.len(), |(length, _)| length);
            if length as u64 > self.meter.limits.max_record_size.0 {
                let fault = match rest[..length].last() {
                    Some(0) => ends_in_nul(),
                    _ => Fault::limit("max-record-size", "the line is too long"),
                };
                return Err(on_line(fault, self.entry, self.number));
            }
            if let Some((length, end)) = found {
                self.shown = end;
                let bytes = &self.text.buffer[self.at..][..length];
                return Ok(Some(Peeked { bytes, has_end: end > length }));
            }
            if self.text.ended {
                return Ok(None);
            }
            self.meter.check()?;
            self.text.buffer.drain(..std::mem::take(&mut self.at));
            self.text.fill(STEP.max(2 * self.text.buffer.len()))?;
        }
    }

    /// Moves past the line that [`Self::peek`] has shown.
    pub fn pass(&mut self) {
        self.at += std::mem::take(&mut self.shown);
        self.number += 1;
    }

    /// Moves past the first `count` lines of the text, and then on to the first line in which
    /// `starts_at` is found.
    pub fn skip(&mut self, count: usize, starts_at: Option<&Regex>) -> Result<()> {
        while self.number <= count as u64 && self.peek()?.is_some() {
            self.pass();
        }
        let Some(pattern) = starts_at else { return Ok(()) };
        while let Some(line) = self.peek()? {
            if pattern.is_match(line.bytes) {
                return Ok(());
            }
            self.pass();
        }
        let remedy = "check what was sent, and that `starts-at` and `encoding` fit it";
        Err(Fault::new(Code::BadData, "`starts-at` is found in no line", remedy).about(self.entry))
    }

    /// The text from the next line on.
    pub fn into_text(mut self) -> Text<'a> {
        self.text.buffer.drain(..self.at);
        self.text
    }
}
