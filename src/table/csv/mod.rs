//! CSV in any dialect: what lies above the table, its header, and then its rows.

mod chunks;
mod detect;
mod dialect;
mod quick;
mod rows;

use std::{io::BufRead, sync::Arc};

pub use chunks::Rows;
pub use dialect::{Dialect, Flaw};

use self::rows::{Placed, Shape};
use super::{
    Charset, Columns, Record, excerpt, on_line,
    text::{Text, valid_start},
};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
    setting::AutoOr,
};

/// The sample grows until it has this many lines, or this many bytes.
const SAMPLE_LINES: u64 = 20;
const SAMPLE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Options {
    /// With an empty separator if that is to be detected.
    pub dialect: Dialect,
    pub charset: Charset,
    /// They replace those of the header.
    pub names: Option<Vec<String>>,
    pub has_header: bool,
    pub skip_empty_lines: bool,
    pub skip_lines: AutoOr,
    pub skip_last_lines: usize,
    pub refuses_extra: bool,
    pub refuses_missing: bool,
    pub pace: Pace,
}

/// How the work is cut up. Tests vary it, to show that the shortcuts change no result.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub sample: usize,
    pub chunk: usize,
    pub is_parallel: bool,
    pub is_quick: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { sample: 64 << 10, chunk: 512 << 10, is_parallel: true, is_quick: true }
    }
}

pub struct Table<'a> {
    /// None, if the file holds nothing at all.
    pub columns: Columns,
    /// Which title lines were skipped.
    pub note: Option<String>,
    pub rows: Rows<'a>,
}

/// A file that has been read up to some line above its rows.
struct Top<'a> {
    text: Text<'a>,
    shape: Shape,
    /// The number of the line that the buffer begins with.
    line: u64,
    entry: &'a str,
    meter: &'a Meter,
}

/// `entry` is the name for messages.
pub fn open<'a>(
    options: &Options,
    body: Box<dyn BufRead + 'a>,
    entry: &'a str,
    meter: &'a Meter,
) -> Result<Table<'a>> {
    let longest = usize::try_from(meter.limits.max_record_size.0).unwrap_or(usize::MAX);
    let text = Text::open(body, options.charset, longest)?;
    let (dialect, charset) = (options.dialect.clone(), text.charset);
    let shape = Shape { dialect, options: options.clone(), charset, width: 0, longest };
    let mut top = Top { text, shape, line: 1, entry, meter };
    top.sample()?;
    top.pass_separator_line();
    top.pass_counted_lines()?;
    let note = top.pass_titles()?;
    let found = top.first_names()?;
    let columns = Columns::new(options.names.as_ref().unwrap_or(&found));
    let Top { text, shape, line, .. } = top;
    let shape = Arc::new(Shape { width: columns.len(), ..shape });
    Ok(Table { columns, note, rows: Rows::new(text, shape, line, entry, meter) })
}

