//! Follows a file in order: counts its lines and rows, and checks how it ends.

use std::{mem, sync::Arc};

use super::rows::{Before, Progress, Shape, ends_in_lone_lf};
use crate::{
    fault::{Fault, Result},
    meter::Meter,
    table::{
        Record, Row, Summary,
        footer::Footer,
        header, on_line,
        text::{ends_in_nul, valid_start},
        trailer,
    },
};

/// Takes the chunks of a file in their order. It reads a chunk itself, or is told by
/// [`Self::advance`] how far another thread has read it.
pub struct Reader<'a> {
    shape: Arc<Shape>,
    entry: &'a str,
    meter: &'a Meter,
    /// What lies before the first byte that has not been read.
    before: Before,
    repeated_headers: u64,
    summary: Summary,
    footer: Footer,
    /// The line and the number of values of a short last row without a line end.
    cut_off: Option<(u64, usize)>,
    is_past_trailer: bool,
    /// The start of a record that the chunks so far did not finish.
    unfinished: Vec<u8>,
    /// Its length when it was last tried. Waiting for twice that keeps the work linear.
    tried: usize,
}

impl<'a> Reader<'a> {
    pub fn new(shape: Arc<Shape>, line: u64, entry: &'a str, meter: &'a Meter) -> Self {
        Self {
            shape,
            entry,
            meter,
            before: Before { rows: 0, line, ends_in_lone_lf: false },
            repeated_headers: 0,
            summary: Summary::default(),
            footer: Footer::default(),
            cut_off: None,
            is_past_trailer: false,
            unfinished: Vec::new(),
            tried: 0,
        }
    }

    /// The number of the first line that has not been read.
    pub fn line(&self) -> u64 {
        self.before.line
    }

    /// Whether the next chunk begins with a row, as those who read ahead assume.
    pub fn expects_row(&self) -> bool {
        self.unfinished.is_empty() && !self.is_past_trailer
    }

    /// Reads the next bytes of the file. `last` says that none follow.
    pub fn read(
        &mut self,
        more: &[u8],
        last: bool,
        take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.meter.check()?;
        let mut joined = mem::take(&mut self.unfinished);
        let mut bytes = if joined.is_empty() {
            more
        } else {
            joined.extend_from_slice(more);
            if !last && joined.len() < 2 * self.tried && joined.len() <= self.shape.longest {
                self.unfinished = joined;
                return Ok(());
            }
            &joined
        };
        if !self.is_past_trailer {
            let progress =
                self.shape.rows(bytes, last, self.before, |row| take(row).map(|()| true));
            let progress = progress.map_err(|(offset, fault)| {
                let lines = self.shape.dialect.line_end.count(&bytes[..offset]);
                on_line(fault, self.entry, self.before.line + lines)
            })?;
            self.advance(bytes, progress);
            bytes = &bytes[progress.bytes..];
            if progress.is_at_trailer {
                bytes = self.pass_trailer(bytes);
            }
        }
        if self.is_past_trailer {
            bytes = self.pass_small_print(bytes, last)?;
        }
        self.unfinished = bytes.to_vec();
        self.tried = self.unfinished.len();
        Ok(())
    }

    /// Counts the rows that have been read from the start of `bytes`.
    pub fn advance(&mut self, bytes: &[u8], progress: Progress) {
        self.before.line += progress.lines;
        self.before.rows += progress.rows;
        self.summary.short += progress.short_rows;
        self.summary.skipped += progress.comments;
        self.repeated_headers += progress.repeated_headers;
        if progress.bytes > 0 {
            self.before.ends_in_lone_lf = ends_in_lone_lf(&bytes[..progress.bytes]);
            self.look_at_last_rows(&bytes[progress.last_full_row..progress.bytes]);
        }
    }

    /// Parses the last rows of a stretch once more, in case they are the last of the table. That
    /// is usually a single row, and spares all others the checks.
    fn look_at_last_rows(&mut self, bytes: &[u8]) {
        let (shape, line_end) = (&*self.shape, &self.shape.dialect.line_end);
        let (text, _) = valid_start(bytes, true);
        let (mut record, mut start) = (Record::default(), 0);
        let mut line = self.before.line - line_end.count(bytes);
        while let Ok(Some(end)) = shape.record(text, start, true, &mut record) {
            let count = record.fields.len();
            if !shape.is_empty(text, start, &record) {
                let mut cells = record.fields.iter().map(|field| record.value(text, field));
                let first = cells.find(|cell| !cell.is_empty()).unwrap_or("");
                self.footer.see_row(line, first, shape.is_lone(&record));
                let is_short = count < shape.line_width;
                self.cut_off = (is_short && !line_end.ends(&bytes[..end])).then_some((line, count));
            } else if count > 0 {
                self.footer.see_empty_line();
            }
            line += line_end.count(&bytes[start..end]);
            start = end;
        }
    }

    /// Reads the line that `ends-at` has found, and gives the bytes behind it.
    fn pass_trailer<'b>(&mut self, bytes: &'b [u8]) -> &'b [u8] {
        let (length, end) = self.shape.dialect.line_end.first_line(bytes, true).unwrap_or_default();
        if let Some(pattern) = &self.shape.options.ends_at {
            self.summary.control_totals = trailer::control_totals(pattern, &bytes[..length]);
        }
        self.before.line += 1;
        self.is_past_trailer = true;
        &bytes[end..]
    }

    /// Passes the whole lines below the trailer, of which none may be a row.
    fn pass_small_print<'b>(&mut self, mut bytes: &'b [u8], last: bool) -> Result<&'b [u8]> {
        let (shape, mut record) = (&*self.shape, Record::default());
        while let Some((length, end)) = shape.dialect.line_end.first_line(bytes, last) {
            let (text, _) = valid_start(&bytes[..length], true);
            let is_read = matches!(shape.record(text, 0, true, &mut record), Ok(Some(_)));
            let used = record
                .fields
                .iter()
                .rposition(|field| !field.is_empty())
                .map_or(0, |last| last + 1);
            let is_row = is_read
                && ([shape.width, shape.line_width].contains(&record.fields.len())
                    || used == shape.width)
                && !(shape.is_empty(text, 0, &record) || shape.is_lone(&record));
            if is_row {
                return Err(on_line(trailer::followed_by_row(), self.entry, self.before.line));
            }
            if shape.ends_in_nul(&bytes[..end]) {
                return Err(on_line(ends_in_nul(), self.entry, self.before.line));
            }
            self.before.line += 1;
            bytes = &bytes[end..];
        }
        if bytes.len() > shape.longest {
            let fault = Fault::limit("max-record-size", "the line is too long");
            return Err(on_line(fault, self.entry, self.before.line));
        }
        Ok(bytes)
    }

    /// Checks that the table has ended as it should.
    pub fn finish(mut self) -> Result<Summary> {
        let options = &self.shape.options;
        if options.ends_at.is_some() && !self.is_past_trailer {
            return Err(on_line(trailer::missing(), self.entry, self.before.line));
        }
        match (self.footer.found(), self.cut_off) {
            (Some((line, fault)), _) if options.layout.refuses_footer() => {
                return Err(on_line(fault, self.entry, line));
            }
            (Some(_), _) if options.layout.skip_last_lines.is_some() => {}
            (_, Some((line, count))) if options.refuses_missing != Some(false) => {
                return Err(on_line(self.shape.cut_off(count), self.entry, line));
            }
            _ => {}
        }
        self.summary.notes.extend(header::note_on_repeats(self.repeated_headers));
        Ok(self.summary)
    }
}
