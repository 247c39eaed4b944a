//! Which separator a file uses and where its table begins, judged by its first records.

use super::{Dialect, Options};
use crate::{
    fault::{Code, Fault, Result},
    setting::AutoOr,
    table::Record,
};

const CANDIDATES: [&str; 4] = [",", ";", "\t", "|"];
/// Records that are looked at, not counting empty ones.
const RECORDS: usize = 200;
/// So many title lines are believed even above fewer rows.
const FEW_TITLES: usize = 3;

pub struct Layout {
    /// Empty for a table of one column.
    pub separator: String,
    /// The offset of the header, or of the first row if there is none.
    pub start: usize,
    pub titles: usize,
}

/// A record that is not empty.
struct Line {
    start: usize,
    end: usize,
    width: usize,
    /// Whether only its first cell has text, as in a title.
    is_lone: bool,
    is_numeric: bool,
}

/// The sample as read with one separator.
struct Reading {
    separator: String,
    lines: Vec<Line>,
    /// Whether a record that cannot be read follows the lines.
    is_flawed: bool,
    /// The index of the header, and so the number of titles.
    header: usize,
    /// Whether the titles may just as well be the values of a single column.
    is_doubtful: bool,
}

/// Whether a record is an empty line, or a row of separators only. DOS ends files with 0x1A.
pub fn is_blank(text: &str, record: &Record) -> bool {
    let is_void = |byte| matches!(byte, b' ' | b'\t' | 0x1a);
    match &record.fields[..] {
        [only] => record.value(text, only).bytes().all(is_void),
        fields => fields.iter().all(|field| field.is_empty()),
    }
}

/// `separator` is the one that the rule or the file names. `last` says that the sample is all.
pub fn layout(
    options: &Options,
    separator: Option<&str>,
    text: &str,
    last: bool,
) -> Result<Layout> {
    let read = |separator: &str| Reading::of(options, separator, text, last);
    let best = match separator {
        Some(separator) => Some(read(separator)),
        None => {
            let is_free = |candidate: &&str| options.dialect.allows_separator(candidate);
            choose(options, CANDIDATES.into_iter().filter(is_free).map(read).collect())?
        }
    };
    let Some(reading) = best else {
        return Ok(Layout { separator: String::new(), start: 0, titles: 0 });
    };
    if reading.is_doubtful && separator.is_none() {
        let cause = format!(
            "cannot tell whether this is one column, or a title above columns separated by {:?}",
            reading.separator
        );
        let remedy = "set `column-separator` for several columns, or `skip-lines = 0` for one";
        return Err(Fault::new(Code::BadData, cause, remedy));
    }
    let start = if reading.header > 0 { reading.lines[reading.header].start } else { 0 };
    Ok(Layout { separator: reading.separator, start, titles: reading.header })
}

fn choose(options: &Options, mut readings: Vec<Reading>) -> Result<Option<Reading>> {
    readings.retain(|reading| reading.is_table(options));
    let rank = |reading: &Reading| {
        // A title with a comma in it is no header if the real header has none.
        let is_outdone = readings.iter().any(|rival| reading.overlooks_header_of(rival));
        (reading.is_sparse() || is_outdone, reading.header, reading.misfits(options))
    };
    let mut ranked: Vec<_> = readings.iter().map(rank).zip(0..).collect();
    ranked.sort_unstable();
    match ranked[..] {
        [(rank, first), (next, second), ..] if rank == next => {
            let (first, second): (&Reading, &Reading) = (&readings[first], &readings[second]);
            let cause = format!(
                "cannot tell whether {:?} or {:?} separates the columns",
                first.separator, second.separator
            );
            Err(Fault::new(Code::BadData, cause, "set `column-separator`"))
        }
        [(_, first), ..] => Ok(Some(readings.swap_remove(first))),
        [] => Ok(None),
    }
}

