//! Decodes the names of members, which old formats store in whatever code page the sender had.

use std::ops::RangeInclusive;

use encoding_rs::SHIFT_JIS;

use crate::{
    charset::Charset,
    fault::{Code, Fault, Result},
};

/// How many bytes of a name a message shows.
const SHOWN: usize = 300;
/// What zip's specification prescribes for names that are not marked as UTF-8.
const DEFAULT: Charset = Charset::Dos(437);
/// The encodings that a message offers for a garbled name.
const LIKELY: [&str; 7] = ["shift_jis", "gbk", "big5", "euc-kr", "cp866", "cp850", "windows-1252"];
/// The two code pages that one Windows machine has. It stores names in the first, and its dialogs
/// take passwords in the second.
const WINDOWS_PAIRS: [(&str, &str); 9] = [
    ("cp437", "windows-1252"),
    ("cp850", "windows-1252"),
    ("cp858", "windows-1252"),
    ("cp852", "windows-1250"),
    ("cp866", "windows-1251"),
    ("cp737", "windows-1253"),
    ("cp857", "windows-1254"),
    ("cp862", "windows-1255"),
    ("cp775", "windows-1257"),
];

/// The setting `name-encoding`, or `None` if it is not set.
#[derive(Clone, Copy, Default)]
pub struct Names(pub Option<Charset>);

impl Names {
    /// Reads the name as UTF-8 if it is valid, and otherwise in the code page.
    pub fn decode(self, bytes: &[u8]) -> Result<String> {
        match str::from_utf8(bytes) {
            Ok(name) => Ok(name.to_owned()),
            Err(_) => self.decode_in_code_page(bytes),
        }
    }

    pub(super) fn decode_in_code_page(self, bytes: &[u8]) -> Result<String> {
        let name = self.0.unwrap_or(DEFAULT).decode(bytes);
        let cause = match (name, self.0) {
            (Some(name), None) if looks_garbled(&name, bytes) => {
                "the name is not UTF-8, and makes no sense in the default code page, cp437"
            }
            (Some(name), _) => return Ok(name),
            (None, _) => "the name is neither in UTF-8 nor in the `name-encoding`",
        };
        let remedy = format!("set `name-encoding` to the sender's code page{}", readings(bytes));
        let shown = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]);
        Err(Fault::new(Code::BadPath, cause, remedy).about(shown))
    }

    /// The bytes that a password may have had on the sender's machine. Zip does not record that.
    pub(super) fn spellings(self, password: &str) -> Vec<Vec<u8>> {
        let own = self.0.unwrap_or(DEFAULT);
        let pairs = WINDOWS_PAIRS.map(|(dos, windows)| [dos, windows].map(charset));
        let related =
            pairs.into_iter().filter(|pair| pair.contains(&Some(own))).flatten().flatten();
        let mut spellings = Vec::new();
        for charset in [Charset::UTF_8, own].into_iter().chain(related) {
            let mut bytes = Vec::new();
            if charset.encode(password, &mut bytes).is_ok() && !spellings.contains(&bytes) {
                spellings.push(bytes);
            }
        }
        spellings
    }
}

/// For formats that may part names with `\`. Its byte also occurs inside Shift-JIS and GBK
/// characters, so this must follow decoding.
pub(super) fn with_slashes(name: String) -> String {
    if name.contains('\\') { name.replace('\\', "/") } else { name }
}

fn charset(label: &str) -> Option<Charset> {
    Charset::from_label(label).ok()
}

/// Whether cp437 has made of `bytes` a `name` that nobody would type.
fn looks_garbled(name: &str, bytes: &[u8]) -> bool {
    const BOX_DRAWING: RangeInclusive<char> = '\u{2500}'..='\u{25a0}';
    const KANA: RangeInclusive<char> = '\u{3041}'..='\u{30fc}';
    // Small Russian letters come out as these.
    const GREEK_AND_MATHS: &str = "αΓπΣστΦΘΩδ∞φε∩≡≥≤⌠⌡≈∙√ⁿ⌐₧";
    let is_symbol = |char| BOX_DRAWING.contains(&char) || GREEK_AND_MATHS.contains(char);
    // Kana come out as accented letters, but no Western word happens to spell two in a row.
    let is_japanese = || {
        let text = Charset::Whatwg(SHIFT_JIS).decode(bytes).unwrap_or_default();
        text.chars().zip(text.chars().skip(1)).any(|(a, b)| KANA.contains(&a) && KANA.contains(&b))
    };
    let longest_run = bytes.split(u8::is_ascii).map(<[u8]>::len).max().unwrap_or(0);
    name.chars().any(is_symbol) || longest_run > 4 || is_japanese()
}

/// What the name would be in each likely encoding that can read it, for a message.
fn readings(bytes: &[u8]) -> String {
    let reading = |label: &str| {
        let name = charset(label)?.decode(bytes).filter(|name| !name.contains(char::is_control))?;
        Some(format!("`{label}` gives \"{}\"", name.chars().take(40).collect::<String>()))
    };
    let readings: Vec<String> = LIKELY.into_iter().filter_map(reading).collect();
    if readings.is_empty() { String::new() } else { format!(": {}", readings.join(", ")) }
}
