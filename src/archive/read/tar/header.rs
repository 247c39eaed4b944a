//! The fields of a tar header, and the pax records and GNU long names that override them.

use jiff::Timestamp;

use super::{Block, sparse::Map, within_header_limit};
use crate::{
    archive::read::{time, unsupported},
    fault::{Fault, Result},
};

#[derive(Clone, Copy)]
pub struct Header<'a>(pub &'a Block);

impl<'a> Header<'a> {
    pub fn is_valid(self) -> bool {
        let (field, blanks) = (&self.0[148..156], 8 * i64::from(b' '));
        let sum = |widen: fn(u8) -> i64| {
            let of = |bytes: &[u8]| bytes.iter().copied().map(widen).sum::<i64>();
            of(self.0) - of(field) + blanks
        };
        // Old Sun and HP tars add the bytes up with their sign.
        signed(field)
            .is_some_and(|said| said == sum(i64::from) || said == sum(|b| (b as i8).into()))
    }

    pub fn kind(self) -> u8 {
        self.0[156]
    }

    pub fn is_gnu(self) -> bool {
        self.0[257..].starts_with(b"ustar  ")
    }

    pub fn name(self) -> Vec<u8> {
        let prefix = match (&self.0[257..263], &self.0[508..]) {
            // Schilling's star keeps times at the end of the field.
            (b"ustar\0", b"tar\0") => text(&self.0[345..476]),
            (b"ustar\0", _) => text(&self.0[345..500]),
            _ => &[],
        };
        let name = text(&self.0[..100]);
        if prefix.is_empty() { name.to_vec() } else { [prefix, b"/", name].concat() }
    }

    pub fn link(self) -> &'a [u8] {
        text(&self.0[157..257])
    }

    pub fn size(self) -> Result<u64> {
        number(&self.0[124..136])
    }

    pub fn mtime(self) -> Option<Timestamp> {
        time::unix(signed(&self.0[136..148])?)
    }

    pub fn mode(self) -> u32 {
        signed(&self.0[100..108]).unwrap_or(0) as u32
    }
}

fn text(field: &[u8]) -> &[u8] {
    &field[..memchr::memchr(0, field).unwrap_or(field.len())]
}

/// Octal text or, if the first bit is set, a big-endian number in the other bits.
fn signed(field: &[u8]) -> Option<i64> {
    let (first, rest) = field.split_first()?;
    if first & 0x80 != 0 {
        let top = i64::from((first << 1) as i8 >> 1);
        return rest
            .iter()
            .try_fold(top, |sum, byte| sum.checked_mul(256)?.checked_add((*byte).into()));
    }
    let mut words = field.split(|byte| matches!(byte, 0 | b' ')).filter(|word| !word.is_empty());
    words.next().map_or(Some(0), |digits| i64::from_str_radix(str::from_utf8(digits).ok()?, 8).ok())
}

pub fn number(field: &[u8]) -> Result<u64> {
    signed(field).and_then(|number| number.try_into().ok()).ok_or_else(bad_number)
}

pub fn decimal(text: &[u8]) -> Result<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(bad_number)
}

fn bad_number() -> Fault {
    Fault::damaged("a tar header holds a bad number")
}

/// What the headers in front of a member say about it.
#[derive(Default)]
pub struct Extension {
    name: Option<Vec<u8>>,
    /// A sparse file hides behind a made-up `path`.
    sparse_name: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub mtime: Option<Timestamp>,
    pub sparse: Map,
    bytes: u64,
}

impl Extension {
    pub fn take_name(&mut self) -> Option<Vec<u8>> {
        self.sparse_name.take().or(self.name.take())
    }

    pub fn add(&mut self, kind: u8, payload: Vec<u8>) -> Result<()> {
        self.bytes += (payload.len() + super::BLOCK) as u64;
        within_header_limit(self.bytes)?;
        match kind {
            b'L' => self.name = Some(text(&payload).to_vec()),
            b'K' => self.link = Some(text(&payload).to_vec()),
            _ => {
                let mut rest = &payload[..];
                while rest.first().is_some_and(|byte| *byte != 0) {
                    let bad = || Fault::damaged("a pax header holds a bad record");
                    let (key, value) = take_record(&mut rest).ok_or_else(bad)?;
                    self.set(key, value)?;
                }
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match key {
            _ if value.is_empty() => {}
            b"path" => self.name = Some(value.to_vec()),
            b"linkpath" => self.link = Some(value.to_vec()),
            b"size" => self.size = Some(decimal(value)?),
            b"mtime" => self.mtime = str::from_utf8(value).ok().and_then(fractional_time),
            b"GNU.sparse.name" => self.sparse_name = Some(value.to_vec()),
            b"GNU.sparse.size" | b"GNU.sparse.realsize" => self.sparse.size = Some(decimal(value)?),
            b"GNU.sparse.offset" | b"GNU.sparse.numbytes" | b"GNU.sparse.map" => {
                for number in value.split(|byte| *byte == b',') {
                    self.sparse.numbers.push(decimal(number)?);
                }
            }
            b"GNU.sparse.major" if matches!(value, b"0" | b"1") => {
                self.sparse.in_data = value == b"1"
            }
            b"GNU.sparse.major" | b"SUN.holesdata" => {
                return Err(unsupported("this form of sparse file"));
            }
            _ => {}
        }
        Ok(())
    }
}

/// `LENGTH key=value\n`, where the length counts all of it.
fn take_record<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = memchr::memchr(b' ', rest)?;
    let length = decimal(&rest[..space]).ok()?.try_into().ok()?;
    let record = rest.split_off(..length)?.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = memchr::memchr(b'=', record)?;
    Some((&record[..equals], &record[equals + 1..]))
}

fn fractional_time(text: &str) -> Option<Timestamp> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanoseconds: i32 = format!("{fraction:0<9.9}").parse().ok()?;
    let sign = if seconds.starts_with('-') { -1 } else { 1 };
    Timestamp::new(seconds.parse().ok()?, sign * nanoseconds).ok()
}
