//! Joins the blocks of bzip2, which are compressed apart, into one stream. Common readers stop
//! after the first stream of a file, and report no error.

use std::io::{self, Write};

use super::{Envelope, codec::Piece};
use crate::{entry::Spool, fault::Result};

/// `BZh` and the level.
const HEADER: usize = 4;
const END_MAGIC: u128 = 0x1772_4538_5090;
/// The magic number and the checksum that end a stream.
const END_BITS: usize = 80;

/// Takes pieces that are each a whole stream of at most one block. Blocks do not end on a byte
/// boundary, so each is shifted to where the last one ended.
#[derive(Default)]
pub struct Bzip2 {
    crc: u32,
    /// The low `count` bits of `held` do not fill a byte yet.
    held: u16,
    count: usize,
}

impl Bzip2 {
    /// The most content that is sure to fit in one block. A block is filled after a first pass,
    /// which may turn four bytes into five.
    pub fn piece_size(level: u32) -> usize {
        level as usize * 80_000 - 100
    }

    /// Appends the first `bits` bits of `bytes` to the stream, and gives the bytes that are now whole.
    fn shifted(&mut self, bytes: &[u8], bits: usize) -> Vec<u8> {
        let mut whole = Vec::with_capacity(bytes.len() + 1);
        for (index, byte) in bytes[..bits.div_ceil(8)].iter().enumerate() {
            let width = (bits - index * 8).min(8);
            self.held = self.held << width | u16::from(byte >> (8 - width));
            self.count += width;
            if self.count >= 8 {
                self.count -= 8;
                whole.push((self.held >> self.count) as u8);
            }
        }
        whole
    }
}

/// The length in bits of the block in a stream without its header, and the block's checksum.
fn measure_block(stream: &[u8]) -> Option<(usize, u32)> {
    let tail = u128::from_be_bytes(*stream.last_chunk()?);
    let magic_ends_at = |padding: &usize| tail >> (padding + 32) & ((1 << 48) - 1) == END_MAGIC;
    let padding = (0..8).find(magic_ends_at)?;
    Some((stream.len() * 8 - padding - END_BITS, (tail >> padding) as u32))
}

impl Envelope for Bzip2 {
    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()> {
        let (header, stream) = piece.bytes.split_at(HEADER);
        if out.len() == 0 {
            out.write_all(header)?;
        }
        if piece.size == 0 {
            return Ok(());
        }
        let (bits, crc) =
            measure_block(stream).ok_or_else(|| io::Error::other("a bzip2 block has no end"))?;
        self.crc = self.crc.rotate_left(1) ^ crc;
        Ok(out.write_all(&self.shifted(stream, bits))?)
    }

    fn finish(mut self: Box<Self>, out: &mut Spool) -> Result<()> {
        let end = (END_MAGIC << 32 | u128::from(self.crc)) << (128 - END_BITS);
        let padding = (8 - self.count) % 8;
        Ok(out.write_all(&self.shifted(&end.to_be_bytes(), END_BITS + padding))?)
    }
}