impl Reading {
    fn of(options: &Options, separator: &str, text: &str, last: bool) -> Self {
        let dialect = Dialect { separator: separator.to_owned(), ..options.dialect.clone() };
        let (mut lines, mut record, mut start) = (Vec::new(), Record::default(), 0);
        let mut is_flawed = false;
        while lines.len() < RECORDS {
            let end = dialect.record(text, start, last, &mut record);
            is_flawed = end.is_err();
            let Ok(Some(end)) = end else { break };
            if !is_blank(text, &record) {
                lines.push(Line::of(text, &record, start, end));
            }
            start = end;
        }
        if last && start == text.len() {
            lines.truncate(lines.len().saturating_sub(options.skip_last_lines).max(1));
        }
        let separator = dialect.separator;
        let mut reading = Self { separator, lines, is_flawed, header: 0, is_doubtful: false };
        if options.has_header && options.skip_lines == AutoOr::Auto {
            reading.pass_titles(text);
        }
        reading
    }

    /// Moves the header below the title lines, if what follows them looks like a table.
    fn pass_titles(&mut self, text: &str) {
        let titles = self.lines.iter().take_while(|line| line.is_lone).count();
        let (above @ [.., title], [header, rows @ ..]) = self.lines.split_at(titles) else {
            return;
        };
        if header.is_numeric || is_sparse(rows) {
            return;
        }
        let has_gap = title.end < header.start || above.windows(2).any(|w| w[0].end < w[1].start);
        let is_padded = title.width > 1;
        // `Smith, John` is a name more often than a row.
        let is_prose = text[header.start..header.end].contains(&format!("{} ", self.separator))
            && (header.width == 2 || rows.iter().any(|row| row.width != header.width));
        // Padded lines can also be a table whose second column has no name and few values.
        let is_lone_column = 2 * rows.iter().filter(|row| row.is_lone).count() > rows.len();
        match (has_gap, is_padded) {
            (false, true) if titles > 1 && header.width == 2 && is_lone_column => return,
            (false, false) if is_prose && rows.is_empty() => return,
            (false, false) => {
                let most = if rows.is_empty() { 1 } else { FEW_TITLES.max(rows.len()) };
                self.is_doubtful = is_prose || titles > most;
            }
            // A list of names, of which the last has a comma in it or a note beside it.
            _ if rows.is_empty() => self.is_doubtful = is_prose || titles > 1 && header.width == 2,
            (true, false) => self.is_doubtful = is_prose && titles > 1,
            (_, true) => {}
        }
        self.header = titles;
    }

    fn table(&self) -> &[Line] {
        &self.lines[self.header..]
    }

    fn is_table(&self, options: &Options) -> bool {
        let begins_wide = self.table().first().is_some_and(|first| first.width > 1);
        let has_wide_row = self.table().iter().any(|line| line.width > 1);
        let names = options.names.as_ref().map_or(1, Vec::len);
        begins_wide || names > 1 && has_wide_row
    }

    fn is_sparse(&self) -> bool {
        is_sparse(self.table().get(1..).unwrap_or_default())
    }

    fn overlooks_header_of(&self, rival: &Self) -> bool {
        let Some(header) = rival.table().first().filter(|_| rival.header > self.header) else {
            return false;
        };
        let is_single = |line: &Line| line.start == header.start && line.width == 1;
        !rival.is_sparse() && !rival.is_doubtful && self.lines.iter().any(is_single)
    }

    fn misfits(&self, options: &Options) -> usize {
        let first = self.table().first().map_or(0, |first| first.width);
        let uneven = self.table().iter().filter(|line| line.width != first).count();
        let unnamed = options.names.as_ref().is_some_and(|names| names.len() != first);
        2 * (uneven + RECORDS * usize::from(self.is_flawed)) + usize::from(unnamed)
    }
}

/// Whether most rows have no separator in them.
fn is_sparse(rows: &[Line]) -> bool {
    2 * rows.iter().filter(|row| row.width > 1).count() < rows.len()
}

impl Line {
    fn of(text: &str, record: &Record, start: usize, end: usize) -> Self {
        let values = || record.fields.iter().map(|field| record.value(text, field).trim());
        let is_number = |value: &str| value.bytes().all(|byte| b"0123456789+-.".contains(&byte));
        Self {
            start,
            end,
            width: record.fields.len(),
            is_lone: values().skip(1).all(str::is_empty),
            is_numeric: values().take(1).all(|first| !first.is_empty()) && values().all(is_number),
        }
    }
}
