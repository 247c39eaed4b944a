//! The files that hold one compressed stream: gzip, xz, and those that need nothing around their pieces.

use std::io::Write;

use crc32fast::Hasher;

use super::{
    Envelope, Member,
    codec::{Codec, Piece},
    lzma::LZMA2_END,
};
use crate::{entry::Spool, fault::Result};

/// lzip, and a tar that is not compressed.
pub struct Bare;

impl Envelope for Bare {
    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()> {
        // An empty file still needs its one stream, but lzip refuses an empty one beside others.
        if piece.size > 0 || out.len() == 0 {
            out.write_all(&piece.bytes)?;
        }
        Ok(())
    }
}

/// One member (RFC 1952), since many readers stop after the first.
#[derive(Default)]
pub struct Gzip {
    /// 0 for none.
    mtime: u32,
    size: u64,
    crc: Hasher,
}

impl Envelope for Gzip {
    fn begin(&mut self, member: &Member) -> Result<()> {
        self.mtime = member.mtime.as_second().try_into().unwrap_or(0);
        Ok(())
    }

    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()> {
        if out.len() == 0 {
            const UNIX: u8 = 3;
            out.write_all(
                &[[0x1f, 0x8b, 8, 0].as_slice(), &self.mtime.to_le_bytes(), &[0, UNIX]].concat(),
            )?;
        }
        self.size += piece.size;
        self.crc.combine(&piece.crc);
        Ok(out.write_all(&piece.bytes)?)
    }

    fn finish(self: Box<Self>, out: &mut Spool) -> Result<()> {
        // The size is stated modulo 2^32.
        let trailer = [self.crc.finalize(), self.size as u32];
        Ok(out.write_all(trailer.map(u32::to_le_bytes).as_flattened())?)
    }
}

/// One stream with a block for each piece. Blocks state their sizes, so `xz -T` can share them out.
pub struct Xz {
    codec: Codec,
    blocks: u64,
    /// The records of the index.
    records: Vec<u8>,
}

impl Xz {
    /// The check is CRC-32.
    const FLAGS: [u8; 2] = [0, 1];

    pub fn new(codec: Codec) -> Self {
        Self { codec, blocks: 0, records: Vec::new() }
    }

    fn block_header(&self, piece: &Piece) -> Vec<u8> {
        const HAS_SIZES: u8 = 0xc0;
        const LZMA2: u8 = 0x21;
        let mut header = vec![0, HAS_SIZES];
        push_number(&mut header, piece.bytes.len() as u64);
        push_number(&mut header, piece.size);
        header.extend([LZMA2, 1, self.codec.lzma2_property(piece.size)]);
        header[0] = header.len().div_ceil(4) as u8;
        sealed(header)
    }
}

impl Envelope for Xz {
    fn write(&mut self, mut piece: Piece, out: &mut Spool) -> Result<()> {
        if out.len() == 0 {
            let crc = crc32fast::hash(&Self::FLAGS).to_le_bytes();
            out.write_all(&[b"\xfd7zXZ\0".as_slice(), &Self::FLAGS, &crc].concat())?;
        }
        if piece.size == 0 {
            return Ok(());
        }
        piece.bytes.push(LZMA2_END);
        let header = self.block_header(&piece);
        self.blocks += 1;
        push_number(&mut self.records, (header.len() + piece.bytes.len() + 4) as u64);
        push_number(&mut self.records, piece.size);
        piece.bytes.resize(piece.bytes.len().next_multiple_of(4), 0);
        piece.bytes.extend(piece.crc.finalize().to_le_bytes());
        out.write_all(&header)?;
        Ok(out.write_all(&piece.bytes)?)
    }

    fn finish(self: Box<Self>, out: &mut Spool) -> Result<()> {
        let mut index = vec![0];
        push_number(&mut index, self.blocks);
        index.extend(self.records);
        let index = sealed(index);
        let footer = [(index.len() as u32 / 4 - 1).to_le_bytes().as_slice(), &Self::FLAGS].concat();
        let crc = crc32fast::hash(&footer).to_le_bytes();
        Ok(out.write_all(&[index.as_slice(), &crc, &footer, b"YZ"].concat())?)
    }
}

/// Padded to a multiple of four bytes, and followed by its CRC.
fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Seven bits to a byte, lowest first.
fn push_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
