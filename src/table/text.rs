//! The bytes of an entry as UTF-8, a buffer at a time.
//!
//! What is not in the encoding comes out as a byte that is not UTF-8. The one check that parsers
//! make anyway then finds it, and knows its line.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};
use oem_cp::code_table::DECODING_TABLE_CP_MAP;

use super::Charset;
use crate::fault::{Code, Fault, Result};

const INVALID: u8 = 0xff;
const BOM: &[u8] = "\u{feff}".as_bytes();
/// Ctrl-Z, with which DOS programs end a file.
const END_MARK: u8 = 0x1a;
/// How much is transcoded at a time.
const STEP: usize = 64 << 10;

/// An entry that is being read, without its byte order marks and DOS's end mark. A parser calls
/// [`Self::fill`] and takes what it has understood off the front of `buffer`.
pub struct Text<'a> {
    /// What has been read and not taken.
    pub buffer: Vec<u8>,
    pub ended: bool,
    /// As given, or as the byte order mark says.
    pub charset: Charset,
    reader: Box<dyn Read + 'a>,
}

impl<'a> Text<'a> {
    /// `longest` bounds a stretch of UTF-7 that can only be decoded whole.
    pub fn open(mut body: Box<dyn BufRead + 'a>, given: Charset, longest: usize) -> Result<Self> {
        let mut start = Vec::new();
        body.by_ref().take(4).read_to_end(&mut start)?;
        let charset = marked(&start).unwrap_or(given);
        let mut reader: Box<dyn Read> = Box::new(io::Cursor::new(start).chain(body));
        if charset != Charset::UTF_8 {
            reader = Box::new(Transcoder::new(reader, charset, longest));
        }
        let mut text = Self { buffer: Vec::new(), ended: false, charset, reader };
        text.fill(BOM.len())?;
        // A program that keeps the mark as text and adds its own leaves two.
        while text.buffer.starts_with(BOM) {
            text.buffer.drain(..BOM.len());
            text.fill(BOM.len())?;
        }
        Ok(text)
    }

    /// Reads until the buffer holds `length` bytes, or the text has ended.
    pub fn fill(&mut self, length: usize) -> Result<()> {
        self.read_up_to(length)?;
        if self.buffer.last() == Some(&END_MARK) {
            self.read_up_to(length + STEP)?;
        }
        while self.ended && self.buffer.last() == Some(&END_MARK) {
            self.buffer.pop();
        }
        Ok(())
    }

    fn read_up_to(&mut self, length: usize) -> Result<()> {
        let mut filled = self.buffer.len();
        if self.ended || filled >= length {
            return Ok(());
        }
        self.buffer.resize(length, 0);
        while filled < length && !self.ended {
            let got = self.reader.read(&mut self.buffer[filled..])?;
            self.ended = got == 0;
            filled += got;
        }
        self.buffer.truncate(filled);
        Ok(())
    }
}

/// The text at the start of `bytes`, and whether something that is no text follows it. Unless the
/// bytes are the `last`, they may end within a character.
pub fn valid_start(bytes: &[u8], last: bool) -> (&str, bool) {
    match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => (text, false),
        Err(error) => {
            let text = str::from_utf8(&bytes[..error.valid_up_to()]).unwrap_or("");
            (text, last || error.error_len().is_some())
        }
    }
}

pub fn not_text(charset: Charset) -> Fault {
    let cause = format!("there are bytes that are not {}", charset.name());
    let remedy = "set `encoding` to the one it was saved in, such as \"windows-1252\"";
    Fault::new(Code::BadData, cause, remedy)
}

/// Some senders make a file at its full size first, and fill it afterwards.
pub fn ends_in_nul() -> Fault {
    Fault::truncated("the file ends in NUL bytes, as an unfinished upload does")
}

/// Refuses a text whose first characters hold a NUL.
pub fn check_start(text: &str) -> Result<()> {
    if !text.chars().take(2).any(|char| char == '\0') {
        return Ok(());
    }
    if text.bytes().skip(1).all(|byte| byte == 0) {
        return Err(ends_in_nul());
    }
    let cause = "there are NUL characters, as in UTF-16 without a byte order mark";
    Err(Fault::new(Code::BadData, cause, "set `encoding`, such as to \"utf-16le\""))
}

