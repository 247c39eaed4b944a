//! From text to the rows of a table whose dialect and columns are known.

use super::{
    dialect::{Dialect, Flaw, MOST_VALUES},
    options::Options,
    quick::{self, End},
    sample::is_blank,
};
use crate::{
    fault::{Code, Fault, Result},
    setting::Size,
    table::{
        Charset, Field, Record, Row, counted, excerpt,
        header::Header,
        text::{ends_in_nul, not_text, valid_start},
    },
};

/// How the line begins that PowerShell writes above a table.
pub const POWERSHELL_TYPE: &str = "#TYPE ";

/// All that the top of a file has settled. With it, any thread can read any stretch of that file.
pub struct Shape {
    pub dialect: Dialect,
    pub options: Options,
    charset: Charset,
    /// The separator, if the quick parser can read the dialect.
    quick_separator: Option<u8>,
    /// The number of columns.
    pub width: usize,
    /// The number of values in the file's first record, empty ones included.
    pub line_width: usize,
    /// A value past this many fails the run, unless it is blank.
    pub most_values: usize,
    /// The rows that are skipped if they come again.
    pub header: Header,
    /// Whether the file's lines end in CRLF, and the rule names no line end.
    pub is_crlf: bool,
    /// Whether what was taken for the header may be a line above the real one.
    pub may_lie_above_header: bool,
    /// `max-record-size`.
    pub longest: usize,
}

/// What lies before a stretch of the file.
#[derive(Clone, Copy)]
pub struct Before {
    pub rows: u64,
    /// The number of the line on which the stretch begins.
    pub line: u64,
    pub ends_in_lone_lf: bool,
}

/// How far a stretch was read, and what it held.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub bytes: usize,
    pub lines: u64,
    pub rows: u64,
    pub short_rows: u64,
    pub comments: u64,
    pub repeated_headers: u64,
    /// The offset of the last row that has a value beyond its first cell. A footer cannot begin
    /// above that row.
    pub last_full_row: usize,
    /// Whether it stopped in front of the line that `ends-at` finds.
    pub is_at_trailer: bool,
}

/// A fault, and its offset.
pub type Placed = (usize, Fault);

pub fn ends_in_lone_lf(bytes: &[u8]) -> bool {
    bytes.ends_with(b"\n") && !bytes.ends_with(b"\r\n")
}

impl Shape {
    /// A shape without columns, to read the top of the file with.
    pub fn new(options: &Options, charset: Charset, longest: usize) -> Self {
        Self {
            dialect: options.dialect.clone(),
            options: options.clone(),
            charset,
            quick_separator: None,
            width: 0,
            line_width: 0,
            most_values: 0,
            header: Header::default(),
            is_crlf: false,
            may_lie_above_header: false,
            longest,
        }
    }

    pub fn set_dialect(&mut self, dialect: Dialect) {
        self.quick_separator = quick::separator(&dialect).filter(|_| self.options.pace.is_quick);
        self.dialect = dialect;
    }

