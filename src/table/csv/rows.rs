//! From text to the rows of a table whose dialect and width are known.

use super::{Dialect, Flaw, Options, detect::is_blank, dialect::MOST_VALUES};
use crate::{
    fault::{Code, Fault, Result},
    setting::Size,
    table::{Charset, Field, Record, Row, excerpt, text::valid_start},
};

/// All that it takes to read any stretch of one file.
pub struct Shape {
    pub dialect: Dialect,
    pub options: Options,
    pub charset: Charset,
    pub width: usize,
    /// `max-record-size`.
    pub longest: usize,
}

/// How far some bytes were read.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub bytes: usize,
    pub rows: u64,
    pub lines: u64,
}

/// A fault, and its offset.
pub type Placed = (usize, Fault);

impl Shape {
    /// Hands the whole records at the start of `bytes` to `take`, for as long as that gives `true`.
    /// `before` rows came earlier, and the bytes begin on `line`.
    pub fn rows(
        &self,
        bytes: &[u8],
        last: bool,
        before: u64,
        line: u64,
        mut take: impl FnMut(&mut Row<'_>) -> Result<bool>,
    ) -> Result<Progress, Placed> {
        let (text, is_broken) = valid_start(bytes, last);
        let (mut record, mut start, mut rows) = (Record::default(), 0, 0);
        let (mut wants_more, mut lines) = (true, 0);
        while wants_more {
            let Some(end) = self.record(text, start, last && !is_broken, &mut record)? else {
                if is_broken {
                    return Err((text.len(), self.not_text()));
                }
                break;
            };
            if self.fit(text, start, &mut record).map_err(|fault| (start, fault))? {
                rows += 1;
                let mut row = Row::new(text, &mut record, before + rows, line + lines);
                wants_more = take(&mut row).map_err(|fault| (start, fault))?;
            }
            lines += self.dialect.count_lines(&bytes[start..end]);
            start = end;
        }
        Ok(Progress { bytes: start, rows, lines })
    }

    /// As [`Dialect::record`], but it never looks beyond the limit, so that a record which is too
    /// long fails in one way however much of it is at hand.
    #[inline]
    pub fn record(
        &self,
        text: &str,
        start: usize,
        last: bool,
        record: &mut Record,
    ) -> Result<Option<usize>, Placed> {
        let is_cut = text.len() - start > self.longest;
        let seen =
            if is_cut { &text[..text.floor_char_boundary(start + self.longest)] } else { text };
        let end = match self.options.pace.is_quick {
            true => self.dialect.record(seen, start, last && !is_cut, record),
            false => self.dialect.any_record(seen, start, last && !is_cut, record),
        };
        match end {
            Ok(None) if is_cut => Err((start, self.too_long(seen, start, record))),
            Ok(end) => Ok(end),
            Err(flaw) => Err(self.explain(flaw, text, start)),
        }
    }

    /// Whether the record at `start` is an empty line. In a single column, blanks and `""` are values.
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

    /// Gives the record one field for each column, or gives `false` if it is to be skipped.
    #[inline]
    fn fit(&self, text: &str, start: usize, record: &mut Record) -> Result<bool> {
        let count = record.fields.len();
        if self.is_empty(text, start, record) {
            record.fields.clear();
            if !self.options.skip_empty_lines {
                record.fields.resize(self.width, Field::EMPTY);
            }
            return Ok(!self.options.skip_empty_lines);
        }
        if count != self.width {
            self.check_ragged(text, record)?;
            record.fields.resize(self.width, Field::NULL);
        }
        Ok(true)
    }

    #[cold]
    fn check_ragged(&self, text: &str, record: &Record) -> Result<()> {
        let (count, width) = (record.fields.len(), self.width);
        let ragged = |more: String, remedy: &str| {
            let cause = format!("the row has {count} values for {width} columns{more}");
            Err(Fault::new(Code::BadData, cause, remedy))
        };
        if count < width && self.options.refuses_missing {
            return ragged(String::new(), "correct the row, or set `missing-columns = \"null\"`");
        }
        let values = || record.fields.iter().map(|field| record.value(text, field));
        let extra = values().skip(width).find(|value| !value.trim_matches([' ', '\t']).is_empty());
        let Some(extra) = extra.filter(|_| self.options.refuses_extra) else { return Ok(()) };
        let late_quote = format!(" {}", self.dialect.quote);
        let remedy = if late_quote != " " && values().any(|value| value.starts_with(&late_quote)) {
            "if quotes follow a space, set `trim = \"start\"`; else see `extra-columns`"
        } else {
            "correct the row, or set `extra-columns = \"ignore\"`, or `skip-lines` if the header \
             is further down"
        };
        ragged(format!(", so `{}` has no column", excerpt(extra)), remedy)
    }

    pub fn not_text(&self) -> Fault {
        let cause = format!("there are bytes that are not {}", self.charset.name());
        let remedy = "set `encoding` to the one it was saved in, such as \"windows-1252\"";
        Fault::new(Code::BadData, cause, remedy)
    }

    #[cold]
    fn too_long(&self, seen: &str, start: usize, record: &mut Record) -> Fault {
        let cause = format!("a record is longer than {}", Size(self.longest as u64));
        match self.dialect.any_record(seen, start, true, record) {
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
        let remedy = "correct the quotes, or set `use-quotes = false` if they are text";
        match flaw {
            Flaw::OpenQuote { opened } => {
                (opened, Fault::new(Code::BadData, "a quote opens and never closes", remedy))
            }
            Flaw::TextAfterQuote { opened, closed } => {
                let cause = match self.dialect.count_lines(&text.as_bytes()[opened..closed]) {
                    0 => "text follows a closing quote where a separator should".to_owned(),
                    lines => format!(
                        "a quote opens and never closes: the next one, {lines} lines below, has \
                         text behind it"
                    ),
                };
                let remedy = format!("{remedy}, or check `column-separator`");
                (opened, Fault::new(Code::BadData, cause, remedy))
            }
            Flaw::TooManyValues => {
                let cause = format!("a record has more than {MOST_VALUES} values");
                let remedy = "check `column-separator` and `line-separator`";
                (start, Fault::new(Code::Limit, cause, remedy))
            }
        }
    }
}
