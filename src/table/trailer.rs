//! The line that `ends-at` finds below a table, and the counts and sums that it states.

use regex::bytes::Regex;

use crate::fault::{Code, Fault};

/// Each named group of the pattern, with the text that it finds in the line.
pub fn control_totals(pattern: &Regex, line: &[u8]) -> Vec<(String, String)> {
    let groups = pattern.captures(line);
    let total = |name: &str| {
        let text = String::from_utf8_lossy(groups.as_ref()?.name(name)?.as_bytes());
        Some((name.to_owned(), text.into_owned()))
    };
    pattern.capture_names().flatten().filter_map(total).collect()
}

pub fn missing() -> Fault {
    Fault::truncated("the file ends without the line that `ends-at` asks for")
}

pub fn followed_by_row() -> Fault {
    let remedy = "correct `ends-at`, so that it finds only the line below the last row";
    Fault::new(Code::BadData, "a row follows the line that `ends-at` has found", remedy)
}
