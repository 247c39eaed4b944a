//! Tables and paragraphs as text that fits a terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::fs::text::printable;

/// Spaces between two columns.
const GAP: usize = 2;
/// No cell is shortened below this, which keeps a run id whole.
const NARROWEST: usize = 24;
/// A longer cell pushes the rest of its row aside, instead of widening its column.
const WIDEST: usize = 120;
/// Last columns that hold sentences. They move below their row if the table is too wide.
const SENTENCES: [&str; 2] = ["detail", "error"];
/// Columns that are left out if the table is too wide, since a name or a run id tells the same.
const DERIVED: [&str; 2] = ["entry_media_type", "started"];

/// The cells of a table, with the head as the first row.
struct Grid(Vec<Vec<String>>);

/// The width of the terminal, if standard output is one that tells it.
pub fn terminal_width() -> Option<usize> {
    terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into())
}

/// A table with the columns of results or runs. Cells beyond the head are dropped.
pub fn report(head: &[&str], rows: Vec<Vec<String>>, width: Option<usize>) -> String {
    let mut grid = Grid::new(head, rows);
    let mut notes = Vec::new();
    if !grid.fits(width) && head.last().is_some_and(|last| SENTENCES.contains(last)) {
        notes = grid.remove(head.len() - 1);
        notes[0].clear();
    }
    if let Some(derived) = head.iter().position(|name| DERIVED.contains(name))
        && !grid.fits(width)
    {
        grid.remove(derived);
    }
    grid.render(&notes, width)
}

/// Lines that each begin with `indent`. A word is never cut, so that a path can be copied.
pub fn paragraph(text: &str, indent: &str, width: Option<usize>) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in printable(text).split(' ') {
        match lines.last_mut() {
            Some(line) if width.is_none_or(|width| line.width() + word.width() < width) => {
                line.extend([" ", word]);
            }
            _ => lines.push([indent, word].concat()),
        }
    }
    lines.join("\n") + "\n"
}

impl Grid {
    fn new(head: &[&str], rows: Vec<Vec<String>>) -> Self {
        let cells = |row: Vec<String>| {
            row.iter().take(head.len()).map(|cell| printable(cell).into_owned()).collect()
        };
        let first = head.iter().map(|name| (*name).to_owned()).collect();
        Self(std::iter::once(first).chain(rows).map(cells).collect())
    }

    fn widths(&self) -> Vec<usize> {
        let widest = |column: usize| self.0.iter().map(|row| row[column].width()).max();
        (0..self.0[0].len()).filter_map(widest).collect()
    }

    fn fits(&self, width: Option<usize>) -> bool {
        width.is_none_or(|width| total(&self.widths(), usize::MAX) <= width)
    }

    fn remove(&mut self, column: usize) -> Vec<String> {
        self.0.iter_mut().map(|row| row.remove(column)).collect()
    }

    /// `notes` has a text for each row, or is empty. They go below the rows of the last block.
    fn render(&self, notes: &[String], width: Option<usize>) -> String {
        let (widths, mut blocks, mut start) = (self.widths(), Vec::new(), 0);
        let room = width.unwrap_or(usize::MAX);
        while start < widths.len() {
            let fits = |end: &usize| total(&widths[start..*end], NARROWEST) <= room;
            let end = (start + 1..=widths.len()).take_while(fits).last().unwrap_or(start + 1);
            let widths_here = &widths[start..end];
            let most = match width {
                Some(_) => (NARROWEST..=room).rfind(|most| total(widths_here, *most) <= room),
                None => Some(WIDEST),
            };
            let (most, mut text) = (most.unwrap_or(NARROWEST), String::new());
            for (number, row) in self.0.iter().enumerate() {
                for (cell, column) in row[start..end].iter().zip(widths_here) {
                    let cell = if width.is_some() { shortened(cell, most) } else { cell.clone() };
                    let padding = most.min(*column).saturating_sub(cell.width()) + GAP;
                    text.extend(cell.chars().chain(std::iter::repeat_n(' ', padding)));
                }
                text.truncate(text.trim_end_matches(' ').len());
                text.push('\n');
                let note = notes.get(number).filter(|note| end == widths.len() && !note.is_empty());
                text.extend(note.map(|note| paragraph(note, "    ", width)));
            }
            blocks.push(text);
            start = end;
        }
        blocks.join("\n")
    }
}

/// The width of a row if no column is wider than `most`.
fn total(widths: &[usize], most: usize) -> usize {
    widths.iter().map(|width| most.min(*width) + GAP).sum::<usize>().saturating_sub(GAP)
}

/// Keeps more of the end than of the start, since a path ends in its file's name.
fn shortened(text: &str, most: usize) -> String {
    if text.width() <= most {
        return text.to_owned();
    }
    let within = |mut room: usize| {
        move |char: &char| {
            room.checked_sub(char.width().unwrap_or(0)).map(|left| room = left).is_some()
        }
    };
    let start = text.chars().take_while(within(most / 4));
    let end: Vec<char> = text.chars().rev().take_while(within(most - most / 4 - 1)).collect();
    start.chain(['…']).chain(end.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_any_width_and_loses_no_column() {
        let head = ["first", "second", "third", "fourth", "fifth"];
        let row = ["a".repeat(200), "漢".repeat(40), "c".into(), "d".repeat(30), "e".repeat(9)];
        for width in NARROWEST..150 {
            let text = report(&head, vec![row.to_vec()], Some(width));
            assert!(text.lines().all(|line| line.width() <= width), "{width}\n{text}");
            assert!(head.iter().all(|name| text.contains(name)) && text.contains(&row[4]));
        }
        assert!(report(&head, vec![row.to_vec()], None).contains(&row[0]));
    }
}
