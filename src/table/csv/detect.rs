//! Chooses the dialect of a file from its first records, or says which key would settle it.

use super::{
    dialect::Dialect,
    options::Options,
    sample::{Fit, Sample},
};
use crate::{
    fault::{Code, Fault, Result},
    table::{
        outline::{bit, has_names_above},
        titles::Doubt,
    },
};

const USUAL: [&str; 4] = [",", ";", "\t", "|"];
/// Separators that seldom stand in text. One is taken if it splits the header and the rows alike.
const RARE: [&str; 8] = ["#", "^", "~", "¦", "§", "þ", "\x01", "\x1f"];
/// Separators that often stand in text. A file that they split evenly is refused.
const AMBIGUOUS: [&str; 9] = [":", " ", "!", "$", "*", "=", "&", "@", "%"];

/// The start of a file, and what the rule says about it.
struct Detector<'a> {
    options: &'a Options,
    text: &'a str,
    /// Whether the text is the whole file.
    last: bool,
}

/// `given` has what the rule and a `sep=` line say. In the result, the separator is empty for a
/// table of one column.
pub fn sample(options: &Options, given: &Dialect, text: &str, last: bool) -> Result<Sample> {
    let detector = Detector { options, text, last };
    let sample = detector.with_best_quoting(given)?;
    match sample.titles.doubt {
        Some(Doubt::OneColumn) if !given.separator.is_empty() => {}
        Some(Doubt::OneColumn) => {
            let cause = format!(
                "cannot tell whether this is one column, or a title above columns separated by {:?}",
                sample.dialect.separator
            );
            let remedy = "set `column-separator` for several columns, or `skip-lines = 0` for one";
            return Err(Fault::new(Code::BadData, cause, remedy));
        }
        Some(doubt) => return Err(doubt.fault()),
        None => {}
    }
    if sample.dialect.separator.is_empty() {
        detector.check_one_column(&sample.dialect)?;
    }
    Ok(sample)
}