    /// Hands the whole records at the start of `bytes` to `take`, for as long as that gives `true`.
    pub fn rows(
        &self,
        bytes: &[u8],
        last: bool,
        before: Before,
        mut take: impl FnMut(&mut Row<'_>) -> Result<bool>,
    ) -> Result<Progress, Placed> {
        if last && self.ends_in_nul(bytes) {
            return Err((bytes.len(), ends_in_nul()));
        }
        let (text, is_broken) = valid_start(bytes, last);
        let last = last && !is_broken;
        let (mut record, mut done) = (Record::default(), Progress::default());
        let mut wants_more = true;
        while wants_more {
            let start = done.bytes;
            if self.options.trailer(&text.as_bytes()[start..], last).is_some() {
                done.is_at_trailer = true;
                break;
            }
            let Some(End { offset: end, is_one_line }) =
                self.parse(text, start, last, &mut record)?
            else {
                if is_broken {
                    return Err((text.len(), not_text(self.charset)));
                }
                break;
            };
            let is_row = self.fit(&text[..end], before, &mut record, &mut done);
            if is_row.map_err(|fault| (start, fault))? {
                done.rows += 1;
                let mut row =
                    Row::new(text, &mut record, before.rows + done.rows, before.line + done.lines);
                wants_more = take(&mut row).map_err(|fault| (start, fault))?;
            }
            done.bytes = end;
            done.lines +=
                if is_one_line { 1 } else { self.dialect.line_end.count(&bytes[start..end]) };
        }
        Ok(done)
    }

    pub fn ends_in_nul(&self, bytes: &[u8]) -> bool {
        bytes.last() == Some(&0) && !self.dialect.line_end.ends(bytes)
    }

    /// As [`Dialect::record`], but it never looks beyond the limit, so that a record which is too
    /// long fails in one way however much of it is at hand.
    pub fn record(
        &self,
        text: &str,
        start: usize,
        last: bool,
        record: &mut Record,
    ) -> Result<Option<usize>, Placed> {
        Ok(self.parse(text, start, last, record)?.map(|end| end.offset))
    }

    #[inline]
    fn parse(
        &self,
        text: &str,
        start: usize,
        last: bool,
        record: &mut Record,
    ) -> Result<Option<End>, Placed> {
        let is_cut = text.len() - start > self.longest;
        let seen =
            if is_cut { &text[..text.floor_char_boundary(start + self.longest)] } else { text };
        if let Some(separator) = self.quick_separator
            && let Some(end) = quick::record(&self.dialect, separator, seen, start, record)
        {
            return Ok(Some(end));
        }
        match self.dialect.record(seen, start, last && !is_cut, record) {
            Ok(None) if is_cut => Err((start, self.too_long(seen, start, record))),
            Ok(end) => Ok(end.map(|offset| End { offset, is_one_line: false })),
            Err(flaw) => Err(self.explain(flaw, text, start)),
        }
    }

    /// Whether the record at `start` is an empty line. In a single column, blanks and `""` are values.
    #[inline]
    pub fn is_empty(&self, text: &str, start: usize, record: &Record) -> bool {
        match record.fields[..] {
            [only] if self.width == 1 => {
                let is_quoted =
                    only.start > start && text[start..].starts_with(&self.dialect.quote);
                let is_quoted = is_quoted && !self.dialect.quote.is_empty();
                matches!(record.value(text, &only), "" | "\x1a") && !is_quoted
            }
            _ => is_blank(text, record),
        }
    }

    /// Whether only the first of several columns has a value.
    #[inline]
    pub fn is_lone(&self, record: &Record) -> bool {
        self.width > 1 && record.fields.iter().skip(1).all(Field::is_empty)
    }

    /// Gives the record one field for each column, or gives `false` if it is to be skipped. The
    /// record begins at `done.bytes`, and ends where `text` does.
    #[inline]
    fn fit(
        &self,
        text: &str,
        before: Before,
        record: &mut Record,
        done: &mut Progress,
    ) -> Result<bool> {
        let (count, start) = (record.fields.len(), done.bytes);
        if self.is_empty(text, start, record) {
            let is_comment = count == 0;
            done.comments += u64::from(is_comment);
            record.fields.clear();
            record.fields.resize(self.width, Field::EMPTY);
            return Ok(!self.options.layout.skip_empty_lines && !is_comment);
        }
        if !self.is_lone(record) {
            done.last_full_row = start;
        }
        let cell = |index: usize| record.fields.get(index).map_or("", |f| record.value(text, f));
        if self.header.is_repeated_by(cell) {
            done.repeated_headers += 1;
            return Ok(false);
        }
        if count < self.width {
            if text[start..].trim_start_matches('\u{feff}').starts_with(POWERSHELL_TYPE) {
                done.comments += 1;
                return Ok(false);
            }
            self.check_short(text, start, before, count)?;
            done.short_rows += 1;
        } else if count > self.most_values {
            self.check_extra(text, start, record)?;
        }
        record.fields.resize(self.width, Field::NULL);
        Ok(true)
    }

    #[cold]
    fn check_short(&self, text: &str, start: usize, before: Before, count: usize) -> Result<()> {
        let (above, line) = text.as_bytes().split_at(start);
        let follows_lone_lf =
            if start > 0 { ends_in_lone_lf(above) } else { before.ends_in_lone_lf };
        let refuses = self.options.refuses_missing == Some(true);
        let (more, remedy) = if !self.dialect.line_end.ends(line) {
            // Whether the file was cut off or ends in a note is judged at its end.
            return if refuses { Err(self.cut_off(count)) } else { Ok(()) };
        } else if self.is_crlf && (follows_lone_lf || ends_in_lone_lf(line)) {
            let remedy = "if the LF is part of a value, set `line-separator = \"\\r\\n\"`";
            (", and is cut by a lone LF in a file of CRLF lines", remedy)
        } else if line.starts_with(b"# ") && self.options.refuses_missing.is_none() {
            let remedy = "set `comment = \"#\"`, or `missing-columns = \"null\"` if it is a row";
            (", and looks like a comment", remedy)
        } else if refuses {
            ("", "correct the row, or set `missing-columns = \"null\"`")
        } else {
            return Ok(());
        };
        Err(Fault::new(Code::BadData, self.ragged(count) + more, remedy))
    }

    fn check_extra(&self, text: &str, start: usize, record: &Record) -> Result<()> {
        let beyond = record.fields[self.most_values..].iter();
        let mut values = beyond.map(|field| record.value(text, field));
        let Some(extra) = values.find(|value| !value.trim_matches([' ', '\t']).is_empty()) else {
            return Ok(());
        };
        let remedy = if self.may_lie_above_header {
            "set `skip-lines` or `starts-at` if the header is further down, or name all columns in \
             `headers`"
        } else {
            let usual = "correct the row, or name all columns in `headers`, or set `extra-columns = \"ignore\"`";
            self.other_quoting(&text[start..]).unwrap_or(usual)
        };
        let (ragged, extra) = (self.ragged(record.fields.len()), excerpt(extra));
        Err(Fault::new(Code::BadData, format!("{ragged}, so `{extra}` has no column"), remedy))
    }

    /// The remedy for a record that shows signs of a quote or an escape that is not set.
    fn other_quoting(&self, record: &str) -> Option<&'static str> {
        let Dialect { separator, quote, escape, .. } = &self.dialect;
        let is_escaped = |mark: &String| !mark.is_empty() && record.contains(&format!("\\{mark}"));
        let has_single_quote =
            record.starts_with('\'') || record.contains(&format!("{separator}'"));
        if escape.is_empty() && (is_escaped(quote) || is_escaped(separator)) {
            Some("correct the row, or set `escape-character = '\\'` if backslashes are escapes")
        } else if self.options.detects_quote && quote != "'" && has_single_quote {
            Some("correct the row, or set `quote-character = \"'\"` if values are in single quotes")
        } else {
            None
        }
    }

