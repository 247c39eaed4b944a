//! A member of a gzip file (RFC 1952): a header, a Deflate stream, and its checksum and size.

use std::io::{self, BufRead, Read};

use crc32fast::Hasher;

use super::stream::{Buffered, bad_checksum};
use crate::{
    archive::inflate::Inflater,
    fault::{Fault, Result},
};

pub struct Gzip {
    inflater: Inflater<Buffered>,
    crc: Hasher,
    /// Modulo 2^32, as the trailer has it.
    size: u32,
}

impl Gzip {
    /// `input` is at a magic number.
    pub fn new(mut input: Buffered) -> Result<Self> {
        skip_header(&mut input)?;
        Ok(Self { inflater: Inflater::new(input), crc: Hasher::new(), size: 0 })
    }

    pub fn input(&mut self) -> &mut Buffered {
        self.inflater.get_mut()
    }

    /// Goes on with the member at the input's position. A new decoder for each would take longer
    /// than a small member does.
    pub fn restart(&mut self) -> Result<()> {
        self.inflater.restart();
        (self.crc, self.size) = (Hasher::new(), 0);
        skip_header(self.input())
    }

    /// Gives 0 once, when the member has ended and agrees with its trailer.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inflater.read(buffer)?;
        self.crc.update(&buffer[..count]);
        self.size = self.size.wrapping_add(count as u32);
        if count == 0 {
            let mut trailer = [[0; 4]; 2];
            self.input().read_exact(trailer.as_flattened_mut())?;
            if trailer.map(u32::from_le_bytes) != [self.crc.clone().finalize(), self.size] {
                return Err(bad_checksum().into());
            }
        }
        Ok(count)
    }
}

fn skip_header(input: &mut Buffered) -> Result<()> {
    const HAS_CRC: u8 = 1 << 1;
    const HAS_EXTRA: u8 = 1 << 2;
    const HAS_NAME: u8 = 1 << 3;
    const HAS_COMMENT: u8 = 1 << 4;
    const RESERVED: u8 = 0xe0;
    let mut header = Header { input, crc: Hasher::new() };
    let flags = header.bytes(10)?[3];
    if flags & RESERVED != 0 {
        return Err(Fault::damaged("the gzip header has unknown flags"));
    }
    if flags & HAS_EXTRA != 0 {
        let length = header.u16()?;
        header.bytes(length.into())?;
    }
    for _ in 0..(flags & (HAS_NAME | HAS_COMMENT)).count_ones() {
        header.skip_text()?;
    }
    if flags & HAS_CRC != 0 && header.crc.clone().finalize() as u16 != header.u16()? {
        return Err(Fault::damaged("the gzip header does not match its checksum"));
    }
    Ok(())
}

/// Reads fields, and keeps their checksum.
struct Header<'a> {
    input: &'a mut Buffered,
    crc: Hasher,
}

impl Header<'_> {
    fn bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.input.read_exact(&mut bytes)?;
        self.crc.update(&bytes);
        Ok(bytes)
    }

    fn u16(&mut self) -> Result<u16> {
        self.bytes(2).map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]]))
    }

    /// Up to and with a NUL. At the end of the input, the read of one more byte fails.
    fn skip_text(&mut self) -> Result<()> {
        loop {
            let rest = self.input.fill_buf()?;
            let count = memchr::memchr(0, rest).map_or(rest.len().max(1), |at| at + 1);
            if self.bytes(count)?.ends_with(&[0]) {
                return Ok(());
            }
        }
    }
}
