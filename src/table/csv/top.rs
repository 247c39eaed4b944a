//! The top of a file: what lies above the table, and its header.

use std::{io::BufRead, sync::Arc};

use memchr::{memchr_iter, memmem};

use super::{
    chunks::Rows,
    detect,
    dialect::Dialect,
    options::Options,
    rows::{POWERSHELL_TYPE, Placed, Shape},
    sample::{Sample, is_blank},
};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
    setting::AutoOr,
    table::{
        Columns, Record,
        header::Header,
        lines::Lines,
        on_line,
        text::{Text, check_start, ends_in_nul, not_text, valid_start},
        titles,
    },
};

/// The text for detection grows until it has this many lines, or this many bytes.
const SAMPLE_LINES: u64 = 20;
const SAMPLE_BYTES: usize = 4 << 20;

/// A file whose columns are known, and whose rows are still to be read.
pub struct Table<'a> {
    /// None, if the file holds nothing at all.
    pub columns: Columns,
    /// What was skipped or detected, for the result table.
    pub notes: Vec<String>,
    pub rows: Rows<'a>,
}

/// A file that has been read up to some line above its rows.
struct Top<'a> {
    text: Text<'a>,
    shape: Shape,
    /// The number of the line that the buffer begins with.
    line: u64,
    notes: Vec<String>,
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
    let mut shape = Shape::new(options, text.charset, longest);
    let mut notes = Vec::new();
    let mut lines = Lines::new(text, options.dialect.line_end.clone(), entry, meter);
    pass_first_line(&mut lines, &mut shape.dialect, &mut notes)?;
    let skipped = if let AutoOr::Count(count) = options.layout.skip_lines { count } else { 0 };
    lines.skip(skipped, options.starts_at.as_ref())?;

    let line = lines.number;
    let mut top = Top { text: lines.into_text(), shape, line, notes, entry, meter };
    let sample = top.pass_titles()?;
    let columns = top.pass_header(&sample)?;
    let Top { text, shape, line, notes, .. } = top;
    Ok(Table { columns, notes, rows: Rows::new(text, Arc::new(shape), line, entry, meter) })
}

/// Passes Excel's `sep=;` and PowerShell's `#TYPE`. A separator that the rule names wins.
fn pass_first_line(
    lines: &mut Lines<'_>,
    dialect: &mut Dialect,
    notes: &mut Vec<String>,
) -> Result<()> {
    // A line that is too long is left to the parser, which can say more about it.
    let first = match lines.peek() {
        Ok(Some(first)) => str::from_utf8(first.bytes).unwrap_or(""),
        Err(fault) if fault.code() != Code::Limit => return Err(fault),
        _ => return Ok(()),
    };
    if let Some(separator) = announced(first) {
        if dialect.separator.is_empty() && dialect.allows_separator(separator) {
            dialect.separator = separator.to_owned();
        }
        lines.pass();
    } else if first.starts_with(POWERSHELL_TYPE) {
        notes.push("skipped PowerShell's #TYPE line".to_owned());
        lines.pass();
    }
    Ok(())
}

/// The separator in a `sep=` line. A spreadsheet that saves the line again quotes or pads it.
fn announced(line: &str) -> Option<&str> {
    let (word, rest) = line.trim_start_matches('"').split_at_checked(4)?;
    let separator = &rest[..rest.chars().next()?.len_utf8()];
    let is_padding = rest.replace(separator, "").trim_matches(['"', ' ']).is_empty();
    let is_word = separator.starts_with(char::is_alphanumeric);
    (word.eq_ignore_ascii_case("sep=") && is_padding && !is_word).then_some(separator)
}

