//! Zip, as PKWARE's APPNOTE describes it, with WinZip's AES.
//!
//! Every local header states its sizes, so readers that cannot seek need no data descriptor. The
//! header of a member of several pieces is written again once they are known.

use std::{
    collections::VecDeque,
    io::{Seek, SeekFrom, Write},
};

use crc32fast::Hasher;
use jiff::{Timestamp, tz::TimeZone};

use super::{
    Envelope, Member,
    cipher::ZipCipher,
    codec::{Codec, Method, Piece},
};
use crate::{
    entry::{Kind, Spool},
    fault::{Code, Fault, Result},
};

/// Appends numbers, each as wide as its type.
macro_rules! put {
    ($out:expr, $($number:expr),+) => {{ $($out.extend($number.to_le_bytes());)+ }};
}

/// A field with this value says that the real one is in a Zip64 record.
const WIDE: u64 = u32::MAX as u64;
const MADE_ON_UNIX: u16 = 3 << 8 | 63;

pub struct Zip {
    codec: Codec,
    zone: TimeZone,
    password: Option<String>,
    /// The members whose first piece is still being compressed.
    announced: VecDeque<Member>,
    current: Option<Box<Current>>,
    directory: Vec<u8>,
    count: u64,
}

struct Current {
    record: Record,
    crc: Hasher,
    cipher: Option<ZipCipher>,
    in_pieces: bool,
}

/// What the local header and the central directory say of a member.
struct Record {
    member: Member,
    offset: u64,
    deflated: bool,
    encrypted: bool,
    dos_time: u32,
    crc: u32,
    size: u64,
    packed: u64,
}

impl Zip {
    pub fn new(codec: Codec, zone: TimeZone, password: Option<String>) -> Self {
        let (announced, directory) = Default::default();
        Self { codec, zone, password, announced, current: None, directory, count: 0 }
    }

    /// For a file that holds `count` members already, which have these records in the directory.
    pub fn after(self, directory: Vec<u8>, count: u64) -> Self {
        Self { directory, count, ..self }
    }

    /// Starts on the next member, and puts what goes before its data into `lead`.
    fn start(&mut self, piece: &Piece, offset: u64, lead: &mut Vec<u8>) -> Result<Box<Current>> {
        let member = self.announced.pop_front().expect("pieces follow their member's announcement");
        let password = self.password.as_ref().filter(|_| member.kind != Kind::Folder);
        let (cipher, salt) = password.map(|password| ZipCipher::new(password)).transpose()?.unzip();
        *lead = salt.unwrap_or_default();
        let record = Record {
            dos_time: dos_time(member.mtime, &self.zone),
            member,
            offset,
            deflated: self.codec.method == Method::Deflate && piece.size > 0,
            encrypted: cipher.is_some(),
            crc: 0,
            size: 0,
            packed: 0,
        };
        Ok(Box::new(Current { record, crc: Hasher::new(), cipher, in_pieces: !piece.last }))
    }
}

impl Envelope for Zip {
    fn begin(&mut self, member: &Member) -> Result<()> {
        if member.name().len() > u16::MAX.into() {
            let cause = "a path in a zip has at most 65,535 bytes";
            return Err(Fault::new(Code::BadPath, cause, "shorten it with `entry-name`"));
        }
        self.announced.push_back(member.clone());
        Ok(())
    }

    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()> {
        let is_first = self.current.is_none();
        let mut lead = Vec::new();
        let mut current = match self.current.take() {
            Some(current) => current,
            None => self.start(&piece, out.len(), &mut lead)?,
        };
        let last = piece.last;
        let data = current.add(piece, lead.len());
        let header = current.record.local_header(current.in_pieces);
        let offset = current.record.offset;
        if last {
            current.record.push_central(&mut self.directory);
            self.count += 1;
        } else {
            self.current = Some(current);
        }
        if is_first {
            return Ok(out.write_all(&[header, lead, data].concat())?);
        }
        out.write_all(&data)?;
        if last { write_at(out, offset, &header) } else { Ok(()) }
    }

    fn finish(self: Box<Self>, out: &mut Spool) -> Result<()> {
        let Self { directory: mut bytes, count, .. } = *self;
        let (offset, size) = (out.len(), bytes.len() as u64);
        if count >= u16::MAX.into() || offset >= WIDE || size >= WIDE {
            put!(bytes, 0x0606_4b50u32, 44u64, MADE_ON_UNIX, 45u16, 0u32, 0u32);
            put!(bytes, count, count, size, offset);
            put!(bytes, 0x0706_4b50u32, 0u32, offset + size, 1u32);
        }
        let count = u16::try_from(count).unwrap_or(u16::MAX);
        put!(bytes, 0x0605_4b50u32, 0u16, 0u16, count, count, narrow(size), narrow(offset), 0u16);
        Ok(out.write_all(&bytes)?)
    }
}

