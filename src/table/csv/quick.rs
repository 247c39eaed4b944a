//! A shortcut for the usual record: a separator of one byte, `"` or no quotes, ordinary line ends.
//! It looks at 64 bytes at a time, and leaves whatever is unusual or wrong to the full parser.

use memchr::memchr2;

use super::dialect::{Dialect, MOST_VALUES};
use crate::table::{Field, Kind, Record};

const BLOCK: usize = 64;

/// Where a record ends.
pub struct End {
    /// The offset behind it.
    pub offset: usize,
    /// Whether it is known to hold exactly one line end, which spares counting them.
    pub is_one_line: bool,
}

/// The separator, if the shortcut can read this dialect.
pub fn separator(dialect: &Dialect) -> Option<u8> {
    let is_usual = matches!(dialect.quote.as_str(), "" | "\"")
        && dialect.line_end.0.is_none()
        && dialect.escape.is_empty()
        && !(dialect.has_loose_quotes || dialect.trim_start || dialect.trim_end);
    match dialect.separator.as_bytes() {
        [separator] if is_usual => Some(*separator),
        _ => None,
    }
}

/// Reads the record at `start`, or gives `None` to decline.
#[inline]
pub fn record(
    dialect: &Dialect,
    separator: u8,
    text: &str,
    start: usize,
    record: &mut Record,
) -> Option<End> {
    if dialect.is_comment(text, start) {
        return None;
    }
    record.clear();
    record.separator = separator;
    let bytes = text.as_bytes();
    let (mut block, mut start, mut kind) = (start, start, Kind::Bare);
    let mut is_one_line = true;
    'blocks: while record.fields.len() + BLOCK < MOST_VALUES {
        let mut marks = marks(bytes.get(block..)?.first_chunk()?, separator);
        while marks != 0 {
            let at = block + marks.trailing_zeros() as usize;
            marks &= marks - 1;
            match bytes[at] {
                byte if byte == separator => {
                    record.fields.push(Field { start, end: at, kind });
                    (start, kind) = (at + 1, Kind::Bare);
                }
                b'\n' | b'\r' => {
                    record.fields.push(Field { start, end: at, kind });
                    return behind_line_end(bytes, at).map(|offset| End { offset, is_one_line });
                }
                b'"' if at == start && !dialect.quote.is_empty() => {
                    let (field, closed) = dialect.quoted(text, at, record)?;
                    record.fields.push(field);
                    is_one_line &= memchr2(b'\n', b'\r', &bytes[at..closed]).is_none();
                    if *bytes.get(closed)? != separator {
                        return behind_line_end(bytes, closed)
                            .map(|offset| End { offset, is_one_line });
                    }
                    (block, start) = (closed + 1, closed + 1);
                    continue 'blocks;
                }
                // The quote may open a value behind blanks.
                b'"' if matches!(bytes[start], b' ' | b'\t') => return None,
                _ => kind = Kind::Source,
            }
        }
        block += BLOCK;
    }
    None
}

#[inline]
fn behind_line_end(bytes: &[u8], at: usize) -> Option<usize> {
    match bytes[at..] {
        [b'\r', b'\n', ..] => Some(at + 2),
        [b'\n', ..] | [b'\r', _, ..] => Some(at + 1),
        _ => None,
    }
}

/// A bit for each byte that a bare value cannot hold: the separator, `"`, `\` and those below 0x20.
#[cfg(target_arch = "x86_64")]
#[inline]
fn marks(block: &[u8; BLOCK], separator: u8) -> u64 {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128,
        _mm_set1_epi8,
    };
    let lane = |lane: &[u8; 16]| {
        // SAFETY: every x86-64 processor has SSE2, and the load reads the 16 bytes of `lane`.
        unsafe {
            let bytes = _mm_loadu_si128(lane.as_ptr().cast());
            let is = |byte: u8| _mm_cmpeq_epi8(bytes, _mm_set1_epi8(byte as i8));
            let control = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1f)));
            let escaped = _mm_or_si128(_mm_or_si128(is(b'"'), is(b'\\')), control);
            _mm_movemask_epi8(_mm_or_si128(is(separator), escaped)) as u16
        }
    };
    block.as_chunks().0.iter().rfold(0, |marks, bytes| marks << 16 | u64::from(lane(bytes)))
}

#[cfg(not(target_arch = "x86_64"))]
use portable_marks as marks;

/// Written so that the compiler compares whole vectors. The product gathers one bit of each byte.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline]
fn portable_marks(block: &[u8; BLOCK], separator: u8) -> u64 {
    let flags = block.map(|b| u8::from((b == separator) | (b == b'"') | (b == b'\\') | (b < 0x20)));
    let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080);
    flags.as_chunks().0.iter().rfold(0, |marks, flags| marks << 8 | gather(flags) >> 56)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_marks_the_same_bytes() {
        for first in 0..=255u8 {
            let block = std::array::from_fn(|index| first.wrapping_add(index as u8));
            assert_eq!(marks(&block, b';'), portable_marks(&block, b';'));
        }
    }
}