impl Detector<'_> {
    fn read(&self, dialect: &Dialect, separator: &str) -> Sample {
        let dialect = Dialect { separator: separator.to_owned(), ..dialect.clone() };
        Sample::read(self.options, dialect, self.text, self.last)
    }

    /// A sample for each of the separators that splits the text into columns.
    fn tables(&self, dialect: &Dialect, separators: &[&str]) -> Vec<Sample> {
        let may_separate =
            |mark: &&&str| dialect.allows_separator(mark) && self.text.contains(**mark);
        let samples = separators.iter().filter(may_separate).map(|mark| self.read(dialect, mark));
        samples.filter(|sample| sample.has_columns(self.options)).collect()
    }

    /// Takes backslash escapes or single quotes only if they make a better table.
    fn with_best_quoting(&self, given: &Dialect) -> Result<Sample> {
        let fit = |sample: &Result<Sample>| sample.as_ref().map_or(Fit::Broken, Sample::fit);
        let is_one_column = |sample: &Result<Sample>| sample.as_ref().is_ok_and(|s| s.width() < 2);
        let is_free = |mark: &str| self.text.contains(mark) && !given.separator.contains(mark);
        let escapes = self.options.detects_escape && is_free("\\");
        let single_quotes = self.options.detects_quote && is_free("'");
        let escaped = |dialect: &Dialect| Dialect { escape: "\\".into(), ..dialect.clone() };
        let single = Dialect { quote: "'".into(), ..given.clone() };

        let mut best = self.with_best_separator(given);
        let has_quoted_header = best.as_ref().is_ok_and(has_single_quoted_header);
        for (dialect, is_possible) in [
            (escaped(given), escapes),
            (single.clone(), single_quotes),
            (escaped(&single), escapes && single_quotes),
        ] {
            let has_double_quote = best.as_ref().is_ok_and(|best| best.dialect.quote != "'");
            let wins_tie = has_quoted_header && has_double_quote && dialect.quote == "'";
            if !is_possible || fit(&best) == Fit::Even && !wins_tie {
                continue;
            }
            let other = self.with_best_separator(&dialect);
            let is_better = fit(&other) > fit(&best) || wins_tie && fit(&other) == fit(&best);
            if is_better && (is_one_column(&best) || !is_one_column(&other)) {
                best = other;
            }
        }
        let best = best?;
        let is_text = |(at, _): (usize, &str)| {
            let before = || self.text[..at].bytes().rev().take_while(|byte| *byte == b'\\').count();
            self.text[at + 1..].starts_with(char::is_alphanumeric) && before().is_multiple_of(2)
        };
        if escapes && !best.dialect.escape.is_empty() && self.text.match_indices('\\').any(is_text)
        {
            let cause = "some backslashes look like escapes, and others, before a letter or digit, like text";
            let remedy = "set `escape-character` to '\\' to drop them all, or to \"\" to keep them";
            return Err(Fault::new(Code::BadData, cause, remedy));
        }
        if single_quotes && best.dialect.quote != "'" && has_single_quoted_values(&best) {
            let cause = "cannot tell whether the `'` around values are quotes or text";
            let remedy = "set `quote-character` to \"'\" for quotes, or to '\"' for text";
            // A file that uses double quotes has no other kind.
            if !self.text.contains(&format!("{}\"", best.dialect.separator)) {
                return Err(Fault::new(Code::BadData, cause, remedy));
            }
        }
        Ok(best)
    }

    fn with_best_separator(&self, dialect: &Dialect) -> Result<Sample> {
        if !dialect.separator.is_empty() {
            return Ok(self.read(dialect, &dialect.separator));
        }
        let usual = self.choose(self.tables(dialect, &USUAL));
        // A usual separator that stands in the first line, and makes a table of the rest, is right.
        let is_clear = |best: &Sample| best.titles.count == 0 && best.fit() > Fit::Broken;
        if !matches!(&usual, Ok(Some(best)) if is_clear(best)) {
            let comes_first = |rare: &Sample| match &usual {
                Ok(Some(best)) => {
                    rare.titles.count < best.titles.count || best.fit() == Fit::Broken
                }
                _ => true,
            };
            let mut rare = self.tables(dialect, &RARE);
            rare.retain(|rare| is_regular(rare) && self.has_names_for(rare) && comes_first(rare));
            if let Some(rare) = self.choose(rare)? {
                return Ok(rare);
            }
        }
        Ok(usual?.unwrap_or_else(|| self.read(dialect, "")))
    }

    /// The sample with the fewest titles wins, and then the one with the fewest uneven rows.
    fn choose(&self, mut samples: Vec<Sample>) -> Result<Option<Sample>> {
        let rank = |sample: &Sample| {
            // A title with a comma in it is no header if the real header has none.
            let is_outdone = samples.iter().any(|rival| sample.overlooks_header_of(rival));
            (sample.is_sparse() || is_outdone, sample.titles.count, sample.misfits(self.options))
        };
        let mut ranked: Vec<_> = samples.iter().map(rank).zip(0usize..).collect();
        ranked.sort_unstable();
        match ranked[..] {
            [(rank, first), (next, second), ..] if rank == next => {
                let cause = format!(
                    "cannot tell whether {:?} or {:?} separates the columns",
                    samples[first].dialect.separator, samples[second].dialect.separator
                );
                Err(Fault::new(Code::BadData, cause, "set `column-separator`"))
            }
            [(_, first), ..] => Ok(Some(samples.swap_remove(first))),
            [] => Ok(None),
        }
    }

    /// Whether the header, or `headers`, has a name for each of the sample's columns.
    fn has_names_for(&self, sample: &Sample) -> bool {
        let layout = &self.options.layout;
        layout.header_rows > 0 || layout.names.as_ref().is_some_and(|n| n.len() == sample.width())
    }

    /// Refuses to read a file as one column if some other character splits it like a table.
    fn check_one_column(&self, dialect: &Dialect) -> Result<()> {
        let is_suspect = |sample: &Sample| {
            let (separator, width) = (sample.dialect.separator.as_str(), sample.width());
            let is_numeric = sample.rows().iter().all(|row| row.is_numeric);
            if self.options.layout.header_rows == 0 {
                let is_rare = RARE.contains(&separator) && (width > 2 || is_numeric);
                return self.has_names_for(sample) || is_rare || separator == " " && is_numeric;
            }
            let has_contrast = has_names_above(&sample.table()[0], sample.rows());
            separator == ":" || is_numeric || width > 3 || width == 3 && has_contrast
        };
        let mut samples = self.tables(dialect, &[&RARE[..], &AMBIGUOUS[..]].concat());
        samples.retain(|sample| is_regular(sample) && is_suspect(sample));
        let Some(sample) = samples.first() else { return Ok(()) };
        let cause = format!(
            "cannot tell whether this is one column, or several separated by {:?}",
            sample.dialect.separator
        );
        let remedy = "set `column-separator` to that, or for one column to a text that no line has";
        Err(Fault::new(Code::BadData, cause, remedy))
    }
}

/// Whether the first line has several values, and nearly all rows have as many.
fn is_regular(sample: &Sample) -> bool {
    let [first, rows @ ..] = sample.table() else { return false };
    let is_header = sample.titles.count == 0 || has_names_above(first, rows);
    let is_even = !rows.is_empty() && 4 * sample.uneven_rows() <= rows.len();
    first.filled > 1 && is_header && is_even && sample.titles.doubt.is_none()
}

fn has_single_quoted_header(sample: &Sample) -> bool {
    let quoted = sample.single_quoted.get(sample.titles.count).map_or(0, |all| all.count_ones());
    sample.table().first().is_some_and(|header| quoted > 0 && quoted as usize == header.filled)
}

/// Whether some column has three values in single quotes, or has them in most of its rows.
fn has_single_quoted_values(sample: &Sample) -> bool {
    let lines = &sample.single_quoted[sample.titles.count..];
    (0..sample.width().min(128)).any(|column| {
        let quoted = lines.iter().filter(|cells| **cells & bit(column) != 0).count();
        quoted >= 3 || quoted > 0 && 2 * quoted > sample.rows().len()
    })
}