impl Top<'_> {
    fn fault(&self, (offset, fault): Placed) -> Fault {
        let lines = self.shape.dialect.count_lines(&self.text.buffer[..offset]);
        on_line(fault, self.entry, self.line + lines)
    }

    fn pass(&mut self, bytes: usize) {
        self.line += self.shape.dialect.count_lines(&self.text.buffer[..bytes]);
        self.text.buffer.drain(..bytes);
    }

    /// The text that has been read.
    fn valid(&self) -> Result<&str> {
        match valid_start(&self.text.buffer, self.text.ended) {
            (text, true) => Err(self.fault((text.len(), self.shape.not_text()))),
            (text, false) => Ok(text),
        }
    }

    fn grow(&mut self) -> Result<()> {
        self.meter.check()?;
        self.text.fill(self.shape.options.pace.sample.max(2 * self.text.buffer.len()))
    }

    fn sample(&mut self) -> Result<()> {
        self.text.fill(self.shape.options.pace.sample)?;
        while !self.text.ended
            && self.text.buffer.len() < SAMPLE_BYTES
            && self.shape.dialect.count_lines(&self.text.buffer) < SAMPLE_LINES
        {
            self.grow()?;
        }
        Ok(())
    }

    /// Excel's `sep=;`. A separator that the rule names wins.
    fn pass_separator_line(&mut self) {
        let Some((length, end)) = self.shape.dialect.first_line(&self.text.buffer, self.text.ended)
        else {
            return;
        };
        let line = str::from_utf8(&self.text.buffer[..length]).unwrap_or("");
        let Some(separator) = announced(line) else { return };
        let dialect = &mut self.shape.dialect;
        if dialect.separator.is_empty() && dialect.allows_separator(separator) {
            dialect.separator = separator.to_owned();
        }
        self.pass(end);
    }

    /// Counts lines as an editor does, empty ones too.
    fn pass_counted_lines(&mut self) -> Result<()> {
        let AutoOr::Count(count) = self.shape.options.skip_lines else { return Ok(()) };
        let mut at = 0;
        while self.line <= count as u64 {
            let rest = &self.text.buffer[at..];
            match self.shape.dialect.first_line(rest, self.text.ended) {
                Some((_, end)) => (at, self.line) = (at + end, self.line + 1),
                None if self.text.ended => break,
                None if rest.len() > self.shape.longest => {
                    let fault = Fault::limit("max-record-size", "the line is too long");
                    return Err(on_line(fault, self.entry, self.line));
                }
                None => {
                    self.text.buffer.drain(..std::mem::take(&mut at));
                    self.grow()?;
                }
            }
        }
        self.text.buffer.drain(..at);
        self.sample()
    }

    /// Settles the separator, and says which titles were passed.
    fn pass_titles(&mut self) -> Result<Option<String>> {
        self.read_first_record()?;
        let text = self.valid()?;
        if text.chars().take(2).any(|char| char == '\0') {
            let cause = "there are NUL characters, as in UTF-16 without a byte order mark";
            let remedy = "set `encoding`, such as to \"utf-16le\"";
            return Err(self.fault((0, Fault::new(Code::BadData, cause, remedy))));
        }
        let given = Some(self.shape.dialect.separator.as_str()).filter(|given| !given.is_empty());
        let layout = detect::layout(&self.shape.options, given, text, self.text.ended)
            .map_err(|fault| self.fault((0, fault)))?;
        let title = excerpt(text[..layout.start].trim().lines().next().unwrap_or(""));
        let title = title.trim_end_matches(&layout.separator);
        let note = match layout.titles {
            0 => None,
            1 => Some(format!("skipped 1 title line: {title}")),
            count => Some(format!("skipped {count} title lines, the first: {title}")),
        };
        self.shape.dialect.separator = layout.separator;
        self.pass(layout.start);
        Ok(note)
    }

    /// Reads on until the sample holds something to judge by.
    fn read_first_record(&mut self) -> Result<()> {
        while !self.text.ended && self.text.buffer.len() <= self.shape.longest {
            let text = self.valid()?;
            let start = text.len() - text.trim_start().len();
            if self.shape.dialect.record(text, start, false, &mut Record::default()) != Ok(None) {
                break;
            }
            self.grow()?;
        }
        Ok(())
    }

    /// The names in the header, which is passed; without one, an empty name for each value of the
    /// first row.
    fn first_names(&mut self) -> Result<Vec<String>> {
        let mut record = Record::default();
        let has_header = self.shape.options.has_header;
        loop {
            let (text, mut start) = (self.valid()?, 0);
            while let Some(end) = (self.shape.record(text, start, self.text.ended, &mut record))
                .map_err(|placed| self.fault(placed))?
            {
                if !detect::is_blank(text, &record) {
                    let name =
                        |field| if has_header { record.value(text, field).trim() } else { "" };
                    let names = record.fields.iter().map(name).map(str::to_owned).collect();
                    self.pass(if has_header { end } else { 0 });
                    return Ok(names);
                }
                start = end;
            }
            if self.text.ended {
                self.pass(if has_header { start } else { 0 });
                return Ok(Vec::new());
            }
            if has_header || start > self.shape.longest {
                self.pass(start);
            }
            self.grow()?;
        }
    }
}

/// The separator in a `sep=` line. A spreadsheet that saves the line again quotes or pads it.
fn announced(line: &str) -> Option<&str> {
    let (word, rest) = line.trim_start_matches('"').split_at_checked(4)?;
    let separator = &rest[..rest.chars().next()?.len_utf8()];
    let is_padding = rest.replace(separator, "").trim_matches(['"', ' ']).is_empty();
    let is_word = separator.starts_with(char::is_alphanumeric);
    (word.eq_ignore_ascii_case("sep=") && is_padding && !is_word).then_some(separator)
}
