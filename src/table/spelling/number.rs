//! Numbers with signs, brackets and groups of digits.

use super::{DecimalMark, Reason, Spelling};
use crate::table::Decimal;

const NO_NUMBER: Reason = "is not a number";
pub const TOO_LONG: Reason = "has more than 38 digits";
const MINUS: [char; 2] = ['-', '\u{2212}'];
/// Beside the point or the comma: spaces of any width, and apostrophes.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

/// The parts of a number that is well formed.
pub struct Number<'a> {
    is_negative: bool,
    /// With its group marks.
    whole: &'a str,
    fraction: &'a str,
    /// With its sign. Empty if there is none.
    exponent: &'a str,
}

impl<'a> Number<'a> {
    pub fn split(text: &'a str, spelling: &Spelling) -> Result<Self, Reason> {
        let (is_negative, unsigned) = sign(text);
        let unsigned = spelling.stripped(unsigned.trim());
        let (digits, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((digits, exponent)) if exponent.parse::<i32>().is_ok() => (digits, exponent),
            _ => (unsigned, ""),
        };
        let is_part = |char: char| {
            char.is_ascii_digit() || ".,".contains(char) || GROUP_MARKS.contains(&char)
        };
        if !digits.contains(|char: char| char.is_ascii_digit()) {
            return Err(NO_NUMBER);
        }
        if !digits.chars().all(is_part) {
            return Err("is not a number (`strip` takes off a unit or a currency)");
        }
        let (mark, other, other_mark) = match spelling.decimal_mark {
            Some(DecimalMark::Comma) => {
                (',', '.', "is not a number with `,` as its `decimal-mark`")
            }
            Some(DecimalMark::Point) => {
                ('.', ',', "is not a number with `.` as its `decimal-mark`")
            }
            None => (
                '.',
                ',',
                "is not a number (if `,` stands before the fraction, set `decimal-mark = \",\"`)",
            ),
        };
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        if !is_digits(fraction) || !is_grouped_well(whole) {
            return Err(if digits.contains(['.', ',']) {
                other_mark
            } else {
                "has a group of digits of the wrong length"
            });
        }
        if spelling.decimal_mark.is_none() && whole == digits && whole.matches(other).count() == 1 {
            return Err("can be read in two ways (set `decimal-mark` to \".\" or \",\")");
        }
        Ok(Self { is_negative, whole, fraction, exponent })
    }

    pub fn decimal(&self) -> Result<Decimal, Reason> {
        if !self.exponent.is_empty() {
            return Err(
                "has an exponent, so a spreadsheet may have cut its digits (only a `float` takes it)",
            );
        }
        let digits = self.whole.bytes().chain(self.fraction.bytes());
        Decimal::of_digits(self.is_negative, digits, self.fraction.len()).ok_or(TOO_LONG)
    }

    pub fn float(&self) -> Result<f64, Reason> {
        // The buffer holds the largest float, written out in full.
        let exponent = if self.exponent.is_empty() { "0" } else { self.exponent };
        let whole = self.whole.bytes().filter(u8::is_ascii_digit);
        let plain =
            whole.chain([b'.']).chain(self.fraction.bytes()).chain([b'e']).chain(exponent.bytes());
        let (mut buffer, mut length) = ([0; 400], 0);
        for byte in plain {
            *buffer.get_mut(length).ok_or("has too many digits")? = byte;
            length += 1;
        }
        let size: f64 = str::from_utf8(&buffer[..length])
            .ok()
            .and_then(|text| text.parse().ok())
            .ok_or(NO_NUMBER)?;
        match size.is_finite() {
            true => Ok(if self.is_negative { -size } else { size }),
            false => Err("is too large for a `float`"),
        }
    }
}

/// Whether the number is negative, and the text without its one sign.
fn sign(text: &str) -> (bool, &str) {
    let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
    match text.strip_prefix(MINUS).or(text.strip_suffix(MINUS)).or_else(in_brackets) {
        Some(unsigned) => (true, unsigned),
        None => (false, text.strip_prefix('+').or(text.strip_suffix('+')).unwrap_or(text)),
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Groups have one mark, and three digits each: `1,234,567`. In India all but the last have two:
/// `12,34,567`.
fn is_grouped_well(whole: &str) -> bool {
    let Some(mark) = whole.chars().find(|char| !char.is_ascii_digit()) else { return true };
    let mut groups = whole.split(mark);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let have_length = |length: usize| {
        (1..=length).contains(&first.len()) && groups.clone().all(|group| group.len() == length)
    };
    whole.split(mark).all(is_digits)
        && !first.starts_with('0')
        && last.len() == 3
        && (have_length(3) || have_length(2))
}
