//! Paths as text and back, without loss, for the journal.
//!
//! A byte that is not UTF-8 becomes a private-use character, U+10FE00 plus its value. A real
//! character of that block is spelled byte by byte in the same way.

use std::{
    borrow::Cow,
    ffi::OsString,
    ops::RangeInclusive,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, Serializer};

const ESCAPES: RangeInclusive<char> = '\u{10fe00}'..='\u{10feff}';

pub fn of(path: &Path) -> Cow<'_, str> {
    if let Some(text) = path.to_str().filter(|text| !text.as_bytes().contains(&0xf4)) {
        return text.into();
    }
    let escape = |byte: u8| char::from_u32(u32::from(*ESCAPES.start()) + u32::from(byte));
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for char in chunk.valid().chars() {
            match ESCAPES.contains(&char) {
                true => text.extend(char.to_string().bytes().filter_map(escape)),
                false => text.push(char),
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(escape));
    }
    text.into()
}

pub fn to_path(text: &str) -> PathBuf {
    let mut bytes = Vec::with_capacity(text.len());
    for char in text.chars() {
        match ESCAPES.contains(&char) {
            true => bytes.push(u32::from(char) as u8),
            false => bytes.extend(char.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    OsString::from_vec(bytes).into()
}

/// For `#[serde(with = "crate::fs::text")]`.
pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&of(path))
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    String::deserialize(deserializer).map(|text| to_path(&text))
}

/// Text for a log or a terminal: control characters, and those that reverse a line, are spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_special =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_special) {
        return text.into();
    }
    let spell = |c: char| if is_special(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back() {
        for bytes in [&b"plain/\xc3\xa4"[..], b"M\xfcller", "\u{10fefc}".as_bytes(), b"\xf4\x8f"] {
            let path = PathBuf::from(OsString::from_vec(bytes.to_vec()));
            assert_eq!(to_path(&of(&path)), path);
        }
    }
}
