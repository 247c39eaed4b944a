//! The code page of names that are not UTF-8.

use encoding_rs::Encoding;
use oem_cp::{
    code_table::{DECODING_TABLE_CP_MAP, ENCODING_TABLE_CP_MAP},
    encode_string_checked,
};

use crate::fault::{Code, Fault, Result};

/// Of a name in a message.
const SHOWN: usize = 300;

#[derive(Clone, Copy)]
pub enum Names {
    Web(&'static Encoding),
    /// An MS-DOS code page, which WHATWG has no label for.
    Dos(u16),
}

impl Names {
    pub fn for_label(label: &str) -> Option<Self> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Web).or_else(|| {
            let page = label.to_ascii_lowercase().strip_prefix("cp")?.parse().ok()?;
            DECODING_TABLE_CP_MAP.contains_key(&page).then_some(Self::Dos(page))
        })
    }

    pub fn decode(self, bytes: &[u8]) -> Result<String> {
        let text = str::from_utf8(bytes).ok().map(str::to_owned).or_else(|| match self {
            Self::Web(encoding) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
            }
            Self::Dos(page) => DECODING_TABLE_CP_MAP.get(&page)?.decode_string_checked(bytes),
        });
        text.ok_or_else(|| {
            let cause = "the name is neither in UTF-8 nor in the `name-encoding`";
            Fault::new(Code::BadPath, cause, "set `name-encoding` to the sender's code page")
                .about(String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN)]))
        })
    }

    /// For formats that may part names with `\`. Its byte also occurs inside Shift-JIS and GBK
    /// characters, so decoding comes first.
    pub(super) fn decode_dos_path(self, bytes: &[u8]) -> Result<String> {
        let name = self.decode(bytes)?;
        Ok(if name.contains('\\') { name.replace('\\', "/") } else { name })
    }

    pub(super) fn encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Web(encoding) => {
                let (bytes, _, lossy) = encoding.encode(text);
                (!lossy).then(|| bytes.into_owned())
            }
            Self::Dos(page) => encode_string_checked(text, ENCODING_TABLE_CP_MAP.get(&page)?),
        }
    }
}
