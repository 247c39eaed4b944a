//! Text in which each value has its place in the line.

use std::{io::BufRead, ops::Range};

use regex::bytes::Regex;

use super::{
    Charset, Field, Kind, LineEnd, Record, Row, Summary,
    lines::{Lines, Peeked},
    on_line,
    text::{Text, check_start, ends_in_nul, not_text, valid_start},
    trailer,
};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
};

pub struct Options {
    /// Each with its characters, from 0. One that runs to the end of the line ends at `usize::MAX`.
    pub columns: Vec<(String, Range<usize>)>,
    /// Chooses the lines that are records.
    pub lines: Option<Regex>,
    pub charset: Charset,
    pub skip_lines: usize,
    pub starts_at: Option<Regex>,
    pub ends_at: Option<Regex>,
}

/// Takes the lines of a table in order.
struct Reader<'a> {
    options: &'a Options,
    charset: Charset,
    /// The column that begins furthest to the right.
    last_column: Range<usize>,
    record: Record,
    /// Where each character of the line begins, if it is not all ASCII.
    offsets: Vec<usize>,
    rows: u64,
    /// The fewest and the most characters of the records so far.
    lengths: Option<(usize, usize)>,
    is_past_trailer: bool,
    summary: Summary,
}

/// Hands over the rows of a file. `entry` is the name for messages.
pub fn read(
    options: &Options,
    body: Box<dyn BufRead + '_>,
    entry: &str,
    meter: &Meter,
    take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>,
) -> Result<Summary> {
    let longest = usize::try_from(meter.limits.max_record_size.0).unwrap_or(usize::MAX);
    let text = Text::open(body, options.charset, longest)?;
    let places = options.columns.iter().map(|(_, place)| place.clone());
    let mut reader = Reader {
        options,
        charset: text.charset,
        last_column: places.max_by_key(|place| place.start).unwrap_or_default(),
        record: Record::default(),
        offsets: Vec::new(),
        rows: 0,
        lengths: None,
        is_past_trailer: false,
        summary: Summary::default(),
    };
    let mut lines = Lines::new(text, LineEnd::default(), entry, meter);
    lines.skip(options.skip_lines, options.starts_at.as_ref())?;
    while let (number, Some(line)) = (lines.number, lines.peek()?) {
        reader.line(&line, number, take).map_err(|fault| on_line(fault, entry, number))?;
        lines.pass();
    }
    if options.ends_at.is_some() && !reader.is_past_trailer {
        return Err(on_line(trailer::missing(), entry, lines.number));
    }
    Ok(reader.summary)
}

/// Mainframes write records one behind the other, and all but the first would be lost.
fn no_line_ends(length: usize) -> Fault {
    let cause =
        format!("the file has no line end, and its {length} characters could be several records");
    let remedy = "ask the sender to end each record with one, or add a column that runs to the end";
    Fault::new(Code::BadData, cause, remedy)
}

impl Reader<'_> {
    fn line(
        &mut self,
        line: &Peeked<'_>,
        number: u64,
        take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>,
    ) -> Result<()> {
        if !line.has_end && line.bytes.ends_with(b"\0") {
            return Err(ends_in_nul());
        }
        let (text, false) = valid_start(line.bytes, true) else {
            return Err(not_text(self.charset));
        };
        if number == 1 {
            check_start(text)?;
        }
        if text.trim().is_empty() {
            return Ok(());
        }
        self.offsets.clear();
        if !text.is_ascii() {
            self.offsets.extend(text.char_indices().map(|(offset, _)| offset));
        }
        let length = if self.offsets.is_empty() { text.len() } else { self.offsets.len() };
        let is_chosen = self.options.lines.as_ref().map(|pattern| pattern.is_match(line.bytes));
        if self.is_past_trailer {
            let fits = |(shortest, longest)| (shortest..=longest).contains(&length);
            let is_row = is_chosen.unwrap_or(self.lengths.is_some_and(fits));
            return if is_row { Err(trailer::followed_by_row()) } else { Ok(()) };
        }
        if let Some(pattern) =
            self.options.ends_at.as_ref().filter(|pattern| pattern.is_match(line.bytes))
        {
            self.summary.control_totals = trailer::control_totals(pattern, line.bytes);
            self.is_past_trailer = true;
        } else if is_chosen == Some(false) {
            self.summary.skipped += 1;
        } else {
            if number == 1 && !line.has_end && length / 2 >= self.last_column.end {
                return Err(no_line_ends(length));
            }
            self.measure(length, line.has_end)?;
            self.split(text);
            self.rows += 1;
            take(&mut Row::new(text, &mut self.record, self.rows, number))?;
        }
        Ok(())
    }

    /// Many programs drop the blanks at the end of a line. So a last line without a line end counts
    /// as cut off only if no line before it was as short.
    fn measure(&mut self, length: usize, has_end: bool) -> Result<()> {
        let (shortest, longest) = self.lengths.unwrap_or((usize::MAX, 0));
        let lacks_column = length <= self.last_column.start;
        let is_padded = shortest == longest && shortest >= self.last_column.end;
        if !has_end
            && length < shortest
            && (lacks_column || is_padded && length < self.last_column.end)
        {
            return Err(Fault::truncated(format!(
                "the file ends in the middle of a row, after {length} characters"
            )));
        }
        self.summary.short += u64::from(lacks_column);
        self.lengths = Some((shortest.min(length), longest.max(length)));
        Ok(())
    }

    fn split(&mut self, text: &str) {
        let offset = |character: usize| match self.offsets.is_empty() {
            true => character.min(text.len()),
            false => self.offsets.get(character).copied().unwrap_or(text.len()),
        };
        self.record.clear();
        for (_, place) in &self.options.columns {
            let (start, end) = (offset(place.start), offset(place.end));
            let value = text[start..end].trim_start_matches([' ', '\t']);
            let start = end - value.len();
            let end = start + value.trim_end_matches([' ', '\t']).len();
            self.record.fields.push(Field { start, end, kind: Kind::Source });
        }
    }
}