/// Writes over what is there, and goes back to the end.
pub fn write_at(out: &mut Spool, offset: u64, bytes: &[u8]) -> Result<()> {
    out.seek(SeekFrom::Start(offset))?;
    out.write_all(bytes)?;
    out.seek(SeekFrom::End(0))?;
    Ok(())
}

impl Current {
    /// Counts a piece, and gives its bytes as they go into the file behind `lead` others.
    fn add(&mut self, piece: Piece, lead: usize) -> Vec<u8> {
        let record = &mut self.record;
        let mut data = if record.deflated || piece.size > 0 { piece.bytes } else { Vec::new() };
        self.crc.combine(&piece.crc);
        match &mut self.cipher {
            // AE-2 leaves the CRC out, since it would give away the content of a short file.
            Some(cipher) => cipher.encrypt(&mut data),
            None => record.crc = self.crc.clone().finalize(),
        }
        if let Some(cipher) = self.cipher.take_if(|_| piece.last) {
            data.extend(cipher.finish());
        }
        record.size += piece.size;
        record.packed += (lead + data.len()) as u64;
        data
    }
}

impl Record {
    /// A Zip64 header has both sizes in its extra field, even if only one needs it.
    fn has_wide_sizes(&self) -> bool {
        self.size.max(self.packed) >= WIDE
    }

    fn method(&self) -> u16 {
        if self.deflated { 8 } else { 0 }
    }

    /// With `room`, the header has the same length whether or not it needs Zip64.
    fn local_header(&self, room: bool) -> Vec<u8> {
        let mut extra = Vec::new();
        if self.has_wide_sizes() {
            put!(extra, 1u16, 16u16, self.size, self.packed);
        } else if room {
            // The field that APPNOTE calls a growth hint: padding, with a signature.
            put!(extra, 0xa220u16, 16u16, 0xa028u16, 12u16, 0u64, 0u32);
        }
        self.push_extras(&mut extra);
        let (mut header, name) = (b"PK\x03\x04".to_vec(), self.member.name());
        self.push_shared(&mut header, &name, &extra);
        [header, name.into_bytes(), extra].concat()
    }

    fn push_central(&self, out: &mut Vec<u8>) {
        let (mut wide, mut extra) = (Vec::new(), Vec::new());
        if self.has_wide_sizes() {
            put!(wide, self.size, self.packed);
        }
        if self.offset >= WIDE {
            put!(wide, self.offset);
        }
        if !wide.is_empty() {
            put!(extra, 1u16, wide.len() as u16);
            extra.extend(wide);
        }
        self.push_extras(&mut extra);
        let name = self.member.name();
        put!(out, 0x0201_4b50u32, MADE_ON_UNIX);
        self.push_shared(out, &name, &extra);
        put!(out, 0u16, 0u16, 0u16, self.member.attributes(), narrow(self.offset));
        out.extend(name.bytes().chain(extra));
    }

    /// The fields that both headers have.
    fn push_shared(&self, out: &mut Vec<u8>, name: &str, extra: &[u8]) {
        const UTF8: u16 = 1 << 11;
        const AES: u16 = 99;
        let (version, method) = match self.encrypted {
            true => (51u16, AES),
            false if self.has_wide_sizes() || self.offset >= WIDE => (45, self.method()),
            false => (20, self.method()),
        };
        let size = |size: u64| narrow(if self.has_wide_sizes() { WIDE } else { size });
        put!(out, version, UTF8 | u16::from(self.encrypted), method, self.dos_time, self.crc);
        put!(out, size(self.packed), size(self.size), name.len() as u16, extra.len() as u16);
    }

    fn push_extras(&self, extra: &mut Vec<u8>) {
        // Info-ZIP's field for the time in UTC, to the second. It is signed for times before 1970.
        let mtime = self.member.mtime.as_second();
        if (i32::MIN.into()..=u32::MAX.into()).contains(&mtime) {
            put!(extra, 0x5455u16, 5u16, 1u8, mtime as u32);
        }
        if self.encrypted {
            // AE-2, with a key of 256 bits.
            put!(extra, 0x9901u16, 7u16, 2u16, b'A', b'E', 3u8, self.method());
        }
    }
}

fn narrow(number: u64) -> u32 {
    number.min(WIDE) as u32
}

/// Local time in steps of two seconds, from 1980 to 2107.
fn dos_time(time: Timestamp, zone: &TimeZone) -> u32 {
    let (first, last) = (jiff::civil::date(1980, 1, 1), jiff::civil::date(2107, 12, 31));
    let time = zone.to_datetime(time).clamp(first.at(0, 0, 0, 0), last.at(23, 59, 59, 0));
    let fields = [(time.month(), 4), (time.day(), 5), (time.hour(), 5), (time.minute(), 6)];
    (fields.into_iter().chain([(time.second() / 2, 5)]))
        .fold(time.year() as u32 - 1980, |all, (field, bits)| all << bits | field as u32)
}
