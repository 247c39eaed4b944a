//! 7z, as `7zFormat.txt` of the LZMA SDK describes it: one solid stream, then the header.

use std::{io::Write, sync::Arc};

use super::{
    Envelope, Member,
    cipher::{SevenZCipher, SevenZKey},
    codec::{Codec, Method, Piece},
    lzma::LZMA2_END,
    zip::write_at,
};
use crate::{
    entry::{Kind, Spool},
    fault::Result,
};

/// The length of the signature header, from whose end all offsets count.
const START: u64 = 32;

mod id {
    pub const END: u8 = 0x00;
    pub const HEADER: u8 = 0x01;
    pub const MAIN_STREAMS: u8 = 0x04;
    pub const FILES: u8 = 0x05;
    pub const PACK_INFO: u8 = 0x06;
    pub const UNPACK_INFO: u8 = 0x07;
    pub const SUBSTREAMS: u8 = 0x08;
    pub const SIZE: u8 = 0x09;
    pub const CRC: u8 = 0x0a;
    pub const FOLDER: u8 = 0x0b;
    pub const UNPACK_SIZE: u8 = 0x0c;
    pub const STREAM_COUNT: u8 = 0x0d;
    pub const EMPTY_STREAM: u8 = 0x0e;
    pub const EMPTY_FILE: u8 = 0x0f;
    pub const NAME: u8 = 0x11;
    pub const MTIME: u8 = 0x14;
    pub const ATTRIBUTES: u8 = 0x15;
    pub const ENCODED_HEADER: u8 = 0x17;
}

const ALL_DEFINED: u8 = 1;
const NOT_EXTERNAL: u8 = 0;

pub struct SevenZ {
    key: Option<SevenZKey>,
    content: Stream,
    files: Vec<File>,
}

struct File {
    member: Member,
    size: u64,
    crc: u32,
}

/// A packed stream with its coders, which the format calls a folder.
struct Stream {
    codec: Codec,
    cipher: Option<Box<SevenZCipher>>,
    offset: u64,
    size: u64,
    /// Before it is padded for the cipher.
    compressed: u64,
}

impl SevenZ {
    pub fn new(codec: Codec, key: Option<SevenZKey>, out: &mut Spool) -> Result<Self> {
        out.write_all(&[0; START as usize])?;
        Ok(Self { content: Stream::new(codec, key.as_ref(), out)?, key, files: Vec::new() })
    }

    /// Ends the stream of content, and describes it and the files in it.
    fn header(&mut self, out: &mut Spool) -> Result<Vec<u8>> {
        let mut header = vec![id::HEADER];
        let full: Vec<&File> = self.files.iter().filter(|file| file.size > 0).collect();
        if let Some((_, all_but_last)) = full.split_last() {
            header.push(id::MAIN_STREAMS);
            self.content.close(out, &mut header)?;
            header.extend([id::END, id::SUBSTREAMS, id::STREAM_COUNT]);
            push_number(&mut header, full.len() as u64);
            header.push(id::SIZE);
            all_but_last.iter().for_each(|file| push_number(&mut header, file.size));
            header.extend([id::CRC, ALL_DEFINED]);
            header.extend(full.iter().flat_map(|file| file.crc.to_le_bytes()));
            header.extend([id::END, id::END]);
        }
        push_files(&mut header, &self.files);
        header.push(id::END);
        Ok(header)
    }

    /// Writes the header as a stream of its own, and gives the short header that points to it.
    /// With a password, this hides the names too.
    fn encode(&self, header: Vec<u8>, out: &mut Spool) -> Result<Vec<u8>> {
        let codec = Codec { method: Method::Lzma2, level: 1 };
        let piece = codec.compress(header, true, &Arc::clone(out.meter()))?;
        let crc = piece.crc.clone().finalize();
        let mut stream = Stream::new(codec, self.key.as_ref(), out)?;
        stream.write(piece, out)?;
        let mut pointer = vec![id::ENCODED_HEADER];
        stream.close(out, &mut pointer)?;
        pointer.extend([id::CRC, ALL_DEFINED]);
        pointer.extend(crc.to_le_bytes());
        pointer.extend([id::END, id::END]);
        Ok(pointer)
    }
}

impl Envelope for SevenZ {
    fn end(&mut self, member: &Member, size: u64, crc: u32) {
        self.files.push(File { member: member.clone(), size, crc });
    }

    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()> {
        self.content.write(piece, out)
    }

    fn finish(mut self: Box<Self>, out: &mut Spool) -> Result<()> {
        let header = self.header(out)?;
        let header = self.encode(header, out)?;
        let mut place = [out.len() - START, header.len() as u64].map(u64::to_le_bytes).concat();
        place.extend(crc32fast::hash(&header).to_le_bytes());
        out.write_all(&header)?;
        let crc = crc32fast::hash(&place).to_le_bytes();
        write_at(out, 0, &[b"7z\xbc\xaf\x27\x1c\0\x04".as_slice(), &crc, &place].concat())
    }
}

