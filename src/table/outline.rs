//! The shape of a line: which of its cells hold text, numbers or dates.

/// One bit for each of the first 128 cells of a line.
pub type Cells = u128;

/// Names are compared with this many of the rows below them.
const COMPARED: usize = 20;

/// A line of a CSV file, or a row of a sheet, that is not empty. It keeps what tells a title or a
/// header from a row, and none of the text.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// The number of cells, empty ones included.
    pub width: usize,
    /// The number of cells up to the last one that is not empty.
    pub used: usize,
    /// The number of cells that are not empty.
    pub filled: usize,
    /// A hash of the first cell.
    pub first_cell: u64,
    pub text: Cells,
    pub numbers: Cells,
    /// Dates, times and years. Unlike other numbers, these often name columns.
    pub dates: Cells,
    /// Whether an empty line lies directly above it.
    pub follows_gap: bool,
    /// Whether only its first cell has text.
    pub is_lone: bool,
    /// Whether it holds nothing but plain numbers.
    pub is_numeric: bool,
    /// Whether it begins with `#`.
    pub is_comment: bool,
    /// Whether its first cell ends in a colon, as in `Account:`.
    pub is_label: bool,
    /// Whether a space follows a separator or the opening `#`, as in a sentence.
    pub is_prose: bool,
}

impl Line {
    pub fn new<'a>(cells: impl Iterator<Item = &'a str>, follows_gap: bool) -> Self {
        let mut line = Self { follows_gap, is_numeric: true, ..Self::default() };
        for (index, cell) in cells.map(str::trim).enumerate() {
            line.width += 1;
            line.is_numeric &= cell.bytes().all(|byte| b"0123456789+-.".contains(&byte));
            if index == 0 {
                line.is_numeric &= !cell.is_empty();
                line.is_comment = cell.starts_with('#');
                line.is_prose = cell.starts_with("# ");
                line.first_cell = xxhash_rust::xxh3::xxh3_64(cell.as_bytes());
                line.is_label = cell.ends_with(':');
            }
            if !cell.is_empty() {
                line.filled += 1;
                line.used = index + 1;
                *line.cells_like(cell) |= bit(index);
            }
        }
        line.is_lone = line.used <= 1;
        line
    }

    /// The set that a cell with this text belongs to.
    fn cells_like(&mut self, cell: &str) -> &mut Cells {
        let digits = cell.trim_matches(|char| "+-−()%$€£ ".contains(char));
        let is_value = digits.contains(|char: char| char.is_ascii_digit())
            && digits.chars().all(|char| char.is_ascii_digit() || ".,'-/:+ TZ".contains(char))
            && !digits.starts_with(['T', 'Z']);
        let is_year = cell.parse().is_ok_and(|year: u16| (1900..=2100).contains(&year));
        if !is_value {
            &mut self.text
        } else if is_year || digits.contains(['-', '/', ':']) || digits.matches('.').count() == 2 {
            &mut self.dates
        } else {
            &mut self.numbers
        }
    }

    pub fn has_values(&self) -> bool {
        self.numbers | self.dates != 0
    }

    /// Whether both have numbers and dates in the same cells.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.numbers, self.dates) == (other.numbers, other.dates)
    }
}

/// The bit of a cell; none for a cell past the 128th.
pub fn bit(index: usize) -> Cells {
    if index < Cells::BITS as usize { 1 << index } else { 0 }
}

/// The columns in which any of the first rows has a cell of one kind.
fn columns(rows: &[Line], kind: impl Fn(&Line) -> Cells) -> Cells {
    rows.iter().take(COMPARED).fold(0, |columns, row| columns | kind(row))
}

/// Whether the line has a name above a column that holds only numbers or dates.
pub fn has_names_above(line: &Line, rows: &[Line]) -> bool {
    let values = columns(rows, |row| row.numbers | row.dates);
    line.text & values & !columns(rows, |row| row.text) != 0
}

/// Whether the line has a number above numbers or a date above dates, and no name above either.
pub fn looks_like(line: &Line, rows: &[Line]) -> bool {
    let numbers = line.numbers & columns(rows, |row| row.numbers);
    let dates = line.dates & columns(rows, |row| row.dates);
    numbers | dates != 0 && !has_names_above(line, rows)
}

/// Whether most rows have no separator in them.
pub fn is_sparse(rows: &[Line]) -> bool {
    2 * rows.iter().filter(|row| row.width > 1).count() < rows.len()
}

/// Of two middle values it gives the larger, and 0 for no lines.
pub fn median(lines: &[Line], measure: impl Fn(&Line) -> usize) -> usize {
    let mut values: Vec<_> = lines.iter().map(measure).collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}
