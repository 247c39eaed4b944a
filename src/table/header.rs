//! The header of a table: the names that its rows give, and rows that repeat it.

/// The rows of a header as the file has them, with their cells trimmed.
#[derive(Clone, Debug, Default)]
pub struct Header {
    rows: Vec<Vec<String>>,
}

impl Header {
    pub fn push<'a>(&mut self, cells: impl Iterator<Item = &'a str>) {
        self.rows.push(cells.map(|cell| cell.trim().to_owned()).collect());
    }

    pub fn height(&self) -> usize {
        self.rows.len()
    }

    pub fn width(&self) -> usize {
        self.rows.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// Drops the cells past `width`.
    pub fn truncate(&mut self, width: usize) {
        self.rows.iter_mut().for_each(|row| row.truncate(width));
    }

    /// Joins the cells of each column with a space. An empty cell of an upper row repeats the one
    /// to its left, since that is how a merged cell is saved.
    pub fn names(&self) -> Vec<String> {
        let mut parts = vec![Vec::new(); self.width()];
        for (index, row) in self.rows.iter().enumerate() {
            let mut cell = "";
            for (column, parts) in parts.iter_mut().enumerate() {
                let own = row.get(column).map_or("", String::as_str);
                if !own.is_empty() || index + 1 == self.rows.len() {
                    cell = own;
                }
                parts.extend(Some(cell).filter(|cell| !cell.is_empty()));
            }
        }
        parts.iter().map(|parts| parts.join(" ")).collect()
    }

    /// Whether a row says the same as one of the header's. `cell` gives the row's cells by index.
    #[inline]
    pub fn is_repeated_by<'a>(&self, cell: impl Fn(usize) -> &'a str) -> bool {
        let is_same = |(index, name): (usize, &String)| is_name(cell(index), name);
        self.rows.iter().any(|row| row.iter().enumerate().all(is_same))
    }
}

#[inline]
fn is_name(cell: &str, name: &str) -> bool {
    // This runs for every row, and the first byte settles it for nearly all of them.
    match cell.as_bytes().first() {
        // Where files were joined, a byte order mark stands before the name and its quotes.
        Some(0xef) => cell.trim_start_matches('\u{feff}').trim_matches('"').trim() == name,
        Some(b' ' | b'\t') => cell.trim() == name,
        first => first == name.as_bytes().first() && cell.trim_end() == name,
    }
}

/// The note for the result table.
pub fn note_on_repeats(count: u64) -> Option<String> {
    match count {
        0 => None,
        1 => Some("skipped 1 row that repeats the header".to_owned()),
        count => Some(format!("skipped {count} rows that repeat the header")),
    }
}