impl Top<'_> {
    fn fault(&self, (offset, fault): Placed) -> Fault {
        let lines = self.shape.dialect.line_end.count(&self.text.buffer[..offset]);
        on_line(fault, self.entry, self.line + lines)
    }

    fn pass(&mut self, bytes: usize) {
        self.line += self.shape.dialect.line_end.count(&self.text.buffer[..bytes]);
        self.text.buffer.drain(..bytes);
    }

    /// The text that has been read.
    fn valid(&self) -> Result<&str> {
        match valid_start(&self.text.buffer, self.text.ended) {
            (text, true) => Err(self.fault((text.len(), not_text(self.text.charset)))),
            (text, false) => Ok(text),
        }
    }

    fn grow(&mut self) -> Result<()> {
        self.meter.check()?;
        self.text.fill(self.shape.options.pace.sample.max(2 * self.text.buffer.len()))
    }

    /// Reads on until there are enough lines to judge by, and at least one whole record.
    fn read_sample(&mut self) -> Result<()> {
        self.text.fill(self.shape.options.pace.sample)?;
        while !self.text.ended
            && self.text.buffer.len() < SAMPLE_BYTES
            && self.shape.dialect.line_end.count(&self.text.buffer) < SAMPLE_LINES
        {
            self.grow()?;
        }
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

    /// Settles the dialect, and moves on to the header.
    fn pass_titles(&mut self) -> Result<Sample> {
        self.read_sample()?;
        let (text, given) = (self.valid()?, &self.shape.dialect);
        let sample = check_start(text)
            .and_then(|()| detect::sample(&self.shape.options, given, text, self.text.ended))
            .map_err(|fault| self.fault((0, fault)))?;
        let (found, count) = (&sample.dialect, sample.titles.count);
        let start = if count > 0 { sample.starts[count] } else { 0 };
        let title = text[..start].trim().lines().next().unwrap_or("");
        let notes = [
            titles::note(count, title.trim_end_matches(&found.separator)),
            (found.quote != given.quote).then(|| "took `'` for the quote".to_owned()),
            (found.escape != given.escape).then(|| "took `\\` for an escape".to_owned()),
        ];
        self.notes.extend(notes.into_iter().flatten());
        self.shape.set_dialect(found.clone());
        self.pass(start);

        let crlf = memmem::find_iter(&self.text.buffer, "\r\n").count();
        let is_crlf = crlf > 0 && 2 * crlf >= memchr_iter(b'\n', &self.text.buffer).count();
        self.shape.is_crlf = is_crlf && self.shape.dialect.line_end.0.is_none();
        self.shape.may_lie_above_header = titles::may_lie_above_header(sample.table());
        Ok(sample)
    }

    /// Reads the header, and settles the columns and how many values a row may have.
    fn pass_header(&mut self, sample: &Sample) -> Result<Columns> {
        let layout = self.shape.options.layout.clone();
        let mut header = Header::default();
        while header.height() < layout.header_rows
            && let Some(cells) = self.next_record(true)?
        {
            header.push(cells.iter().map(String::as_str));
        }
        let first_width = match layout.header_rows {
            0 => self.next_record(false)?.map_or(0, |cells| cells.len()),
            _ => header.width(),
        };
        if let Some(width) = sample.width_without_trailing_separators(layout.header_rows) {
            header.truncate(width);
        }
        let columns = match &layout.names {
            Some(names) => Columns::new(names),
            None if layout.header_rows > 0 => Columns::new(header.names()),
            None => Columns::new(vec![""; first_width]),
        };
        let named = if layout.header_rows > 0 { header.width() } else { first_width };
        if let Some(names) = &layout.names {
            header.push(names.iter().map(String::as_str));
        }
        self.shape.header = header;
        self.shape.width = columns.len();
        self.shape.line_width = first_width;
        self.shape.most_values = layout.most_values(columns.len(), named);
        Ok(columns)
    }

    /// The cells of the next record that is not empty. With `passes`, it moves past that record.
    fn next_record(&mut self, passes: bool) -> Result<Option<Vec<String>>> {
        let mut record = Record::default();
        loop {
            let (text, mut start) = (self.valid()?, 0);
            while let Some(end) = (self.shape.record(text, start, self.text.ended, &mut record))
                .map_err(|placed| self.fault(placed))?
            {
                if text[..end].ends_with('\0') && !self.shape.dialect.line_end.ends(b"\0") {
                    return Err(self.fault((start, ends_in_nul())));
                }
                if !is_blank(text, &record) {
                    let cells = record.fields.iter().map(|field| record.value(text, field));
                    let cells = cells.map(str::to_owned).collect();
                    self.pass(if passes { end } else { 0 });
                    return Ok(Some(cells));
                }
                start = end;
            }
            if passes || start > self.shape.longest {
                self.pass(start);
            }
            if self.text.ended {
                return Ok(None);
            }
            self.grow()?;
        }
    }
}
