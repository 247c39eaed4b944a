//! The keys that say where a table lies in a CSV file or a sheet, and what names its columns.

use crate::setting::AutoOr;

#[derive(Clone, Debug)]
pub struct Layout {
    /// They replace those of the header.
    pub names: Option<Vec<String>>,
    /// 0 if the file has no header.
    pub header_rows: usize,
    pub skip_empty_lines: bool,
    pub skip_lines: AutoOr,
    /// `None` if the key is not set. What looks like a footer then fails the run.
    pub skip_last_lines: Option<usize>,
    /// `extra-columns = "fail"` or `"ignore"`. `None` if the key is not set.
    pub refuses_extra: Option<bool>,
}

impl Layout {
    /// How many values a row may have, given the number of columns and the width of the file's
    /// first record. `headers` may name fewer columns than the file has, and so pick the first.
    pub fn most_values(&self, columns: usize, first_record: usize) -> usize {
        match self.refuses_extra {
            Some(true) => columns,
            Some(false) => usize::MAX,
            None => columns.max(first_record),
        }
    }

    pub fn refuses_footer(&self) -> bool {
        self.header_rows > 0 && self.skip_last_lines.is_none()
    }

    pub fn lines_held_back(&self) -> usize {
        self.skip_last_lines.unwrap_or(0)
    }
}
