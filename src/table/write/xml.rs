//! XML 1.0: an element for each record, and in it one for each value.

use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::{Capacity, Encoder, RowWriter, unwritable};
use crate::{
    fault::Result,
    table::{Columns, Kind, Row, columns::distinct},
};

pub const ROOT: &str = "table";
pub const RECORD: &str = "row";
const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

/// Letters that every edition of XML 1.0 allows in names. The fifth allows many more, but expat
/// and Xerces keep to the fourth.
#[rustfmt::skip]
const LETTERS: &[(u32, u32)] = &[
    (0x41, 0x5a), (0x5f, 0x5f), (0x61, 0x7a), (0xc0, 0xd6), (0xd8, 0xf6), (0xf8, 0x131),
    (0x134, 0x13e), (0x141, 0x148), (0x14a, 0x17e), (0x180, 0x1c3), (0x1cd, 0x1f0), (0x386, 0x386),
    (0x388, 0x38a), (0x38c, 0x38c), (0x38e, 0x3a1), (0x3a3, 0x3ce), (0x401, 0x40c), (0x40e, 0x44f),
    (0x451, 0x45c), (0x45e, 0x481), (0x490, 0x4c4), (0x531, 0x556), (0x561, 0x586), (0x5d0, 0x5ea),
    (0x621, 0x63a), (0x641, 0x64a), (0x671, 0x6b7), (0x6c0, 0x6ce), (0x905, 0x939), (0xe01, 0xe2e),
    (0xe40, 0xe45), (0x10d0, 0x10f6), (0x1e00, 0x1e9b), (0x1ea0, 0x1ef9), (0x3041, 0x3094),
    (0x30a1, 0x30fa), (0x4e00, 0x9fa5), (0xac00, 0xd7a3),
];

/// What else they allow after the first character.
#[rustfmt::skip]
const MARKS: &[(u32, u32)] = &[
    (0x2d, 0x2e), (0x30, 0x39), (0x300, 0x345), (0x901, 0x903), (0x93e, 0x94d), (0xe30, 0xe3a),
    (0xe46, 0xe4e), (0x3005, 0x3005), (0x30fc, 0x30fe),
];

struct Elements {
    names: Vec<String>,
    before: String,
    after: String,
}

pub(super) fn encoder(root: &str, record: &str, single: bool, columns: Arc<Columns>) -> Encoder {
    let tag = |open: &str, name: &str, after: &str| match name {
        "" => String::new(),
        _ => format!("{open}{name}>{after}"),
    };
    let elements = Elements {
        names: distinct(columns.names().iter().map(|name| element_name(name)).collect()),
        before: tag("<", record, ""),
        after: tag("</", record, "") + "\n",
    };
    Encoder {
        opening: format!("{DECLARATION}{}", tag("<", root, "\n")).into_bytes(),
        closing: tag("</", root, "\n").into_bytes(),
        capacity: if single { Capacity::One } else { Capacity::Any },
        ..Encoder::new(columns, elements)
    }
}

impl RowWriter for Elements {
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64> {
        out.extend_from_slice(self.before.as_bytes());
        for (column, (name, field)) in self.names.iter().zip(&row.record.fields).enumerate() {
            if field.kind == Kind::Absent {
                continue;
            }
            out.push(b'<');
            out.extend_from_slice(name.as_bytes());
            if field.is_empty() {
                out.push(b'/');
            } else {
                out.push(b'>');
                push_text(row.value(field), columns, column, out)?;
                out.extend_from_slice(b"</");
                out.extend_from_slice(name.as_bytes());
            }
            out.push(b'>');
        }
        out.extend_from_slice(self.after.as_bytes());
        Ok(0)
    }
}

/// The nearest name that an element can have.
pub fn element_name(name: &str) -> String {
    let among = |ranges: &[(u32, u32)], char: char| {
        ranges.iter().any(|(first, last)| (*first..=*last).contains(&u32::from(char)))
    };
    let valid = |char| if among(LETTERS, char) || among(MARKS, char) { char } else { '_' };
    let name: String = name.nfc().map(valid).collect();
    if name.starts_with(|char| among(LETTERS, char)) { name } else { format!("_{name}") }
}

/// Whether XML cannot hold the character, not even as a reference.
pub fn is_forbidden(char: char) -> bool {
    matches!(char, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

/// Appends the value of a column as character data.
fn push_text(text: &str, columns: &Columns, column: usize, out: &mut Vec<u8>) -> Result<()> {
    let bytes = text.as_bytes();
    let mut start = 0;
    for (at, byte) in bytes.iter().enumerate() {
        let reference: &[u8] = match byte {
            b'&' => b"&amp;",
            b'<' => b"&lt;",
            b'>' => b"&gt;",
            // A parser would turn a bare CR into LF.
            b'\r' => b"&#13;",
            // U+FFFE and U+FFFF begin with 0xEF.
            0..0x20 | 0xef => match text[at..].chars().next().filter(|char| is_forbidden(*char)) {
                Some(char) => {
                    let remedy = "correct the value, or choose another `format`";
                    return Err(unwritable(char, &columns.shown(column), "XML", remedy));
                }
                None => continue,
            },
            _ => continue,
        };
        out.extend_from_slice(&bytes[start..at]);
        out.extend_from_slice(reference);
        start = at + 1;
    }
    out.extend_from_slice(&bytes[start..]);
    Ok(())
}