    fn ragged(&self, count: usize) -> String {
        format!("the row has {} for {} columns", counted(count as u64, "value"), self.width)
    }

    /// For a last row of `count` values that has no line end.
    pub fn cut_off(&self, count: usize) -> Fault {
        let cause = format!("the file ends in the middle of a row, after {count} of its values");
        let remedy = "let the upload finish, or set `missing-columns = \"null\"` if it is whole";
        Fault::new(Code::Truncated, cause, remedy)
    }

    #[cold]
    fn too_long(&self, seen: &str, start: usize, record: &mut Record) -> Fault {
        if self.ends_in_nul(seen.as_bytes()) {
            return ends_in_nul();
        }
        let cause = format!("a record is longer than {}", Size(self.longest as u64));
        match self.dialect.record(seen, start, true, record) {
            Err(Flaw::OpenQuote { .. }) => Fault::new(
                Code::Limit,
                format!("{cause}, and a quote in it is still open"),
                "close the quote, set `use-quotes = false`, or raise `max-record-size` in `limits`",
            ),
            _ => Fault::limit("max-record-size", cause),
        }
    }

    #[cold]
    fn explain(&self, flaw: Flaw, text: &str, start: usize) -> Placed {
        let line_end = &self.dialect.line_end;
        let line = line_end.first_line(&text.as_bytes()[start..], true).map_or(0, |(_, end)| end);
        let other_quoting = self.other_quoting(&text[start..start + line]);
        let usual = "correct the quotes, or set `use-quotes = false` if they are text";
        let bad = |cause: &str, remedy: &str| {
            Fault::new(Code::BadData, cause, other_quoting.unwrap_or(remedy))
        };
        match flaw {
            Flaw::OpenQuote { opened } => (opened, bad("a quote opens and never closes", usual)),
            Flaw::TextAfterQuote { closed, .. } if text[closed..].starts_with('\0') => {
                (closed, ends_in_nul())
            }
            Flaw::TextAfterQuote { opened, closed } => {
                let fault = match line_end.count(&text.as_bytes()[opened..closed]) {
                    0 => bad(
                        "text follows a closing quote where a separator should",
                        "set `loose-quotes = true` if quotes inside values are not doubled, or \
                         `use-quotes = false` if all are text, or check `column-separator`",
                    ),
                    lines => {
                        let cause = format!(
                            "a quote opens and never closes: the next one, {lines} lines below, \
                             has text behind it"
                        );
                        bad(&cause, &format!("{usual}, or check `column-separator`"))
                    }
                };
                (opened, fault)
            }
            Flaw::TooManyValues => {
                let cause = format!("a record has more than {MOST_VALUES} values");
                let remedy = "check `column-separator` and `line-separator`";
                (start, Fault::new(Code::Limit, cause, remedy))
            }
        }
    }
}
