//! Notices a row of totals or small print at the end of a table, which must not pass for rows.

use super::excerpt;
use crate::fault::{Code, Fault};

const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "sum",
    "grand total",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "totaal",
    "totale",
    "total général",
    "total general",
];

/// Is shown the lines of a table in order, and knows whether those so far end in a footer.
#[derive(Default)]
pub struct Footer {
    follows_gap: bool,
    found: Option<Found>,
}

struct Found {
    line: u64,
    first_cell: String,
    count: usize,
}

impl Footer {
    pub fn see_empty_line(&mut self) {
        self.follows_gap = true;
    }

    /// `first_cell` is the first that is not empty. `is_lone` says that the row has text only in
    /// the first of the table's several columns.
    pub fn see_row(&mut self, line: u64, first_cell: &str, is_lone: bool) {
        if !is_lone {
            *self = Self::default();
        }
        if let Some(found) = &mut self.found {
            found.count += 1;
        } else if self.follows_gap || is_total(first_cell) {
            self.found = Some(Found { line, first_cell: excerpt(first_cell), count: 1 });
        }
    }

    /// The line on which the footer begins, and the fault to report there.
    pub fn found(&self) -> Option<(u64, Fault)> {
        let Found { line, first_cell, count } = self.found.as_ref()?;
        let cause = format!("`{first_cell}` looks like a total or a note below the table");
        let remedy =
            format!("set `skip-last-lines` to {count} to leave it out, or to 0 to keep it");
        Some((*line, Fault::new(Code::BadData, cause, remedy)))
    }
}

fn is_total(cell: &str) -> bool {
    let word = cell.trim().trim_end_matches([':', ' ']);
    TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word))
}
