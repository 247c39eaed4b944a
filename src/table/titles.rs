//! Finds the header of a table below titles, comments and lines of keys and values.
//!
//! CSV files and workbooks share this. Each describes its first lines as [`Line`]s, and [`find`]
//! compares their shapes. It gives a [`Doubt`] where the lines can be read in two ways.

use super::{
    excerpt,
    outline::{Line, has_names_above, is_sparse, looks_like, median},
};
use crate::fault::{Code, Fault};

/// How many lines that are not empty are looked at.
pub const SAMPLE: usize = 200;
/// A header below titles of several cells is looked for among this many lines.
const MOST_TITLES: usize = 40;
/// This many title lines are believed even if fewer rows follow them.
const FEW_TITLES: usize = 3;

/// What lies above the header.
#[derive(Clone, Copy, Default)]
pub struct Titles {
    /// The number of title lines, which is also the index of the header.
    pub count: usize,
    pub doubt: Option<Doubt>,
}

/// The other way in which the title lines could be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doubt {
    /// They could be the values of a single column.
    OneColumn,
    /// The line below them looks like a row, so one of them may be the header.
    RowAsHeader,
    /// They could be the start of the table.
    Table,
    /// The last of them could be the upper row of the header.
    UpperHeader,
}

impl Doubt {
    pub fn fault(self) -> Fault {
        let count = "set `skip-lines` to the number of lines above the header, which may be 0";
        let (cause, remedy) = match self {
            Self::OneColumn => {
                ("cannot tell whether this is one column, or a title above several", count)
            }
            Self::RowAsHeader => {
                ("this looks like a title, but the line below the titles looks like a row", count)
            }
            Self::Table => ("cannot tell whether the table begins here or further down", count),
            Self::UpperHeader => (
                "cannot tell whether the header has two rows, or a title above it",
                "set `header-rows = 2`, or `skip-lines` to the number of lines above the header",
            ),
        };
        Fault::new(Code::BadData, cause, remedy)
    }
}

/// The note for the result table. `first` is the text of the first title.
pub fn note(count: usize, first: &str) -> Option<String> {
    match count {
        0 => None,
        1 => Some(format!("skipped 1 title line: {}", excerpt(first))),
        count => Some(format!("skipped {count} title lines, the first: {}", excerpt(first))),
    }
}

/// `lines` are the first lines that are not empty. The header takes `header_rows` of them.
pub fn find(lines: &[Line], header_rows: usize) -> Titles {
    let mut candidates = 1..lines.len().min(MOST_TITLES);
    let titles = (candidates.find_map(|header| above_names(lines, header)))
        .unwrap_or_else(|| of_one_cell(lines));
    if header_rows == 1 {
        return titles;
    }
    // The upper rows of a header have few cells, so they may have been taken for titles.
    let upper = header_rows - 1;
    let found = titles.count;
    let ends_below = titles.doubt != Some(Doubt::UpperHeader)
        && lines.get(found + upper).is_some_and(|last| {
            has_names_above(last, &lines[found + header_rows..])
                || lines[found].filled < lines[found].used
        });
    let begins_above = found >= upper
        && !ends_below
        && lines[found + 1 - upper..=found].iter().all(|line| !line.follows_gap);
    let doubt = titles.doubt.filter(|doubt| *doubt != Doubt::UpperHeader);
    Titles { count: if begins_above { found - upper } else { found }, doubt }
}

/// Whether a wider line further down may be the real header. A message about a row with too many
/// values must then not advise to drop them.
pub fn may_lie_above_header(lines: &[Line]) -> bool {
    let Some((header, rows)) = lines.split_first() else { return false };
    let is_wider = |line: &Line| line.used > header.width;
    let wider = rows.iter().filter(|line| is_wider(line)).count();
    let begins_table = |pair: &[Line]| is_wider(&pair[0]) && !pair[0].has_values();
    wider > 1 && (2 * wider > rows.len() || rows.windows(2).any(begins_table))
}