impl Stream {
    fn new(codec: Codec, key: Option<&SevenZKey>, out: &Spool) -> Result<Self> {
        let cipher = key.map(SevenZCipher::new).transpose()?.map(Box::new);
        Ok(Self { codec, cipher, offset: out.len(), size: 0, compressed: 0 })
    }

    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()> {
        self.size += piece.size;
        self.write_bytes(&piece.bytes, false, out)
    }

    fn write_bytes(&mut self, bytes: &[u8], last: bool, out: &mut Spool) -> Result<()> {
        self.compressed += bytes.len() as u64;
        Ok(match &mut self.cipher {
            Some(cipher) => out.write_all(&cipher.encrypt(bytes, last)),
            None => out.write_all(bytes),
        }?)
    }

    /// Ends the stream, and describes it up to where the CRC of its folder may stand.
    fn close(&mut self, out: &mut Spool, header: &mut Vec<u8>) -> Result<()> {
        const HAS_PROPERTIES: u8 = 0x20;
        let stored = self.codec.method == Method::Store;
        self.write_bytes(if stored { &[] } else { &[LZMA2_END] }, true, out)?;
        header.push(id::PACK_INFO);
        push_number(header, self.offset - START);
        header.extend([1, id::SIZE]);
        push_number(header, out.len() - self.offset);
        header.extend([id::END, id::UNPACK_INFO, id::FOLDER, 1, NOT_EXTERNAL]);

        // Each coder is the length of its id, the id, and its properties.
        let decompressor = match stored {
            true => vec![1, 0],
            false => vec![1 | HAS_PROPERTIES, 0x21, 1, self.codec.lzma2_property(self.size)],
        };
        if let Some(cipher) = &self.cipher {
            header.extend([2, 4 | HAS_PROPERTIES, 6, 0xf1, 7, 1, cipher.properties.len() as u8]);
            header.extend(cipher.properties.iter().chain(&decompressor));
            // The input of coder 1 is the output of coder 0.
            header.extend([1, 0, id::UNPACK_SIZE]);
            push_number(header, self.compressed);
        } else {
            header.push(1);
            header.extend(decompressor);
            header.push(id::UNPACK_SIZE);
        }
        push_number(header, self.size);
        Ok(())
    }
}

fn push_files(header: &mut Vec<u8>, files: &[File]) {
    const HAS_UNIX_MODE: u32 = 0x8000;
    header.push(id::FILES);
    push_number(header, files.len() as u64);
    let mut property = |id: u8, lead: &[u8], bytes: Vec<u8>| {
        header.push(id);
        push_number(header, (lead.len() + bytes.len()) as u64);
        header.extend(lead.iter().chain(&bytes));
    };
    let members = || files.iter().map(|file| &file.member);
    let empty = || files.iter().filter(|file| file.size == 0);
    if empty().next().is_some() {
        property(id::EMPTY_STREAM, &[], bits(files.iter().map(|file| file.size == 0)));
        property(id::EMPTY_FILE, &[], bits(empty().map(|file| file.member.kind != Kind::Folder)));
    }
    let names = members().flat_map(|member| member.path.as_str().encode_utf16().chain([0]));
    property(id::NAME, &[NOT_EXTERNAL], names.flat_map(u16::to_le_bytes).collect());
    let times = members().flat_map(|member| file_time(member).to_le_bytes());
    property(id::MTIME, &[ALL_DEFINED, NOT_EXTERNAL], times.collect());
    let modes = members().flat_map(|member| (member.attributes() | HAS_UNIX_MODE).to_le_bytes());
    property(id::ATTRIBUTES, &[ALL_DEFINED, NOT_EXTERNAL], modes.collect());
    header.push(id::END);
}

/// Steps of 100 ns since 1601.
fn file_time(member: &Member) -> u64 {
    const UNIX_EPOCH: i128 = 116_444_736_000_000_000;
    (member.mtime.as_nanosecond() / 100 + UNIX_EPOCH).try_into().unwrap_or(0)
}

/// Eight to a byte, highest first.
fn bits(flags: impl Iterator<Item = bool>) -> Vec<u8> {
    let byte = |flags: &[bool]| (0..).zip(flags).map(|(at, on)| u8::from(*on) << (7 - at)).sum();
    flags.collect::<Vec<_>>().chunks(8).map(byte).collect()
}

/// The leading ones of the first byte count the low bytes that follow; its other bits are the high ones.
fn push_number(out: &mut Vec<u8>, number: u64) {
    let more = (0..8).find(|more| number >> (7 * (more + 1)) == 0).unwrap_or(8);
    let high = number.checked_shr(8 * more).unwrap_or(0) as u8;
    out.push((0xff00u16 >> more) as u8 | high);
    out.extend(&number.to_le_bytes()[..more as usize]);
}
