//! The character encodings of tables, and of the names in archives.

use encoding_rs::{EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use oem_cp::{
    code_table::{DECODING_TABLE_CP_MAP, ENCODING_TABLE_CP_MAP},
    encode_char_checked,
};

use crate::setting::Mistake;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Whatwg(&'static Encoding),
    /// WHATWG takes this and the next for Windows-1252, which holds characters that they do not.
    Ascii,
    Latin1,
    Utf32 {
        big_endian: bool,
    },
    Utf7,
    /// An MS-DOS code page, by its number. WHATWG has no label for most of them.
    Dos(u16),
}

impl Charset {
    pub const UTF_8: Self = Self::Whatwg(&encoding_rs::UTF_8_INIT);

    pub fn from_label(label: &str) -> Result<Self, Mistake> {
        let whatwg = Encoding::for_label_no_replacement(label.as_bytes());
        let squeezed = label.trim().to_ascii_lowercase().replace(['-', '_', ' '], "");
        let page = ["cp", "ibm"].iter().find_map(|word| squeezed.strip_prefix(word)?.parse().ok());
        let dos = page.filter(|page| DECODING_TABLE_CP_MAP.contains_key(page)).map(Self::Dos);
        Ok(match (squeezed.as_str(), whatwg) {
            ("ascii" | "usascii" | "ansix3.41968", _) => Self::Ascii,
            ("utf32" | "utf32le", _) => Self::Utf32 { big_endian: false },
            ("utf32be", _) => Self::Utf32 { big_endian: true },
            ("utf16" | "utf16le", _) => Self::Whatwg(UTF_16LE),
            ("utf16be", _) => Self::Whatwg(UTF_16BE),
            ("utf7", _) => Self::Utf7,
            ("latin1" | "iso88591", _) => Self::Latin1,
            (_, Some(encoding)) => Self::Whatwg(encoding),
            ("ansi", None) => {
                let mistake = Mistake::new("`ansi` is a different encoding in each country");
                return Err(mistake.hint("in Western Europe and America it is `windows-1252`"));
            }
            (_, None) => dos.ok_or_else(|| {
                let usual = "utf-8 utf-16le utf-16be utf-32 utf-7 ascii windows-1252 iso-8859-1 \
                             cp437 cp850 cp852 cp866 shift_jis gbk big5 euc-kr";
                Mistake::unknown("encoding", label, usual.split(' '))
            })?,
        })
    }

    pub fn name(self) -> String {
        let name = match self {
            Self::Dos(page) => return format!("cp{page}"),
            Self::Whatwg(encoding) => encoding.name(),
            Self::Ascii => "ASCII",
            Self::Latin1 => "ISO-8859-1",
            Self::Utf32 { .. } => "UTF-32",
            Self::Utf7 => "UTF-7",
        };
        name.to_owned()
    }

    /// Decodes a short text, such as a name. Gives `None` if the bytes are not valid, and for the
    /// encodings that only tables come in.
    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let encoding = match self {
            Self::Dos(page) => {
                return DECODING_TABLE_CP_MAP.get(&page)?.decode_string_checked(bytes);
            }
            Self::Whatwg(encoding) => encoding,
            Self::Ascii | Self::Latin1 => WINDOWS_1252,
            Self::Utf32 { .. } | Self::Utf7 => return None,
        };
        encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
    }

    /// Appends the text, or gives the first character that the encoding cannot hold.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        match self {
            Self::Whatwg(encoding) if encoding == UTF_8 => out.extend_from_slice(text.as_bytes()),
            // `encoding_rs` only reads UTF-16.
            Self::Whatwg(encoding) if encoding == UTF_16LE => {
                out.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
            }
            Self::Whatwg(encoding) if encoding == UTF_16BE => {
                out.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
            }
            Self::Whatwg(encoding) => encode_legacy(encoding, text, out)?,
            Self::Utf32 { big_endian } => {
                let bytes = if big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
                out.extend(text.chars().map(u32::from).flat_map(bytes));
            }
            Self::Dos(page) => {
                let table = ENCODING_TABLE_CP_MAP.get(&page);
                for char in text.chars() {
                    out.push(table.and_then(|table| encode_char_checked(char, table)).ok_or(char)?);
                }
            }
            // Nothing is written in UTF-7: `encode` refuses it when it is compiled.
            Self::Ascii | Self::Latin1 | Self::Utf7 => {
                let last = if self == Self::Latin1 { '\u{ff}' } else { '\x7f' };
                for char in text.chars() {
                    out.push(if char <= last { char as u8 } else { return Err(char) });
                }
            }
        }
        Ok(())
    }
}

fn encode_legacy(encoding: &'static Encoding, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
    let mut encoder = encoding.new_encoder();
    let mut buffer = [0; 1024];
    let mut rest = text;
    loop {
        let (result, read, written) =
            encoder.encode_from_utf8_without_replacement(rest, &mut buffer, true);
        out.extend_from_slice(&buffer[..written]);
        rest = &rest[read..];
        match result {
            EncoderResult::InputEmpty => return Ok(()),
            EncoderResult::Unmappable(char) => return Err(char),
            EncoderResult::OutputFull => {}
        }
    }
}
