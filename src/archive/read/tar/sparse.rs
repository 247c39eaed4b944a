//! Sparse files: the stretches that are stored, with zeros between them.

use std::io::{self, BufRead, Read};

use super::{
    BLOCK, Block,
    header::{Header, decimal, number},
    within_header_limit,
};
use crate::{
    archive::read::unsupported,
    entry::read_buffered,
    fault::{Fault, Result},
};

static ZEROS: [u8; 64 << 10] = [0; _];

#[derive(Default)]
pub struct Map {
    /// With its holes; `None` for a file that is not sparse.
    pub size: Option<u64>,
    /// The offset and the length of each stored stretch.
    pub numbers: Vec<u64>,
    /// Whether the numbers stand in front of the data instead, as in pax form 1.0.
    pub in_data: bool,
}

impl Map {
    /// The old GNU form: four stretches in the header, and more in blocks of their own.
    pub fn read_gnu(
        &mut self,
        header: Header<'_>,
        next: &mut dyn FnMut() -> Result<Block>,
    ) -> Result<()> {
        if !header.is_gnu() {
            return Err(unsupported("a sparse file in the form of star"));
        }
        self.size = Some(number(&header.0[483..495])?);
        let mut goes_on = self.add_gnu(&header.0[386..483])?;
        let mut bytes = 0;
        while goes_on {
            bytes += BLOCK as u64;
            within_header_limit(bytes)?;
            goes_on = self.add_gnu(&next()?[..505])?;
        }
        Ok(())
    }

    fn add_gnu(&mut self, fields: &[u8]) -> Result<bool> {
        let (numbers, goes_on) = fields.as_chunks::<12>();
        for field in numbers.iter().take_while(|field| field[0] != 0) {
            self.numbers.push(number(field)?);
        }
        Ok(goes_on != [0])
    }

    /// Lines of decimal numbers, the first their count, padded to a block. Gives the bytes read.
    fn read_lines(&mut self, data: &mut dyn BufRead) -> Result<u64> {
        let (mut bytes, mut line) = (0, Vec::new());
        let mut next = || {
            line.clear();
            bytes += Read::take(&mut *data, 32).read_until(b'\n', &mut line)? as u64;
            within_header_limit(bytes)?;
            decimal(line.strip_suffix(b"\n").unwrap_or_default())
        };
        for _ in 0..next()? {
            self.numbers.extend([next()?, next()?]);
        }
        let padding = bytes.wrapping_neg() % BLOCK as u64;
        Ok(bytes + io::copy(&mut data.take(padding), &mut io::sink())?)
    }
}

pub struct Sparse<'a> {
    data: &'a mut dyn BufRead,
    /// The lengths of a hole and of the stored stretch behind it, the last pair first.
    pairs: Vec<(u64, u64)>,
}

impl<'a> Sparse<'a> {
    /// `data` is `stored` bytes long.
    pub fn new(data: &'a mut dyn BufRead, stored: u64, mut map: Map) -> Result<Self> {
        let bad = || Fault::damaged("the map of a sparse file does not fit its data");
        let mut accounted = if map.in_data { map.read_lines(data)? } else { 0 };
        let (stretches, odd) = map.numbers.as_chunks();
        let (mut pairs, mut end) = (Vec::new(), 0);
        for &[offset, length] in stretches.iter().chain([&[map.size.unwrap_or(0), 0]]) {
            pairs.push((offset.checked_sub(end).ok_or_else(bad)?, length));
            end = offset.checked_add(length).ok_or_else(bad)?;
            accounted = accounted.saturating_add(length);
        }
        if accounted != stored || !odd.is_empty() {
            return Err(bad());
        }
        pairs.reverse();
        Ok(Self { data, pairs })
    }
}

impl BufRead for Sparse<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.pairs.pop_if(|pair| *pair == (0, 0)).is_some() {}
        let (bytes, most) = match self.pairs.last() {
            None => return Ok(&[]),
            Some(&(0, stored)) => (self.data.fill_buf()?, stored),
            Some(&(hole, _)) => (&ZEROS[..], hole),
        };
        Ok(&bytes[..most.min(bytes.len() as u64) as usize])
    }

    fn consume(&mut self, count: usize) {
        match self.pairs.last_mut() {
            None => {}
            Some((0, stored)) => {
                *stored -= count as u64;
                self.data.consume(count);
            }
            Some((hole, _)) => *hole -= count as u64,
        }
    }
}

impl Read for Sparse<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}
