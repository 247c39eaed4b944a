//! The start of a file as one dialect reads it, and how well that makes a table.

use super::{dialect::Dialect, options::Options};
use crate::table::{
    Record,
    outline::{Cells, Line, bit, is_sparse},
    titles::{self, SAMPLE, Titles},
};

/// The first records that are not empty. Detection makes one for each dialect that it considers,
/// and compares them.
pub struct Sample {
    pub dialect: Dialect,
    pub lines: Vec<Line>,
    /// The offset of each line.
    pub starts: Vec<usize>,
    /// For each line, the cells that begin and end with `'`.
    pub single_quoted: Vec<Cells>,
    /// Whether a record that cannot be read follows the lines.
    is_flawed: bool,
    pub titles: Titles,
}

/// How well a sample makes a table, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// A record cannot be read, or has values beyond the header.
    Broken,
    Uneven,
    Even,
}

/// Whether a record is a comment, an empty line, or a row of separators only.
#[inline]
pub fn is_blank(text: &str, record: &Record) -> bool {
    let is_void = |byte| matches!(byte, b' ' | b'\t' | 0x1a);
    match &record.fields[..] {
        [only] => record.value(text, only).bytes().all(is_void),
        fields => fields.iter().all(|field| field.is_empty()),
    }
}

impl Sample {
    /// `last` says that the text is the whole file.
    pub fn read(options: &Options, dialect: Dialect, text: &str, last: bool) -> Self {
        let (mut lines, mut starts, mut single_quoted) = (Vec::new(), Vec::new(), Vec::new());
        let (mut record, mut start) = (Record::default(), 0);
        let (mut is_flawed, mut follows_gap) = (false, false);
        let prose = format!("{} ", dialect.separator);
        while lines.len() < SAMPLE && options.trailer(&text.as_bytes()[start..], last).is_none() {
            let end = dialect.record(text, start, last, &mut record);
            is_flawed = end.is_err();
            let Ok(Some(end)) = end else { break };
            let is_blank = is_blank(text, &record);
            if !is_blank {
                let cells = || record.fields.iter().map(|field| record.value(text, field));
                let mut line = Line::new(cells(), follows_gap);
                line.is_prose |= line.width > 1 && text[start..end].contains(&prose);
                lines.push(line);
                starts.push(start);
                let quoted = cells().enumerate().filter(|(_, cell)| is_in_single_quotes(cell));
                single_quoted.push(quoted.fold(0, |all, (index, _)| all | bit(index)));
            }
            (start, follows_gap) = (end, is_blank);
        }
        if last && start == text.len() {
            lines.truncate(lines.len().saturating_sub(options.layout.lines_held_back()).max(1));
            single_quoted.truncate(lines.len());
        }
        let titles = match options.finds_titles() {
            true => titles::find(&lines, options.layout.header_rows),
            false => Titles::default(),
        };
        Self { dialect, lines, starts, single_quoted, is_flawed, titles }
    }

    /// The header and the rows.
    pub fn table(&self) -> &[Line] {
        &self.lines[self.titles.count..]
    }

    pub fn rows(&self) -> &[Line] {
        self.table().get(1..).unwrap_or_default()
    }

    pub fn width(&self) -> usize {
        self.table().first().map_or(0, |first| first.width)
    }

    pub fn fit(&self) -> Fit {
        if self.is_flawed || self.rows().iter().any(|row| row.used > self.width()) {
            Fit::Broken
        } else if self.uneven_rows() > 0 {
            Fit::Uneven
        } else {
            Fit::Even
        }
    }

    pub fn uneven_rows(&self) -> usize {
        self.rows().iter().filter(|row| row.width != self.width()).count()
    }

    pub fn has_columns(&self, options: &Options) -> bool {
        let names = options.layout.names.as_ref().map_or(1, Vec::len);
        self.width() > 1 || names > 1 && self.table().iter().any(|line| line.width > 1)
    }

    pub fn is_sparse(&self) -> bool {
        is_sparse(self.rows())
    }

    /// Whether the rival finds a header further down, in a line that has no separator here.
    pub fn overlooks_header_of(&self, rival: &Self) -> bool {
        if rival.titles.count <= self.titles.count || rival.is_sparse() {
            return false;
        }
        let header = rival.starts[rival.titles.count];
        let is_single = |(line, start): (&Line, &usize)| *start == header && line.width == 1;
        rival.titles.doubt.is_none() && self.lines.iter().zip(&self.starts).any(is_single)
    }

    /// A score of all that speaks against this reading.
    pub fn misfits(&self, options: &Options) -> usize {
        let names = options.layout.names.as_ref();
        let unnamed = names.is_some_and(|names| names.len() != self.width());
        2 * (self.uneven_rows() + SAMPLE * usize::from(self.is_flawed)) + usize::from(unnamed)
    }

    /// The number of columns, if the header and every row end in separators that add none.
    pub fn width_without_trailing_separators(&self, header_rows: usize) -> Option<usize> {
        let used = self.table().iter().map(|line| line.used).max()?;
        let rows = self.table().get(header_rows..)?;
        let is_everywhere = rows.iter().all(|row| row.width != used);
        (header_rows > 0 && used < self.width() && is_everywhere).then_some(used)
    }
}

fn is_in_single_quotes(cell: &str) -> bool {
    let cell = cell.trim();
    cell.len() > 1 && cell.starts_with('\'') && cell.ends_with('\'')
}