/// Judges whether the line at `index` is a header below comments or titles of several cells.
fn above_names(lines: &[Line], index: usize) -> Option<Titles> {
    let (above, [header, rows @ ..]) = lines.split_at(index) else { return None };
    // Without titles of several cells, this line would be taken for the header.
    let first = above.iter().find(|line| !line.is_lone || line.is_comment)?;
    let too_wide = rows.iter().filter(|row| row.used > header.width).count();
    let is_names = header.text != 0 && header.numbers == 0 && !looks_like(header, rows);
    if !is_names || header.filled < 2 || header.is_comment && header.is_prose {
        return None;
    }
    if is_sparse(rows) || 10 * too_wide > rows.len() {
        return None;
    }
    let has_gap = header.follows_gap && !rows.first().is_some_and(|row| row.follows_gap);
    let has_contrast = has_names_above(header, rows);
    let table = &lines[index..];
    let (width, filled) = (median(table, |line| line.width), median(table, |line| line.filled));
    let is_marked =
        |line: &Line| line.is_lone || line.is_comment || line.is_prose && !header.is_prose;
    let is_smaller =
        |line: &Line| line.filled < header.filled && (line.width < width || line.filled < filled);
    let other_width = first.width != header.width && width == header.width;
    let is_no_header = first.has_values() || first.is_label;

    let doubt = if above.iter().all(|line| is_marked(line) || is_smaller(line)) {
        let last = &above[index - 1];
        let spans_columns = last.width >= header.width && (2..last.used).contains(&last.filled);
        let is_title = is_no_header && is_smaller(first)
            || is_marked(first) && other_width
            || first.is_comment && first.is_prose;
        let is_padded = first.width == header.width && first.used + 2 <= header.used;
        let may_be_title = is_padded || first.is_prose && !header.is_prose;
        if above.windows(2).any(are_rows) {
            Some(Doubt::Table)
        } else if has_contrast && spans_columns && !header.follows_gap && !last.has_values() {
            Some(Doubt::UpperHeader)
        } else if has_gap || has_contrast || is_title {
            is_own_table(above, header, rows).then_some(Doubt::Table)
        } else if may_be_title && !rows.is_empty() {
            Some(Doubt::Table)
        } else {
            return None;
        }
    } else {
        // Some line above is as large as the header, so it takes more signs to skip it.
        let is_row = |line: &Line| line.has_values() && rows.iter().any(|row| row.is_like(line));
        let has_rows_above = above.iter().any(is_row) || above.windows(2).any(are_rows);
        match [has_gap, has_contrast, other_width].into_iter().filter(|sign| *sign).count() {
            // As `Account;0111` above `day;amount`.
            1 if has_contrast && first.numbers != 0 && !has_rows_above => Some(Doubt::Table),
            0 | 1 => return None,
            _ if has_rows_above && !is_no_header => return None,
            // One key with its value, set apart by an empty line, is no table.
            _ if is_no_header && has_gap && matches!(above, [Line { used: 2, .. }]) => None,
            _ if has_rows_above || !is_no_header => Some(Doubt::Table),
            _ => None,
        }
    };
    Some(Titles { count: index, doubt })
}

/// Whether the lines above a header could be a narrower table, with names in its first line. Each
/// line of a table of two columns looks like a key with its value, so it takes other signs.
fn is_own_table(above: &[Line], header: &Line, rows: &[Line]) -> bool {
    let start = above.iter().take_while(|line| line.is_lone || line.is_comment).count();
    let [names, below @ ..] = &above[start..] else { return false };
    let below =
        &below[..below.iter().take_while(|line| !line.follows_gap && !line.is_lone).count()];
    let has_names = !(names.has_values() || names.is_label || below.is_empty());
    has_names
        && (rows.is_empty()
            || names.first_cell == header.first_cell
            || below.len() > FEW_TITLES && has_names_above(names, below))
}

/// Whether two lines look like the rows of a table, and not like keys with their values.
fn are_rows(pair: &[Line]) -> bool {
    let is_row = |line: &Line| {
        let is_key_and_value = line.used == 2 && line.text & 1 == 1;
        line.has_values() && !(line.is_lone || line.is_comment || line.is_label || is_key_and_value)
    };
    pair.iter().all(is_row) && pair[0].is_like(&pair[1])
}

/// Finds titles that have text in their first cell alone.
fn of_one_cell(lines: &[Line]) -> Titles {
    let count = lines.iter().take_while(|line| line.is_lone).count();
    let (titles @ [.., title], [header, rows @ ..]) = lines.split_at(count) else {
        return comments_above_one_column(lines);
    };
    if header.is_numeric || is_sparse(rows) {
        return comments_above_one_column(lines);
    }
    let has_gap = header.follows_gap || titles[1..].iter().any(|line| line.follows_gap);
    let is_padded = title.width > 1;
    // `Smith, John` is a name more often than a row.
    let is_prose =
        header.is_prose && (header.width == 2 || rows.iter().any(|row| row.width != header.width));
    // Padded lines can also be a table whose second column has no name and few values.
    let is_lone_column = 2 * rows.iter().filter(|row| row.is_lone).count() > rows.len();
    let may_be_one_column = match (has_gap, is_padded) {
        (false, true) if count > 1 && header.width == 2 && is_lone_column => {
            return Titles::default();
        }
        (false, false) if is_prose && rows.is_empty() => return Titles::default(),
        (false, false) => {
            is_prose || count > if rows.is_empty() { 1 } else { FEW_TITLES.max(rows.len()) }
        }
        // A list of names, of which the last has a comma in it or a note beside it.
        _ if rows.is_empty() => is_prose || count > 1 && header.width == 2,
        (true, false) => is_prose && count > 1,
        (_, true) => false,
    };
    let is_row = looks_like(header, rows) || rows.is_empty() && is_padded && header.numbers != 0;
    let doubt = match (is_row, may_be_one_column) {
        (true, _) if is_padded || !may_be_one_column => Some(Doubt::RowAsHeader),
        (_, true) => Some(Doubt::OneColumn),
        _ => None,
    };
    Titles { count, doubt }
}

/// `# of items` can be the name of a single column, so a comment needs a name below it.
fn comments_above_one_column(lines: &[Line]) -> Titles {
    let count = lines.iter().take_while(|line| line.is_comment && line.is_prose).count();
    match &lines[count..] {
        [header, rows @ ..] if count > 0 && header.width == 1 && !header.has_values() => {
            let is_sure = count > 1 || has_names_above(header, rows);
            Titles { count, doubt: (!is_sure).then_some(Doubt::Table) }
        }
        _ => Titles::default(),
    }
}