fn marked(start: &[u8]) -> Option<Charset> {
    match start {
        b"\xff\xfe\0\0" => Some(Charset::Utf32 { big_endian: false }),
        b"\0\0\xfe\xff" => Some(Charset::Utf32 { big_endian: true }),
        _ => Encoding::for_bom(start).map(|(encoding, _)| Charset::Whatwg(encoding)),
    }
}

struct Transcoder<'a> {
    source: Box<dyn Read + 'a>,
    method: Method,
    raw: Vec<u8>,
    decoded: io::Cursor<Vec<u8>>,
    ended: bool,
}

enum Method {
    Whatwg(Decoder),
    Ascii,
    Utf32(fn([u8; 4]) -> u32),
    Utf7 { longest: usize },
    Dos(u16),
}

impl<'a> Transcoder<'a> {
    fn new(source: Box<dyn Read + 'a>, charset: Charset, longest: usize) -> Self {
        let whatwg = |of: &'static Encoding| Method::Whatwg(of.new_decoder_without_bom_handling());
        let method = match charset {
            Charset::Whatwg(encoding) => whatwg(encoding),
            // Files that claim to be Latin-1 hold Windows' euro signs and curly quotes all the same.
            Charset::Latin1 => whatwg(encoding_rs::WINDOWS_1252),
            Charset::Ascii => Method::Ascii,
            Charset::Utf32 { big_endian: true } => Method::Utf32(u32::from_be_bytes),
            Charset::Utf32 { big_endian: false } => Method::Utf32(u32::from_le_bytes),
            Charset::Utf7 => Method::Utf7 { longest },
            Charset::Dos(page) => Method::Dos(page),
        };
        Self { source, method, raw: Vec::new(), decoded: io::Cursor::default(), ended: false }
    }
}

impl Read for Transcoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoded.fill_buf()?.is_empty() && !self.ended {
            self.ended = self.source.by_ref().take(STEP as u64).read_to_end(&mut self.raw)? == 0;
            self.decoded.set_position(0);
            let out = self.decoded.get_mut();
            out.clear();
            match self.method.decode(&self.raw, self.ended, out) {
                Some(used) if !self.ended || used == self.raw.len() => _ = self.raw.drain(..used),
                _ => {
                    out.push(INVALID);
                    self.ended = true;
                }
            }
        }
        self.decoded.read(buffer)
    }
}

impl Method {
    /// Gives the number of bytes used, or `None` once `out` has all that comes before a bad one.
    fn decode(&mut self, raw: &[u8], last: bool, out: &mut Vec<u8>) -> Option<usize> {
        match self {
            Self::Whatwg(decoder) => {
                out.resize(decoder.max_utf8_buffer_length_without_replacement(raw.len())?, 0);
                let (result, used, made) =
                    decoder.decode_to_utf8_without_replacement(raw, out, last);
                out.truncate(made);
                (result == DecoderResult::InputEmpty).then_some(used)
            }
            Self::Ascii => {
                out.extend_from_slice(&raw[..Encoding::ascii_valid_up_to(raw)]);
                (out.len() == raw.len()).then_some(raw.len())
            }
            Self::Utf32(number) => {
                let (units, rest) = raw.as_chunks();
                for unit in units {
                    let char = char::from_u32(number(*unit))?;
                    out.extend_from_slice(char.encode_utf8(&mut [0; 4]).as_bytes());
                }
                Some(raw.len() - rest.len())
            }
            Self::Dos(page) => {
                let table = DECODING_TABLE_CP_MAP.get(page)?;
                for byte in raw {
                    let char = table.decode_char_checked(*byte)?;
                    out.extend_from_slice(char.encode_utf8(&mut [0; 4]).as_bytes());
                }
                Some(raw.len())
            }
            Self::Utf7 { longest } => {
                // Any byte outside Base64 leaves the decoder in its first state.
                let is_break = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte);
                let whole = raw.iter().rposition(is_break).map_or(0, |at| at + 1);
                let used = if last { raw.len() } else { whole };
                let utf7 = charset::Charset::for_label(b"utf-7")?;
                for line in raw[..used].split_inclusive(|byte| b"\r\n".contains(byte)) {
                    let (text, malformed) = utf7.decode_without_bom_handling(line);
                    out.extend_from_slice((!malformed).then_some(text.as_bytes())?);
                }
                (raw.len() - used <= longest.saturating_mul(3)).then_some(used)
            }
        }
    }
}
